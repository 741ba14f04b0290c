//! What goes with a deleted cluster: its pods, then the claims that have `cascadeDelete`.

use holdfast_reconciler::deletion::{labelled, remove_where};
use holdfast_reconciler::secrets::bundle_name;
use holdfast_reconciler::{Attempt, Request, Teardown};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};

use crate::api::ClusterKind;
use crate::names::set_name;
use crate::racks;

/// Only a valid manifest can say that a claim goes, so every claim of an invalid one is kept.
pub fn teardown(request: Request<'_, ClusterKind>) -> Attempt<Teardown> {
    let inputs = request.inputs;
    let (identity, _) = racks::read(request)?;
    let cascades = |claim: &str| {
        let mut racks = request.model.iter().flat_map(|cluster| &cluster.racks);
        racks.any(|rack| rack.shape.cascading_claim(&set_name(identity.name(), &rack.key), claim).is_some())
    };
    let mut removals = remove_where::<PersistentVolumeClaim>(inputs, &identity, |name, _| cascades(name))?;
    // Kept volumes hold the users, so the agents' password must outlive the resource with them.
    let mut claims = labelled::<PersistentVolumeClaim>(inputs, &identity)?.iter();
    if claims.all(|claim| claim.deletion_timestamp.is_some() || claim.name.as_deref().is_some_and(cascades)) {
        removals.extend(remove_where::<Secret>(inputs, &identity, |name, _| name == bundle_name(&identity))?);
    }
    Ok(Teardown { stop: vec![(None, identity)], removals, ..Teardown::default() })
}
