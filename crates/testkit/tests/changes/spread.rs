//! Members that a drain has put on one node.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, holds_for};
use serde_json::json;

use crate::subject::Subject;

/// Drains a standby's node, and returns that.
async fn crowd(db: &Subject<'_>) -> String {
    let node = db.standbys().await.remove(0).node;
    db.lab.drain(&node).await;
    db.wait_said("Degraded", "MembersShareNode").await;
    db.wait_ready().await;
    node
}

async fn assert_steps_stay(db: &Subject<'_>, count: usize) {
    holds_for(Duration::from_secs(10), "no further step is taken", async || {
        let steps = db.steps().await;
        ensure!(steps.len() == count, "{steps:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn they_move_apart_once_there_is_room_and_never_loop_without_it() {
    let lab = Lab::exclusive("apart").await;
    let (db, recording) = Subject::start(&lab, json!({})).await;
    let earlier = db.steps().await.len();
    let node = crowd(&db).await;
    lab.holdfast(&["pause", "db"]).await.success();
    db.wait_condition("Paused", "True").await;
    lab.uncordon(&node).await;
    assert_steps_stay(&db, earlier).await;
    lab.holdfast(&["resume", "db"]).await.success();
    db.wait_steps(earlier + 1).await;
    db.wait_ready().await;
    db.wait_cleared("Degraded").await;
    let nodes: BTreeSet<_> = db.members().await.unwrap().into_iter().map(|member| member.node).collect();
    assert_eq!((nodes.len(), db.primary().await.name.as_str()), (3, "db-0"));

    println!("The free node has a pod that keeps members away, which only the scheduler knows");
    let node = crowd(&db).await;
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"holdfast.dev/database": "db"}}});
    let pod = json!({
        "nodeSelector": {"kubernetes.io/hostname": node}, "tolerations": [{"operator": "Exists"}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
    });
    Database::create(&lab, "squatter", json!({"replicas": 1, "podTemplate": {"spec": pod}})).await;
    lab.uncordon(&node).await;
    db.wait_steps(earlier + 2).await;
    db.wait_ready().await;
    assert_steps_stay(&db, earlier + 2).await;
    db.wait_said("Degraded", "MembersShareNode").await;
    recording.finish(&db).await.assert_safe();
}
