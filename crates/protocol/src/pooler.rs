//! What a pooler's agent is told by the operator, and what it and a database's members say to each other.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::access::Endpoint;
use crate::{Bundled, Sensitive, TlsFiles};

/// The agent's argument.
pub const ENGINE: &str = "pgbouncer";
/// The port in the pod, whichever its Service has.
pub const PORT: u16 = 5432;
/// On a member's peer port.
pub const PATH: &str = "/v1/pooler";
/// The database, schema and name of the function that gives a pooler a role's verifier.
pub const LOOKUP_DATABASE: &str = "postgres";
/// It is also the name of the role that every [`Login`] is a member of.
pub const LOOKUP_SCHEMA: &str = "holdfast_pooler";
pub const LOOKUP_FUNCTION: &str = "holdfast_pooler.verifier";
/// Starts the name of each [`Login`].
pub const LOGIN_PREFIX: &str = "holdfast_pooler_";

/// Settings of `pgbouncer.ini` that the agent depends on. The user's values are left out.
pub const MANAGED_SETTINGS: &[&str] = &[
    "admin_users",
    "auth_dbname",
    "auth_file",
    "auth_hba_file",
    "auth_ident_file",
    "auth_query",
    "auth_type",
    "auth_user",
    "client_tls_ca_file",
    "client_tls_cert_file",
    "client_tls_key_file",
    "client_tls_sslmode",
    "conffile",
    "disable_pqexec",
    "listen_addr",
    "listen_port",
    "logfile",
    "peer_id",
    "pidfile",
    "server_fast_close",
    "server_tls_ca_file",
    "server_tls_cert_file",
    "server_tls_key_file",
    "stats_users",
    "unix_socket_dir",
    "unix_socket_group",
    "unix_socket_mode",
    "user",
];

/// In a database's bundle: the poolers that it admits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Admission {
    /// Signs what poolers and members say to each other. It is of no use in the election.
    pub key: Sensitive,
    /// By the poolers' namespace, so that one can be shut out without disturbing the others.
    pub logins: BTreeMap<String, Login>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Login {
    pub username: String,
    pub password: Sensitive,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolerBundle {
    pub version: u32,
    pub digest: String,
    pub database: Upstream,
    /// The pooler's own pods by their ordinals, each as a DNS name, for forwarding requests to cancel a query.
    pub peers: Vec<String>,
    /// May read the console's statistics.
    pub console: Login,
    /// The values of `auth_type` and `client_tls_sslmode`.
    pub auth_type: String,
    pub ssl_mode: String,
    pub tls: Option<TlsFiles>,
    /// The user's part of the sections `[pgbouncer]` and `[users]`. No value has a line break.
    pub settings: BTreeMap<String, String>,
    pub users: BTreeMap<String, String>,
    /// How applications reach it.
    pub endpoint: Endpoint,
}

/// The database behind a pooler.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Upstream {
    pub namespace: String,
    pub name: String,
    pub peer_service: String,
    /// How many members to look for at first. They tell of any others.
    pub replicas: u32,
    pub key: Sensitive,
    /// It may call [`LOOKUP_FUNCTION`].
    pub login: Login,
}

impl Bundled for PoolerBundle {
    /// All of it applies at once.
    type Config = ();

    fn version(&self) -> u32 {
        self.version
    }

    fn digest_mut(&mut self) -> &mut String {
        &mut self.digest
    }

    fn config(&self, _: &str) -> Option<&()> {
        Some(&())
    }
}

/// A pooler's question. The member answers once its beacon is not the one that was `seen`, or else after a moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Poll {
    /// The pooler's pod, with its namespace.
    pub pooler: String,
    pub seen: Option<u64>,
    /// The pause for which it has no transaction left.
    pub drained: Option<u64>,
}

/// What a member tells poolers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Beacon {
    /// Changes whenever another field does.
    pub serial: u64,
    /// The latest term that it knows.
    pub term: u64,
    /// It is the primary, and takes clients.
    pub serves: bool,
    /// It is about to stop serving, and asks for a pause with this id.
    pub pause: Option<u64>,
    /// From a standby: it has just heard from the primary.
    pub vouches: bool,
    /// From the primary: it has made the poolers' logins.
    pub is_prepared: bool,
    /// From a primary that offers TLS: the CAs of its certificate, or nothing if those are not known.
    pub tls: Option<String>,
    /// The members, each with its address if that is known. A new pod is here sooner than in DNS.
    pub members: BTreeMap<u32, Option<IpAddr>>,
}
