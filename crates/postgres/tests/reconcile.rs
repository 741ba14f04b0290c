//! The real reconcile of a Postgres database, on the in-memory API server.

#[path = "reconcile/app_binding.rs"]
mod app_binding;
#[path = "reconcile/catalog.rs"]
mod catalog;
#[path = "../../reconciler/tests/support/operator.rs"]
mod operator;
#[path = "reconcile/standby.rs"]
mod standby;

use holdfast_postgres::api::PostgresKind;
use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_protocol::{Report, Role};
use holdfast_reconciler::FINALIZER;
use holdfast_reconciler::status::condition::{READY, STALLED};
use holdfast_test_support::api_server::{Verb, writes};
use operator::{assert_at_most, assert_order, secret};
use serde_json::{Value, json};

type Operator = operator::Operator<PostgresKind>;

const STATUS: &str = "patch postgreses/status db";
const NONE: [&str; 0] = [];

fn agent(ordinal: u32, size: u32) -> Report {
    let role = if ordinal == 0 { Role::Primary } else { Role::Standby };
    Report { role, epoch: 1, members: (0..size).collect(), streaming: (1..size).collect(), ..Report::default() }
}

fn storage(size: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}})
}

async fn new_database(spec: Value) -> Operator {
    let operator = Operator::start(json!({"version": "17.4", "replicas": 3, "storage": storage("1Gi")}), agent).await;
    operator.edit(spec);
    operator
}

async fn running_database(spec: Value) -> Operator {
    let operator = new_database(spec).await;
    operator.roll_out().await;
    assert!(operator.holds(READY).is_some(), "{:#}", operator.get("postgreses", "db")["status"]);
    operator
}

#[tokio::test]
async fn a_new_database_gets_its_finalizer_before_its_secrets_and_its_pods_last() {
    let requests = new_database(json!({})).await.converge().await;
    let (finalizer, set) = ("patch postgreses db", "create statefulsets db");
    assert_order(&requests, &[finalizer, "create secrets db-auth", "create secrets db-bundle", set]);
    assert_order(&requests, &["apply leases db-election", "create secrets db-bundle"]);
    for needed in [
        "serviceaccounts db-agent",
        "roles db-agent",
        "rolebindings db-agent",
        "poddisruptionbudgets db",
        "services db-pods",
    ] {
        assert_order(&requests, &[finalizer, &format!("apply {needed}"), set]);
    }
    // Two of these are for the first status and its event, which wait for a second.
    assert_at_most(&requests, 24);
}

#[tokio::test]
async fn a_database_at_rest_costs_no_request_and_a_new_operator_writes_nothing() {
    let operator = running_database(json!({})).await;
    assert_at_most(&operator.converge().await, 0);
    assert_eq!(writes(&operator.restart().await.converge().await), NONE);
}

#[tokio::test]
async fn a_refused_new_manifest_gets_only_a_status() {
    let operator = new_database(json!({"replicas": -1})).await;
    assert_eq!(writes(&operator.converge().await), [STATUS]);
    assert_eq!(operator.holds(STALLED).as_deref(), Some("InvalidSpec"));
}

#[tokio::test]
async fn another_operators_database_gets_only_an_event() {
    let labels = json!({
        "app.kubernetes.io/name": "postgreses.kubedb.com", "app.kubernetes.io/instance": "db",
        "app.kubernetes.io/managed-by": "kubedb.com",
    });
    for evidence in ["finalizer", "services", "statefulsets"] {
        let operator = new_database(json!({})).await;
        match evidence {
            "finalizer" => operator.patch("postgreses", "db", json!({"metadata": {"finalizers": ["kubedb.com"]}})),
            plural => operator.create(plural, "db", json!({"metadata": {"labels": labels}})),
        }
        assert_eq!(writes(&operator.converge().await), NONE, "{evidence}");
        assert_eq!(operator.event_reasons(), ["ManagedByAnotherOperator"], "{evidence}");
    }
}

#[tokio::test]
async fn a_taken_name_holds_a_new_database_back_until_it_is_free() {
    let operator = new_database(json!({})).await;
    operator.create("services", "db", json!({}));
    assert_eq!(writes(&operator.converge().await), [STATUS]);
    assert_eq!(operator.holds(STALLED).as_deref(), Some("NameTaken"));
    operator.delete("services", "db");
    operator.roll_out().await;
    assert!(operator.holds(READY).is_some());
}

#[tokio::test]
async fn a_refused_service_holds_up_nothing_else() {
    let operator = new_database(json!({})).await;
    operator.server.fail(403, |request| request.is_write() && request.plural == "services" && request.name == "db");
    operator.converge().await;
    assert_eq!(operator.holds(STALLED).as_deref(), Some("RequestRefused"));
    assert_eq!(operator.names("services"), ["db-pods", "db-standby"]);
    assert_eq!(operator.names("statefulsets"), ["db"]);

    operator.server.recover();
    operator.roll_out().await;
    assert_eq!((operator.holds(STALLED), operator.names("services").len()), (None, 3));
}

#[tokio::test]
async fn no_pod_starts_without_its_rbac_or_its_bundle() {
    for (plural, name) in [("rolebindings", "db-agent"), ("secrets", "db-bundle")] {
        let operator = new_database(json!({})).await;
        operator
            .server
            .fail(403, move |request| request.is_write() && request.plural == plural && request.name == name);
        operator.converge().await;
        assert_eq!(operator.holds(STALLED).as_deref(), Some("RequestRefused"), "{name}");
        assert_eq!(operator.names("statefulsets"), NONE, "{name}");
    }
}

#[tokio::test]
async fn a_deletion_stops_the_members_then_removes_what_the_policy_says_then_lets_go() {
    for (policy, keeps_claims, keeps_secrets) in
        [("Halt", true, true), ("Delete", false, true), ("WipeOut", false, false)]
    {
        let operator = running_database(json!({"deletionPolicy": policy})).await;
        operator.patch("pods", "db-1", json!({"metadata": {"finalizers": ["example.com/slow"]}}));
        operator.delete("postgreses", "db");
        assert_order(&operator.converge().await, &["delete statefulsets db", "delete pods db-1"]);
        assert_eq!(operator.get("postgreses", "db")["metadata"]["finalizers"], json!([FINALIZER]), "{policy}");
        assert_eq!(operator.names("persistentvolumeclaims").len(), 3, "{policy}: a pod is still stopping");

        operator.patch("pods", "db-1", json!({"metadata": {"finalizers": null}}));
        assert_eq!(writes(&operator.converge().await).last().unwrap(), "patch postgreses db", "{policy}");
        assert_eq!(operator.names("postgreses"), NONE, "{policy}");
        assert_eq!(operator.names("persistentvolumeclaims").len(), if keeps_claims { 3 } else { 0 }, "{policy}");
        assert_eq!(operator.get("secrets", "db-auth").is_object(), keeps_secrets, "{policy}");
    }
}

#[tokio::test]
async fn a_claim_that_cannot_be_deleted_keeps_the_finalizer() {
    let operator = running_database(json!({"deletionPolicy": "WipeOut"})).await;
    operator.server.fail(500, |request| request.verb == Verb::Delete && request.name == "data-db-1");
    operator.delete("postgreses", "db");
    operator.converge().await;
    assert_eq!(operator.names("postgreses"), ["db"]);
    assert!(operator.get("secrets", "db-auth").is_object(), "the volume's password goes after the volume");
    operator.server.recover();
    operator.converge().await;
    assert_eq!([operator.names("postgreses"), operator.names("persistentvolumeclaims")], [NONE; 2]);
}

#[tokio::test]
async fn a_deletion_that_orphans_keeps_everything() {
    let operator = running_database(json!({"deletionPolicy": "WipeOut"})).await;
    operator.patch("postgreses", "db", json!({"metadata": {"finalizers": [FINALIZER, "orphan"]}}));
    operator.delete("postgreses", "db");
    assert_eq!(writes(&operator.converge().await), ["patch postgreses db"]);
}

#[tokio::test]
async fn a_database_whose_deletion_is_refused_keeps_its_stateful_set_through_a_larger_volume() {
    let operator = running_database(json!({"deletionPolicy": "DoNotTerminate"})).await;
    operator.delete("postgreses", "db");
    operator.edit(json!({"storage": storage("2Gi")}));
    let requests = operator.roll_out().await;
    assert_order(&requests, &["delete statefulsets db", "create statefulsets db"]);
    assert_eq!(
        operator.get("statefulsets", "db")["spec"]["volumeClaimTemplates"][0]["spec"]["resources"],
        storage("2Gi")["resources"]
    );
    assert_eq!(operator.names("pods").len(), 3);
    assert_eq!(operator.holds(STALLED).as_deref(), Some("DeletionRefused"));
}

#[tokio::test]
async fn passwords_still_rotate_beside_a_users_budget_of_the_same_name() {
    let operator = running_database(json!({"replicas": 1})).await;
    operator.create("poddisruptionbudgets", "db", json!({"spec": {"minAvailable": 1}}));
    let theirs = operator.get("poddisruptionbudgets", "db");
    operator.edit(json!({"replicas": 3}));
    operator.patch("secrets", "db-auth", secret("password", "rotated"));
    operator.roll_out().await;
    assert_eq!(operator.bundle("db-bundle")["password"], "rotated");
    assert_eq!(operator.holds(STALLED).as_deref(), Some("NameTaken"));
    assert_eq!(operator.get("poddisruptionbudgets", "db"), theirs);
    assert_eq!(operator.names("pods"), ["db-0"], "no step is taken without a budget");
}

#[tokio::test]
async fn a_bundle_that_does_not_parse_stops_everything_and_says_so() {
    let operator = running_database(json!({})).await;
    let intact = operator.get("secrets", "db-bundle")["data"].clone();
    operator.patch("secrets", "db-bundle", secret(BUNDLE_KEY, r#"{"password": "hunter2"#));
    operator.edit(json!({"replicas": 4}));
    assert_eq!(writes(&operator.converge().await), [STATUS]);
    assert_eq!(operator.holds(STALLED).as_deref(), Some("InvalidBundle"));
    assert!(!operator.get("postgreses", "db").to_string().contains("hunter2"));

    operator.patch("secrets", "db-bundle", json!({"data": intact}));
    operator.roll_out().await;
    assert_eq!((operator.holds(STALLED), operator.names("pods").len()), (None, 4));
}

#[tokio::test]
async fn another_domain_joins_the_certificate_and_restarts_nothing() {
    // DER holds each name as it is.
    let has_name = |operator: &Operator, name: &str| {
        let pem = operator.bundle("db-bundle")["tls"]["certificate"].as_str().unwrap().to_owned();
        let (_, block) = x509_parser::pem::parse_x509_pem(pem.as_bytes()).unwrap();
        String::from_utf8_lossy(&block.contents).contains(name)
    };
    let names = ["db.demo.svc.cluster.local", "db.demo.svc.corp.example", "*.db-pods.demo.svc.corp.example"];
    let operator = running_database(json!({})).await;
    let pods = operator.pod_uids();
    assert_eq!(names.map(|name| has_name(&operator, name)), [true, false, false]);
    let operator = operator.restart_on(operator::unusual_platform()).await;
    operator.roll_out().await;
    assert_eq!((names.map(|name| has_name(&operator, name)), operator.pod_uids()), ([true; 3], pods));
    assert_at_most(&operator.converge().await, 0);
}

#[tokio::test]
async fn no_quota_is_read_for_a_new_or_idle_database_that_has_its_pods() {
    let operator = new_database(json!({})).await;
    let mut requests = operator.roll_out().await;
    requests.extend(operator.restart().await.converge().await);
    let reads = requests.iter().map(ToString::to_string);
    let reads: Vec<_> = reads.filter(|it| it.contains("resourcequotas") || it.contains("limitranges")).collect();
    assert_eq!(reads, NONE);
}

#[tokio::test]
async fn a_quota_that_came_later_gets_a_cpu_limit_for_the_missing_pod_and_for_as_long_as_it_lasts() {
    let operator = running_database(json!({})).await;
    let limit = |object: Value, pod: &str| object.pointer(&format!("{pod}/containers/0/resources/limits/cpu")).cloned();
    let in_template = || limit(operator.get("statefulsets", "db"), "/spec/template/spec");
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"limits.cpu": "8"}}});
    operator.create("resourcequotas", "cpu", quota);
    operator.delete("pods", "db-2");
    let others = operator.pod_uids();
    operator.roll_out().await;
    assert_eq!(
        [limit(operator.get("pods", "db-2"), "/spec"), in_template()],
        [Some(json!("500m")), Some(json!("500m"))]
    );
    assert_eq!(writes(&operator.converge().await), NONE);

    operator.delete("resourcequotas", "cpu");
    operator.roll_out().await;
    assert_eq!((in_template(), &operator.pod_uids()[..2]), (None, &others[..]));
}

#[tokio::test]
async fn tuning_reaches_the_agents_and_is_in_no_revision() {
    let operator = running_database(json!({})).await;
    let before = operator.get("statefulsets", "db")["spec"].take();
    operator.edit(json!({"configuration": {"tuning": {"profile": "dw", "storageType": "ssd"}}}));
    operator.roll_out().await;
    let want = json!({"profile": "warehouse", "storage": "ssd", "maxConnections": null});
    assert_eq!(
        (operator.bundle("db-bundle")["tuning"].take(), operator.get("statefulsets", "db")["spec"].take()),
        (want, before)
    );
    operator.edit(json!({"configuration": {"tuning": {"disableAutoTune": true}}}));
    operator.roll_out().await;
    assert_eq!(operator.bundle("db-bundle")["tuning"], Value::Null);
}

#[tokio::test]
async fn an_import_stays_in_the_bundle_through_a_refusal_and_leaves_it_once_there_is_data() {
    let operator = new_database(json!({})).await;
    operator.patch("postgreses", "db", json!({"metadata": {"annotations": {"holdfast.dev/import-from": "old"}}}));
    operator.converge().await;
    assert_eq!(operator.names("statefulsets"), NONE, "the members would start empty");

    let binding = json!({"spec": {"clientConfig": {"url": "example.com"}, "secret": {"name": "old"}}});
    operator.create("appbindings", "old", binding);
    operator.create("secrets", "old", secret("password", "hunter2"));
    let password = || operator.bundle("db-bundle")["import"]["source"]["password"].take();
    operator.converge().await;
    assert_eq!(password(), "hunter2");
    operator.delete("appbindings", "old");
    for replicas in [-1, 3] {
        operator.edit(json!({"replicas": replicas}));
        operator.converge().await;
        assert_eq!(password(), "hunter2", "{replicas}");
    }

    // These agents do not say that they have imported anything.
    operator.roll_out().await;
    assert_eq!((password(), operator.holds(READY)), (Value::Null, None));
    assert_eq!(operator.holds(STALLED).as_deref(), Some("NotImported"));
}
