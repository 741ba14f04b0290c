//! What the volumes hold. It is recorded on the claims, so that it outlives the pods and the database object.

use holdfast_protocol::Role;
use holdfast_runtime::{Deadline, Lean, Result};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::annotations::DATA_FORMAT;
use crate::clusters::MemberCluster;
use crate::{Children, MemberSet, PodView};

/// Only a server that has run proves a format: a manifest with a mistyped version must stay correctable.
fn proved(pod: &PodView) -> Option<&str> {
    let report = pod.report.as_ref().filter(|report| report.role != Role::Down)?;
    report.data_format.as_deref().or(pod.data_format.as_deref())
}

impl Children {
    /// The size that the StatefulSet gives a new member's claim, which is the last size that was accepted.
    pub fn accepted_bytes(&self, volume: &str) -> Option<u64> {
        self.set.as_ref()?.claim_bytes.get(volume).copied()
    }

    /// The format of each volume that is known to hold data, those of running members first.
    pub fn data_formats(&self) -> impl Iterator<Item = &str> {
        let claims =
            self.claims.iter().filter(|claim| !claim.deleting).filter_map(|claim| claim.data_format.as_deref());
        self.pods.iter().filter_map(|pod| proved(pod)).chain(claims)
    }
}

/// Copies each running member's format to its claims.
pub(crate) async fn record(cluster: &MemberCluster, MemberSet { spec, children, .. }: &MemberSet) -> Result<()> {
    let api = Api::<Lean<PersistentVolumeClaim>>::namespaced(cluster.runtime.client(), &spec.namespace);
    for (pod, format) in children.pods.iter().filter_map(|pod| Some((pod, proved(pod)?))) {
        let suffix = format!("-{}", pod.name);
        let claims = children.claims.iter().filter(|claim| claim.name.ends_with(&suffix) && !claim.deleting);
        for claim in claims.filter(|claim| claim.data_format.as_deref() != Some(format)) {
            let patch = json!({"metadata": {"uid": claim.uid, "annotations": {DATA_FORMAT: format}}});
            cluster
                .watches
                .claims
                .record(&api.patch(&claim.name, &PatchParams::default(), &Patch::Merge(patch)).deadline().await?);
        }
    }
    Ok(())
}
