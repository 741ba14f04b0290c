use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, OPERATOR_NAMESPACE, wait_for};
use serde_json::json;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_command_in_the_status_frees_a_pod_and_its_volume_from_a_dead_node() {
    let lab = Lab::exclusive("dead-node").await;
    let db = Database::create(&lab, "db", json!({"replicas": 1})).await;
    db.sql("create table kept ()").await;
    let old = db.primary().await;
    lab.cordon(&old.node).await;
    let on_it = format!("--field-selector=spec.nodeName={}", old.node);
    lab.kubectl(&["delete", "pods", "--namespace", OPERATOR_NAMESPACE, &on_it]).await.success();
    lab.power_off(&old.node).await;
    // As the node's controller would after five minutes.
    lab.kubectl(&["delete", "pod", &old.name, "--grace-period=1", "--wait=false"]).await.success();

    let said = wait_for("the member's problem", async || {
        let member = db.get().await?["status"]["members"][0].take();
        ensure!(member["reason"] == "PodNotStopping", "it is {member}");
        Ok(member["message"].as_str().unwrap_or_default().to_owned())
    })
    .await;
    let command: Vec<_> = said
        .split('`')
        .find(|part| part.starts_with("kubectl taint"))
        .unwrap_or_else(|| panic!("{said}"))
        .split(' ')
        .collect();
    lab.repair_with(&["run", "kubectl", "taint", "node", &old.node, "node.kubernetes.io/out-of-service-"]);
    lab.control(&[&["run"], &command[..]].concat()).await.success();
    wait_for("the member to serve from another node", async || {
        let member = db.member(&old.name).await?;
        ensure!(member.node != old.node && member.sql("select to_regclass('kept')").await? == "kept");
        Ok(())
    })
    .await;
}
