//! The names on which shards and their manager agree. Each takes the name of the `ShardConfiguration`.

/// On each shard's Lease, with the configuration's name as its value.
pub const LEASE_LABEL: &str = "holdfast.dev/shard-configuration";

/// The label that holds the index of an object's owner.
pub fn owner_label(configuration: &str) -> String {
    format!("shard.operator.k8s.appscode.com/{configuration}")
}

/// The label that asks the owner to pass an object to another index.
pub fn next_label(configuration: &str) -> String {
    format!("next.operator.k8s.appscode.com/{configuration}")
}

/// The Lease of one index, in the namespace of the shards' pods.
pub fn lease(configuration: &str, index: usize) -> String {
    format!("{configuration}-shard-{index}")
}
