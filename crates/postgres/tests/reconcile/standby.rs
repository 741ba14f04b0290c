//! What the operator tells a standby cluster's agents, and a halted source's.

use holdfast_protocol::layout::REPORT_ANNOTATION;
use holdfast_protocol::postgres::CAPABILITIES;
use holdfast_protocol::standby::{ACCEPT_LOSS_ANNOTATION, Halt, StandbyReport, reason};
use holdfast_protocol::{Problem, Report, Role};
use holdfast_reconciler::status::condition::{AGENTS_OUTDATED, DEGRADED, HALTED, READY, RECONCILING, STALLED};
use holdfast_test_support::api_server::writes;
use serde_json::{Value, json};

use crate::Operator;
use crate::operator::{Agent, secret};

fn old_primary(_: u32, _: u32) -> Report {
    Report { role: Role::Primary, epoch: 1, members: [0].into(), ..Report::default() }
}

fn primary(ordinal: u32, size: u32) -> Report {
    Report { capabilities: CAPABILITIES.into(), ..old_primary(ordinal, size) }
}

fn leader(ordinal: u32, size: u32) -> Report {
    let standby = StandbyReport { is_following: true, ..StandbyReport::default() };
    Report { standby: Some(Box::new(standby)), ..primary(ordinal, size) }
}

fn field() -> Value {
    json!({"remoteReplica": {"sourceRef": {"name": "east"}}})
}

async fn start(spec: Value, agent: Agent) -> Operator {
    let storage = json!({"resources": {"requests": {"storage": "1Gi"}}});
    let operator = Operator::start(json!({"version": "17.4", "storage": storage}), agent).await;
    operator.create("secrets", "east-auth", secret("password", "hunter2"));
    let binding = json!({"clientConfig": {"url": "postgresql://east"}, "secret": {"name": "east-auth"}});
    operator.create("appbindings", "east", json!({"spec": binding}));
    operator.edit(spec);
    operator.roll_out().await;
    operator
}

/// Changes the agent's report, which then has the current bundle.
async fn report(operator: &Operator, change: impl FnOnce(&mut Report)) {
    let pod = operator.get("pods", "db-0");
    let mut report: Report =
        serde_json::from_str(pod["metadata"]["annotations"][REPORT_ANNOTATION].as_str().unwrap()).unwrap();
    report.bundle = operator.bundle("db-bundle")["digest"].as_str().unwrap().into();
    change(&mut report);
    operator.patch(
        "pods",
        "db-0",
        json!({"metadata": {"annotations": {REPORT_ANNOTATION: json!(report).to_string()}}}),
    );
    operator.converge().await;
}

async fn edit(operator: &Operator, spec: Value) -> Value {
    operator.edit(spec);
    operator.converge().await;
    operator.bundle("db-bundle")["standby"].take()
}

#[tokio::test]
async fn the_source_stays_in_the_bundle_until_the_members_are_promoted() {
    let operator = start(field(), leader).await;
    assert!(operator.holds(READY).is_some());
    assert_eq!(
        operator.get("postgreses", "db")["status"]["remoteReplica"],
        json!({"source": "east", "following": true})
    );
    assert_eq!(writes(&operator.converge().await), [""; 0]);

    let promoting = edit(&operator, json!({"remoteReplica": null})).await;
    assert_eq!((&promoting["promote"], &promoting["source"]["password"]), (&json!(true), &json!("hunter2")));
    let problem = Problem::new(reason::PROMOTION_BLOCKED, "no proof");
    report(&operator, |report| report.standby.as_mut().unwrap().problem = Some(problem)).await;
    assert_eq!(operator.holds(STALLED).as_deref(), Some(reason::PROMOTION_BLOCKED));

    report(&operator, |report| report.standby = None).await;
    assert_eq!(operator.bundle("db-bundle")["standby"], Value::Null);
    assert!(operator.holds(READY).is_some() && operator.get("postgreses", "db")["status"]["remoteReplica"].is_null());
}

#[tokio::test]
async fn consent_counts_for_one_decision() {
    let operator = start(field(), leader).await;
    let consent = format!("promote-{}", operator.bundle("db-bundle")["standby"]["serial"]);
    operator.patch("postgreses", "db", json!({"metadata": {"annotations": {ACCEPT_LOSS_ANNOTATION: consent}}}));
    let promote = || json!({"remoteReplica": null});
    for (case, spec, is_accepted) in [
        ("a rewind", field(), false),
        ("the promotion", promote(), true),
        ("withdrawn", field(), false),
        ("the next promotion", promote(), false),
    ] {
        assert_eq!(edit(&operator, spec).await["acceptsLoss"], is_accepted, "{case}");
    }
}

#[tokio::test]
async fn a_lost_bundle_promotes_nothing() {
    let operator = start(field(), leader).await;
    operator.delete("secrets", "db-bundle");
    let standby = edit(&operator, json!({"remoteReplica": null})).await;
    assert_eq!((&standby["promote"], &standby["acceptsLoss"]), (&json!(true), &json!(false)));
}

#[tokio::test]
async fn a_missing_binding_starts_no_empty_primary_and_stops_no_standby() {
    let new = start(json!({"remoteReplica": {"sourceRef": {"name": "typo"}}}), leader).await;
    assert_eq!((new.holds(RECONCILING).as_deref(), new.names("statefulsets").len()), (Some("SourceMissing"), 0));

    let running = start(field(), leader).await;
    running.delete("appbindings", "east");
    assert_eq!(edit(&running, json!({})).await["source"]["name"], "east");
    assert_eq!(running.holds(DEGRADED).as_deref(), Some("SourceMissing"));
}

#[tokio::test]
async fn older_agents_are_not_told_to_follow() {
    let operator = start(json!({}), old_primary).await;
    assert_eq!(edit(&operator, field()).await, Value::Null);
    assert!(operator.holds(AGENTS_OUTDATED).is_some());
}

#[tokio::test]
async fn a_halt_waits_for_the_final_position_and_keeps_it_until_the_database_resumes() {
    let operator = start(json!({}), primary).await;
    edit(&operator, json!({"halted": true})).await;
    assert!(operator.bundle("db-bundle")["haltingSince"].is_i64());
    report(&operator, |report| (report.role, report.halt) = (Role::Down, Some(Box::default()))).await;
    assert_eq!((operator.holds(RECONCILING).as_deref(), operator.names("statefulsets").len()), (Some("Halting"), 1));

    let halt = Halt { is_stopped: true, final_position: Some("0/30000D8".into()) };
    report(&operator, |report| report.halt = Some(Box::new(halt))).await;
    operator.roll_out().await;
    assert!(operator.holds(HALTED).is_some());
    assert_eq!(operator.get("postgreses", "db")["status"]["finalPosition"], "0/30000D8");

    edit(&operator, json!({"halted": false})).await;
    assert!(operator.bundle("db-bundle")["haltingSince"].is_null());
    assert!(operator.get("postgreses", "db")["status"]["finalPosition"].is_null());
}
