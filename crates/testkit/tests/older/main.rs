//! A database's life on each supported server that the other suites do not run.

use holdfast_testkit::Lab;
use holdfast_testkit::mongodb::ReplicaSet;
use holdfast_testkit::postgres::{Database, Via};
use serde_json::json;

/// Clients write through a switchover, a failover in which the old primary must rejoin, and a rolling restart.
async fn postgres(version: &str) {
    let lab = Lab::shared(&format!("postgres-{}", &version[..2])).await;
    let db = Database::create(&lab, "db", json!({"version": version})).await;
    assert_eq!(db.sql("show server_version").await, version);
    let recording = db.record(Via::Sockets).await;
    lab.holdfast(&["switchover", "db"]).await.success();
    db.wait_ready().await;

    let old = db.primary().await.name;
    lab.freeze(&old, None).await;
    db.wait_new_primary(&old).await;
    lab.crash(&old, ".").await;
    db.wait_ready().await;

    let tuning = json!({"profile": "web", "storageType": "ssd"});
    db.edit(json!({"configuration": {"tuning": tuning, "inline": {"user.conf": "wal_level = logical"}}})).await;
    db.wait_ready().await;
    assert_eq!(db.sql("select current_setting('wal_level'), current_setting('max_connections')").await, "logical|200");
    recording.finish(&db).await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn postgres_14() {
    postgres("14.23").await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn postgres_15() {
    postgres("15.18").await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn postgres_16() {
    postgres("16.14").await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn mongodb_6() {
    let lab = Lab::shared("mongodb-6").await;
    let db = ReplicaSet::create(&lab, "db", json!({"version": "6.0.16"})).await;
    let recording = db.record().await;
    lab.holdfast(&["switchover", "db"]).await.success();
    db.wait_running().await;

    let old = db.primary().await;
    lab.delete_pod(&old.name).await;
    db.wait_replaced(&old).await;
    db.change(json!({"version": "7.0.34"})).await;
    assert_eq!(db.status().await.unwrap()["version"], "7.0.34");
    recording.finish(&db).await.assert_safe();
}
