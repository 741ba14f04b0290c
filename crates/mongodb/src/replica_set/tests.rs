//! From manifests and what runs to bundles, pods and refusals.

pub mod nonsense;

use std::sync::Arc;

use holdfast_members::{Children, ClaimView, Cluster, Images, Marks, PodView, observe};
use holdfast_protocol::mongodb::{Bundle, Name, User};
use holdfast_protocol::{Report, Role, Sensitive};
use holdfast_runtime::findings::Findings;
use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::bundle::{Assembly, Gathered, Stored};
use super::connection::Address;
use super::place::{Place, in_play};
use super::{checks, services};
use crate::community::api::MongoDbCommunity;
use crate::indexes::Indexes;
use crate::model::{Flavour, Placement, ReplicaSet};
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
    ReplicaSet { flavour: Flavour::ApplicationDatabase, name: "db-db".into(), placements, ..base }
}

fn places(wanted: &ReplicaSet) -> Vec<Place> {
    places_of(&MongoDbCommunity::new("shop", "db", json!({})).metadata, wanted)
}

fn places_of(resource: &ObjectMeta, wanted: &ReplicaSet) -> Vec<Place> {
    let whole = wanted.flavour.identity(resource, None);
    let indexes = Indexes::default().with(wanted.placements.iter().filter_map(|it| it.cluster.as_deref())).unwrap();
    let place = |set| Place {
        identity: wanted.flavour.identity_of(&whole, &set),
        set,
        cluster: Cluster::Own,
        children: Children::default(),
        site: None,
    };
    wanted.flavour.sets(whole.key.name(), &indexes).into_iter().map(place).collect()
}

/// Three healthy members that run `wanted`, have `bundle`, and whose data is of `format`.
fn running(wanted: &ReplicaSet, bundle: &Bundle, format: &str) -> Vec<Place> {
    let mut places = places(wanted);
    let revision = super::pod::target(wanted, &places[0].set, &places[0].identity, &Images::default()).revision;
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
        places[0].children.pods.push(Arc::new(pod));
    }
    places
}

fn assemble(wanted: &ReplicaSet, all: &[Place], previous: &Bundle, gathered: Gathered) -> Bundle {
    let (places, parts) = in_play(all, Some(wanted), &Marks::default(), &Images::default());
    let observed = observe(&parts, Timestamp::UNIX_EPOCH);
    Assembly {
        previous,
        wanted: Some(wanted),
        gathered,
        all,
        places: &places,
        parts: &parts,
        observed: &observed,
        founded: !all[0].children.pods.is_empty(),
    }
    .finish()
}

fn fresh(wanted: &ReplicaSet) -> Bundle {
    assemble(wanted, &places(wanted), &Bundle::default(), Gathered::default())
}

#[test]
fn seven_votes_are_dealt_evenly_and_arbiters_always_get_one() {
    let voters = |wanted| fresh(&wanted).members.iter().filter(|it| it.votes).map(|it| it.number).collect::<Vec<_>>();
    assert_eq!(voters(spread(&[4, 3, 2])), [0, 1, 2, 1000, 1001, 2000, 2001]);
    assert_eq!(voters(community(json!({"members": 8, "arbiters": 1}))), [0, 1, 2, 3, 4, 5, 100]);
    assert_eq!(voters(community(json!({"memberConfig": [{}, {"votes": 0, "priority": "0"}, {}]}))), [0, 2]);
    assert!(fresh(&spread(&[4, 3, 2])).members.iter().all(|it| it.votes == (it.priority > 0.0)));
}

#[test]
fn a_favourite_on_a_cordoned_node_loses_its_lead() {
    let wanted = community(json!({"memberConfig": [{"priority": "5"}, {"priority": "2"}, {"priority": "1.5"}]}));
    let mut all = running(&wanted, &Bundle::default(), "8.0");
    all[0].children.cordoned.insert("node0".into());
    let bundle = assemble(&wanted, &all, &Bundle::default(), Gathered::default());
    assert_eq!(bundle.members.iter().map(|it| it.priority).collect::<Vec<_>>(), [1.5, 2.0, 1.5]);
}

#[test]
fn hosts_and_services_have_the_originals_names() {
    let hosts = |wanted: &ReplicaSet| fresh(wanted).members.into_iter().map(|it| it.host).collect::<Vec<_>>();
    assert_eq!(hosts(&community(json!({"arbiters": 1})))[3], "db-arb-0.db-svc.shop.svc.cluster.local:27017");
    let wanted = spread(&[1, 2]);
    assert_eq!(hosts(&wanted)[2], "db-db-1-1-svc.shop.svc.cluster.local:27017");
    let Place { set, identity, .. } = &places(&wanted)[1];
    let services = services::services(&wanted, &wanted.placements[1], set, identity, 2);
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
        let wanted = community(json!({"version": version}));
        let previous = Stored {
            bundle: Bundle { feature_version: pending.map(String::from), ..fresh(&wanted) },
            ..Stored::default()
        };
        let refusal = checks::check(&wanted, &running(&wanted, &previous.bundle, format), &previous, true).err();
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
        let (wanted, previous) = (community(json!({"featureCompatibilityVersion": setting})), fresh(&old));
        let all = running(if upgraded { &wanted } else { &old }, &previous, "7.0");
        assert_eq!(
            assemble(&wanted, &all, &previous, Gathered::default()).feature_version.as_deref(),
            want,
            "{setting}"
        );
    }
}

#[test]
fn members_keep_their_hosts() {
    let old = community(json!({}));
    let previous = Stored { bundle: fresh(&old), ..Stored::default() };
    let all = running(&old, &previous.bundle, "8.0");
    for edit in [
        json!({"additionalMongodConfig": {"net.port": 40333}}),
        json!({"clusterDomain": "elsewhere"}),
        json!({"statefulSet": {"spec": {"serviceName": "other"}}}),
    ] {
        assert_eq!(checks::check(&community(edit), &all, &previous, true).unwrap_err().reason, "HostChangeRefused");
    }
}

#[test]
fn a_host_that_never_worked_can_be_corrected() {
    let old = community(json!({"clusterDomain": "mistyped"}));
    let previous = Stored { bundle: fresh(&old), ..Stored::default() };
    let mut all = running(&old, &previous.bundle, "8.0");
    all[0].children.pods.iter_mut().for_each(|pod| Arc::make_mut(pod).report = Some(Report::default()));
    assert_eq!(checks::check(&community(json!({})), &all, &previous, false), Ok(()));
}

#[test]
fn an_arbiter_is_not_wanted_in_a_running_set_before_its_server_runs() {
    let (old, wanted) = (community(json!({})), community(json!({"arbiters": 1})));
    let bundle = assemble(&wanted, &running(&old, &fresh(&old), "8.0"), &fresh(&old), Gathered::default());
    assert_eq!(bundle.members.iter().map(|it| it.wanted).collect::<Vec<_>>(), [true, true, true, false]);
}

#[test]
fn a_new_set_does_not_wait_for_a_silent_cluster_that_was_taken_off_the_list() {
    let (old, mut wanted) = (spread(&[1, 2]), spread(&[1, 2]));
    let (previous, mut all) = (fresh(&old), places(&old));
    all[0] = Place::silent(all[0].set.clone(), all[0].identity.clone(), &previous);
    wanted.placements.remove(0);
    let bundle = assemble(&wanted, &all, &previous, Gathered::default());
    assert_eq!(bundle.members.iter().map(|it| it.number).collect::<Vec<_>>(), [1000, 1001]);
}

#[test]
fn neither_a_pause_nor_a_refusal_lets_anything_happen_that_cannot_be_undone() {
    let wanted = community(json!({"featureCompatibilityVersion": "AlwaysMatchVersion"}));
    let previous = Bundle { users: vec![User::default()], ..fresh(&wanted) };
    let all = &running(&wanted, &previous, "7.0");
    for (accepted, paused, users) in [(Some(&wanted), true, 0), (None, false, 1)] {
        let (places, parts) = in_play(all, accepted, &Marks { paused, restart: None }, &Images::default());
        let (observed, gathered) = (&observe(&parts, Timestamp::UNIX_EPOCH), Gathered::default());
        let (previous, places, parts) = (&previous, &places[..], &parts[..]);
        let bundle =
            Assembly { previous, wanted: Some(&wanted), gathered, all, places, parts, observed, founded: true }
                .finish();
        assert_eq!((bundle.feature_version, bundle.users.len()), (None, users));
    }
}

#[test]
fn a_set_is_founded_for_as_long_as_its_resource_or_its_data_lasts() {
    let stored =
        Stored { bundle: Bundle { founded: true, ..Bundle::default() }, life: "first".into(), ..Stored::default() };
    let mut all = places(&community(json!({})));
    assert_eq!((stored.is_founded("first", &all), stored.is_founded("second", &all)), (true, false));
    for (name, want) in [("logs-volume-db-0", false), ("data-volume-db-0", true)] {
        let mut claim = ClaimView::default();
        (claim.name, claim.data_format) = (name.into(), Some("8.0".into()));
        all[0].children.claims.push(Arc::new(claim));
        assert_eq!(stored.is_founded("second", &all), want, "{name}");
    }
}

#[test]
fn a_user_is_dropped_until_the_primary_has_done_it() {
    let (wanted, name) = (community(json!({})), Name { db: "admin".into(), name: "app".into() });
    let first =
        Bundle { digest: "1".into(), users: vec![User { name: name.clone(), ..User::default() }], ..fresh(&wanted) };
    let next = |previous: &Bundle, seen: &Bundle| {
        assemble(&wanted, &running(&wanted, seen, "8.0"), previous, Gathered::default())
    };
    let second = Bundle { digest: "2".into(), ..next(&first, &first) };
    assert_eq!([&second, &next(&second, &first), &next(&second, &second)].map(|it| it.dropped_users.len()), [1, 1, 0]);
}

#[test]
fn a_connection_string_holds_any_password_as_text() {
    let address =
        Address { set: "db".into(), hosts: vec!["a:1".into(), "b:1".into()], service: "svc".into(), tls: true };
    let user = crate::model::User { name: Name { db: "shop".into(), name: "a@b".into() }, ..Default::default() };
    let options = [("readPreferenceTags".into(), "dc:x,a:b&w=0".into())].into();
    let entries = address.entries(&user, Some(Sensitive::new("p:/?@%").expose()), &options);
    let want =
        "mongodb://a%40b:p%3A%2F%3F%40%25@a:1,b:1/shop?replicaSet=db&ssl=true&readPreferenceTags=dc:x,a:b%26w%3D0";
    assert_eq!(entries["connectionString.standard"].0, want.as_bytes());
}

#[test]
fn the_pod_revision_of_a_released_manifest_never_changes() {
    let wanted = community(json!({"additionalMongodConfig": {"operationProfiling.mode": "slowOp"}}));
    let Place { set, identity, .. } = &places(&wanted)[0];
    let images = Images { agent: "any".into(), registry: Some("mirror".into()), ..Images::default() };
    let target = super::pod::target(&wanted, set, identity, &images);
    assert_eq!(target.revision.pod, "949f871e6dcd0fef", "an upgrade of Holdfast would restart every replica set");
    let image = target.template.spec.unwrap().containers[0].image.clone();
    assert_eq!(image.as_deref(), Some("mirror/mongodb/mongodb-community-server:8.0.23-ubi8"));
}

#[test]
fn a_leaver_that_was_let_go_is_not_wanted_again_while_it_is_leaving() {
    let (old, wanted) = (community(json!({})), community(json!({"members": 2})));
    let mut all = running(&old, &fresh(&old), "8.0");
    // With a member down, the leaver would be kept.
    all[0].children.pods.remove(1);
    for was_wanted in [true, false] {
        let mut previous = fresh(&old);
        previous.members[2].wanted = was_wanted;
        assert_eq!(assemble(&wanted, &all, &previous, Gathered::default()).members[2].wanted, was_wanted);
        assert!(assemble(&old, &all, &previous, Gathered::default()).members[2].wanted);
    }
}
