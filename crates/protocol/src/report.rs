use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Answer, Capability, Problem, aerospike, backup, standby};

/// A member's state. It holds nothing that changes at rest, because each change is a write to the API server.
///
/// Members are named by number: the ordinal, plus the first number of the member's StatefulSet if there are several.
///
/// It goes stale when the agent dies, so weigh it against the pod's readiness and the primary's `streaming`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    pub agent_version: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<Capability>,
    pub role: Role,
    /// It can never be the primary.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub passive: bool,
    /// From a standby that knows what the primary knows: the primary's number. It then fills in `members` and
    /// `streaming` too, which count when the primary's own cluster cannot be seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leader: Option<u32>,
    /// From a standby: it has given up on the primary of `epoch`, and hears no other.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub primary_lost: bool,
    /// Which servers can open the data, where only the running server can say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_format: Option<String>,
    /// The newest epoch that the member knows. Of two members that claim to be the primary, the higher one is.
    pub epoch: u64,
    /// The digest of the bundle that the agent has acted on. On a primary, that includes setting the password.
    pub bundle: String,
    /// The revision of the configuration that the server has loaded. It stays behind when the server refuses one.
    pub config: String,
    /// Settings that take effect only if this member restarts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending_restart: Vec<String>,
    /// From the primary: the members that elections count. A pod outside this set can go for good.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub members: BTreeSet<u32>,
    /// From the primary: the standbys that are streaming and have caught up.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub streaming: BTreeSet<u32>,
    /// The members that have not caught up since a forced promotion, and so may hold commits that no other has.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub bypassed: BTreeSet<u32>,
    /// From the primary: how many standbys each commit waits for.
    pub acks: u32,
    /// What the member is doing or waiting for. Absent in a steady state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Problem>,
    /// What is wrong, in the server's own words where it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    /// What is amiss although the member serves. Each one makes the database `Degraded`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Problem>,
    pub volume: VolumeState,
    /// While the volume is not fine: the size that it had when that was measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_size: Option<u64>,
    /// The latest changes of primary, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handovers: Vec<Handover>,
    /// Bytes of WAL or oplog that only this member held, and gave up when it last rejoined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discarded_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    /// From an Aerospike member whose server answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<aerospike::Node>,
    /// From the primary of a database that has backups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<Box<backup::Archive>>,
    /// From a member whose pod holds an order for a base backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<Box<backup::BaseBackupState>>,
    /// From the members of a restored MongoDB set, while the bundle has no [secrets](backup::Backups::secrets): the
    /// ones in the backup, sealed with the backups' key. It is empty if there were none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored: Option<String>,
    /// From a member of a standby cluster. Its `Primary` is the leader, which accepts no writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standby: Option<Box<standby::StandbyReport>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Box<standby::Halt>>,
    /// Its data began as a finished import.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mongodb: Option<Box<crate::mongodb::SetReport>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Box<crate::upgrade::UpgradeReport>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// Accepts writes.
    Primary,
    /// Runs as a standby.
    Standby,
    /// Votes, and holds no data.
    Arbiter,
    /// Passes clients on to a database's primary.
    Pooler,
    /// Passes clients on to a cluster's shards.
    Router,
    /// The server is not running.
    #[default]
    #[serde(other)]
    Down,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VolumeState {
    NearlyFull,
    Full,
    #[default]
    #[serde(other)]
    Fine,
}

/// The values of `Report::problem.reason`, and of its warnings.
pub mod reason {
    /// The server refused the assigned configuration. A running server keeps its previous one.
    pub const CONFIG_REFUSED: &str = "ConfigurationRefused";
    pub const SERVER_FAILED: &str = "ServerFailed";
    pub const INITIALIZATION_FAILED: &str = "InitializationFailed";
    pub const COPY_FAILED: &str = "CopyFailed";
    /// The volume holds another database's data, which only `rebuild` removes.
    pub const FOREIGN_DATA: &str = "ForeignData";
    /// No member can be promoted without risking acknowledged writes. `promote --accept-data-loss` overrides it.
    pub const FAILOVER_BLOCKED: &str = "FailoverBlocked";
    /// The primary has fewer standbys than each commit waits for.
    pub const COMMITS_BLOCKED: &str = "CommitsBlocked";
    /// The primary hears the standby, but the standby's server does not stream from it.
    pub const REPLICATION_FAILED: &str = "ReplicationFailed";
    pub const REPLAY_LAGGING: &str = "ReplayLagging";

    // These are warnings.

    /// Commits wait for no standby, so failover would wait for this primary.
    pub const PRIMARY_ALONE: &str = "PrimaryAlone";
    /// A pooler has found no primary for some seconds.
    pub const NO_PRIMARY: &str = "NoPrimary";
    pub const SETTINGS_DIFFER: &str = "SettingsDiffer";
    pub const SLOT_NEAR_LIMIT: &str = "SlotNearLimit";
    pub const SLOT_INVALIDATED: &str = "SlotInvalidated";
    pub const SLOT_NOT_REPLICATED: &str = "SlotNotReplicated";
    pub const SLOT_LOST: &str = "SlotLost";
    /// A logical consumer has read WAL that a failover undid.
    pub const CONSUMER_AHEAD: &str = "ConsumerAhead";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    /// RFC 3339, by the new primary's clock.
    pub time: String,
    pub epoch: u64,
    pub from: u32,
    pub to: u32,
    /// `Switchover`, `Failover`, `Forced` or `Reinitialized`.
    pub cause: String,
}

/// The report, with the figures that change all the time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LiveStatus {
    #[serde(flatten)]
    pub report: Report,
    pub ready: bool,
    /// The end of this member's log, as a byte offset. Positions compare by timeline first.
    pub position: Option<u64>,
    pub timeline: Option<u32>,
    /// The furthest position that this member has heard a primary reach.
    pub primary_position: Option<u64>,
    pub seconds_since_primary: Option<u64>,
    /// From the primary: how many bytes each connected standby has yet to replay.
    pub lag_bytes: BTreeMap<String, u64>,
    /// How far this member's replay is behind the primary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag_seconds: Option<u64>,
    pub volume_used_bytes: u64,
    pub volume_bytes: u64,
    /// From the primary of a database that has backups, in RFC 3339: the last moment that can be restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restorable_until: Option<String>,
    /// From a Postgres primary: its users' replication slots.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<crate::postgres::SlotStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub survey: Option<crate::postgres::Survey>,
    /// From the leader of a standby cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<standby::SourceLag>,
    /// From an Aerospike node that answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<crate::aerospike::Counts>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_agents_report_still_parses() {
        let report: Report = serde_json::from_str(r#"{"role":"witness","volume":"melting","epoch":3,"x":1}"#).unwrap();
        assert_eq!(report, Report { epoch: 3, ..Report::default() });
    }
}
