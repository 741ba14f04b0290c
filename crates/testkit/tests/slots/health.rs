use holdfast_testkit::Lab;
use holdfast_testkit::postgres::Database;
use serde_json::json;

use crate::NEWEST;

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
