//! What the tests of both kinds share.

use holdfast_protocol::mongodb::Bundle;
use holdfast_reconciler::{Children, Clients, Cluster, Images, RolloutAnnotations, dry_run, observe};
use holdfast_test_support::nonsense::in_empty_cluster;
use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::bundle::{BundleBuilder, SecretValues};
use super::checks;
use super::services::services;
use super::set::{SetState, active};
use crate::indexes::ClusterIndexes;
use crate::model::ReplicaSet;

/// The sets of a new replica set.
pub(super) fn sets_of(resource: &ObjectMeta, model: &ReplicaSet) -> Vec<SetState> {
    let database = model.kind.identity(resource, None);
    let indexes = ClusterIndexes::default().with(model.clusters()).unwrap();
    let set = |layout| SetState {
        identity: model.kind.identity_of(&database, &layout),
        kind: model.kind,
        layout,
        cluster: Cluster::Own,
        children: Children::default(),
    };
    model.kind.sets(database.key.name(), &indexes).into_iter().map(set).collect()
}

/// The next bundle for an accepted manifest, with no Secret read.
pub(super) fn next_bundle(model: &ReplicaSet, sets: &[SetState], previous: &Bundle) -> Bundle {
    let (active, member_sets) = active(sets, Some(model), &RolloutAnnotations::default(), &Images::default());
    let builder = BundleBuilder {
        previous,
        model: Some(model),
        values: SecretValues::default(),
        sets,
        active: &active,
        member_sets: &member_sets,
        observed: &observe(&member_sets, Timestamp::UNIX_EPOCH),
        others: Default::default(),
        bootstrapped: !sets[0].children.pods.is_empty(),
    };
    builder.build()
}

/// All that a new replica set comes to. It panics if that could not work.
pub fn objects(resource: &ObjectMeta, model: &ReplicaSet) -> Value {
    let sets = sets_of(resource, model);
    assert_eq!(checks::check(model, &sets, &Bundle::default(), false), Ok(()));
    let bundle = next_bundle(model, &sets, &Bundle::default());
    let voters = || bundle.members.iter().filter(|member| member.votes);
    assert!(voters().count() <= 7 && voters().any(|member| member.priority > 0.0), "it could elect no primary");
    assert!(bundle.members.iter().all(|member| member.host.rfind(':') <= Some(253)), "a host's name is too long");

    let (active, member_sets) = active(&sets, Some(model), &RolloutAnnotations::default(), &Images::default());
    let objects = active.iter().zip(&member_sets).map(|(SetState { layout, identity, .. }, set)| {
        let target = set.spec.target.as_ref().unwrap();
        let metadata = json!({"name": layout.name, "labels": target.labels, "annotations": target.annotations});
        json!([
            {"kind": "StatefulSet", "metadata": metadata, "spec": [target.template, target.claims]},
            services(model, layout.placement(model).unwrap(), layout, identity, target.replicas),
        ])
    });
    let objects: Value = objects.collect();
    let plan = in_empty_cluster(async |client| {
        dry_run(&Clients { own: client.clone(), members: [].into() }, member_sets).await.unwrap()
    });
    assert_eq!(plan.blocked, None);
    json!([objects, bundle, plan.steps])
}
