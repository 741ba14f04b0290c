//! The default mode, when the primary has no standby to wait for.

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::postgres::{Database, Via};
use holdfast_testkit::{Lab, holds_for};
use serde_json::json;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn two_members_commit_alone_and_failover_then_waits_for_the_one_that_did() {
    let lab = Lab::exclusive("alone").await;
    let db = Database::create_spread(&lab, "db", json!({"replicas": 2})).await;
    let (primary, standby) = (db.primary().await, db.standbys().await.remove(0));
    assert_eq!(primary.report.acks, 1);
    let recording = db.record(Via::Sockets).await;

    lab.freeze(&standby.name, None).await;
    recording.wait_for_write("a write without the standby", |_| true).await;
    db.wait_said("Degraded", "PrimaryAlone").await;

    // Frozen, the standby has had nothing but what fits into its socket. It must not trust even that.
    lab.scale_operator(0).await;
    lab.power_off(&primary.node).await;
    lab.thaw(&standby.name).await;
    holds_for(Duration::from_secs(20), "the standby stays one", async || {
        ensure!(standby.sql("select pg_is_in_recovery()").await? == "t");
        Ok(())
    })
    .await;
    let problem = db.member(&standby.name).await.unwrap().report.problem.expect("a problem");
    assert_eq!(problem.reason, "FailoverBlocked");

    lab.power_on(&primary.node).await;
    db.wait_members().await;
    recording.finish(&db).await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_survivor_of_two_members_commits_and_has_lost_nothing() {
    let lab = Lab::exclusive("survivor").await;
    let db = Database::create_spread(&lab, "db", json!({"replicas": 2})).await;
    let (primary, standby) = (db.primary().await, db.standbys().await.remove(0));
    let recording = db.record(Via::Network).await;
    lab.scale_operator(0).await;
    lab.cut_link(&primary.node, &standby.node).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    lab.power_off(&primary.node).await;
    recording.wait_for_write("a write on the survivor", |ack| *ack.client == standby.name).await;
    lab.power_on(&primary.node).await;
    lab.heal_link(&primary.node, &standby.node).await;
    db.wait_members().await;
    recording.finish(&db).await.assert_safe();
}
