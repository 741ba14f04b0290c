//! Pods that have no agent.

use holdfast_plan::rollout::Wait;
use kube::ResourceExt;

use super::*;
use crate::execute::describe::Describer;
use crate::{Progress, State};

fn stateless(revision: &str) -> SetSpec {
    let mut spec = SetSpec { topology: Topology::Stateless, agent_image: String::new(), ..spec(revision, "1Gi") };
    spec.target.as_mut().unwrap().revision.config.clear();
    spec
}

/// On revision `a`.
fn plain_pod(ordinal: u32, ready: bool, mut container: Value) -> Arc<PodView> {
    container["name"] = "db".into();
    let ready = json!({"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": MADE});
    let pod = json!({
        "metadata": {"name": format!("db-{ordinal}"), "labels": {annotations::REVISION: "a"}},
        "status": {"conditions": [ready], "containerStatuses": [container]},
    });
    Arc::new(PodView::from(&serde_json::from_value::<Pod>(pod).unwrap()))
}

fn with_pods(set: &StatefulSet, pods: Vec<Arc<PodView>>) -> Children {
    Children { set: Some(Arc::new(set.into())), pods, ..Children::default() }
}

fn ready_pods() -> Vec<Arc<PodView>> {
    (0..2).map(|ordinal| plain_pod(ordinal, true, running())).collect()
}

/// As the first release made it for Ops Manager.
fn released_set() -> StatefulSet {
    let mut set = rendered(&stateless("a")).create(2, MADE).unwrap();
    set.annotations_mut().remove(annotations::ROLLOUT_RECORD);
    let rolling = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 0}});
    set.spec.as_mut().unwrap().update_strategy = serde_json::from_value(rolling).unwrap();
    set.status = Some(Default::default());
    set
}

/// Takes the steps that edit the StatefulSet, and returns the first answer of another kind.
fn converge(spec: &SetSpec, set: &mut StatefulSet) -> Next {
    for _ in 0..5 {
        match next(&observe(spec, &with_pods(set, ready_pods()), MADE).world) {
            Next::Take(step) if matches!(step.action, Action::Accept(_) | Action::Publish) => {
                let before = set.spec.clone().unwrap().template;
                *set = edit(set.clone(), &step.action, &[], Some(&rendered(spec)), MADE).unwrap();
                let after = set.spec.as_ref().unwrap();
                let strategy = json!(after.update_strategy);
                assert!(after.template == before || strategy == json!({"type": "OnDelete"}), "{strategy}");
            }
            other => return other,
        }
    }
    panic!("the edits never end");
}

#[test]
fn a_rolling_update_set_is_taken_over_with_no_restart_whatever_restart_was_asked_of_the_database() {
    let restart = RolloutAnnotations { paused: false, restart: Some("now".into()) };
    let mut set = released_set();
    assert_eq!(converge(&SetSpec { annotations: restart, ..stateless("a") }, &mut set), Next::Settled);
    let (spec, released) = (set.spec.unwrap(), released_set().spec.unwrap());
    assert_eq!(json!(spec.update_strategy), json!({"type": "OnDelete"}));
    assert_eq!(spec.template, released.template);
    assert_eq!(spec.template.metadata.unwrap().annotations.unwrap_or_default(), Default::default());
}

#[test]
fn an_edit_that_comes_with_the_takeover_restarts_one_pod() {
    let mut set = released_set();
    let Next::Take(step) = converge(&stateless("b"), &mut set) else { panic!("no step") };
    assert_eq!((step.action, step.members.len()), (Action::Restart, 1));
    assert_eq!(SetView::from(&set).template.pod, "b");
}

fn progress(spec: SetSpec, children: Children, age: i64) -> Progress {
    let sets = [MemberSet::new(spec, children)];
    let observed = crate::observe(&sets, after(age));
    let Next::Wait(wait) = next(&observed.world) else { panic!("no wait") };
    Describer { sets: &sets, observed: &observed }.wait(wait)
}

#[test]
fn a_slow_pod_is_awaited_and_a_crash_is_reported_without_its_exit_message() {
    let mut set = released_set();
    converge(&stateless("a"), &mut set);
    let exit = json!({"terminated": {"exitCode": 1, "message": "mongodb://user:password@db"}});
    let crashing = plain_pod(1, false, json!({"state": {"waiting": {}}, "lastState": exit, "restartCount": 2}));
    let stopping = Arc::new(PodView { gone_by: Some(after(60)), ..PodView::clone(&crashing) });
    let log = "it keeps failing; see kubectl logs db-1";
    for (pod, age, state, message) in [
        (plain_pod(1, false, running()), 0, State::Working, "waiting for db-1 to start".to_owned()),
        (plain_pod(1, false, running()), 3600, State::Working, "waiting for db-1 to become healthy".into()),
        (crashing, 0, State::Stalled, format!("db-1: {log}")),
        (stopping, 0, State::Working, format!("waiting for db-1 to stop: {log}")),
    ] {
        let progress = progress(stateless("a"), with_pods(&set, vec![plain_pod(0, true, running()), pod]), age);
        assert_eq!((progress.state, progress.message), (state, message));
    }
}

#[test]
fn the_claim_of_a_pod_that_was_scaled_away_does_not_bring_it_back() {
    let claim = Arc::new(ClaimView { name: "data-db-5".into(), bound: true, ..ClaimView::default() });
    let children = Children { pods: ready_pods(), claims: vec![claim], ..Children::default() };
    let Next::Take(step) = next(&observe(&stateless("a"), &children, MADE).world) else { panic!("no step") };
    assert_eq!((step.action, step.members.len()), (Action::Create, 2));
}

#[test]
fn neither_a_set_with_no_target_nor_an_unreachable_cluster_holds_up_the_others() {
    let other =
        |target| SetSpec { name: "far".into(), group: GroupId { cluster: 1, group: 0 }, target, ..stateless("b") };
    let unreachable = Cluster::Unreachable { name: "west".into(), members: 2 };
    for (other, want) in [
        (MemberSet::new(other(None), Children::default()), Next::Settled),
        (
            MemberSet { cluster: unreachable, ..MemberSet::new(other(stateless("b").target), Children::default()) },
            Next::Wait(Wait::Cluster(GroupId { cluster: 1, group: 0 })),
        ),
    ] {
        let plan = |revision| {
            let mut set = released_set();
            converge(&stateless(revision), &mut set);
            let near = MemberSet::new(stateless(revision), with_pods(&set, ready_pods()));
            next(&crate::observe(&[near, other.clone()], MADE).world)
        };
        assert_eq!(plan("a"), want);
        assert!(matches!(plan("b"), Next::Take(step) if step.action == Action::Restart));
    }
}
