//! A new Postgres database's first data, by dump and restore from another server.

use serde::{Deserialize, Serialize};

use crate::source::Source;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Import {
    pub source: Source,
    /// Empty means all.
    pub databases: Vec<String>,
    /// How many tables are dumped, restored or analyzed at a time.
    pub jobs: u32,
}

/// The reasons in the report of the member that imports.
pub mod reason {
    pub const IMPORTING: &str = "Importing";
    pub const IMPORT_FAILED: &str = "ImportFailed";
    /// A warning: some of the roles were imported without a password that works.
    pub const PASSWORDS_NOT_IMPORTED: &str = "PasswordsNotImported";
}
