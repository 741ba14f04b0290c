use holdfast_members::foresee;
use holdfast_runtime::findings::Invalid;
use holdfast_test_support::nonsense::{in_empty_cluster, of_kind};

use super::*;

#[test]
fn a_manifest_is_refused_or_comes_to_objects_and_a_plan_that_ends() {
    holdfast_test_support::try_manifests(of_kind("MongoDBCommunity"), |manifest| {
        let resource: MongoDbCommunity = serde_json::from_value(manifest.clone()).unwrap();
        let mut findings = Findings::default();
        let wanted = crate::community::validate(&resource, &mut findings);
        Ok(objects(&resource.metadata, &wanted.ok_or_else(|| Invalid(findings.errors).to_string())?))
    });
}

/// All that a new replica set comes to.
pub fn objects(resource: &ObjectMeta, wanted: &ReplicaSet) -> Value {
    let all = places_of(resource, wanted);
    assert_eq!(checks::check(wanted, &all, &Stored::default(), false), Ok(()));
    let bundle = assemble(wanted, &all, &Bundle::default(), Gathered::default());
    let voters = || bundle.members.iter().filter(|member| member.votes);
    assert!(voters().count() <= 7 && voters().any(|member| member.priority > 0.0), "it could elect no primary");
    assert!(bundle.members.iter().all(|member| member.host.rfind(':') <= Some(253)), "a host's name is too long");

    let (places, parts) = in_play(&all, Some(wanted), &Marks::default(), &Images::default());
    let sets = places.iter().zip(&parts).map(|(Place { set, identity, .. }, part)| {
        let target = part.desired.target.as_ref().unwrap();
        let metadata = json!({"name": set.name, "labels": target.labels, "annotations": target.annotations});
        json!([
            {"kind": "StatefulSet", "metadata": metadata, "spec": [target.template, target.claims]},
            services::services(wanted, set.placement(wanted).unwrap(), set, identity, target.replicas),
        ])
    });
    let sets: Value = sets.collect();
    let plan = in_empty_cluster(async |client| foresee(client, parts).await).unwrap();
    assert_eq!(plan.blocked, None);
    json!([sets, bundle, plan.steps])
}
