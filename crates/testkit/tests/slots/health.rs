use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::{NEWEST, OLDEST};

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_forgotten_slot_is_reported_before_it_is_invalidated() {
    let lab = Lab::shared("forgotten").await;
    let configuration = json!({"inline": {"user.conf": "wal_level = logical\nmax_slot_wal_keep_size = 128MB"}});
    let db =
        Database::create(&lab, "db", json!({"version": NEWEST, "replicas": 1, "configuration": configuration})).await;
    let write_segments = async |count| {
        for _ in 0..count {
            db.sql("select pg_logical_emit_message(true, 'test', ''), pg_switch_wal()").await;
        }
        db.sql("checkpoint").await;
    };
    db.sql("select pg_create_logical_replication_slot('forgotten', 'pgoutput')").await;
    write_segments(5).await;
    db.wait_said("Degraded", "SlotNearLimit: db-0: the slot forgotten").await;
    let status = lab.holdfast(&["status", "db"]).await.success();
    assert!(status.lines().any(|line| line.starts_with("forgotten") && line.contains("idle")), "{status}");
    let path = format!("/api/v1/namespaces/{}/pods/db-0:56790/proxy/metrics", lab.namespace);
    let metrics = lab.kubectl(&["get", "--raw", &path]).await.success();
    for sample in ["holdfast_slot_active{slot=\"forgotten\"} 0", "holdfast_member_warning{reason=\"SlotNearLimit\"} 1"]
    {
        assert!(metrics.contains(sample), "{metrics}");
    }

    write_segments(6).await;
    db.wait_said("Degraded", "SlotInvalidated").await;
    db.sql("select pg_drop_replication_slot('forgotten')").await;
    db.wait_cleared("Degraded").await;
}

/// `ALTER SYSTEM` reaches one member, and a standby with a logical slot and a lower `wal_level` could not start.
#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_standby_that_cannot_have_a_copy_serves_on_and_the_loss_of_the_slot_is_reported() {
    let lab = Lab::shared("no-copy").await;
    let db = Database::create(&lab, "db", json!({"version": OLDEST, "replicas": 2})).await;
    let (primary, standby) = (db.primary().await, db.standbys().await.remove(0));
    lab.holdfast(&["pause", "db"]).await.success();
    db.sql("alter system set wal_level = logical").await;
    lab.crash(&primary.name, "checkpointer").await;
    let create = "select pg_create_logical_replication_slot('cdc', 'pgoutput')";
    wait_for("a logical slot", async || primary.sql(create).await).await;
    db.wait_said("Degraded", "its wal_level is not logical").await;
    assert!(db.member(&standby.name).await.unwrap().ready);

    lab.delete_pod(&primary.name).await;
    db.wait_said("Degraded", "it took over without a copy of the slot cdc").await;
    db.wait_said("Degraded", "its successor lacks the slot cdc").await;
}
