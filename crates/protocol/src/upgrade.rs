//! Major upgrades of Postgres. The members carry one out among themselves.

use serde::{Deserialize, Serialize};

/// The agent's argument in an init container of the new image, followed by that image's data format. It copies the
/// server to where the database's container finds it.
pub const CARRY: &str = "carry-postgres";

/// In the bundle, from the edit until the data has the new version or the edit is taken back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Upgrade {
    /// A new one gets new attempts.
    pub id: u64,
    pub major: u32,
    pub permit: Permit,
    /// When the maintenance window closes, in seconds since 1970. The operator may be down by then.
    pub run_before: Option<i64>,
    /// For the operator: whether the permit has ever been `Run`.
    pub was_permitted: bool,
    /// For the operator: the image that runs the data until then, and its data format.
    pub from_image: String,
    pub from_format: String,
}

impl Upgrade {
    pub fn may_begin(&self, second: i64) -> bool {
        self.permit == Permit::Run && self.run_before.is_none_or(|end| second < end)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Permit {
    Rehearse,
    Run,
    #[default]
    #[serde(other)]
    Withdrawn,
}

/// From the primary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct UpgradeReport {
    pub id: u64,
    pub phase: Phase,
    /// What stands in the way, or why the last attempt failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// For how long writes are expected to wait, going by the rehearsal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_seconds: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// The rehearsal has failed, or a member cannot take part.
    Blocked,
    Rehearsed,
    Running,
    /// Every attempt went back to the old version.
    GivenUp,
    #[default]
    #[serde(other)]
    Rehearsing,
}
