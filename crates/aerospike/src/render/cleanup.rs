//! Removes what departed nodes have left behind, once the cluster is known to have all its records without it.

use holdfast_reconciler::{ClaimView, Identity, Member, ObjectRef, Observed, Removal};
use holdfast_runtime::Event;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};

use super::blocked_nodes::Stranded;
use crate::names::number_after;
use crate::racks::{RackState, Racks};
use crate::validate::{Cluster, Rack};

pub fn removals(
    identity: &Identity,
    cluster: &Cluster,
    racks: &Racks,
    stranded: &[Stranded],
    observed: &Observed,
) -> Vec<Removal> {
    let mut removals = Vec::new();
    if let Some(Stranded { pod, claims }) = stranded.iter().find(|it| observed.does_without(&it.pod.name)) {
        removals.extend(claims.iter().map(|claim| remove_claim(identity, claim, "its volume is on a blocked node")));
        removals.push(Removal::new(ObjectRef::new::<Pod>(identity.key.sibling(&pod.name)), &pod.uid));
    }
    if !observed.members.is_empty() && observed.members.iter().all(Member::is_healthy) {
        removals.extend(racks.iter().flat_map(|(key, state)| leftovers(identity, cluster.rack(key), state)));
    }
    removals
}

/// `rack` is absent if the manifest no longer has it.
fn leftovers(identity: &Identity, rack: Option<&Rack>, state: &RackState) -> Vec<Removal> {
    let children = &state.children;
    let Some(set) = &children.set else { return Vec::new() };
    let shape = rack.map(|rack| &rack.shape).or(state.shape.as_ref());
    let has_left = |ordinal: u32| {
        ordinal >= set.replicas.max(rack.map_or(0, |rack| rack.size))
            && children.pods.iter().all(|pod| number_after(&set.name, &pod.name) != Some(ordinal))
    };
    let claims = children.claims.iter().filter(|claim| {
        !claim.deleting && shape.and_then(|shape| shape.cascading_claim(&set.name, &claim.name)).is_some_and(has_left)
    });
    let mut removals: Vec<_> =
        claims.map(|claim| remove_claim(identity, claim, "its node has left, and cascadeDelete is set")).collect();
    // A removed rack's StatefulSet outlives its claims, as it holds the record of which of them go.
    if removals.is_empty() && rack.is_none() && set.replicas == 0 && children.pods.is_empty() && !set.deleting {
        removals.push(Removal::new(ObjectRef::new::<StatefulSet>(identity.key.sibling(&set.name)), &set.uid));
    }
    removals
}

fn remove_claim(identity: &Identity, claim: &ClaimView, why: &str) -> Removal {
    let object = ObjectRef::new::<PersistentVolumeClaim>(identity.key.sibling(&claim.name));
    let event = Event::normal("DeleteClaim", format!("delete the claim {}: {why}", claim.name));
    Removal { event: Some(event), ..Removal::new(object, &claim.uid) }
}
