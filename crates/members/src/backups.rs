//! Backups, as the operator sees them: it hands the agents a policy's settings, orders base copies and tells how they stand.
//!
//! It never reaches the bucket. All of this runs in the database's own reconcile, and so in its shard.

mod agenda;
pub mod api;
mod catalog;
mod choice;
mod copies;
mod errands;
mod policy;
mod schedule;
mod settings;
mod standing;
#[cfg(test)]
mod tests;

pub(crate) use self::catalog::Catalog;
pub use self::choice::{
    Choice, LATEST, PATH_ANNOTATION, POLICY_ANNOTATION, RESTORE_FROM_ANNOTATION, RESTORE_TO_ANNOTATION, default_path,
    is_about_backups, restore_target, unsupported,
};
pub use self::errands::Sources;
pub use self::policy::{check_backup, check_policy};
pub(crate) use self::settings::Arrangement;
pub use self::settings::Cargo;
pub(crate) use self::standing::state;
pub use self::standing::{BackupsStatus, LastBackup, Standing, is_failing};

/// Whole seconds in RFC 3339, as the API server writes times.
fn stamp(time: jiff::Timestamp) -> String {
    time.strftime("%FT%TZ").to_string()
}

fn parse_time(text: &Option<String>) -> Option<jiff::Timestamp> {
    text.as_deref()?.parse().ok()
}
