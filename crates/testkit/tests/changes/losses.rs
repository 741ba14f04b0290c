//! What the status says when nodes die.

use anyhow::ensure;
use holdfast_testkit::mongodb::{ReplicaSet, spread};
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, OPERATOR_NAMESPACE, Resource, true_condition, wait_for};
use serde_json::json;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_primary_that_is_lost_with_a_standby_is_missed_before_kubernetes_notices() {
    let lab = Lab::exclusive("double-loss").await;
    lab.scale_operator(1).await;
    let spared = lab.kubectl(&["get", "pods", "-n", OPERATOR_NAMESPACE, "-ojsonpath={..nodeName}"]).await.success();
    let (postgres, mongodb) =
        tokio::join!(Database::create_spread(&lab, "pg", json!({})), ReplicaSet::create(&lab, "rs", spread("rs")));
    let databases: [(&Resource, _); 2] =
        [(&postgres, postgres.members().await.unwrap()), (&mongodb, mongodb.members().await.unwrap())];
    let mut nodes = Vec::new();
    for (db, members) in &databases {
        let doomed: Vec<_> = members.iter().filter(|member| member.node != spared).collect();
        if !doomed.iter().any(|member| member.primary) {
            lab.holdfast(&["switchover", &db.name, "--to", &doomed[0].name]).await.success();
        }
        nodes = doomed.iter().map(|member| &member.node).collect();
    }
    tokio::join!(postgres.wait_ready(), mongodb.wait_running());

    tokio::join!(lab.power_off(nodes[0]), lab.power_off(nodes[1]));
    for (db, _) in &databases {
        wait_for(&format!("{} to name no primary", db.name), async || {
            let object = db.get().await?;
            let claims = ["AcceptingConnection", "Ready"].map(|kind| true_condition(&object, kind));
            ensure!(claims == [None, None] && object["status"]["primary"].is_null(), "it is {}", object["status"]);
            Ok(())
        })
        .await;
    }
    assert!(postgres.members().await.unwrap().iter().all(|member| member.ready), "Kubernetes has noticed first");
}
