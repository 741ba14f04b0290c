use holdfast_members::{foresee, observe};
use holdfast_test_support::nonsense::{in_empty_cluster, of_kind};
use jiff::Timestamp;

use super::*;
use crate::render::{bundle, services, shape};

#[test]
fn a_manifest_is_refused_or_comes_to_objects_and_a_plan_that_ends() {
    holdfast_test_support::try_manifests(of_kind("AerospikeCluster"), |manifest| {
        reconcile(&serde_json::from_value(manifest.clone()).unwrap())
    });
}

fn reconcile(object: &AerospikeCluster) -> Result<Value, String> {
    let cluster = &validate(object).map_err(|invalid| invalid.to_string())?;
    let racks: Racks = cluster.racks.iter().map(|rack| (rack.id, Children::default())).collect();
    shape::check_change(cluster, None, &racks).map_err(|refusal| refusal.message)?;
    let (identity, images) = (&render::identity(object, racks.keys().copied()), &Images::default());
    let parts = Wanted { object, identity, cluster: Some(cluster), bundle: None, images }.parts(&racks);
    let accepted = Some((cluster, bundle::Credentials::default()));
    let bundle =
        bundle::assemble(identity, None, accepted, &racks, &observe(&parts, Timestamp::UNIX_EPOCH), &[].into());
    let last_pods: Vec<_> = cluster.set_sizes().map(|(set, size)| format!("{set}-{size}")).collect();
    let sets = parts.iter().map(|Part { desired, .. }| {
        let target = desired.target.as_ref().unwrap();
        let metadata = json!({"name": desired.name, "labels": target.labels, "annotations": target.annotations});
        json!({"kind": "StatefulSet", "metadata": metadata, "spec": [target.template, target.claims]})
    });
    let sets: Value = sets.collect();
    let plan = in_empty_cluster(async |client| foresee(client, parts).await).unwrap();
    assert_eq!(plan.blocked, None);
    Ok(json!([sets, services::services(identity, cluster, &last_pods), bundle, cluster.cautions(), plan.steps]))
}
