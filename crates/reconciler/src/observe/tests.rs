mod stateless;

use std::sync::Arc;

use holdfast_plan::rollout::{Action, Claim, GroupId, Health, Next, RebuildBlocker, Volume, next};
use holdfast_protocol::aerospike::Node;
use holdfast_protocol::{Outcome, Report};
use jiff::SignedDuration;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::{Value, json};

use super::member::REQUEST_PREFIX;
use super::*;
use crate::stateful_set::{Rendered, edit};
use crate::status::{self, Summary, condition};
use crate::volumes::location::VolumeLocation;
use crate::{
    ClaimView, Cluster, Published, Rebuilds, Revision, RolloutAnnotations, SetSpec, SetView, Target, annotations,
};

const MADE: Timestamp = Timestamp::constant(1_000_000, 0);

fn after(seconds: i64) -> Timestamp {
    MADE + SignedDuration::from_secs(seconds)
}

fn observe(spec: &SetSpec, children: &Children, now: Timestamp) -> Observed {
    super::observe(&[MemberSet::new(spec.clone(), children.clone())], now)
}

fn spec(pod: &str, size: &str) -> SetSpec {
    let claim = json!({"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": size}}}});
    let target = Target {
        replicas: 2,
        revision: Revision { pod: pod.into(), config: "c".into() },
        template: serde_json::from_value(json!({"spec": {"containers": [{"name": "db", "image": pod}]}})).unwrap(),
        claims: vec![serde_json::from_value(claim).unwrap()],
        peer_service: "db-pods".into(),
        labels: [(format!("label-{pod}"), "x".into())].into(),
        annotations: Default::default(),
        owner: Default::default(),
    };
    SetSpec {
        topology: Topology::Primary,
        part: None,
        upkeep: Default::default(),
        namespace: "ns".into(),
        database: "db".into(),
        group: GroupId::default(),
        first_number: 0,
        name: "db".into(),
        selector: [("app".into(), "db".into())].into(),
        agent_image: "agent:1".into(),
        annotations: RolloutAnnotations::default(),
        target: Some(target),
    }
}

fn rendered(spec: &SetSpec) -> Rendered<'_> {
    Rendered::of(spec).unwrap()
}

/// A pod on revision `a`, with a sidecar ahead of the agent's container.
fn pod(ordinal: u32, ready: bool, mut container: Value, report: Value) -> Arc<PodView> {
    for (key, value) in [("name", json!("db")), ("image", json!("")), ("imageID", json!("")), ("ready", json!(ready))] {
        container[key] = value;
    }
    let annotations = json!({"holdfast.dev/config": "c", "holdfast.dev/report": report.to_string(), annotations::AGENT_IMAGE: "agent:1"});
    let pod = json!({
        "metadata": {"name": format!("db-{ordinal}"), "labels": {annotations::REVISION: "a"}, "annotations": annotations},
        "spec": {"containers": [{"name": "proxy"}, {"name": "db", "command": ["/opt/holdfast/holdfast-agent", "x"]}]},
        "status": {
            "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": MADE}],
            "containerStatuses": [container],
        },
    });
    Arc::new(PodView::from(&serde_json::from_value::<Pod>(pod).unwrap()))
}

fn running() -> Value {
    json!({"state": {"running": {}}})
}

fn primary(ordinal: u32, epoch: u64, streaming: &[u32]) -> Arc<PodView> {
    pod(ordinal, true, running(), json!({"role": "primary", "epoch": epoch, "streaming": streaming, "config": "c"}))
}

fn children(pods: Vec<Arc<PodView>>) -> Children {
    let spec = spec("a", "1Gi");
    let (rendered, good) = (rendered(&spec), Action::Accept(spec.target.clone().unwrap().revision));
    let set = edit(rendered.create(2, MADE).unwrap(), &good, &[], Some(&rendered), MADE).unwrap();
    Children { set: Some(Arc::new(SetView::from(&set))), pods, ..Children::default() }
}

#[test]
fn a_standbys_health_weighs_its_pod_its_report_and_the_primarys() {
    use Health::*;
    let waiting = |reason: &str| json!({"state": {"waiting": {"reason": reason, "message": "no such image"}}});
    let died = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
    let looping = json!({"state": {"running": {}}, "lastState": died, "restartCount": 3});
    let (standby, none) = (json!({"role": "standby"}), json!({}));
    let said = |field: &str, reason: &str| json!({field: {"reason": reason, "message": "in its own words"}});
    for (case, streaming, ready, container, report, age, health, reason) in [
        ("streams", true, true, running(), standby.clone(), 0, Healthy, ""),
        ("is not seen to stream", false, true, running(), standby.clone(), 0, Recovering, ""),
        ("has stopped, ahead of its probe", true, true, running(), none.clone(), 0, Recovering, ""),
        ("is being made", false, false, waiting("ContainerCreating"), none.clone(), 0, Pending, ""),
        ("is never made", false, false, waiting("ContainerCreating"), none.clone(), 301, Failing, "MemberUnready"),
        ("has no image", false, false, waiting("ErrImagePull"), none.clone(), 0, Failing, "ErrImagePull"),
        ("runs between two crashes", false, false, looping, none, 0, Failing, "CrashLoopBackOff"),
        ("cannot start", false, false, running(), said("problem", "ServerFailed"), 0, Failing, "ServerFailed"),
        ("waits for others", false, false, running(), said("problem", "FailoverBlocked"), 0, Recovering, ""),
        ("copies for long", false, false, running(), said("activity", "Copying"), 301, Failing, ""),
    ] {
        let pods = vec![primary(0, 1, if streaming { &[1] } else { &[] }), pod(1, ready, container, report)];
        let member = observe(&spec("a", "1Gi"), &children(pods), after(age)).members.remove(1);
        let found = member.problem.map(|problem| problem.reason).unwrap_or_default();
        assert_eq!((member.health, found.as_str()), (Some(health), reason), "{case}");
    }
}

#[test]
fn the_primary_is_the_running_claimant_of_the_newest_epoch() {
    let leftover = pod(1, false, json!({"state": {"waiting": {}}}), json!({"role": "primary", "epoch": 9}));
    for (other, want) in [(primary(1, 3, &[]), 1), (primary(1, 1, &[]), 0), (leftover, 0)] {
        let observed = observe(&spec("a", "1Gi"), &children(vec![primary(0, 2, &[]), other]), MADE);
        assert_eq!(observed.primary().map(|member| member.number), Some(want));
    }
}

#[test]
fn a_new_agent_changes_the_template_and_restarts_a_pod_only_when_asked() {
    let standby = pod(1, true, running(), json!({"role": "standby", "config": "c"}));
    let children = children(vec![primary(0, 1, &[1]), standby.clone()]);
    let upgraded = SetSpec { agent_image: "agent:2".into(), ..spec("a", "1Gi") };
    let observed = observe(&upgraded, &children, MADE);
    assert_eq!(observed.outdated_agents, ["db-0", "db-1"]);
    assert!(matches!(next(&observed.world), Next::Take(step) if step.action == Action::Publish));

    let wanted = |spared| {
        let restart = Some(RolloutAnnotations::new_restart(MADE, spared));
        standby.is_due_for_restart(&RolloutAnnotations { paused: false, restart })
    };
    assert_eq!([None, Some("agent:2"), Some("agent:1")].map(wanted), [true, true, false]);
}

#[test]
fn a_withdrawn_trial_leaves_the_last_good_template_and_an_accepted_one_drops_old_labels() {
    let (old, new) = (spec("a", "1Gi"), spec("b", "1Gi"));
    let mut set = rendered(&old).create(2, MADE).unwrap();
    set.metadata.labels.as_mut().unwrap().insert("theirs".into(), "x".into());
    let step = |set: &StatefulSet, action| edit(set.clone(), &action, &[1], Some(&rendered(&new)), MADE).unwrap();

    let staged = step(&set, Action::Stage);
    assert_eq!((SetView::from(&staged).template.pod, SetView::from(&staged).record.trial), ("b".into(), Some(1)));
    let withdrawn = edit(staged, &Action::Withdraw, &[], None, MADE).unwrap();
    assert_eq!((&withdrawn.spec, SetView::from(&withdrawn).record.trial), (&set.spec, None));

    let accepted = step(&withdrawn, Action::Accept(new.target.clone().unwrap().revision));
    assert_eq!(accepted.metadata.labels.unwrap().into_keys().collect::<Vec<_>>(), ["app", "label-b", "theirs"]);
}

#[test]
fn only_our_own_unbound_claims_are_ever_discarded() {
    let spec = spec("a", "2Gi");
    for (case, stamp, volume, requested, capacity, want) in [
        ("fits", Some("old"), "pv", "2Gi", "2Gi", Claim::Fine),
        ("is small", None, "pv", "1Gi", "1Gi", Claim::Small),
        ("grows", None, "pv", "2048Mi", "1Gi", Claim::Growing),
        ("never grew, and need not", None, "pv", "9Gi", "2Gi", Claim::Fine),
        ("never had a volume", Some("old"), "", "1Gi", "0", Claim::Misfit),
        ("was made by hand", None, "", "1Gi", "0", Claim::Fine),
        ("is promised a volume", Some("old"), "pv", "1Gi", "0", Claim::Fine),
    ] {
        let annotations = stamp.map(|stamp| json!({annotations::CLAIM_TEMPLATE: stamp}));
        let claim = json!({
            "metadata": {"name": "data-db-1", "annotations": annotations},
            "spec": {"volumeName": volume, "resources": {"requests": {"storage": requested}}},
            "status": {"capacity": {"storage": capacity}},
        });
        let claim = ClaimView::from(&serde_json::from_value::<PersistentVolumeClaim>(claim).unwrap());
        assert_eq!(claim_needs(&spec, &claim), want, "{case}");
    }
}

fn claim_needs(spec: &SetSpec, claim: &ClaimView) -> Claim {
    crate::volumes::needs::need(spec, Some(&rendered(spec)), claim, "db-1")
}

#[test]
fn a_claim_that_is_being_restored_is_never_discarded() {
    let snapshot = json!({"kind": "VolumeSnapshot", "name": "monday"});
    for (format, source) in
        [(None, json!({"dataSource": snapshot})), (None, json!({"dataSourceRef": snapshot})), (Some("17.4"), json!({}))]
    {
        let mut annotations = json!({annotations::CLAIM_TEMPLATE: "old"});
        format.into_iter().for_each(|format| annotations[annotations::DATA_FORMAT] = format.into());
        let claim = json!({"metadata": {"name": "data-db-1", "annotations": annotations}, "spec": source});
        let view = ClaimView::from(&serde_json::from_value::<PersistentVolumeClaim>(claim.clone()).unwrap());
        assert_eq!(claim_needs(&spec("a", "2Gi"), &view), Claim::Fine, "{claim}");
    }
}

#[test]
fn our_switchover_request_holds_things_up_until_it_is_answered_or_too_old() {
    let id = format!("{REQUEST_PREFIX}{}", MADE.as_second());
    for (outcome, age, want) in [
        (None, 1, true),
        (None, 100, false),
        (Some(Outcome::Running), 100, true),
        (Some(Outcome::Done), 1, false),
        (Some(Outcome::Failed), 1, true),
        (Some(Outcome::Failed), 11, false),
    ] {
        let mut pod = PodView::clone(&primary(0, 1, &[]));
        let action = holdfast_protocol::Action::Switchover { to: Some(1) };
        pod.request = Some(holdfast_protocol::Request { id: id.clone(), action });
        pod.report.as_mut().unwrap().answer =
            outcome.map(|outcome| holdfast_protocol::Answer { id: id.clone(), outcome, message: String::new() });
        let observed = observe(&spec("a", "1Gi"), &children(vec![Arc::new(pod)]), after(age));
        assert_eq!(observed.world.switching_over, want, "{outcome:?} after {age} s");
    }
}

#[test]
fn the_grace_period_runs_only_from_an_annotation_that_was_made_for_this_pod() {
    for (mark, want) in
        [(format!("this {MADE}"), Some(MADE)), (format!("other {MADE}"), None), ("this soon".into(), None)]
    {
        let pod = json!({"metadata": {"uid": "this", "annotations": {annotations::STRANDED: mark}}});
        assert_eq!(PodView::from(&serde_json::from_value::<Pod>(pod).unwrap()).stranded_since, want, "{mark}");
    }
}

#[test]
fn a_volume_whose_node_is_gone_is_lost_only_if_nothing_speaks_against_it() {
    use RebuildBlocker::*;
    let forced = json!({"time": "", "epoch": 2, "from": 1, "to": 0, "cause": "Forced"});
    for (limit, age, mut report, want) in [
        (1, 301, json!({}), Volume::Lost),
        (1, 300, json!({}), Volume::Missing(Grace)),
        (0, 301, json!({}), Volume::Missing(TurnedOff)),
        (1, 301, json!({"streaming": [1]}), Volume::Missing(Alive)),
        (1, 301, json!({"bypassed": [1]}), Volume::Missing(Forced)),
        (1, 301, json!({"bypassed": [2], "handovers": [forced]}), Volume::Lost),
        (1, 301, json!({"members": []}), Volume::Missing(UnknownData)),
    ] {
        report["role"] = "primary".into();
        report.as_object_mut().unwrap().entry("members").or_insert(json!([0, 1]));
        let mut children = children(vec![pod(0, true, running(), report.clone())]);
        let due = Rebuilds { limit, grace: std::time::Duration::from_secs(300), lease: String::new() }.due(MADE);
        children
            .volume_locations
            .insert("db-1".into(), VolumeLocation::Gone { affinity: Default::default(), claims: vec![], due });
        let world = observe(&spec("a", "1Gi"), &children, after(age)).world;
        assert_eq!(world.sets[0].members[1].volume, want, "{limit} at once, after {age} s, {report}");
    }
}

#[test]
fn a_drain_waits_while_another_member_is_down() {
    type Edit = fn(&mut Vec<PodView>);
    let cases: [(&str, Edit, bool); 8] = [
        ("both are ready", |_| {}, false),
        ("the other is unready", |pods| pods[1].ready = false, true),
        ("the other is stopping", |pods| pods[1].gone_by = Some(MADE), true),
        ("the other has no pod", |pods| pods.truncate(1), true),
        ("only the drained one is unready", |pods| pods[0].ready = false, false),
        ("it is evicted already", |pods| (pods[0].gone_by, pods[1].ready) = (Some(MADE), false), false),
        ("it has not started", |pods| (pods[0].started, pods[1].ready) = (false, false), false),
        ("its node is not cordoned", |pods| (pods[0].node, pods[1].ready) = (Some("b".into()), false), false),
    ];
    for (case, change, want) in cases {
        let mut pods = vec![PodView::clone(&primary(0, 1, &[1])), PodView::clone(&pod(1, true, running(), json!({})))];
        pods[0].node = Some("a".into());
        change(&mut pods);
        let children = Children { cordoned: ["a".into()].into(), ..children(pods.into_iter().map(Arc::new).collect()) };
        let said = observe(&spec("a", "1Gi"), &children, MADE).waiting_drain();
        assert_eq!(said.as_deref(), want.then_some("db-0 cannot be evicted from a until db-1 is ready"), "{case}");
    }
}

#[test]
fn a_database_with_a_lost_volume_is_idle_only_once_no_timer_runs() {
    for (case, age, due, primarys_location, want) in [
        ("stranded for long", 600, 300, None, true),
        ("the pod is new", 10, 5, None, false),
        ("the grace period runs", 600, 900, None, false),
        ("the primary's node may register again", 600, 300, Some(VolumeLocation::Vanished), false),
    ] {
        let leader = pod(0, true, running(), json!({"role": "primary", "members": [0, 1]}));
        let mut children = children(vec![leader, pod(1, false, json!({}), json!({}))]);
        let gone = VolumeLocation::Gone { affinity: Default::default(), claims: vec![], due: Some(after(due)) };
        children.volume_locations.insert("db-1".into(), gone);
        children.volume_locations.extend(primarys_location.map(|location| ("db-0".into(), location)));
        assert_eq!(observe(&spec("a", "1Gi"), &children, after(age)).is_idle(), want, "{case}");
    }
}

#[test]
fn members_in_an_unreachable_cluster_are_as_the_others_see_them() {
    let far =
        SetSpec { name: "far".into(), group: GroupId { cluster: 1, group: 0 }, first_number: 1000, ..spec("a", "1Gi") };
    let far = MemberSet {
        cluster: Cluster::Unreachable { name: "b".into(), members: 2 },
        ..MemberSet::new(far, Children::default())
    };
    for (case, report, primary, healthy) in [
        ("they follow", json!({"role": "primary", "streaming": [1001]}), Some("db-0"), "db-0 far-1"),
        (
            "one leads",
            json!({"role": "standby", "leader": 1000, "streaming": [1001]}),
            Some("far-0"),
            "db-0 far-0 far-1",
        ),
        ("they are down", json!({"role": "standby"}), None, ""),
    ] {
        let near = MemberSet::new(spec("a", "1Gi"), children(vec![pod(0, true, running(), report)]));
        let observed = super::observe(&[near, far.clone()], MADE);
        let names: Vec<_> = observed.members.iter().filter(|it| it.is_healthy()).map(|it| it.name.as_str()).collect();
        assert_eq!((observed.primary().map(|it| it.name.as_str()), &*names.join(" ")), (primary, healthy), "{case}");
        assert_eq!(observed.name_of(1007), "far-7");
    }
}

#[test]
fn a_reconcile_waits_longer_as_the_pods_stay_the_same_but_not_past_a_deadline() {
    let standby = || Arc::unwrap_or_clone(pod(1, false, running(), json!({"role": "standby"})));
    for (case, standby, age, want) in [
        ("catches up", Some(standby()), 100, 25),
        ("is nearly overdue", Some(standby()), 290, 10),
        ("is overdue", Some(standby()), 400, 100),
        ("changed lately", Some(PodView { since: after(90), ..standby() }), 110, 5),
        ("the set has just changed", Some(standby()), 20, 0),
        ("is stopping", Some(PodView { gone_by: Some(after(110)), ..standby() }), 100, 0),
        ("has no pod", None, 100, 0),
    ] {
        let pods = std::iter::once(primary(0, 1, &[])).chain(standby.map(Arc::new)).collect();
        let delay = observe(&spec("a", "1Gi"), &children(pods), after(age)).requeue_delay(after(age));
        assert_eq!(delay.as_secs(), want, "{case}");
    }
}

/// Three members whose pods are all ready, and the status that follows from their reports.
fn summary(reports: [Value; 3]) -> Summary {
    let pods = reports.into_iter().zip(0..).map(|(report, ordinal)| pod(ordinal, true, running(), report));
    let observed = observe(&spec("a", "1Gi"), &Children { pods: pods.collect(), ..Children::default() }, MADE);
    Summary::default().next(None, &status::Outcome { now: MADE, groups: vec![observed], ..Default::default() })
}

#[test]
fn a_dead_primary_whose_pod_still_looks_ready_is_not_believed() {
    let (fine, lost) =
        (json!({"role": "standby", "epoch": 2}), json!({"role": "standby", "epoch": 2, "primaryLost": true}));
    let earlier = json!({"role": "standby", "epoch": 1, "primaryLost": true});
    let blocked = json!({"role": "standby", "epoch": 2, "problem": {"reason": "FailoverBlocked", "message": "m"}});
    for (case, streaming, [one, two], serves) in [
        ("its node is off", &[1, 2][..], [&lost, &lost], false),
        ("a standby went with it", &[1, 2], [&fine, &lost], false),
        ("an agent of the first release", &[1, 2], [&fine, &blocked], false),
        ("neither standby had caught up", &[], [&lost, &lost], false),
        ("one standby is cut off", &[1], [&fine, &lost], true),
        ("they lost its predecessor", &[1, 2], [&earlier, &earlier], true),
    ] {
        let primary = json!({"role": "primary", "epoch": 2, "members": [0, 1, 2], "streaming": streaming});
        let summary = summary([primary, one.clone(), two.clone()]);
        let said = [
            summary.holds(condition::ACCEPTING_CONNECTION).is_some(),
            summary.primary.is_some(),
            summary.members[0].ready,
        ];
        assert_eq!(said, [serves; 3], "{case}");
        assert_eq!(summary.members[0].reason.as_deref(), (!serves).then_some("Unreachable"), "{case}");
    }
}

#[test]
fn the_error_of_a_member_whose_pod_is_ready_is_a_condition() {
    let failing = json!({"role": "standby", "problem": {"reason": "StreamFailed", "message": "wrong password"}});
    for streaming in [json!([1, 2]), json!([1])] {
        let summary =
            summary([json!({"role": "primary", "streaming": streaming}), json!({"role": "standby"}), failing.clone()]);
        let degraded = summary.holds(condition::DEGRADED).unwrap();
        assert_eq!([&degraded.reason, &degraded.message], ["StreamFailed", "db-2: wrong password"]);
    }
}

#[test]
fn no_peer_is_released_on_reports_from_before_the_edit() {
    let released = |bundles: &[&str]| {
        let pod = |(bundle, ordinal): (&&str, u32)| {
            let report = Report { bundle: (*bundle).into(), node: Some(Node::default()), ..Report::default() };
            Arc::new(PodView {
                name: format!("db-{ordinal}"),
                report: Some(report),
                running: true,
                ..PodView::default()
            })
        };
        let children = children(bundles.iter().zip(0..).map(pod).collect());
        let mut observed = observe(&spec("a", "1Gi"), &children, MADE);
        observed.world.sets[0].topology = plan::Topology::Peers(plan::Batches { restarts: 1, removals: 1 });
        observed.world(&Published { digest: "new".into(), replicas: vec![2] }).sets[0].released
    };
    assert_eq!([released(&["old", "old"]), released(&["old", "new"]), released(&[])], [false, true, true]);
}
