//! Telling a cluster that is not ours to run.

use holdfast_members::foreign::{managed_elsewhere, occupied};
use holdfast_members::{Identity, Refusal};
use holdfast_runtime::Result;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::core::{ApiResource, ObjectMeta};
use kube::{Client, ResourceExt};

use crate::api::AerospikeCluster;
use crate::render::vendors_selector;

const VENDORS_FINALIZER: &str = "asdb.aerospike.com/storage-finalizer";

/// Another operator's finalizer or, before we first act, somebody else's object under a name that we need.
pub async fn obstacle(
    client: &Client,
    object: &AerospikeCluster,
    identity: &Identity,
    first_time: bool,
) -> Result<Option<Refusal>> {
    if object.finalizers().iter().any(|finalizer| finalizer == VENDORS_FINALIZER) {
        return Ok(Some(managed_elsewhere(&format!("it has the finalizer {VENDORS_FINALIZER}"))));
    }
    if !first_time {
        return Ok(None);
    }
    let mut names = vec![(ApiResource::erase::<Service>(&()), identity.name().to_owned())];
    for set in &identity.sets {
        names.push((ApiResource::erase::<StatefulSet>(&()), set.clone()));
        names.push((ApiResource::erase::<Pod>(&()), format!("{set}-0")));
    }
    let is_vendors = |found: &ObjectMeta| {
        let labels = found.labels.clone().unwrap_or_default();
        vendors_selector(identity.name()).iter().all(|(key, value)| labels.get(key) == Some(value))
    };
    occupied(client, identity, names, is_vendors).await
}
