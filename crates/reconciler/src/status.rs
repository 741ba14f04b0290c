//! The part of a status that every engine has. It holds nothing that changes at rest.

mod events;
mod outcome;
mod summary;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::events::events;
pub use self::outcome::{Activity, Outcome, WorkloadOutcome};
use crate::backups::BackupsStatus;

/// The types of condition. The first five are KubeDB's, and are true of a healthy database.
pub mod condition {
    pub const PROVISIONING_STARTED: &str = "ProvisioningStarted";
    pub const REPLICA_READY: &str = "ReplicaReady";
    pub const ACCEPTING_CONNECTION: &str = "AcceptingConnection";
    pub const READY: &str = "Ready";
    pub const PROVISIONED: &str = "Provisioned";
    pub const RECONCILING: &str = "Reconciling";
    pub const STALLED: &str = "Stalled";
    pub const HALTED: &str = "Halted";
    pub const PAUSED: &str = "Paused";
    pub const MAINTENANCE_PENDING: &str = "MaintenancePending";
    pub const DEGRADED: &str = "Degraded";
    pub const VOLUME_NEARLY_FULL: &str = "VolumeNearlyFull";
    pub const DRAIN_WAITING: &str = "DrainWaiting";
    pub const AGENTS_OUTDATED: &str = "AgentsOutdated";
    pub const BACKED_UP: &str = "BackedUp";
    pub const FIELDS_IGNORED: &str = "FieldsIgnored";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// Each aspect of the database's state, with its reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The pod that accepts writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub primary: Option<String>,
    /// The members, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberStatus>,
    /// The latest changes of primary, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failovers: Vec<Failover>,
    /// What can be restored, if the database names a BackupPolicy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backups: Option<BackupsStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MemberStatus {
    /// The pod's name.
    pub name: String,
    /// `primary`, `standby`, `arbiter`, `peer`, `pooler` or `down`.
    pub role: String,
    /// The member serves and, if it is a standby, streams and has caught up.
    pub ready: bool,
    /// The node that the pod is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// What is wrong with the member or what it is doing, in one word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The same in full, in the server's own words where it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Failover {
    /// When the new primary took over, by its own clock.
    pub time: String,
    /// The pod that was the primary.
    pub from: String,
    /// The pod that became the primary.
    pub to: String,
    /// `Switchover`, `Failover`, `Forced` or `Reinitialized`.
    pub cause: String,
}

impl Summary {
    /// The condition of this type, if it is true.
    pub fn holds(&self, kind: &str) -> Option<&Condition> {
        self.condition(kind).filter(|condition| condition.status == "True")
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }
}
