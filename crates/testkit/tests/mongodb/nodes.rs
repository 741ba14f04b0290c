//! Nodes that are cut off or drained, and an operator that is gone.

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::mongodb::{ReplicaSet, spread};
use holdfast_testkit::{Lab, OPERATOR_NAMESPACE, holds_for, run, wait_for};

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn partition() {
    let lab = Lab::exclusive("partition").await;
    let db = ReplicaSet::create(&lab, "db", spread("db")).await;
    let (recording, old, before) = (db.record().await, db.primary().await, db.incarnations().await);
    let term = recording.wait_for_write("a write", |_| true).await.term;

    lab.isolate(&old.node).await;
    recording.wait_for_write("a write on a successor", |ack| ack.term != term).await;
    lab.reconnect(&old.node).await;
    wait_for("the old primary to give up its label", async || {
        ensure!(!db.member(&old.name).await?.primary);
        Ok(())
    })
    .await;
    db.wait_running().await;
    recording.finish(&db).await.assert_safe();
    db.wait_in_step().await;
    assert_eq!(db.incarnations().await, before);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn every_node_is_drained_and_then_the_operator_is_uninstalled() {
    let lab = Lab::exclusive("drains").await;
    let db = ReplicaSet::create(&lab, "db", spread("db")).await;
    let recording = db.record().await;
    for member in db.members().await.unwrap() {
        lab.drain(&member.node).await;
        recording.wait_for_write("a write while the node is empty", |_| true).await;
        let other = db.secondaries().await.into_iter().find(|it| it.name != member.name).expect("a secondary").name;
        let eviction =
            format!(r#"{{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {{"name": "{other}"}}}}"#);
        let path = format!("/api/v1/namespaces/drains/pods/{other}/eviction?dryRun=All");
        let said = run(&["kubectl", "create", "--raw", &path, "-f", "-"], &eviction).await.failure();
        assert!(said.contains("disruption budget"), "{said}");
        lab.uncordon(&member.node).await;
        db.wait_replaced(&member).await;
        db.wait_running().await;
    }

    let before = db.incarnations().await;
    lab.repair_with(&["deploy", &Lab::binaries()]);
    run(&["helm", "--namespace", OPERATOR_NAMESPACE, "uninstall", "holdfast", "--wait"], "").await.success();
    holds_for(Duration::from_secs(5), "the members stay ready", async || {
        ensure!(db.members().await?.iter().all(|member| member.ready) && db.incarnations().await == before);
        Ok(())
    })
    .await;
    let primary = db.primary().await;
    lab.delete_pod(&primary.name).await;
    db.wait_replaced(&primary).await;
    db.wait_members().await;
    recording.finish(&db).await.assert_safe();
    db.wait_in_step().await;
}
