//! Backups, as the operator sees them: it hands the agents a policy's settings, orders base backups and reports on them.
//!
//! It never reaches the bucket. All of this runs in the database's own reconcile, and so in its shard.

mod annotations;
pub mod api;
mod cache;
mod config;
mod due;
mod lifecycle;
mod policy;
mod reconcile;
mod schedule;
mod settings;
mod status;
#[cfg(test)]
mod tests;
mod view;

pub use self::annotations::{BackupAnnotations, LATEST, check_is_past, default_path, restore_target, unsupported};
pub(crate) use self::cache::{BackupCache, PolicyUsers};
pub use self::config::BackupInputs;
pub(crate) use self::lifecycle::BackupGroup;
pub use self::lifecycle::BackupSource;
pub use self::policy::{check_backup, check_policy};
pub(crate) use self::reconcile::BackupReconcile;
pub(crate) use self::settings::configure;
pub(crate) use self::status::state;
pub use self::status::{BackupsOutcome, BackupsStatus, LastBackup, NO_COPY, is_failing};
pub use crate::annotations::{
    PATH_ANNOTATION, POLICY_ANNOTATION, RESTORE_FROM_ANNOTATION, RESTORE_TO_ANNOTATION, is_about_backups,
};

/// Whole seconds in RFC 3339, as the API server writes times.
fn stamp(time: jiff::Timestamp) -> String {
    time.strftime("%FT%TZ").to_string()
}

fn parse_time(text: &Option<String>) -> Option<jiff::Timestamp> {
    text.as_deref()?.parse().ok()
}
