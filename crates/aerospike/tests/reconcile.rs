//! The real reconcile of an Aerospike cluster, on the in-memory API server.

#[path = "../../reconciler/tests/support/operator.rs"]
mod operator;

use holdfast_aerospike::api::ClusterKind;
use holdfast_protocol::aerospike::Node;
use holdfast_protocol::layout::{BUNDLE_KEY, REPORT_ANNOTATION};
use holdfast_protocol::{Capability, Report};
use holdfast_reconciler::status::condition::{READY, STALLED};
use holdfast_test_support::api_server::{Verb, writes};
use operator::{assert_at_most, assert_order, secret};
use serde_json::{Value, json};

type Operator = operator::Operator<ClusterKind>;

const CLUSTERS: &str = "aerospikeclusters";
const STATUS: &str = "patch aerospikeclusters/status db";
const NONE: [&str; 0] = [];

/// For a cluster of one rack.
fn agent(_: u32, size: u32) -> Report {
    let node = Node { key: "K".into(), size, stable: true, drained: true, ..Node::default() };
    Report { epoch: 1, node: Some(node), capabilities: vec![Capability::SafeScaleIn], ..Report::default() }
}

/// The claim `disk` goes with its node, and `work` if that is asked for.
fn storage(cascade_work: bool) -> Value {
    let claim = |mode: &str| json!({"persistentVolume": {"size": "1Gi", "storageClass": "ssd", "volumeMode": mode}});
    json!({"volumes": [
        {"name": "work", "aerospike": {"path": "/opt/aerospike"}, "source": claim("Filesystem"), "cascadeDelete": cascade_work},
        {"name": "disk", "aerospike": {"path": "/dev/a"}, "source": claim("Block"), "cascadeDelete": true},
    ]})
}

fn secured(mut spec: Value) -> Value {
    let admin = json!({"name": "admin", "secretName": "admin", "roles": ["sys-admin", "user-admin"]});
    spec["aerospikeConfig"] = json!({"security": {"session-ttl": 3600}});
    spec["aerospikeAccessControl"] = json!({"users": [admin]});
    spec
}

async fn new_cluster(spec: Value) -> Operator {
    let base = json!({
        "size": 3,
        "image": "aerospike/aerospike-server-enterprise:8.1.2.0",
        "storage": storage(false),
        "aerospikeNetworkPolicy": {"access": "pod", "alternateAccess": "pod"},
        "aerospikeConfig": {
            "network": {"service": {"port": 3000}, "fabric": {"port": 3001}, "heartbeat": {"port": 3002}},
            "namespaces": [{"name": "test", "storage-engine": {"type": "device", "devices": ["/dev/a"]}}],
        },
    });
    let operator = Operator::start(base, agent).await;
    operator.create("secrets", "admin", secret("password", "first"));
    operator.edit(spec);
    operator
}

async fn running_cluster(spec: Value) -> Operator {
    let operator = new_cluster(spec).await;
    operator.roll_out().await;
    assert!(operator.holds(READY).is_some(), "{:#}", operator.get(CLUSTERS, "db")["status"]);
    operator
}

#[tokio::test]
async fn a_new_cluster_gets_its_finalizer_first_and_its_pods_last() {
    let requests = new_cluster(json!({})).await.converge().await;
    for needed in [
        "create secrets db-bundle",
        "apply serviceaccounts db-agent",
        "apply roles db-agent",
        "apply rolebindings db-agent",
        "apply poddisruptionbudgets db",
        "apply networkpolicies db-clients",
        "apply services db",
    ] {
        assert_order(&requests, &["patch aerospikeclusters db", needed, "create statefulsets db-0"]);
    }
    // Two of these are for the first status and its event, which wait for a second.
    assert_at_most(&requests, 17);
}

#[tokio::test]
async fn a_cluster_at_rest_costs_no_request_and_a_new_operator_writes_nothing() {
    let operator = running_cluster(secured(json!({}))).await;
    assert_at_most(&operator.converge().await, 0);
    assert_eq!(writes(&operator.restart().await.converge().await), NONE);
}

#[tokio::test]
async fn a_refused_new_manifest_gets_only_a_status() {
    for spec in [json!({"size": 0}), secured(json!({}))] {
        let operator = new_cluster(spec).await;
        operator.patch("secrets", "admin", secret("password", "two\nlines"));
        assert_eq!(writes(&operator.converge().await), [STATUS]);
        assert_eq!(operator.get(CLUSTERS, "db")["status"]["phase"], "Error");
    }
}

#[tokio::test]
async fn another_operators_cluster_gets_only_an_event() {
    let finalizer = json!({"metadata": {"finalizers": ["asdb.aerospike.com/storage-finalizer"]}});
    let labelled = json!({"metadata": {"labels": {"app": "aerospike-cluster", "aerospike.com/cr": "db"}}});
    for (plural, name) in [(CLUSTERS, "db"), ("services", "db"), ("statefulsets", "db-0"), ("pods", "db-0-0")] {
        let operator = new_cluster(json!({})).await;
        match plural {
            CLUSTERS => operator.patch(plural, name, finalizer.clone()),
            _ => operator.create(plural, name, labelled.clone()),
        }
        assert_eq!(writes(&operator.converge().await), NONE, "{plural}");
        assert_eq!(operator.event_reasons(), ["ManagedByAnotherOperator"], "{plural}");
    }
}

#[tokio::test]
async fn a_refused_network_policy_holds_up_nothing_else() {
    let operator = new_cluster(json!({})).await;
    operator.server.fail(403, |request| request.is_write() && request.plural == "networkpolicies");
    operator.converge().await;
    assert_eq!(operator.holds(STALLED).as_deref(), Some("RequestRefused"));
    assert_eq!([operator.names("services"), operator.names("statefulsets")], [["db"], ["db-0"]]);
}

#[tokio::test]
async fn a_nodes_addresses_reach_the_bundle_and_the_status() {
    let policy = json!({"access": "configuredIP", "alternateAccess": "hostExternal"});
    let operator = new_cluster(json!({"size": 1, "aerospikeNetworkPolicy": policy})).await;
    let addresses =
        json!([{"type": "ExternalIP", "address": "2001:db8::1"}, {"type": "ExternalIP", "address": "192.0.2.9"}]);
    operator.server.create("nodes", json!({"metadata": {"name": "db-0-0"}, "status": {"addresses": addresses}}));
    operator.roll_out().await;
    let status = operator.get(CLUSTERS, "db")["status"].to_string();
    assert!(status.contains("its node db-0-0 needs the label aerospike.com/configured-access-address"), "{status}");

    let labels = json!({"aerospike.com/configured-access-address": "192.0.2.8"});
    operator.server.patch("nodes", "db-0-0", json!({"metadata": {"labels": labels}}));
    operator.roll_out().await;
    let node = &operator.get(CLUSTERS, "db")["status"]["pods"]["db-0-0"]["aerospike"];
    assert_eq!(
        [&node["accessEndpoints"][0], &node["alternateAccessEndpoints"][0]],
        ["192.0.2.8:3000", "192.0.2.9:3000"]
    );
}

#[tokio::test]
async fn a_scale_in_closes_the_budget_then_removes_the_node_then_its_cascading_claim() {
    let operator = running_cluster(json!({})).await;
    operator.edit(json!({"size": 2}));
    let requests = operator.roll_out().await;
    let (budget, claim) = ("apply poddisruptionbudgets db", "delete persistentvolumeclaims disk-db-0-2");
    assert_order(&requests, &["replace secrets db-bundle", budget, "patch statefulsets db-0", claim]);
    let claims = ["disk-db-0-0", "disk-db-0-1", "work-db-0-0", "work-db-0-1", "work-db-0-2"];
    assert_eq!(operator.names("persistentvolumeclaims"), claims);
    assert_eq!(operator.get("poddisruptionbudgets", "db")["spec"]["maxUnavailable"], 1);
}

#[tokio::test]
async fn a_restart_deletes_local_claims_after_the_pod_and_only_if_the_server_counts_a_second_copy() {
    for (copies, is_deleted) in [(json!(2), true), (json!(1), false), (json!(null), false)] {
        let mut storage = storage(false);
        storage["volumes"][1]["source"]["persistentVolume"]["storageClass"] = "local".into();
        (storage["localStorageClasses"], storage["deleteLocalStorageOnRestart"]) = (json!(["local"]), json!(true));
        let operator = running_cluster(json!({"storage": storage})).await;
        let pod = operator.get("pods", "db-0-1");
        let mut report: Value =
            serde_json::from_str(pod["metadata"]["annotations"][REPORT_ANNOTATION].as_str().unwrap()).unwrap();
        report["node"]["namespaces"] = json!({"test": {"copies": copies}});
        operator.patch("pods", "db-0-1", json!({"metadata": {"annotations": {REPORT_ANNOTATION: report.to_string()}}}));

        operator.edit(json!({"operations": [{"kind": "PodRestart", "id": "1", "podList": ["db-0-1"]}]}));
        operator.converge().await;
        operator.server.run_stateful_sets();
        let mut removals = writes(&operator.converge().await);
        removals.retain(|write| write.starts_with("delete") || write.starts_with("evict"));
        let want = ["evict pods db-0-1", "delete persistentvolumeclaims disk-db-0-1"];
        assert_eq!(removals, want[..1 + usize::from(is_deleted)]);
    }
}

#[tokio::test]
async fn no_claim_is_removed_on_the_word_of_the_caches() {
    let operator = running_cluster(json!({})).await;
    operator.server.fail(500, |request| request.verb == Verb::List);
    let mut spare = operator.get("persistentvolumeclaims", "disk-db-0-2");
    spare["metadata"]["resourceVersion"].take();
    operator.create("persistentvolumeclaims", "disk-db-0-3", spare);
    operator.converge().await;
    assert!(operator.get("persistentvolumeclaims", "disk-db-0-3").is_object());
    operator.server.recover();
    assert_order(&operator.converge().await, &["delete persistentvolumeclaims disk-db-0-3"]);
}

#[tokio::test]
async fn a_deletion_stops_the_nodes_then_removes_cascading_claims_and_keeps_the_bundle_with_any_other() {
    for cascade_work in [false, true] {
        let operator = running_cluster(json!({"size": 1, "storage": storage(cascade_work)})).await;
        operator.delete(CLUSTERS, "db");
        let (claim, finalizer) = ("delete persistentvolumeclaims disk-db-0-0", "patch aerospikeclusters db");
        assert_order(&operator.converge().await, &["delete statefulsets db-0", "delete pods db-0-0", claim, finalizer]);
        for (plural, name) in [("persistentvolumeclaims", "work-db-0-0"), ("secrets", "db-bundle")] {
            assert_eq!(operator.get(plural, name).is_null(), cascade_work, "{name}");
        }
    }
}

#[tokio::test]
async fn a_smaller_cluster_on_kept_claims_first_starts_every_node_that_has_data() {
    let operator = running_cluster(json!({})).await;
    let mut spec = operator.get(CLUSTERS, "db")["spec"].clone();
    operator.delete(CLUSTERS, "db");
    operator.converge().await;
    spec["size"] = 2.into();
    operator.create(CLUSTERS, "db", json!({"spec": spec}));
    operator.converge().await;
    assert_eq!(operator.get("statefulsets", "db-0")["spec"]["replicas"], 3);
}

#[tokio::test]
async fn the_deletion_of_an_invalid_manifest_keeps_every_claim() {
    let operator = running_cluster(json!({})).await;
    operator.edit(json!({"size": 0}));
    operator.delete(CLUSTERS, "db");
    operator.converge().await;
    assert_eq!([operator.names(CLUSTERS), operator.names("pods")], [NONE; 2]);
    assert_eq!(operator.names("persistentvolumeclaims").len(), 6);
}

#[tokio::test]
async fn passwords_still_rotate_beside_a_users_budget_of_the_same_name() {
    let operator = running_cluster(secured(json!({"size": 1}))).await;
    operator.create("poddisruptionbudgets", "db", json!({"spec": {"minAvailable": 1}}));
    operator.edit(json!({"size": 3}));
    operator.patch("secrets", "admin", secret("password", "rotated"));
    operator.roll_out().await;
    assert_eq!(operator.bundle("db-bundle")["access"]["users"][0]["password"], "rotated");
    assert_eq!(operator.holds(STALLED).as_deref(), Some("NameTaken"));
    assert_eq!(operator.names("pods"), ["db-0-0"], "no step is taken without a budget");
}

#[tokio::test]
async fn a_bundle_that_does_not_parse_stops_everything_and_says_so() {
    let operator = running_cluster(json!({})).await;
    let pods = operator.get(CLUSTERS, "db")["status"]["pods"].clone();
    operator.patch("secrets", "db-bundle", secret(BUNDLE_KEY, "{"));
    operator.edit(json!({"size": 4}));
    assert_eq!(writes(&operator.converge().await), [STATUS]);
    assert_eq!(operator.holds(STALLED).as_deref(), Some("InvalidBundle"));
    assert_eq!(operator.get(CLUSTERS, "db")["status"]["pods"], pods, "clients still find the nodes");
}
