//! The Postgres part of the protocol.

use serde::{Deserialize, Serialize};

use crate::{Capability, Sensitive};

/// The agent's argument.
pub const ENGINE: &str = "postgres";
pub const CAPABILITIES: [Capability; 9] = [
    Capability::ElectionTiming,
    Capability::Poolers,
    Capability::Access,
    Capability::HbaRules,
    Capability::Tuning,
    Capability::AdaptiveSync,
    Capability::StandbyCluster,
    Capability::SlotFailover,
    Capability::OptionalTls,
];
/// Starts the name of each role and schema that Holdfast makes for its own use.
pub const OWN_PREFIX: &str = "holdfast_";
pub const PORT: u16 = 5432;
pub const VOLUME_DIR: &str = "/var/pv";
pub const DATA_DIR: &str = "/var/pv/data";
/// An `emptyDir`, where the official images' clients look for the socket.
pub const SOCKET_DIR: &str = "/var/run/postgresql";
pub const INIT_SCRIPTS_DIR: &str = "/var/initdb";
/// Holds [`RequiredScripts`] as JSON, in a pod that starts without its init scripts because it may restore instead.
pub const REQUIRED_SCRIPTS_VARIABLE: &str = "HOLDFAST_REQUIRED_SCRIPTS";

/// A position in the WAL, as Postgres writes it.
pub fn parse_lsn(text: &str) -> Option<u64> {
    let (high, low) = text.split_once('/')?;
    Some(u64::from(u32::from_str_radix(high, 16).ok()?) << 32 | u64::from(u32::from_str_radix(low, 16).ok()?))
}

/// What must be in [`INIT_SCRIPTS_DIR`] before a new database is made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequiredScripts {
    /// Such as `ConfigMap scripts`.
    pub source: String,
    /// Empty means any file.
    pub files: Vec<String>,
}

/// Agents set this label on their own pods, and a new primary takes it off the old one.
pub const ROLE_LABEL: &str = "kubedb.com/role";
pub const PRIMARY: &str = "primary";
pub const STANDBY: &str = "standby";

/// Settings that failover depends on. The agent overrides them wherever the user sets them.
pub const MANAGED_SETTINGS: &[&str] = &[
    "config_file",
    "data_directory",
    "external_pid_file",
    "full_page_writes",
    "hba_file",
    "hot_standby",
    "listen_addresses",
    "port",
    "primary_conninfo",
    "primary_slot_name",
    "recovery_target_timeline",
    "restart_after_crash",
    "ssl",
    "ssl_ca_file",
    "ssl_cert_file",
    "ssl_key_file",
    "sync_replication_slots",
    "synchronized_standby_slots",
    "synchronous_standby_names",
    "unix_socket_directories",
    "wal_log_hints",
];

/// Managed too while the database is synchronous, where [`Synchronous::commit_level`] sets it.
pub const COMMIT_SETTING: &str = "synchronous_commit";

/// One immutable revision of the server's configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Config {
    /// The user's settings, in the syntax of `postgresql.conf`. Later lines win.
    pub user_conf: Sensitive,
    /// Standbys refuse clients on the network. Changing this needs a restart.
    pub warm_standby: bool,
    pub client_auth: ClientAuth,
    /// Every TCP client must use TLS.
    pub tls: bool,
    pub synchronous: Option<Synchronous>,
    /// Promote the furthest reachable standby once failover has been blocked for this long.
    pub force_failover_after_seconds: Option<u64>,
    /// Lines of `pg_hba.conf`, checked so that the server accepts them. They follow the lines for Holdfast's own roles.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hba_rules: Vec<String>,
}

/// The election's timing, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ElectionTiming {
    pub timeout: u64,
    pub heartbeat: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClientAuth {
    Md5,
    Cert,
    #[default]
    #[serde(other)]
    Scram,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Synchronous {
    /// How many standbys each commit waits for.
    pub acks: u32,
    /// `FIRST` rather than `ANY`.
    pub by_priority: bool,
    /// The ordinals that may acknowledge, in order of priority. Empty means all.
    pub standbys: Vec<u32>,
    pub commit_level: CommitLevel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CommitLevel {
    Off,
    Local,
    RemoteWrite,
    RemoteApply,
    #[default]
    #[serde(other)]
    On,
}

/// A replication slot that a user has made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SlotStatus {
    pub name: String,
    /// Empty for a physical slot, as `plugin` is.
    pub database: String,
    pub plugin: String,
    pub active: bool,
    pub invalidated: bool,
    /// The WAL that the slot keeps.
    pub retained_bytes: u64,
    /// The WAL that a logical consumer has yet to confirm.
    pub lag_bytes: Option<u64>,
    /// How much more may be written before the slot is invalidated.
    pub headroom_bytes: Option<i64>,
    /// The standbys that have a copy.
    pub copies: Vec<String>,
}

/// What a server said of its WAL and its locks, a few seconds ago.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Survey {
    pub wal_bytes: u64,
    /// The part of that which replication slots keep.
    pub slot_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocker: Option<Blocker>,
}

/// The oldest transaction that others wait for. Its statement is left out, as anyone may ask for the status.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Blocker {
    /// Zero for a prepared transaction.
    pub pid: u32,
    pub user: String,
    pub database: String,
    pub state: String,
    pub seconds: u64,
    /// How many sessions wait for it.
    pub blocked: u32,
}
