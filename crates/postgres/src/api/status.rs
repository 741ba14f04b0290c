//! The status of a `Postgres`. It holds nothing that changes at rest.

use holdfast_reconciler::status::Summary;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PostgresStatus {
    /// A one-word summary of the conditions: `Provisioning`, `Ready`, `Critical`, `NotReady` or `Halted`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The Secret that holds the superuser's credentials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth_secret: Option<SecretName>,
    /// Present while the database is a standby cluster. `kubectl holdfast status` shows its lag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote_replica: Option<RemoteReplicaStatus>,
    /// Where the WAL of a halted database ends. A standby cluster that has it all can be promoted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub final_position: Option<String>,
    /// The PgBouncers in its namespace that name it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub poolers: Vec<String>,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SecretName {
    /// The Secret's name.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RemoteReplicaStatus {
    /// The source's AppBinding.
    pub source: String,
    /// The source's WAL is arriving.
    pub following: bool,
}
