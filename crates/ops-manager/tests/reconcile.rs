//! The real reconcile of an Ops Manager, on the in-memory API server.
//!
//! No application answers here, so it never gets its first user. The lab's suites cover what follows that.

#[path = "../../reconciler/tests/support/operator.rs"]
mod operator;

use holdfast_ops_manager::OpsManager;
use holdfast_protocol::{Report, Role};
use holdfast_reconciler::status::condition::STALLED;
use holdfast_test_support::api_server::{Request, Verb, writes};
use operator::assert_order;
use serde_json::{Value, json};

type Operator = operator::Operator<OpsManager>;

const NONE: [&str; 0] = [];
const APPLICATION: [&str; 2] = ["db-0", "db-1"];

fn agent(ordinal: u32, size: u32) -> Report {
    let role = if ordinal == 0 { Role::Primary } else { Role::Standby };
    let data_format = Some("8.0".into());
    Report {
        role,
        epoch: 1,
        members: (0..size).collect(),
        streaming: (1..size).collect(),
        data_format,
        ..Report::default()
    }
}

fn volume(size: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    json!({"statefulSet": {"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}]}}})
}

async fn new_installation() -> Operator {
    let spec = json!({
        "version": "8.0.26", "replicas": 2, "adminCredentials": "later", "backup": {"enabled": false},
        "applicationDatabase": {"version": "8.0.23", "members": 3},
    });
    let operator = Operator::start(spec, agent).await;
    operator.edit(volume("1Gi"));
    skip_status_delay(&operator);
    operator
}

/// A new database's progress is written only once its pods have been unchanged for a while.
fn skip_status_delay(operator: &Operator) {
    operator.patch("opsmanagers", "db", json!({"status": {"observedGeneration": 0, "conditions": []}}));
}

async fn running_installation() -> Operator {
    let operator = new_installation().await;
    operator.roll_out().await;
    skip_status_delay(&operator);
    operator.roll_out().await;
    assert_eq!(status(&operator)["opsManager"]["replicas"], 2, "{:#}", status(&operator));
    operator
}

fn status(operator: &Operator) -> Value {
    operator.get("opsmanagers", "db")["status"].take()
}

fn phases(operator: &Operator) -> Value {
    json!(["applicationDatabase", "opsManager"].map(|part| status(operator)[part]["phase"].take()))
}

fn pod_uids(operator: &Operator) -> [Value; 2] {
    APPLICATION.map(|pod| operator.get("pods", pod)["metadata"]["uid"].take())
}

fn pods_have(operator: &Operator, text: &str) -> [bool; 2] {
    APPLICATION.map(|pod| operator.get("pods", pod)["spec"].to_string().contains(text))
}

#[tokio::test]
async fn a_new_application_waits_for_its_database_and_starts_isolated_with_one_pod() {
    let operator = new_installation().await;
    assert_order(&operator.converge().await, &["create configmaps db-history", "create secrets db-gen-key"]);
    assert_eq!(operator.names("statefulsets"), ["db-db"]);

    let requests = operator.roll_out().await;
    assert_order(&requests, &["create networkpolicies db-first-user", "create statefulsets db"]);
    assert_order(&requests, &["apply secrets db-files", "create statefulsets db"]);
    let is_creation = |request: &&Request| request.to_string() == "create statefulsets db";
    assert_eq!(requests.iter().find(is_creation).unwrap().body["spec"]["replicas"], 1);
    assert_eq!(operator.get("statefulsets", "db")["spec"]["replicas"], 2);
    assert_eq!(operator.get("services", "db-svc"), Value::Null);
}

#[tokio::test]
async fn a_record_of_the_application_that_cannot_be_written_does_not_hold_up_the_database() {
    for name in ["db-gen-key", "db-db-connection-string", "db-first-user", "db-files"] {
        let operator = new_installation().await;
        operator.server.fail(403, move |request| request.is_write() && request.name == name);
        operator.roll_out().await;
        assert_eq!(phases(&operator), json!(["Running", "Failed"]), "{name}: {:#}", status(&operator));
        assert_eq!(operator.holds(STALLED).as_deref(), Some("RequestRefused"), "{name}");
        assert_eq!(operator.names("statefulsets"), ["db-db"], "{name}");
    }
}

#[tokio::test]
async fn a_history_that_cannot_be_written_holds_up_only_a_blank_database() {
    let is_history = |request: &Request| request.is_write() && request.name == "db-history";
    let operator = new_installation().await;
    operator.server.fail(403, is_history);
    operator.roll_out().await;
    assert_eq!(operator.holds(STALLED).as_deref(), Some("RequestRefused"));
    assert_eq!(operator.names("statefulsets"), NONE);
    operator.server.recover();
    operator.roll_out().await;

    operator.server.fail(403, is_history);
    operator.edit(json!({"version": "8.0.27", "applicationDatabase": {"members": 4}}));
    operator.roll_out().await;
    assert_eq!(operator.get("statefulsets", "db-db")["spec"]["replicas"], 4);
    assert_eq!(phases(&operator), json!(["Running", "Failed"]), "{:#}", status(&operator));
    assert_eq!(pods_have(&operator, ":8.0.26"), [true, true]);
}

#[tokio::test]
async fn somebody_elses_stateful_set_is_left_alone_although_it_has_our_selector() {
    let operator = new_installation().await;
    let labels = json!({"app": "db-svc", "controller": "mongodb-enterprise-operator", "pod-anti-affinity": "db"});
    operator.create("statefulsets", "db", json!({"metadata": {"labels": labels}, "spec": {"replicas": 0}}));
    let requests = operator.roll_out().await;
    assert!(!writes(&requests).iter().any(|write| write.ends_with("statefulsets db")));
    assert_eq!(phases(&operator), json!(["Running", "Failed"]));
    assert_eq!(operator.holds(STALLED).as_deref(), Some("NameTaken"));
}

#[tokio::test]
async fn a_claim_edit_with_a_rejected_template_keeps_the_stateful_set() {
    let operator = running_installation().await;
    let (set, pods) = (operator.get("statefulsets", "db")["metadata"]["uid"].take(), pod_uids(&operator));
    let is_bad = |request: &Request| request.plural == "statefulsets" && request.body.to_string().contains("-Dbad");
    operator.server.fail(422, is_bad);
    operator.edit(volume("2Gi"));
    operator.edit(json!({"jvmParameters": ["-Dbad"]}));
    operator.converge().await;
    assert_eq!(operator.get("statefulsets", "db")["metadata"]["uid"], set);
    assert_eq!(phases(&operator), json!(["Running", "Failed"]), "{:#}", status(&operator));

    operator.edit(json!({"jvmParameters": null}));
    operator.roll_out().await;
    let template = &operator.get("statefulsets", "db")["spec"]["volumeClaimTemplates"][0];
    assert_eq!(template["spec"]["resources"]["requests"]["storage"], "2Gi");
    assert_eq!((pod_uids(&operator), operator.holds(STALLED)), (pods, None));
}

#[tokio::test]
async fn a_volume_that_cannot_grow_blocks_no_other_edit() {
    let operator = running_installation().await;
    operator.server.fail(403, |request| request.verb == Verb::Patch && request.plural == "persistentvolumeclaims");
    operator.edit(volume("2Gi"));
    operator.edit(json!({"jvmParameters": ["-Dnew"]}));
    operator.roll_out().await;
    assert_eq!(pods_have(&operator, "-Dnew"), [true, true]);
    assert_eq!(operator.holds(STALLED).as_deref(), Some("VolumeCannotGrow"), "{:#}", status(&operator));

    operator.edit(volume("1Gi"));
    operator.roll_out().await;
    assert_eq!(operator.holds(STALLED), None);
}

#[tokio::test]
async fn a_smaller_volume_is_refused_and_changes_nothing() {
    let operator = running_installation().await;
    operator.edit(volume("500Mi"));
    assert_eq!(writes(&operator.converge().await), ["patch opsmanagers/status db"]);
    assert_eq!(operator.holds(STALLED).as_deref(), Some("VolumeShrinkRefused"));
}

#[tokio::test]
async fn a_pause_holds_the_pods_and_their_files() {
    let operator = running_installation().await;
    operator.patch("opsmanagers", "db", json!({"metadata": {"annotations": {"holdfast.dev/paused": "true"}}}));
    operator.edit(json!({"jvmParameters": ["-Dnew"]}));
    let mut written = writes(&operator.roll_out().await);
    written.retain(|write| write != "patch opsmanagers/status db");
    assert_eq!(written, NONE);

    operator.patch("opsmanagers", "db", json!({"metadata": {"annotations": null}}));
    operator.roll_out().await;
    assert_eq!(pods_have(&operator, "-Dnew"), [true, true]);
}

#[tokio::test]
async fn a_set_that_kubernetes_rolled_is_taken_over_with_no_restart() {
    let operator = running_installation().await;
    let pods = pod_uids(&operator);
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 0}});
    operator.patch(
        "statefulsets",
        "db",
        json!({"metadata": {"annotations": null}, "spec": {"updateStrategy": strategy}}),
    );
    let operator = operator.restart().await;
    operator.roll_out().await;
    assert_eq!(operator.get("statefulsets", "db")["spec"]["updateStrategy"], json!({"type": "OnDelete"}));
    assert_eq!(pod_uids(&operator), pods);
}

fn central_url(object: Value, pod: &str) -> Value {
    let variables = object.pointer(&format!("{pod}/containers/0/env")).unwrap().as_array().unwrap();
    variables.iter().find(|variable| variable["name"] == "OM_PROP_mms_centralUrl").unwrap()["value"].clone()
}

#[tokio::test]
async fn every_part_is_in_the_clusters_domain() {
    let operator = new_installation().await.restart_on(operator::unusual_platform()).await;
    operator.roll_out().await;
    assert_eq!(central_url(operator.get("pods", "db-0"), "/spec"), "http://db-svc.demo.svc.corp.example:8080");
    assert_eq!(operator.bundle("db-db-bundle")["members"][0]["host"], "db-db-0.db-db-svc.demo.svc.corp.example:27017");
}

#[tokio::test]
async fn learning_of_the_platform_restarts_no_pod() {
    let operator = running_installation().await;
    let pods = operator.pod_uids();
    let operator = operator.restart_on(operator::unusual_platform()).await;
    operator.roll_out().await;
    let context = &operator.get("statefulsets", "db")["spec"]["template"]["spec"]["securityContext"];
    assert_eq!((operator.pod_uids(), &context["runAsUser"]), (pods, &Value::Null));
}

#[tokio::test]
async fn the_url_reaches_the_pods_by_an_edit_and_never_by_an_upgrade() {
    let operator = running_installation().await;
    operator.edit(json!({"opsManagerURL": "https://first.example"}));
    operator.roll_out().await;
    assert_eq!(central_url(operator.get("pods", "db-0"), "/spec"), "https://first.example");

    // As the first release leaves it: a URL in the manifest, none in the pods, and no shape.
    let operator = running_installation().await;
    let pods = operator.pod_uids();
    operator.patch("statefulsets", "db", json!({"metadata": {"annotations": {"holdfast.dev/shape": null}}}));
    operator.edit(json!({"opsManagerURL": "https://first.example"}));
    operator.roll_out().await;
    assert_eq!(operator.pod_uids(), pods);
    assert_eq!(central_url(operator.get("statefulsets", "db"), "/spec/template/spec"), "https://first.example");
    operator.edit(json!({"opsManagerURL": "https://second.example"}));
    operator.roll_out().await;
    assert_eq!(APPLICATION.map(|pod| central_url(operator.get("pods", pod), "/spec")), ["https://second.example"; 2]);
}
