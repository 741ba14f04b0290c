//! The real reconcile of a `MongoDBCommunity`, on the in-memory API server.

#[path = "../../reconciler/tests/support/operator.rs"]
mod operator;

use holdfast_mongodb::community::api::Community;
use holdfast_protocol::{Report, Role};
use holdfast_reconciler::FINALIZER;
use holdfast_reconciler::status::condition::{READY, STALLED};
use holdfast_test_support::api_server::{Request, Verb, writes};
use operator::{assert_at_most, assert_order, secret};
use serde_json::{Value, json};

type Operator = operator::Operator<Community>;

const NONE: [&str; 0] = [];

fn agent(ordinal: u32, size: u32) -> Report {
    Report {
        role: if ordinal == 0 { Role::Primary } else { Role::Standby },
        epoch: 1,
        members: (0..size).collect(),
        streaming: (1..size).collect(),
        data_format: Some("8.0".into()),
        ..Report::default()
    }
}

/// One user, whose connection Secret goes to this namespace.
fn users(namespace: &str) -> Value {
    json!([{
        "name": "app", "passwordSecretRef": {"name": "password"}, "scramCredentialsSecretName": "app",
        "connectionStringSecretName": "uri", "connectionStringSecretNamespace": namespace,
    }])
}

async fn new_database() -> Operator {
    let operator = Operator::start(json!({"version": "8.0.23", "members": 3, "users": users("demo")}), agent).await;
    operator.create("secrets", "password", secret("password", "first"));
    operator
}

async fn running_database() -> Operator {
    let operator = new_database().await;
    operator.roll_out().await;
    assert!(operator.holds(READY).is_some(), "{:#}", operator.get("mongodbcommunity", "db")["status"]);
    operator
}

fn secret_writes(requests: &[Request]) -> Vec<String> {
    writes(requests).into_iter().filter(|write| write.contains(" secrets ")).collect()
}

fn create_accepting_namespace(operator: &Operator) {
    let annotations = json!({"holdfast.dev/accept-secrets-from": "demo"});
    operator.server.create("namespaces", json!({"metadata": {"name": "apps", "annotations": annotations}}));
}

#[tokio::test]
async fn a_new_replica_set_creates_each_secret_unread_and_rewrites_only_the_bundle_once() {
    let requests = new_database().await.roll_out().await;
    let created = ["db-keyfile", "app-scram-credentials", "db-bundle", "uri"].map(|it| format!("create secrets {it}"));
    assert_eq!(secret_writes(&requests), [&created[..], &["replace secrets db-bundle".into()]].concat());
    assert_order(&requests, &["create secrets db-bundle", "apply roles db-agent", "create statefulsets db"]);
    let reads = requests.iter().filter(|request| request.verb == Verb::Get && request.plural == "secrets");
    let mut reads = reads.map(Request::to_string);
    assert!(reads.all(|read| read.ends_with(" password") || read.ends_with(" db-bundle")), "{requests:#?}");
}

#[tokio::test]
async fn recording_the_bootstrap_disturbs_no_pod() {
    let operator = new_database().await;
    operator.converge().await;
    let first = operator.bundle("db-bundle");
    let writes = writes(&operator.roll_out().await);
    let last = operator.bundle("db-bundle");
    assert_eq!((&first["founded"], &last["founded"]), (&json!(false), &json!(true)));
    assert_eq!((&first["digest"], &first["serial"]), (&last["digest"], &last["serial"]));
    assert!(writes.iter().all(|write| !write.contains(" pods ")), "{writes:#?}");
}

#[tokio::test]
async fn at_rest_it_costs_no_request_and_a_new_operator_writes_nothing() {
    let operator = running_database().await;
    let database = operator.get("mongodbcommunity", "db");
    assert_eq!(database["status"]["phase"], "Running");
    assert_eq!(database["status"]["currentMongoDBMembers"], 3);
    assert_eq!(database["metadata"]["finalizers"], Value::Null);
    assert_at_most(&operator.converge().await, 0);
    assert_eq!(writes(&operator.restart().await.converge().await), NONE);
}

#[tokio::test]
async fn a_password_follows_its_secret_while_a_version_is_refused() {
    let operator = running_database().await;
    let before = operator.bundle("db-bundle")["users"].take();
    operator.edit(json!({"version": "7.0.34"}));
    operator.patch("secrets", "password", secret("password", "second"));
    let writes = writes(&operator.converge().await);
    assert_eq!(operator.holds(STALLED).as_deref(), Some("VersionChangeRefused"));
    assert_ne!(operator.bundle("db-bundle")["users"], before);
    assert!(writes.iter().all(|write| !write.contains("statefulsets")), "{writes:#?}");
}

#[tokio::test]
async fn a_secret_in_another_namespace_comes_after_the_finalizer_and_goes_with_the_database() {
    let operator = running_database().await;
    create_accepting_namespace(&operator);
    operator.edit(json!({"users": users("apps")}));
    assert_order(&operator.roll_out().await, &["patch mongodbcommunity db", "create secrets uri"]);
    assert_eq!(operator.get("mongodbcommunity", "db")["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(operator.get("secrets", "uri"), Value::Null);
    assert!(operator.server.get("secrets", "apps/uri").is_some());

    operator.delete("mongodbcommunity", "db");
    operator.converge().await;
    assert_eq!(operator.server.get("secrets", "apps/uri"), None);
    assert_eq!(operator.names("mongodbcommunity"), NONE);
}

#[tokio::test]
async fn a_connection_secret_that_cannot_be_written_holds_up_no_step() {
    let operator = new_database().await;
    operator.server.fail(403, |request| request.to_string() == "create secrets uri");
    operator.converge().await;
    assert_eq!(operator.holds(STALLED).as_deref(), Some("RequestRefused"));
    assert_eq!(operator.names("statefulsets"), ["db"]);
}

#[tokio::test]
async fn hosts_are_in_the_manifests_domain_or_else_the_clusters() {
    for (given, want) in [(None, "corp.example"), (Some("cluster.local"), "cluster.local")] {
        let operator = new_database().await.restart_on(operator::unusual_platform()).await;
        operator.edit(json!({"clusterDomain": given}));
        operator.roll_out().await;
        assert_eq!(operator.bundle("db-bundle")["members"][0]["host"], format!("db-0.db-svc.demo.svc.{want}:27017"));
    }
}

#[tokio::test]
async fn a_running_set_keeps_its_hosts_and_pods_when_the_operator_learns_of_its_platform() {
    let operator = running_database().await;
    let (members, pods) = (operator.bundle("db-bundle")["members"].take(), operator.pod_uids());
    let operator = operator.restart_on(operator::unusual_platform()).await;
    operator.roll_out().await;
    assert_eq!((operator.bundle("db-bundle")["members"].take(), operator.pod_uids()), (members, pods));
    assert_eq!(operator.holds(STALLED), None);
    let context = &operator.get("statefulsets", "db")["spec"]["template"]["spec"]["securityContext"];
    assert_eq!([&context["runAsUser"], &context["runAsGroup"], &context["fsGroup"]], [&Value::Null; 3]);
}
