//! What `render` asks for, one reconcile after another.

use std::collections::BTreeMap;

use holdfast_reconciler::secrets::data;
use holdfast_reconciler::{
    ClusterState, DependentKind, Desired, Inputs, Interrupt, Need, Record, SetView, clusters::Unavailable,
};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::core::ObjectMeta;

use super::*;
use crate::footprint::Footprint;
use crate::model::{KeyRef, Login};
use crate::replica_set::{Facts, Request, render};

/// What the API servers hold. A cluster that is not listed answers, and is empty.
#[derive(Default)]
struct World {
    secrets: BTreeMap<String, Secret>,
    config_maps: BTreeMap<String, ConfigMap>,
    clusters: BTreeMap<String, Result<ClusterState, Unavailable>>,
    footprint: Footprint,
}

impl World {
    /// Answers each need, and then stores the records. Also returns their names.
    fn reconcile(&mut self, model: &ReplicaSet) -> (Desired, Facts, Vec<String>) {
        let metadata = &MongoDbCommunity::new("shop", "db", json!({})).metadata;
        let mut inputs = Inputs::new(model.kind.identity(metadata, None), Arc::default(), Timestamp::UNIX_EPOCH);
        loop {
            let mut desired = Desired::default();
            let request = Request { kind: model.kind, metadata, model: Some(model), inputs: &inputs };
            match render(request, None, &mut self.footprint, &mut desired) {
                Ok(facts) => {
                    let written = desired.records.iter().map(|record| self.store(record.clone())).collect();
                    return (desired, facts, written);
                }
                Err(Interrupt::Needs(need)) => self.answer(*need, &mut inputs),
                Err(Interrupt::Issue(issue)) => panic!("{issue}"),
            }
        }
    }

    fn answer(&self, need: Need, inputs: &mut Inputs) {
        match need.clone() {
            Need::Secret(key) => inputs.provide(need, self.secrets.get(key.name()).cloned()),
            Need::ConfigMap(key) => inputs.provide(need, self.config_maps.get(key.name()).cloned()),
            Need::Metadata(it) => inputs.provide(need, self.secrets.get(it.key.name()).map(|it| it.metadata.clone())),
            Need::Cluster { name, .. } => {
                let state = name.as_ref().and_then(|name| self.clusters.get(name)).cloned();
                let state = state.unwrap_or_else(|| Ok(ClusterState::default()));
                inputs.provide(need, state.map(|state| ClusterState { is_own: name.is_none(), name, ..state }));
            }
            other => panic!("nothing answers {other:?}"),
        }
    }

    fn store(&mut self, record: Record) -> String {
        let stamp = |metadata: &mut ObjectMeta| {
            metadata.resource_version.get_or_insert_default().push('1');
            metadata.uid = metadata.name.clone();
            metadata.name.clone().unwrap()
        };
        match record {
            Record::Secret(mut it) => self.secrets.entry(stamp(&mut it.metadata)).insert_entry(it).get().name_any(),
            Record::ConfigMap(mut it) => {
                self.config_maps.entry(stamp(&mut it.metadata)).insert_entry(it).get().name_any()
            }
            other => panic!("a replica set has no {other:?}"),
        }
    }

    fn set_password(&mut self, password: &str) {
        let new =
            Secret { metadata: ObjectMeta { name: Some("pw".into()), ..Default::default() }, ..Default::default() };
        let secret = self.secrets.remove("pw").unwrap_or(new);
        self.store(Record::Secret(Secret { data: data([("password", password)]), ..secret }));
    }
}

fn with_user(connection: &str) -> ReplicaSet {
    let user = json!({
        "name": "app", "passwordSecretRef": {"name": "pw"}, "scramCredentialsSecretName": "app",
        "connectionStringSecretName": connection,
    });
    community(json!({"users": [user]}))
}

#[test]
fn each_secret_is_written_once_and_before_what_depends_on_it() {
    let mut world = World::default();
    world.set_password("one");
    let model = with_user("uri");
    assert_eq!(world.reconcile(&model).2, ["db-keyfile", "app-scram-credentials", "db-bundle", "uri"]);
    assert_eq!(world.reconcile(&model).2, [""; 0]);
    world.set_password("two");
    assert_eq!(world.reconcile(&model).2, ["app-scram-credentials", "db-bundle", "uri"]);
}

#[test]
fn keys_of_a_generated_password_are_derived_again_only_when_it_changes() {
    let password = KeyRef { name: "pw".into(), key: "password".into(), ..KeyRef::default() };
    let login = Some(Login { password, generated: true, scram_secret: "scram".into() });
    let model = ReplicaSet { users: vec![crate::model::User { login, ..Default::default() }], ..community(json!({})) };
    let mut world = World::default();
    assert_eq!(world.reconcile(&model).2, ["db-keyfile", "pw", "scram", "db-bundle"]);
    assert_eq!(world.reconcile(&model).2, [""; 0]);
    world.set_password("chosen");
    assert_eq!(world.reconcile(&model).2, ["scram", "db-bundle"]);
}

#[test]
fn a_connection_secret_that_was_renamed_is_removed_for_as_long_as_it_exists() {
    let mut world = World::default();
    world.set_password("one");
    world.reconcile(&with_user("old"));
    let model = with_user("new");
    for _ in 0..2 {
        let removals = world.reconcile(&model).0.removals;
        assert_eq!(removals.iter().map(|it| it.object.key.name()).collect::<Vec<_>>(), ["old"]);
    }
    world.secrets.remove("old");
    let (desired, _, written) = world.reconcile(&model);
    assert_eq!((desired.removals.len(), written), (0, vec!["db-bundle".into()]));
}

#[test]
fn a_damaged_bundle_is_not_replaced() {
    let mut world = World::default();
    let model = community(json!({}));
    world.reconcile(&model);
    world.secrets.get_mut("db-bundle").unwrap().data = None;
    let (desired, _, written) = world.reconcile(&model);
    assert_eq!(desired.issues.refusal.map(|issue| issue.reason), Some(Reason::InvalidBundle));
    assert_eq!((written.len(), desired.groups.len()), (0, 0));
}

#[test]
fn a_cluster_leaves_the_footprint_only_once_it_is_seen_to_be_empty() {
    let mut world = World::default();
    assert!(world.reconcile(&spread(&[1, 1])).1.all_clusters_reached);
    let mut set = SetView::default();
    set.name = "db-db-1".into();
    let holding = |kind, name: &str| Ok(ClusterState { dependents: vec![(kind, name.into())], ..Default::default() });
    for (case, state, removals, want) in [
        ("an empty StatefulSet", Ok(ClusterState { sets: vec![set.into()], ..Default::default() }), 1, "ab"),
        ("no answer", Err(Unavailable::Unreachable("it timed out".into())), 0, "ab"),
        ("a Service", holding(DependentKind::Service, "db-db-1-svc"), 0, "ab"),
        ("the bundle's copy", holding(DependentKind::Secret, "db-db-bundle"), 0, "ab"),
        ("only Ops Manager's Service", holding(DependentKind::Service, "db-svc"), 0, "a"),
    ] {
        let is_reached = state.is_ok();
        world.clusters.insert("b".into(), state);
        let (desired, facts, _) = world.reconcile(&spread(&[1]));
        let clusters: String = world.footprint.database.iter().map(String::as_str).collect();
        assert_eq!(
            (desired.removals.len(), &*clusters, facts.all_clusters_reached),
            (removals, want, is_reached),
            "{case}"
        );
    }
}
