//! The names and labels of a cluster's children. They are those that Aerospike's operator uses.

use std::collections::BTreeMap;

use holdfast_protocol::aerospike::ENGINE;
use holdfast_reconciler::Identity;
use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key};

use crate::api::AerospikeCluster;

pub const APP_LABEL: &str = "app";
pub const CLUSTER_LABEL: &str = "aerospike.com/cr";
pub const RACK_LABEL: &str = "aerospike.com/rack-id";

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

pub fn rack_selector(name: &str, rack: u32) -> BTreeMap<String, String> {
    let mut selector = selector(name);
    selector.insert(RACK_LABEL.into(), rack.to_string());
    selector
}

pub fn set_name(cluster: &str, rack: u32) -> String {
    format!("{cluster}-{rack}")
}

/// The number that ends the name of a StatefulSet or a pod, after this stem.
pub fn number_after(stem: &str, name: &str) -> Option<u32> {
    let digits = name.strip_prefix(stem)?.strip_prefix('-')?;
    digits.parse().ok().filter(|number: &u32| number.to_string() == digits)
}

pub fn identity(object: &AerospikeCluster, racks: impl IntoIterator<Item = u32>) -> Identity {
    let key = Key::of(&object.metadata);
    let mut inherited = Identity::inheritable(&object.metadata);
    inherited.retain(|key, _| !key.starts_with("aerospike.com/"));
    Identity {
        stem: key.name().into(),
        sets: racks.into_iter().map(|rack| set_name(key.name(), rack)).collect(),
        owner: Some(object.as_owner()),
        selector: selector(key.name()),
        labels: selector(key.name()),
        inherited,
        volumes: &[],
        key,
    }
}
