//! From manifests and what runs to bundles, pods and refusals.

mod render;

use std::sync::Arc;

use holdfast_protocol::mongodb::{Bundle, Name, User};
use holdfast_protocol::{Report, Role, Sensitive};
use holdfast_reconciler::{ClaimView, Images, PodView, Reason, RolloutAnnotations, observe};
use holdfast_runtime::findings::{Findings, Invalid};
use holdfast_test_support::nonsense::of_kind;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::bundle::{BundleBuilder, SecretValues};
use super::connection::Address;
use super::set::{SetState, active};
use super::stored::StoredBundle;
use super::testing::{next_bundle, objects, sets_of};
use super::{checks, services};
use crate::community::api::MongoDbCommunity;
use crate::model::{Placement, ReplicaSet, ResourceKind};
use crate::validate::testing::with;

fn community(fields: Value) -> ReplicaSet {
    let resource = MongoDbCommunity::new("shop", "db", with(json!({"members": 3, "version": "8.0.23"}), fields));
    let mut findings = Findings::default();
    crate::community::validate(&resource, &mut findings).unwrap_or_else(|| panic!("{:?}", findings.errors))
}

/// An Application Database with this many members in the clusters a, b and so on.
fn spread(members: &[u32]) -> ReplicaSet {
    let base = community(json!({}));
    let placement = |(members, name): (&u32, char)| Placement {
        cluster: Some(name.into()),
        members: *members,
        ..base.placements[0].clone()
    };
    let placements = members.iter().zip('a'..).map(placement).collect();
    ReplicaSet { kind: ResourceKind::ApplicationDatabase, name: "db-db".into(), placements, ..base }
}

fn new_sets(model: &ReplicaSet) -> Vec<SetState> {
    sets_of(&MongoDbCommunity::new("shop", "db", json!({})).metadata, model)
}

/// Three healthy members that run `model`, have `bundle`, and whose data is of `format`.
fn running(model: &ReplicaSet, bundle: &Bundle, format: &str) -> Vec<SetState> {
    let mut sets = new_sets(model);
    let revision = super::pod::target(model, &sets[0].layout, &sets[0].identity, &Images::default()).revision;
    for ordinal in 0..3 {
        let mut pod = PodView::default();
        (pod.name, pod.revision, pod.node) =
            (format!("db-{ordinal}"), revision.clone(), Some(format!("node{ordinal}")));
        (pod.ready, pod.running, pod.started) = (true, true, true);
        pod.report = Some(Report {
            role: if ordinal == 0 { Role::Primary } else { Role::Standby },
            bundle: bundle.digest.clone(),
            config: revision.config.clone(),
            epoch: 1,
            members: [0, 1, 2].into(),
            streaming: [1, 2].into(),
            data_format: Some(format.into()),
            ..Report::default()
        });
        sets[0].children.pods.push(Arc::new(pod));
    }
    sets
}

fn fresh(model: &ReplicaSet) -> Bundle {
    next_bundle(model, &new_sets(model), &Bundle::default())
}

#[test]
fn seven_votes_are_spread_evenly_and_arbiters_always_get_one() {
    let voters = |model| fresh(&model).members.iter().filter(|it| it.votes).map(|it| it.number).collect::<Vec<_>>();
    assert_eq!(voters(spread(&[4, 3, 2])), [0, 1, 2, 1000, 1001, 2000, 2001]);
    assert_eq!(voters(community(json!({"members": 8, "arbiters": 1}))), [0, 1, 2, 3, 4, 5, 100]);
    assert_eq!(voters(community(json!({"memberConfig": [{}, {"votes": 0, "priority": "0"}, {}]}))), [0, 2]);
    assert!(fresh(&spread(&[4, 3, 2])).members.iter().all(|it| it.votes == (it.priority > 0.0)));
}

#[test]
fn a_preferred_member_on_a_cordoned_node_loses_its_lead() {
    let model = community(json!({"memberConfig": [{"priority": "5"}, {"priority": "2"}, {"priority": "1.5"}]}));
    let mut all = running(&model, &Bundle::default(), "8.0");
    all[0].children.cordoned.insert("node0".into());
    let bundle = next_bundle(&model, &all, &Bundle::default());
    assert_eq!(bundle.members.iter().map(|it| it.priority).collect::<Vec<_>>(), [1.5, 2.0, 1.5]);
}

#[test]
fn hosts_and_services_have_the_originals_names() {
    let hosts = |model: &ReplicaSet| fresh(model).members.into_iter().map(|it| it.host).collect::<Vec<_>>();
    assert_eq!(hosts(&community(json!({"arbiters": 1})))[3], "db-arb-0.db-svc.shop.svc.cluster.local:27017");
    let model = spread(&[1, 2]);
    assert_eq!(hosts(&model)[2], "db-db-1-1-svc.shop.svc.cluster.local:27017");
    let SetState { layout, identity, .. } = &new_sets(&model)[1];
    let services = services::services(&model, &model.placements[1], layout, identity, 2);
    assert_eq!(
        services.iter().map(|it| &it["metadata"]["name"]).collect::<Vec<_>>(),
        ["db-db-1-svc", "db-db-1-0-svc", "db-db-1-1-svc"]
    );
}

#[test]
fn a_version_must_open_the_data_and_whatever_the_primary_has_been_told_to_make_of_it() {
    for (version, format, pending, want) in [
        ("8.0.23", "7.0", None, ""),
        ("7.0.34", "7.0", None, ""),
        ("8.0.23", "6.0", None, "upgrade one major release at a time"),
        ("7.0.34", "8.0", None, "stay on 8.0"),
        ("7.0.34", "7.0+8.0", None, "stay on 8.0"),
        ("7.0.34", "7.0", Some("8.0"), "stay on 8.0"),
    ] {
        let model = community(json!({"version": version}));
        let previous = Bundle { feature_version: pending.map(String::from), ..fresh(&model) };
        let refusal = checks::check(&model, &running(&model, &previous, format), &previous, true).err();
        assert!(
            refusal.map_or(want.is_empty(), |it| !want.is_empty() && it.message.contains(want)),
            "{version} on {format}"
        );
    }
}

#[test]
fn the_feature_version_moves_only_when_asked_and_after_the_last_restart() {
    let old = community(json!({"version": "7.0.34"}));
    for (setting, upgraded, want) in [
        ("AlwaysMatchVersion", false, None),
        ("AlwaysMatchVersion", true, Some("8.0")),
        ("7.0", true, None),
        ("", true, None),
    ] {
        let (model, previous) = (community(json!({"featureCompatibilityVersion": setting})), fresh(&old));
        let all = running(if upgraded { &model } else { &old }, &previous, "7.0");
        assert_eq!(next_bundle(&model, &all, &previous).feature_version.as_deref(), want, "{setting}");
    }
}

#[test]
fn members_keep_their_hosts() {
    let old = community(json!({}));
    let previous = fresh(&old);
    let all = running(&old, &previous, "8.0");
    for edit in [
        json!({"additionalMongodConfig": {"net.port": 40333}}),
        json!({"clusterDomain": "elsewhere"}),
        json!({"statefulSet": {"spec": {"serviceName": "other"}}}),
    ] {
        assert_eq!(
            checks::check(&community(edit), &all, &previous, true).unwrap_err().reason,
            Reason::HostChangeRefused
        );
    }
}

#[test]
fn a_host_that_never_worked_can_be_corrected() {
    let old = community(json!({"clusterDomain": "mistyped"}));
    let previous = fresh(&old);
    let mut all = running(&old, &previous, "8.0");
    all[0].children.pods.iter_mut().for_each(|pod| Arc::make_mut(pod).report = Some(Report::default()));
    assert_eq!(checks::check(&community(json!({})), &all, &previous, false), Ok(()));
}

#[test]
fn an_arbiter_is_not_wanted_in_a_running_set_before_its_server_runs() {
    let (old, model) = (community(json!({})), community(json!({"arbiters": 1})));
    let bundle = next_bundle(&model, &running(&old, &fresh(&old), "8.0"), &fresh(&old));
    assert_eq!(bundle.members.iter().map(|it| it.wanted).collect::<Vec<_>>(), [true, true, true, false]);
}

#[test]
fn a_new_set_does_not_wait_for_an_unreachable_cluster_that_was_taken_off_the_list() {
    let (old, mut model) = (spread(&[1, 2]), spread(&[1, 2]));
    let (previous, mut all) = (fresh(&old), new_sets(&old));
    all[0] = SetState::unreachable(all[0].kind, all[0].layout.clone(), all[0].identity.clone(), &previous);
    model.placements.remove(0);
    let bundle = next_bundle(&model, &all, &previous);
    assert_eq!(bundle.members.iter().map(|it| it.number).collect::<Vec<_>>(), [1000, 1001]);
}

#[test]
fn neither_a_pause_nor_a_refusal_lets_anything_happen_that_cannot_be_undone() {
    let model = community(json!({"featureCompatibilityVersion": "AlwaysMatchVersion"}));
    let previous = Bundle { users: vec![User::default()], ..fresh(&model) };
    let all = &running(&model, &previous, "7.0");
    for (accepted, paused, users) in [(Some(&model), true, 0), (None, false, 1)] {
        let annotations = RolloutAnnotations { paused, restart: None };
        let (active, member_sets) = active(all, accepted, &annotations, &Images::default());
        let builder = BundleBuilder {
            previous: &previous,
            others: Default::default(),
            model: Some(&model),
            values: SecretValues::default(),
            sets: all,
            active: &active,
            member_sets: &member_sets,
            observed: &observe(&member_sets, Timestamp::UNIX_EPOCH),
            bootstrapped: true,
        };
        let bundle = builder.build();
        assert_eq!((bundle.feature_version, bundle.users.len()), (None, users));
    }
}

#[test]
fn a_set_is_bootstrapped_for_as_long_as_its_resource_or_its_data_lasts() {
    let stored = StoredBundle {
        bundle: Bundle { founded: true, ..Bundle::default() },
        resource_uid: "first".into(),
        ..StoredBundle::default()
    };
    let mut all = new_sets(&community(json!({})));
    assert_eq!((stored.is_bootstrapped("first", &all), stored.is_bootstrapped("second", &all)), (true, false));
    for (name, want) in [("logs-volume-db-0", false), ("data-volume-db-0", true)] {
        let mut claim = ClaimView::default();
        (claim.name, claim.data_format) = (name.into(), Some("8.0".into()));
        all[0].children.claims.push(Arc::new(claim));
        assert_eq!(stored.is_bootstrapped("second", &all), want, "{name}");
    }
}

#[test]
fn a_user_is_dropped_until_the_primary_has_done_it() {
    let (model, name) = (community(json!({})), Name { db: "admin".into(), name: "app".into() });
    let first =
        Bundle { digest: "1".into(), users: vec![User { name: name.clone(), ..User::default() }], ..fresh(&model) };
    let next = |previous: &Bundle, seen: &Bundle| next_bundle(&model, &running(&model, seen, "8.0"), previous);
    let second = Bundle { digest: "2".into(), ..next(&first, &first) };
    assert_eq!([&second, &next(&second, &first), &next(&second, &second)].map(|it| it.dropped_users.len()), [1, 1, 0]);
}

#[test]
fn a_connection_string_holds_any_password_as_text() {
    let address =
        Address { set: Some("db".into()), hosts: vec!["a:1".into(), "b:1".into()], service: "svc".into(), tls: true };
    let user = crate::model::User { name: Name { db: "shop".into(), name: "a@b".into() }, ..Default::default() };
    let options = [("readPreferenceTags".into(), "dc:x,a:b&w=0".into())].into();
    let entries = address.entries(&user, Some(Sensitive::new("p:/?@%").expose()), &options);
    let want = "mongodb://a%40b:p%3A%2F%3F%40%25@a:1,b:1/shop?replicaSet=db&ssl=true&readPreferenceTags=dc:x,a:b%26w%3D0\
         &connectTimeoutMS=3000&heartbeatFrequencyMS=1000";
    assert_eq!(entries["connectionString.standard"].0, want.as_bytes());
}

#[test]
fn the_pod_revision_of_a_released_manifest_never_changes() {
    let model = community(json!({"additionalMongodConfig": {"operationProfiling.mode": "slowOp"}}));
    let SetState { layout, identity, .. } = &new_sets(&model)[0];
    let images = Images { agent: "any".into(), registry: Some("mirror".into()), ..Images::default() };
    let target = super::pod::target(&model, layout, identity, &images);
    assert_eq!(target.revision.pod, "949f871e6dcd0fef", "an upgrade of Holdfast would restart every replica set");
    let image = target.template.spec.unwrap().containers[0].image.clone();
    assert_eq!(image.as_deref(), Some("mirror/mongodb/mongodb-community-server:8.0.23-ubi8"));
}

#[test]
fn a_leaver_that_was_let_go_is_not_wanted_again_while_it_is_leaving() {
    let (old, model) = (community(json!({})), community(json!({"members": 2})));
    let mut all = running(&old, &fresh(&old), "8.0");
    // With a member down, the leaver would be kept.
    all[0].children.pods.remove(1);
    for was_wanted in [true, false] {
        let mut previous = fresh(&old);
        previous.members[2].wanted = was_wanted;
        assert_eq!(next_bundle(&model, &all, &previous).members[2].wanted, was_wanted);
        assert!(next_bundle(&old, &all, &previous).members[2].wanted);
    }
}

#[test]
fn a_manifest_is_refused_or_comes_to_objects_and_a_plan_that_ends() {
    holdfast_test_support::try_manifests(of_kind("MongoDBCommunity"), |manifest| {
        let resource: MongoDbCommunity = serde_json::from_value(manifest.clone()).unwrap();
        let mut findings = Findings::default();
        let model = crate::community::validate(&resource, &mut findings);
        Ok(objects(&resource.metadata, &model.ok_or_else(|| Invalid(findings.errors).to_string())?))
    });
}
