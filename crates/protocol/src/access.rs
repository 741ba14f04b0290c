//! The databases and roles that manifests ask of a Postgres server.
//!
//! They are in a Secret of their own, which the primary's agent watches. So a change arrives without the kubelet's delay,
//! and concerns no other member. The operator writes the [`Declaration`], and the agent the [`Outcome`].

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::postgres::OWN_PREFIX;
use crate::{Problem, Sensitive};

/// Follows the database's name in the Secret's.
pub const SECRET_SUFFIX: &str = "declared-access";
pub const DECLARATION_KEY: &str = "declaration.json";
pub const OUTCOME_KEY: &str = "outcome.json";
/// On a Postgres: the extensions that a manifest may ask for although only a superuser can install them.
pub const EXTENSIONS_ANNOTATION: &str = "holdfast.dev/allowed-extensions";
/// The predefined roles that lead to no password and to none of the server's files or programs.
pub const SAFE_PREDEFINED_ROLES: &[&str] = &[
    "pg_checkpoint",
    "pg_monitor",
    "pg_read_all_settings",
    "pg_read_all_stats",
    "pg_signal_backend",
    "pg_stat_scan_tables",
    "pg_use_reserved_connections",
];
/// Whoever owns one of these could change what the agent or a new database finds there.
pub const RESERVED_DATABASES: &[&str] = &["postgres", "template0", "template1"];

/// Whether a role's name is the server's or Holdfast's own.
pub fn is_reserved_role(name: &str) -> bool {
    ["postgres", "public", "none"].contains(&name) || name.starts_with("pg_") || name.starts_with(OWN_PREFIX)
}

/// In a database's bundle, while it has the Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    pub allowed_extensions: BTreeSet<String>,
    /// The primary's Service.
    pub direct: Endpoint,
    /// What applications should use: a pooler, or else the same. Absent while a new pooler has yet to say.
    pub preferred: Option<Endpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
    /// Clients can use TLS.
    pub tls: bool,
    pub ca: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Declaration {
    /// The highest revision that has been given out.
    pub serial: u64,
    /// By the name of their role, which no two share.
    pub entries: BTreeMap<String, Entry>,
}

/// What one object asks for: a role that logs in, and perhaps a database that it owns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Entry {
    /// The object's name. Its kind follows from `database`.
    pub object: String,
    /// Only this very object can ask for a drop, and no later one of its name.
    pub uid: String,
    /// Rises with each change, and is no other entry's.
    pub revision: u64,
    pub password: Sensitive,
    /// When a generated password was made, in Unix seconds. Absent for the user's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generated_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_limit: Option<u32>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub member_of: BTreeSet<String>,
    /// By the name of the database.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub grants: BTreeMap<String, Level>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<Database>,
    /// Its object is being deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removal: Option<Removal>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Database {
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locale: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    ReadWrite,
    #[serde(other)]
    ReadOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Removal {
    /// The role goes, and its database.
    Drop,
    /// The role can no longer log in.
    #[serde(other)]
    Disable,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// Every entry up to this revision has been tried.
    pub serial: u64,
    /// Those that the server does not have as they are declared.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    #[serde(flatten)]
    pub problem: Problem,
    pub revisions: BTreeSet<u64>,
}

impl Outcome {
    /// Absent while the entry has not been tried.
    pub fn of(&self, entry: &Entry) -> Option<Result<(), &Problem>> {
        let failure = self.failures.iter().find(|failure| failure.revisions.contains(&entry.revision));
        (entry.revision <= self.serial).then(|| failure.map_or(Ok(()), |failure| Err(&failure.problem)))
    }
}

/// The reasons of a [`Failure`].
pub mod reason {
    /// The role, or one that it is to be a member of, has rights that no manifest may hand out.
    pub const PRIVILEGED_ROLE: &str = "PrivilegedRole";
    pub const DATABASE_MISSING: &str = "DatabaseMissing";
    pub const ROLE_MISSING: &str = "RoleMissing";
    pub const EXTENSION_REFUSED: &str = "ExtensionRefused";
    pub const DATABASE_DIFFERS: &str = "DatabaseDiffers";
    pub const SERVER_REFUSED: &str = "ServerRefused";
}
