//! The status of an `AerospikeCluster`. It holds nothing that changes at rest.

use std::collections::BTreeMap;

use holdfast_reconciler::status::Summary;
use holdfast_runtime::crd::sections;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterStatus {
    /// A one-word summary of the conditions: `InProgress`, `Completed` or `Error`.
    pub phase: String,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// How many nodes there are.
    pub size: u32,
    /// Selects the pods.
    pub selector: String,
    /// About how many partitions the nodes have yet to send or receive.
    pub migrating_partitions: u32,
    /// The nodes, by the names of their pods.
    pub pods: BTreeMap<String, PodStatus>,
    #[serde(flatten)]
    pub summary: Summary,
}

sections! {
    pub struct PodStatus {
        /// The pod's address.
        #[serde(rename = "podIP")]
        pub pod_ip: String,
        /// The address of the pod's Kubernetes node.
        #[serde(rename = "hostInternalIP")]
        pub host_internal_ip: String,
        /// The server.
        pub aerospike: NodeStatus,
    }

    pub struct NodeStatus {
        /// The cluster's name.
        pub cluster_name: String,
        /// The node's id, as the server prints it.
        #[serde(rename = "nodeID")]
        pub node_id: String,
        /// The node's rack.
        #[serde(rename = "rackID")]
        pub rack_id: u32,
        /// The server's version, while it answers.
        pub build: String,
        /// What clients are told.
        pub access_endpoints: Vec<String>,
        /// What clients are told when they ask for the alternate.
        pub alternate_access_endpoints: Vec<String>,
        /// What TLS clients are told.
        pub tls_access_endpoints: Vec<String>,
        /// What TLS clients are told when they ask for the alternate.
        pub tls_alternate_access_endpoints: Vec<String>,
    }
}
