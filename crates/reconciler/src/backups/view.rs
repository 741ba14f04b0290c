//! A Backup, trimmed for the cache.

use jiff::Timestamp;
use kube::ResourceExt;

use super::api::{Backup, BackupStatus, TRIGGER_LABEL};
use crate::annotations::label;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BackupView {
    pub name: String,
    /// Also the id of its copy.
    pub uid: String,
    pub version: String,
    pub created: Timestamp,
    pub trigger: Option<String>,
    pub status: BackupStatus,
}

impl From<&Backup> for BackupView {
    fn from(backup: &Backup) -> Self {
        Self {
            name: backup.name_any(),
            uid: backup.uid().unwrap_or_default(),
            version: backup.resource_version().unwrap_or_default(),
            created: backup.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            trigger: label(&backup.metadata, TRIGGER_LABEL),
            status: backup.status.clone().unwrap_or_default(),
        }
    }
}
