//! What is particular to Aerospike clusters.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{Bundled, Sensitive, TlsFiles};

/// The agent's subcommand.
pub const ENGINE: &str = "aerospike";
/// The node's address in the pod's environment, from the downward API.
pub const HOST_IP_VARIABLE: &str = "MY_HOST_IP";
/// The server's `work-directory`, unless its configuration names another.
pub const DEFAULT_WORK_DIR: &str = "/opt/aerospike";
/// The user that agents log in as, so that no change to the manifest's users can lock them out.
pub const AGENT_USER: &str = "holdfast-agent";

/// On claim templates, with any value: the claim was made for this cluster and no server has used it.
/// Only such a claim is ever cleared. The agent takes it off, and nobody else may put it on an existing claim.
pub const NEW_CLAIM_ANNOTATION: &str = "holdfast.dev/new-volume";
/// On claims, written by the agent before a server first uses them: what was done. It rules out clearing for good.
pub const FIRST_USE_ANNOTATION: &str = "holdfast.dev/first-use";
/// On claims, written by the agent before a server starts: which namespace each device or data file holds, as JSON.
pub const STORES_ANNOTATION: &str = "holdfast.dev/stores";

/// On pods, written by the network plugin: their networks and addresses, as JSON.
pub const NETWORK_STATUS_ANNOTATION: &str = "k8s.v1.cni.cncf.io/network-status";
/// A downward API volume with that annotation in [`NETWORK_STATUS_FILE`], in a pod that uses a secondary network.
pub const NETWORK_STATUS_DIR: &str = "/etc/holdfast/networks";
pub const NETWORK_STATUS_FILE: &str = "status";

/// What the agent replaces in [`Config::text`]. Any other `{{name}}` comes from [`Member::values`].
pub mod placeholder {
    pub const NODE_ID: &str = "{{node-id}}";
    pub const POD_IP: &str = "{{pod-ip}}";
    pub const HOST_IP: &str = "{{host-ip}}";
    /// Alone on a line of the heartbeat section. It becomes a line for each other member.
    pub const SEEDS: &str = "{{seeds}}";

    /// Ends a line, which is repeated for each address that the pod has on this secondary network.
    pub fn network(name: &str) -> String {
        format!("{{{{network:{name}}}}}")
    }

    /// The inverse of [`network`].
    pub fn network_name(word: &str) -> Option<&str> {
        word.strip_prefix("{{network:")?.strip_suffix("}}")
    }
}

/// Everything that the agents of one cluster need. Fields outside `configs` reach every member at once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Bundle {
    pub version: u32,
    /// Changes whenever another field does. Agents echo it in their reports.
    pub digest: String,
    /// The nodes that the cluster must consist of to be stable. A pod that is not listed does not start its server.
    pub members: Vec<Member>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    /// What agents show to, and trust of, a TLS service port. An empty part falls back on the server's own files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_tls: Option<TlsFiles>,
    /// Immutable configurations by revision.
    pub configs: BTreeMap<String, Config>,
    /// By namespace, for those whose factor has been changed. Nodes that differ in it cannot form a cluster, so it
    /// changes on all at once, and overrides every configuration.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub replication_factors: BTreeMap<String, u32>,
    /// The operator's own record: the letter in the node ids of each StatefulSet whose rack has a revision.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_letters: BTreeMap<String, char>,
    /// The operator's own record: clients in other namespaces need leave, so a NetworkPolicy cuts off none by surprise.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub isolated: bool,
}

impl Bundled for Bundle {
    crate::bundle::from_fields!(Config);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Member {
    pub pod: String,
    /// The pod's name under the headless Service: `POD.SERVICE.NAMESPACE.svc`.
    pub host: String,
    /// Hexadecimal, in either case.
    pub node_id: String,
    /// It is kept out of the rosters of strong-consistency namespaces.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub off_roster: bool,
    /// It is the next to be scaled away, and is to hand its records to the others first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leaving: bool,
    /// It is down, and the cluster can be stable without it for as long as its server does not answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
    /// For placeholders, by their names without braces. The server waits to start until it has all that it needs.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, String>,
    /// If set, `values` hold only for a pod with this host address: they are left over from another node otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_ip: Option<String>,
}

impl Member {
    /// The Kubernetes namespace that the bundle was made for.
    pub fn namespace(&self) -> Option<&str> {
        self.host.strip_suffix(".svc")?.rsplit('.').next()
    }
}

/// The agent reads ports, TLS names, directories and namespaces from the text itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Config {
    /// `aerospike.conf`, with [placeholders](placeholder).
    pub text: String,
    /// The settings that a running server can take: an info command up to its last `=`, and the value after it.
    pub live: BTreeMap<String, String>,
    /// A digest of everything else. A running server takes another configuration only if this stays the same.
    pub fixed: String,
    /// The same without the replication factors, for an agent that follows [`Bundle::replication_factors`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub fixed_without_factors: String,
    /// The persistent volumes that are attached to the server's container.
    pub volumes: Vec<Volume>,
}

impl Config {
    /// The namespace that each device and data file is given to, by its path. Shadows count too.
    pub fn stores(&self) -> BTreeMap<&str, &str> {
        let mut stores = BTreeMap::new();
        for (namespace, line) in self.namespace_lines() {
            let mut words = line.split_whitespace();
            if matches!(words.next(), Some("device" | "file")) {
                stores.extend(words.map(|path| (path, namespace)));
            }
        }
        stores
    }

    /// Each line of a namespace's section, its first included, with the namespace's name.
    pub fn namespace_lines(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut inside = None;
        self.text.lines().filter_map(move |line| {
            inside = line.strip_prefix("namespace ").and_then(|rest| rest.strip_suffix(" {")).or(inside);
            inside.take_if(|_| line == "}");
            Some((inside?, line.trim()))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Volume {
    /// Its claim is `NAME-POD`, which the agent must be allowed to get and patch.
    pub name: String,
    pub path: String,
    pub block: bool,
    pub init: InitMethod,
    /// How a device is cleared for another namespace, if not by `dd`. A data file is deleted. `None` forbids both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wipe: Option<InitMethod>,
}

/// How a volume is cleared, by the manifest's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum InitMethod {
    DeleteFiles,
    Dd,
    Blkdiscard,
    HeaderCleanup,
    BlkdiscardWithHeaderCleanup,
    #[default]
    #[serde(other)]
    None,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Access {
    /// Of [`AGENT_USER`]. Random, and fixed for the cluster's life.
    pub agent_password: Sensitive,
    pub users: Vec<User>,
    pub roles: Vec<CustomRole>,
    /// Those that the manifest had, and no longer has. No others are dropped.
    pub dropped_users: Vec<String>,
    pub dropped_roles: Vec<String>,
    /// The server accepts no password, so the agents log in as `admin` by certificate, and have no user of their own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub certificates_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct User {
    pub name: String,
    /// Absent for a user who logs in by certificate alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<Sensitive>,
    pub roles: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CustomRole {
    pub name: String,
    /// Each is `privilege[.namespace[.set]]`.
    pub privileges: Vec<String>,
    pub allowlist: Vec<String>,
    /// Records a second. Zero is no limit.
    pub read_quota: u32,
    pub write_quota: u32,
}

/// The privileges, which are also the predefined roles, with their codes in the admin protocol.
pub const PRIVILEGES: [(&str, u8); 13] = [
    ("user-admin", 0),
    ("sys-admin", 1),
    ("data-admin", 2),
    ("udf-admin", 3),
    ("sindex-admin", 4),
    ("read", 10),
    ("read-write", 11),
    ("read-write-udf", 12),
    ("write", 13),
    ("truncate", 14),
    ("masking-admin", 15),
    ("read-masked", 16),
    ("write-masked", 17),
];

/// Whether the privilege with this code can be limited to a namespace or a set.
pub fn is_scoped(code: u8) -> bool {
    code >= 10 && code != 15
}

/// The part of a report that is there while the server answers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Node {
    /// The server's version and edition, in its own words.
    pub build: String,
    pub edition: String,
    /// The cluster that this node is in. Empty, and of size zero, before it has joined one.
    pub key: String,
    pub size: u32,
    /// The partitions that this node has yet to send or receive, rounded up to a multiple of 500.
    pub migrating: u32,
    pub holds_data: bool,
    /// Every member answered with this key and the bundle's size, none migrates, and the rosters are right.
    /// This is the pod's readiness.
    pub stable: bool,
    /// The first few pods whose servers do not answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub silent: Vec<String>,
    /// It does the work that is done once for the cluster. Its `Report::bundle` then covers users and roles.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub coordinator: bool,
    /// Its agent knows [`Action::RestartServer`](crate::Action::RestartServer).
    pub restartable: bool,
    /// It is [leaving](Member::leaving), and the others have every copy without it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drained: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub namespaces: BTreeMap<String, Usage>,
    /// The addresses that the server was given for each [secondary network](placeholder::network).
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub networks: BTreeMap<String, Vec<IpAddr>>,
}

impl Node {
    /// The fewest copies that any of its namespaces keeps, if its agent says.
    pub fn least_copies(&self) -> Option<u32> {
        self.namespaces.values().map(|usage| usage.copies).min()?
    }

    /// Some namespace is configured with no replica.
    pub fn is_unreplicated(&self) -> bool {
        self.namespaces.values().any(|usage| usage.replication_factor == Some(1))
    }

    /// It has yet to be given one of these replication factors.
    pub fn lacks_factor(&self, wanted: &BTreeMap<String, u32>) -> bool {
        let factor = |namespace: &String| self.namespaces.get(namespace)?.replication_factor;
        wanted.iter().any(|(namespace, wanted)| factor(namespace).is_some_and(|factor| factor != *wanted))
    }
}

/// A node's figures that change too often for a report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// In all namespaces, replicas included.
    pub records: u64,
    /// As [`Node::migrating`], but exact.
    pub migrating: u64,
}

/// One namespace on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    /// By what can run out, such as `data` or `indexes`.
    pub fills: BTreeMap<String, Fill>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub writes_stopped: bool,
    /// As the server is configured. Older agents report neither this nor `copies`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replication_factor: Option<u32>,
    /// How many nodes have each record once migrations end. Few nodes, or a pending change, make it differ from the factor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copies: Option<u32>,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fill {
    /// Rounded up.
    pub used: u64,
    /// Where the server stops writes.
    pub limit: u64,
}

/// The reasons in reports that only Aerospike has. With each problem, the server keeps serving.
pub mod reason {
    /// An activity: no server can start until the operator has given the agent something.
    pub const WAITING: &str = "Waiting";
    /// A volume held data at its first use, and was not cleared.
    pub const DATA_KEPT: &str = "VolumeDataKept";
    /// A data file is in no namespace any more, and still takes up room.
    pub const FILE_KEPT: &str = "DataFileKept";
    /// The server refused a user, a role or a roster.
    pub const CHANGE_REFUSED: &str = "ChangeRejected";
    /// A strong-consistency namespace has dead partitions, which only a person may revive.
    pub const DEAD_PARTITIONS: &str = "DeadPartitions";
    /// A warning: Community Edition has deleted records that a restart would read back.
    pub const DELETES_NOT_DURABLE: &str = "DeletesNotDurable";
    /// A warning: a namespace with `cold-start-empty` kept its records, which may have been the only copies.
    pub const COLD_START_KEPT: &str = "ColdStartKeptData";
    /// A warning: a setting was changed on the running server, and was not put back.
    pub const SETTING_DRIFTED: &str = "SettingDrifted";
}
