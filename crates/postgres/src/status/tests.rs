use std::sync::Arc;

use holdfast_protocol::{Handover, Problem, Report, Role, VolumeState, reason};
use holdfast_reconciler::status::condition::*;
use holdfast_reconciler::status::{Activity, events};
use holdfast_reconciler::{Children, Issue, MemberSet, PodView, Progress, Reason, State, observe};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::*;
use crate::render;
use holdfast_reconciler::Images;

type Edit = fn(&mut [PodView], &mut Outcome);

fn report(pod: &mut PodView) -> &mut Report {
    pod.report.get_or_insert_default()
}

/// The status of three healthy members, after an edit.
fn status_after(previous: Option<&PostgresStatus>, edit: Edit) -> PostgresStatus {
    let mut pods = [Role::Primary, Role::Standby, Role::Standby].map(|role| {
        let mut pod = PodView::default();
        (pod.ready, pod.running, pod.started, pod.agent_image) = (true, true, true, Some(String::new()));
        pod.report = Some(Report { role, streaming: [1, 2].into(), ..Report::default() });
        pod
    });
    pods.iter_mut().enumerate().for_each(|(ordinal, pod)| pod.name = format!("pg-{ordinal}"));
    let progress = Progress::new(State::Settled, "UpToDate", "");
    let mut outcome = Outcome { started: true, activity: Activity::Running(progress), ..Outcome::default() };
    edit(&mut pods, &mut outcome);

    let mut postgres = Postgres::new("demo", "pg", json!({}));
    postgres.status = previous.cloned();
    let now = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(previous.map_or(1, |_| 2));
    let desired = render::set_spec(&postgres, &render::identity(&postgres), &Images::default(), None);
    let children =
        Children { pods: pods.map(Arc::new).into(), cordoned: ["cordoned".into()].into(), ..Children::default() };
    (outcome.groups, outcome.now) = (vec![observe(&[MemberSet::new(desired, children)], now)], now);
    summarize(&postgres, None, &outcome)
}

fn healthy() -> PostgresStatus {
    status_after(None, |_, _| {})
}

#[test]
fn a_healthy_database_has_kubedbs_five_true_conditions() {
    let status = healthy();
    let holding = status.summary.conditions.iter().filter(|condition| condition.status == "True");
    assert_eq!(
        holding.map(|condition| (&*condition.type_, &*condition.reason)).collect::<Vec<_>>(),
        [
            ("ProvisioningStarted", "DatabaseProvisioningStartedSuccessfully"),
            ("ReplicaReady", "AllReplicasReady"),
            ("AcceptingConnection", "DatabaseAcceptingConnectionRequest"),
            ("Ready", "ReadinessCheckSucceeded"),
            ("Provisioned", "DatabaseSuccessfullyProvisioned"),
        ]
    );
    assert_eq!(status.summary.primary.as_deref(), Some("pg-0"));
}

#[test]
fn a_pod_that_was_scaled_away_is_not_missed() {
    let status = status_after(Some(&healthy()), |pods, _| pods[2].gone_by = Some(Timestamp::UNIX_EPOCH));
    assert_eq!((status.phase.as_deref(), status.summary.members.len()), (Some("Ready"), 2));
}

#[test]
fn looking_again_later_changes_nothing() {
    assert_eq!(status_after(Some(&healthy()), |_, _| {}), healthy());
    assert_eq!(events(&healthy().summary, &healthy().summary), []);
}

#[test]
fn each_situation_has_its_phase_and_condition() {
    let cases: [(&str, Edit, &str, &str, &str); 9] = [
        (
            "a standby is down",
            |pods, _| pods[1].ready = false,
            "Critical",
            ACCEPTING_CONNECTION,
            "DatabaseAcceptingConnectionRequest",
        ),
        (
            "the primary's agent died",
            |pods, _| pods[0].running = false,
            "NotReady",
            PROVISIONED,
            "DatabaseSuccessfullyProvisioned",
        ),
        (
            "failover is blocked",
            |pods, _| {
                pods[0].ready = false;
                report(&mut pods[1]).problem = Some(Problem::new(reason::FAILOVER_BLOCKED, "pg-2 is away"));
            },
            "NotReady",
            STALLED,
            "FailoverBlocked",
        ),
        (
            "an edit is refused",
            |_, outcome| outcome.issues.refusal = Some(Issue::new(Reason::InvalidSpec, "")),
            "Ready",
            STALLED,
            "InvalidSpec",
        ),
        (
            "a Secret is awaited",
            |_, outcome| outcome.issues.refusal = Some(Issue::waiting(Reason::SecretMissing, "")),
            "Ready",
            RECONCILING,
            "SecretMissing",
        ),
        ("halted", |_, outcome| outcome.activity = Activity::Halted, "Halted", HALTED, "DatabaseHaltedSuccessfully"),
        ("an old agent", |pods, _| pods[2].agent_image = None, "Ready", AGENTS_OUTDATED, "AgentsOutdated"),
        (
            "a volume fills",
            |pods, _| report(&mut pods[1]).volume = VolumeState::NearlyFull,
            "Ready",
            VOLUME_NEARLY_FULL,
            "VolumeNearlyFull",
        ),
        (
            "one volume is full, and another nearly",
            |pods, _| {
                (report(&mut pods[1]).volume, report(&mut pods[2]).volume) =
                    (VolumeState::NearlyFull, VolumeState::Full)
            },
            "Ready",
            VOLUME_NEARLY_FULL,
            "VolumeFull",
        ),
    ];
    for (case, edit, phase, kind, reason) in cases {
        let status = status_after(Some(&healthy()), edit);
        assert_eq!(
            (status.phase.as_deref(), status.summary.holds(kind).map(|it| &*it.reason)),
            (Some(phase), Some(reason)),
            "{case}"
        );
    }
}

#[test]
fn a_new_database_is_provisioning_until_all_of_it_works() {
    let edits: [Edit; 2] = [
        |pods, _| pods[2].ready = false,
        |_, outcome| outcome.issues.refusal = Some(Issue::new(Reason::NameTaken, "")),
    ];
    for edit in edits {
        assert_eq!(status_after(None, edit).phase.as_deref(), Some("Provisioning"));
    }
}

#[test]
fn a_drain_that_waits_is_shown_whatever_else_holds_the_database_up() {
    let status = status_after(Some(&healthy()), |pods, outcome| {
        (pods[1].node, pods[2].ready) = (Some("cordoned".into()), false);
        (outcome.paused, outcome.activity) = (true, Activity::None);
        outcome.issues.refusal = Some(Issue::new(Reason::InvalidSpec, ""));
    });
    let waiting = status.summary.conditions.iter().find(|condition| condition.type_ == DRAIN_WAITING).unwrap();
    assert_eq!(waiting.message, "pg-1 cannot be evicted from cordoned until pg-2 is ready");
    assert_eq!(status_after(Some(&status), |_, _| {}).summary.holds(DRAIN_WAITING), None);
}

#[test]
fn a_member_shows_the_servers_own_words() {
    let status = status_after(None, |pods, _| {
        pods[2].ready = false;
        report(&mut pods[2]).problem = Some(Problem::new(reason::SERVER_FAILED, "FATAL: could not map shared memory"));
    });
    assert_eq!(status.summary.members[2].message.as_deref(), Some("FATAL: could not map shared memory"));
}

#[test]
fn the_latest_failovers_are_listed_once_and_outlast_their_reports() {
    let reported = status_after(Some(&healthy()), |pods, _| {
        let handover = |epoch| Handover {
            time: format!("2030-01-0{epoch}T00:00:00Z"),
            epoch,
            from: 1,
            to: 0,
            cause: "Failover".into(),
        };
        pods.iter_mut().for_each(|pod| report(pod).handovers = (1..=7).map(handover).collect());
    });
    assert_eq!(reported.summary.failovers.iter().map(|failover| &failover.time[9..10]).collect::<String>(), "34567");
    assert_eq!(
        events(&healthy().summary, &reported.summary)[4].note,
        "pg-0 took over from pg-1 at 2030-01-07T00:00:00Z (Failover)"
    );
    assert_eq!(status_after(Some(&reported), |_, _| {}).summary.failovers, reported.summary.failovers);
}
