//! Whole clusters that lose their power.

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::mongodb::{ReplicaSet, doc};
use holdfast_testkit::{Lab, Member, holds_for, wait_for};
use serde_json::json;

use crate::layout::*;

/// The cluster's objects still say what they said before it went off, so this waits for its containers to restart.
async fn wait_back(db: &ReplicaSet<'_>, members: &[Member]) {
    wait_for("the cluster's members to be back", async || {
        for old in members {
            let new = db.member(&old.name).await?;
            ensure!(new.ready && (new.restarts > old.restarts || new.uid != old.uid), "{} is not", old.name);
        }
        Ok(())
    })
    .await;
    db.wait_running().await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn two_two_one_keeps_a_primary_without_any_one_cluster() {
    let lab = Lab::exclusive("any-one").await;
    let db = start(&lab, &[(1, 2), (2, 2), (3, 1)]).await;
    let status = db.status().await.unwrap();
    assert_eq!(status["survivesLossOf"], json!(["cluster1", "cluster2", "cluster3"]), "{status}");
    let recording = db.record().await;

    for cluster in [3, 2, 1] {
        let mut members = db.members().await.unwrap();
        members.retain(|member| member.node == format!("node{cluster}"));
        if !members.iter().any(|member| member.primary) {
            lab.holdfast(&["switchover", "om", "--to", &members[0].name]).await.success();
        }
        let set = format!("om-db-{}-", cluster - 1);
        recording.wait_for_write(&format!("a write in cluster{cluster}"), |ack| ack.term.0.starts_with(&set)).await;

        lab.switch_off_cluster(cluster).await;
        recording.wait_for_write("a write in another cluster", |ack| !ack.term.0.starts_with(&set)).await;
        if cluster == 2 {
            let said = db.wait_said("Degraded", "ClusterUnreachable").await;
            assert!(said.contains("cluster2"), "{said}");
            ReplicaSet::create(&lab, "other", json!({"members": 1})).await.delete().await;
        }
        lab.switch_on_cluster(cluster).await;
        wait_back(&db, &members).await;
    }
    recording.finish(&db).await.assert_safe();
    db.wait_in_step().await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn three_two_without_its_larger_cluster_waits_for_the_recovery_command() {
    let lab = Lab::exclusive("majority").await;
    let db = start(&lab, &[(2, 3), (1, 2)]).await;
    let said = db.wait_said("Degraded", "FatalCluster").await;
    assert!(said.contains("cluster2"), "{said}");
    assert_eq!(db.status().await.unwrap()["survivesLossOf"], json!(["cluster1"]));
    db.record().await.finish(&db).await.assert_safe();
    db.wait_in_step().await;
    let written = db.stored_writes().await;

    lab.switch_off_cluster(2).await;
    let said = db.wait_said("Stalled", "MajorityLost").await;
    assert!(said.contains("recover om"), "{said}");
    let preview = lab.holdfast(&["recover", "om"]).await.failure();
    assert!(preview.contains("--accept-data-loss"), "{preview}");
    let no_primary = async || {
        for member in db.members().await? {
            let hello = db.ask(&member, doc! {"hello": 1}).await?;
            ensure!(hello["isWritablePrimary"] == false, "{} is the primary", member.name);
        }
        Ok(())
    };
    wait_for("the survivors to be without a primary", no_primary).await;
    holds_for(Duration::from_secs(15), "nothing recovers by itself", no_primary).await;

    lab.holdfast(&["recover", "om", "--accept-data-loss"]).await.success();
    assert_eq!(db.stored_writes().await, written);
    let recording = db.record().await;
    wait_for("the status to say that the majority is back", async || {
        let status = db.get().await?["status"].to_string();
        ensure!(!status.contains("MajorityLost"), "it is {status}");
        Ok(())
    })
    .await;
    recording.finish(&db).await.assert_safe();
    db.wait_in_step().await;
}
