//! Takes down a shard that has left its cluster.

use holdfast_reconciler::secrets::bundle_name;
use holdfast_reconciler::{Attempt, Dependents, Desired, Identity, Inputs, ObjectRef, Removal};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use kube::ResourceExt;

use crate::footprint::REMOVAL_POLL;

pub fn is_gone(inputs: &Inputs, shard: &Identity) -> Attempt<bool> {
    let cluster = inputs.own_cluster()?;
    let has_claims = !cluster.children(shard, shard.name()).claims.is_empty();
    Ok(cluster.running(shard).is_empty() && !has_claims && inputs.secret(&bundle_name(shard))?.is_none())
}

/// Its claims stay unless it `is_wanted` again. The bundle goes last, as it says that the replica set has existed.
pub fn remove(inputs: &Inputs, shard: &Identity, is_wanted: bool, desired: &mut Desired) -> Attempt<()> {
    let cluster = inputs.own_cluster()?;
    if !cluster.running(shard).is_empty() {
        desired.removals.extend(cluster.stop(shard));
        desired.requeue_after(REMOVAL_POLL);
        return Ok(());
    }
    desired.objects.extend(Dependents::withdraw(shard));
    let claims = cluster.children(shard, shard.name()).claims;
    for claim in claims.iter().filter(|claim| is_wanted && !claim.deleting) {
        let object = ObjectRef::new::<PersistentVolumeClaim>(shard.key.sibling(&claim.name));
        desired.removals.push(Removal::new(object, &claim.uid));
    }
    let name = bundle_name(shard);
    if let Some(bundle) = inputs.secret(&name)?.filter(|it| claims.is_empty() && shard.generated(&it.metadata)) {
        let object = ObjectRef::new::<Secret>(shard.key.sibling(&name));
        desired.removals.push(Removal::new(object, &bundle.uid().unwrap_or_default()));
    }
    Ok(())
}
