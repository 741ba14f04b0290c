//! The names and labels of a cluster's children. They are those that Aerospike's operator uses.

use std::collections::BTreeMap;

use holdfast_protocol::aerospike::ENGINE;
use holdfast_reconciler::Identity;
use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key};

use crate::api::AerospikeCluster;

pub const APP_LABEL: &str = "app";
pub const CLUSTER_LABEL: &str = "aerospike.com/cr";
pub const RACK_LABEL: &str = "aerospike.com/rack-id";
const REVISION_LABEL: &str = "aerospike.com/rack-revision";

/// One revision of a rack, which has a StatefulSet of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RackKey {
    pub id: u32,
    /// Empty for none.
    pub revision: String,
}

impl RackKey {
    /// The inverse of [`set_name`].
    pub fn of_set(cluster: &str, set: &str) -> Option<Self> {
        let rest = set.strip_prefix(cluster)?.strip_prefix('-')?;
        let (id, revision) = rest.split_once('-').unwrap_or((rest, ""));
        Some(Self { id: id.parse().ok()?, revision: revision.into() }).filter(|key| set_name(cluster, key) == set)
    }
}

impl From<u32> for RackKey {
    fn from(id: u32) -> Self {
        Self { id, revision: String::new() }
    }
}

/// The labels by which Aerospike's operator selects a cluster's pods.
pub fn vendor_selector(name: &str) -> BTreeMap<String, String> {
    [(APP_LABEL, "aerospike-cluster"), (CLUSTER_LABEL, name)].map(|(key, value)| (key.into(), value.into())).into()
}

/// Selects the pods and claims that Holdfast made for this cluster.
pub fn selector(name: &str) -> BTreeMap<String, String> {
    let mut selector = vendor_selector(name);
    selector.extend([(ENGINE_LABEL, ENGINE), (DATABASE_LABEL, name)].map(|(key, value)| (key.into(), value.into())));
    selector
}

pub fn rack_selector(name: &str, rack: &RackKey) -> BTreeMap<String, String> {
    let mut selector = selector(name);
    selector.insert(RACK_LABEL.into(), rack.id.to_string());
    selector.extend((!rack.revision.is_empty()).then(|| (REVISION_LABEL.into(), rack.revision.clone())));
    selector
}

pub fn set_name(cluster: &str, RackKey { id, revision }: &RackKey) -> String {
    if revision.is_empty() { format!("{cluster}-{id}") } else { format!("{cluster}-{id}-{revision}") }
}

/// The number that ends the name of a StatefulSet or a pod, after this stem.
pub fn number_after(stem: &str, name: &str) -> Option<u32> {
    let digits = name.strip_prefix(stem)?.strip_prefix('-')?;
    digits.parse().ok().filter(|number: &u32| number.to_string() == digits)
}

pub fn identity(object: &AerospikeCluster, racks: impl IntoIterator<Item = impl Into<RackKey>>) -> Identity {
    let key = Key::of(&object.metadata);
    let mut inherited = Identity::inheritable(&object.metadata);
    inherited.retain(|key, _| !key.starts_with("aerospike.com/"));
    Identity {
        stem: key.name().into(),
        sets: racks.into_iter().map(|rack| set_name(key.name(), &rack.into())).collect(),
        owner: Some(object.as_owner()),
        selector: selector(key.name()),
        labels: selector(key.name()),
        inherited,
        volumes: &[],
        key,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_name_is_no_racks_or_is_that_racks() {
        holdfast_test_support::fuzz_text(&["c-12", "c-1-v2-b"], |set| {
            RackKey::of_set("c", set).inspect(|key| assert_eq!(set_name("c", key), set)).is_some()
        });
    }
}
