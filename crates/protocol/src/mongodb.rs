//! What is particular to MongoDB replica sets.

pub mod sharding;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::sharding::{ClusterReport, ClusterRole, Cut, Sharding};
use crate::backup::Backups;
use crate::{Bundled, Sensitive, TlsFiles};

/// The agent's subcommand.
pub const ENGINE: &str = "mongodb";
/// On pods, set by their agents: `primary`, `secondary`, `arbiter` or `router`.
pub const ROLE_LABEL: &str = "holdfast.dev/role";
pub const PRIMARY: &str = "primary";
pub const SECONDARY: &str = "secondary";
pub const ARBITER: &str = "arbiter";
pub const ROUTER: &str = "router";
pub const PORT: u16 = 27017;
pub const DATA_DIR: &str = "/data";
/// Where a journal with a volume or a folder of its own is mounted.
pub const JOURNAL_DIR: &str = "/journal";
pub const LOG_DIR: &str = "/var/log/mongodb-mms-automation";
/// In the engine's folder among the agent's files. MongoDB's own agent is given this folder, and not the keys.
pub const TRUST_DIR: &str = "trust";
pub const CA_FILE: &str = "ca.crt";
/// The agent's subcommand that runs MongoDB's own agent, for as long as the project's Secret has [`MONITOR_CONFIG`].
pub const MONITOR: &str = "mongodb-monitor";
/// Where that Secret is mounted.
pub const PROJECT_DIR: &str = "/var/run/holdfast-project";
pub const MONITOR_CONFIG: &str = "agent.config";
/// The host name under which Ops Manager knows the pod.
pub const MONITOR_HOST_VARIABLE: &str = "HOLDFAST_MONITORED_HOST";
/// Joins the two values in `Report::data_format` while featureCompatibilityVersion moves from one to the other.
pub const FORMAT_SEPARATOR: char = '+';

/// Everything that the agents of one replica set need. Fields outside `configs` reach every member at once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Bundle {
    pub version: u32,
    /// Changes whenever another field does, but for `founded`. Agents echo it in their reports.
    pub digest: String,
    /// Rises with the digest. A primary whose cluster the operator cannot reach may hold an old bundle, and does not
    /// act on one that is older than the set has seen.
    pub serial: i64,
    /// The replica set's name.
    pub set: String,
    /// Every member that exists or is wanted. The first that is wanted and electable bootstraps the set.
    pub members: Vec<Member>,
    /// The set has existed, so no agent may start one unasked.
    pub founded: bool,
    /// The keyfile's one or two keys. A server reads them only when it starts.
    pub keys: Vec<Sensitive>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsFiles>,
    /// For servers whose configuration turns TLS on. It rises live, and falls with a restart.
    pub tls_mode: TlsMode,
    pub users: Vec<User>,
    pub roles: Vec<CustomRole>,
    /// Those that the manifest had, and no longer has.
    pub dropped_users: Vec<Name>,
    pub dropped_roles: Vec<Name>,
    /// Drop every user that is not listed.
    pub exclusive_users: bool,
    /// A user that the server refuses goes into [`SetReport::refused_users`], and is no problem of the set's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub separate_users: bool,
    /// How long the members wait for a silent primary. It replaces only the server's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub election_timeout_millis: Option<u32>,
    /// For a part of a sharded cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharding: Option<Sharding>,
    /// The featureCompatibilityVersion to set. Every member's server can take it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feature_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Metrics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backups: Option<Backups>,
    /// Immutable configurations by revision. Another one takes a new pod.
    pub configs: BTreeMap<String, Config>,
}

impl Bundled for Bundle {
    crate::bundle::from_fields!(Config);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Member {
    /// Its name in reports and requests. Arbiters start at 100, and each Kubernetes cluster at 1000 times its index.
    pub number: u32,
    pub pod: String,
    /// `host:port`, as the replica set's configuration has it.
    pub host: String,
    /// One that is not wanted is taken out of the configuration, and its pod is removed after that.
    pub wanted: bool,
    pub arbiter: bool,
    /// At most seven wanted members have a vote.
    pub votes: bool,
    pub priority: f64,
    pub tags: BTreeMap<String, String>,
    pub horizons: BTreeMap<String, String>,
    /// Its agent keeps its server stopped.
    pub disabled: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Config {
    /// The user's settings, nested as in `mongod.conf`. The agent lays its own over them.
    pub settings: Map<String, Value>,
    pub port: u16,
    pub data_dir: String,
    /// The journal is kept in [`JOURNAL_DIR`], through a link in the data directory.
    pub separate_journal: bool,
    pub tls: bool,
    /// How clients may log in, by mongod's names.
    pub mechanisms: Vec<String>,
    /// Serves [`Bundle::metrics`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics_port: Option<u16>,
    /// Clients need not log in.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub open: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_role: Option<ClusterRole>,
}

impl Config {
    pub fn is_router(&self) -> bool {
        self.cluster_role == Some(ClusterRole::Router)
    }
}

/// What only a MongoDB member reports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SetReport {
    /// From the primary, with the server's words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_users: Vec<(Name, String)>,
    /// From the config servers' primary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterReport>,
    /// From config servers that were restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut: Option<Cut>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TlsMode {
    #[default]
    #[serde(rename = "allowTLS")]
    Allow,
    #[serde(rename = "preferTLS")]
    Prefer,
    #[serde(rename = "requireTLS", other)]
    Require,
}

/// A user or a role, and the database that it is defined in.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name {
    pub db: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct User {
    pub name: Name,
    pub roles: Vec<Name>,
    /// By mechanism: `SCRAM-SHA-1` and `SCRAM-SHA-256`. Empty in `$external`. Agents never see a password.
    pub credentials: BTreeMap<String, Scram>,
}

/// As `admin.system.users` holds it, in base64.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Scram {
    pub iteration_count: u32,
    pub salt: String,
    pub stored_key: Sensitive,
    pub server_key: Sensitive,
}

/// Privileges and restrictions are in the form that `createRole` takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CustomRole {
    pub name: Name,
    pub privileges: Vec<Value>,
    pub roles: Vec<Name>,
    pub restrictions: Vec<Value>,
}

/// The server's metrics, behind a password.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metrics {
    pub path: String,
    pub username: String,
    pub password: Sensitive,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsFiles>,
}

/// The values of `Report::problem.reason` that only MongoDB has.
pub mod reason {
    /// The server refused a user, a role, a change of members or a featureCompatibilityVersion. It keeps serving.
    pub const CHANGE_REFUSED: &str = "ChangeRejected";
    /// The oplog has moved past this member, and only `rebuild` brings it back.
    pub const TOO_STALE: &str = "TooStale";
}
