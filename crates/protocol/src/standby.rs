//! Standby clusters: Postgres databases that follow a source outside themselves.

use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::source::Source;

/// On the database: where a source that Holdfast does not run has stopped for good.
pub const FINAL_POSITION_ANNOTATION: &str = "holdfast.dev/source-final-position";
/// On the database: the [`Standby::consent`] that lets a promotion or a rewind go ahead without proof.
pub const ACCEPT_LOSS_ANNOTATION: &str = "holdfast.dev/accept-data-loss";

/// In the bundle, from when the manifest names a source until the members have been promoted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Standby {
    /// Rises each time that the manifest begins to name a source, so that a stale bundle undoes no promotion.
    pub serial: u64,
    /// One without servers stands for the backups that the database would restore. Absent if it is no longer known.
    pub source: Option<Source>,
    /// The manifest no longer names a source.
    pub promote: bool,
    pub final_position: Option<u64>,
    pub accepts_loss: bool,
}

impl Standby {
    /// It names one decision, so that an annotation which is left behind allows no later one.
    pub fn consent(&self) -> String {
        format!("{}-{}", if self.promote { "promote" } else { "rewind" }, self.serial)
    }
}

/// In the report of each member of a standby cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StandbyReport {
    pub serial: u64,
    /// From the leader: the source's WAL is arriving.
    pub is_following: bool,
    /// From the leader: why it does not follow, or is not promoted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
}

/// From the leader: how far it is behind its source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SourceLag {
    /// The AppBinding.
    pub name: String,
    pub is_following: bool,
    /// What it has yet to replay of the WAL that the source was last known to have.
    pub bytes: Option<u64>,
    /// It has replayed all that the source had this long ago.
    pub seconds: Option<u64>,
}

/// In the report of a primary whose database is being halted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Halt {
    pub is_stopped: bool,
    /// The end of its WAL, if that says that it is final.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub final_position: Option<String>,
}

/// The reasons of a standby cluster's problems.
pub mod reason {
    pub const CONNECTION_FAILED: &str = "SourceConnectionFailed";
    pub const VERSION_MISMATCH: &str = "SourceVersionMismatch";
    pub const IDENTIFIER_MISMATCH: &str = "SourceIdentifierMismatch";
    /// The source has less WAL than the standby cluster.
    pub const BEHIND: &str = "SourceBehind";
    /// Following would discard WAL that the user has not given up.
    pub const DIVERGED: &str = "SourceDiverged";
    pub const PROMOTION_BLOCKED: &str = "PromotionBlocked";
}
