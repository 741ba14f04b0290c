//! Removes a StatefulSet that has no members and is to get none, and then all but the claims from its member cluster.

use std::collections::BTreeSet;

use holdfast_reconciler::clusters::Unavailable;
use holdfast_reconciler::secrets::bundle_name;
use holdfast_reconciler::{Attempt, DependentKind, Dependents, Desired, Identity, Inputs, ObjectRef, Removal};
use k8s_openapi::api::apps::v1::StatefulSet;

use super::set::SetState;
use crate::footprint::REMOVAL_POLL;

/// The cluster leaves `occupied` once nothing of the set is seen there, or once it is no longer a member cluster.
pub fn remove_unused(
    inputs: &Inputs,
    database: &Identity,
    SetState { layout, identity, children, .. }: &SetState,
    occupied: &mut BTreeSet<String>,
    desired: &mut Desired,
) -> Attempt<()> {
    let cluster = layout.cluster.as_deref();
    if let Some(empty) = &children.set {
        let object = ObjectRef::new::<StatefulSet>(identity.key.sibling(&layout.name)).in_cluster(cluster);
        desired.removals.extend((!empty.deleting).then(|| Removal::new(object, &empty.uid)));
        return Ok(());
    }
    let Some(name) = cluster.filter(|name| occupied.contains(*name)) else { return Ok(()) };
    let state = match inputs.cluster(cluster)? {
        Ok(_) => inputs.live_cluster(cluster)?,
        unavailable => unavailable,
    };
    let is_clear = match state {
        Err(why) => *why == Unavailable::Unknown,
        Ok(state) if !state.running(identity).is_empty() => {
            desired.removals.extend(state.stop(identity));
            false
        }
        Ok(state) => {
            let mut objects = Vec::from(Dependents::withdraw(identity));
            let copy = bundle_name(database);
            objects.extend(
                (!state.is_own).then(|| Dependents::new(DependentKind::Secret, []).within(move |it| it == copy)),
            );
            let is_clear = !state.dependents.iter().any(|(kind, name)| objects.iter().any(|it| it.covers(*kind, name)));
            desired.objects.extend(objects.into_iter().map(|objects| objects.in_cluster(cluster)));
            is_clear
        }
    };
    if is_clear {
        occupied.remove(name);
    } else if state.is_ok() {
        desired.requeue_after(REMOVAL_POLL);
    }
    Ok(())
}
