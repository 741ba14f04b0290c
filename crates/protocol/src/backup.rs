//! Backups. Only agents reach the bucket: the primary's archives the WAL or oplog and expires what is old, and any
//! member's takes a base backup when its pod is [annotated](crate::layout::BASE_BACKUP_ANNOTATION). Times are in RFC 3339.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Outcome, Problem, Sensitive};

/// While [`Archive::end`] is absent, the recovery window ends at most this long ago.
pub const MAX_LAG_SECONDS: u64 = 60;
/// In [`Restore::from`], this sets a history's id apart from the path.
pub const HISTORY_SEPARATOR: char = '@';

/// In the bundle of a database that names a backup policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Backups {
    /// Absent until the policy has been usable once. Meanwhile no agent makes a new database, as it cannot know
    /// whether there is one to restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
    /// The database's folder in the bucket, with no slash at either end.
    pub path: String,
    pub keep_seconds: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Sensitive>,
    pub restore: Restore,
    /// What the data is useless without, by name. Each base backup carries it, and only ever encrypted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, Sensitive>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Storage {
    /// A URL, addressed by path. Absent means Amazon's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    pub region: String,
    pub bucket: String,
    /// Absent means the pod's workload identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials: Option<Credentials>,
    /// PEM text, trusted beside the public CAs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Credentials {
    pub access_key_id: Sensitive,
    pub secret_access_key: Sensitive,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_token: Option<Sensitive>,
}

/// How a database that has no data gets it. With neither field, it takes the latest moment in its own path, or starts
/// empty if that holds nothing. With either, it never starts empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Restore {
    /// A folder in the same bucket, perhaps followed by [`HISTORY_SEPARATOR`] and one of its histories.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

/// What the bucket holds for this database.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Archive {
    pub history: String,
    /// The first moment of the newest recovery window. Absent means that nothing can be restored, or that it is not
    /// known yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    /// The recovery window's last moment, once that stands still or is over [`MAX_LAG_SECONDS`] ago. A time that moved
    /// would be a write at rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<String>,
    /// The WAL or oplog is being archived, and no base backup leads into it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_copy: bool,
    /// Base copies that finished before this are gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oldest_copy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
}

/// How an order for a base backup stands. It is `Done` only once the bucket also has the WAL or oplog that the base
/// backup needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BaseBackupState {
    pub id: String,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished: Option<String>,
    /// Before compression. While the base backup runs, it moves every few seconds.
    #[serde(default)]
    pub bytes: u64,
    #[serde(default)]
    pub stored_bytes: u64,
}

pub mod reason {
    /// In [`Archive::problem`](super::Archive): the bucket is out of reach or refuses, or the server gives no WAL or
    /// oplog.
    pub const ARCHIVING_FAILED: &str = "ArchivingFailed";
    /// The same: part of the WAL or oplog is lost, and no base backup follows it yet.
    pub const LOG_GAP: &str = "LogGap";
    /// The same: the WAL or oplog is archived, but the bucket cannot be listed or nothing in it deleted.
    pub const UPKEEP_FAILED: &str = "UpkeepFailed";
    /// The same: a base backup has lost an object.
    pub const BASE_BACKUP_DAMAGED: &str = "CopyDamaged";
    /// The same: another database keeps backups in this path. Both are whole, but a restore has to name one.
    pub const PATH_SHARED: &str = "PathShared";
    /// In `Report::activity`, with the progress as its message.
    pub const RESTORING: &str = "Restoring";
    /// In `Report::problem`: the database has no data, and neither restores nor starts empty until this is repaired.
    pub const RESTORE_FAILED: &str = "RestoreFailed";
}
