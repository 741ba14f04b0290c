//! What a Postgres agent derives the server's default settings from.

use serde::{Deserialize, Serialize};

/// Environment variables of the database container, from the downward API, so that each member goes by its own pod
/// during a rollout. A request that the pod lacks is zero, and a limit that it lacks is the node's.
pub const MEMORY_REQUEST_VARIABLE: &str = "HOLDFAST_MEMORY_REQUEST";
pub const MEMORY_LIMIT_VARIABLE: &str = "HOLDFAST_MEMORY_LIMIT";
pub const CPU_REQUEST_VARIABLE: &str = "HOLDFAST_CPU_REQUEST";

/// `spec.configuration.tuning`, if it has a profile or a storage type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tuning {
    pub profile: Option<Profile>,
    pub storage: Option<StorageKind>,
    pub max_connections: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Profile {
    Web,
    Oltp,
    Warehouse,
    Desktop,
    #[serde(other)]
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StorageKind {
    Ssd,
    San,
    #[serde(other)]
    Hdd,
}
