use holdfast_testkit::postgres::{Database, Via};
use holdfast_testkit::{Lab, run, wait_for};
use serde_json::json;

const MANUAL: &str = include_str!("../../../../docs/reference/network-flows.md");
/// The lab's policies always admit the API server, so this stops it.
const NO_PROXY_TO_AGENTS: &str =
    "table ip agents {\nchain outgoing { type filter hook output priority 0; tcp dport 56790 drop; }\n}\n";

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_manuals_policy_is_enough_and_commands_reach_the_agents_under_default_deny() {
    let lab = Lab::exclusive("default-deny").await;
    let deny = json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]});
    let kind = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny"}, "spec": deny});
    lab.apply(&kind.to_string()).await;
    lab.apply(MANUAL.split("```yaml").nth(1).and_then(|rest| rest.split("```").next()).unwrap()).await;
    lab.repair_with(&["run", "nft", "delete table ip agents"]);
    run(&["nft", "-f", "-"], NO_PROXY_TO_AGENTS).await.success();

    let db = Database::create(&lab, "orders", json!({})).await;
    assert!(db.sql_via("orders", "select 1").await.is_err(), "a pod that is no client got in");
    lab.kubectl(&["label", "pods", "--selector=!holdfast.dev/database", "uses=orders"]).await.success();
    wait_for("a client to get in", async || db.sql_via("orders", "select 1").await).await;

    let (recording, old) = (db.record(Via::Sockets).await, db.primary().await.name);
    lab.freeze(&old, None).await;
    let new = db.wait_new_primary(&old).await.name;
    lab.crash(&old, ".").await;
    db.wait_ready().await;

    // Each of these needs the live status of the primary.
    let refusal = lab.holdfast(&["promote", "orders"]).await.failure();
    assert!(refusal.contains(&format!("{new} is serving as the primary")), "{refusal}");
    recording.finish(&db).await.assert_safe();
    lab.holdfast(&["rebuild", &old, "--new-volume"]).await.success();
}
