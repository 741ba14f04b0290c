use holdfast_reconciler::{Clients, dry_run, observe};
use holdfast_test_support::nonsense::{in_empty_cluster, of_kind};

use super::*;
use crate::render::{bundle, changes, services};

#[test]
fn a_manifest_is_refused_or_comes_to_objects_and_a_plan_that_ends() {
    holdfast_test_support::try_manifests(of_kind("AerospikeCluster"), |manifest| {
        reconcile(&serde_json::from_value(manifest.clone()).unwrap())
    });
}

fn reconcile(object: &AerospikeCluster) -> Result<Value, String> {
    let cluster = &validated(object).map_err(|invalid| invalid.to_string())?;
    let racks: Racks = cluster.racks.iter().map(|rack| (rack.key.clone(), Default::default())).collect();
    changes::check_change(cluster, None, &racks).map_err(|refusal| refusal.message)?;
    let (identity, images) = (&identity(object, racks.keys().cloned()), &Images::default());
    let sets =
        SetBuilder { object, identity, cluster: Some(cluster), bundle: None, images, replication_factors: &[].into() }
            .build(&racks);
    let accepted = Some((cluster, bundle::Credentials::default()));
    let bundle =
        bundle::assemble(identity, None, accepted, &racks, &observe(&sets, Timestamp::UNIX_EPOCH), Default::default());
    let last_pods: Vec<_> = cluster
        .racks
        .iter()
        .map(|rack| format!("{}-{}", crate::names::set_name(&cluster.name, &rack.key), rack.size))
        .collect();
    let objects = sets.iter().map(|MemberSet { spec, .. }| {
        let target = spec.target.as_ref().unwrap();
        let metadata = json!({"name": spec.name, "labels": target.labels, "annotations": target.annotations});
        json!({"kind": "StatefulSet", "metadata": metadata, "spec": [target.template, target.claims]})
    });
    let objects: Value = objects.collect();
    let plan =
        in_empty_cluster(async |client| dry_run(&Clients { own: client.clone(), members: [].into() }, sets).await)
            .unwrap();
    assert_eq!(plan.blocked, None);
    Ok(json!([objects, services::services(identity, cluster, &last_pods), bundle, cluster.cautions(), plan.steps]))
}
