//! What stops an upgrade before it begins.

use holdfast_testkit::Lab;
use holdfast_testkit::backups::{Bucket, backed_up};
use holdfast_testkit::postgres::{Database, Via, manifest};
use serde_json::json;

use crate::{NEW, assert_whole, fill};

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn each_obstacle_is_named_while_the_database_serves_and_a_revert_undoes_the_rollout() {
    let lab = Lab::shared("obstacles").await;
    let removed = json!({"inline": {"user.conf": "vacuum_defer_cleanup_age = 1"}});
    let db = Database::create(&lab, "db", json!({"replicas": 1, "version": "13.23", "configuration": removed})).await;
    let content = fill(&db).await;
    db.sql("create extension adminpack; select pg_create_physical_replication_slot('reader')").await;
    db.sql("create view old as select checkpoints_timed from pg_stat_bgwriter").await;
    db.edit(json!({"version": NEW})).await;
    db.wait_said("Stalled", "first drop the slots reader").await;
    let (before, recording) = (db.incarnations().await, db.record(Via::Sockets).await);

    db.sql("select pg_drop_replication_slot('reader')").await;
    db.wait_said("Stalled", "unrecognized configuration parameter \"vacuum_defer_cleanup_age\"").await;
    db.edit(json!({"configuration": null})).await;
    db.wait_said("Stalled", "extension \"adminpack\" is not available").await;
    db.sql("drop extension adminpack").await;
    db.wait_said("Stalled", "checkpoints_timed does not exist").await;
    lab.kubectl(&["exec", "db-0", "--", "dd", "if=/dev/zero", "of=/var/pv/ballast", "bs=1M", "count=780"])
        .await
        .success();
    db.wait_said("Stalled", "its volume needs").await;
    assert_eq!(db.get().await.unwrap()["status"]["phase"], "Ready");
    assert_eq!(db.incarnations().await, before);
    recording.finish(&db).await.assert_safe();

    db.edit(json!({"version": "13.23"})).await;
    db.wait_ready().await;
    assert!(db.sql("show server_version").await.starts_with("13."));
    assert_eq!(db.sql(crate::CONTENT).await, content);
    let left = lab.kubectl(&["exec", "db-0", "--", "ls", "/var/pv"]).await.success();
    assert!(!left.contains("upgrade"), "{left}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_encoding_a_segment_size_and_an_unlogged_table_come_along() {
    let lab = Lab::shared("likeness").await;
    let arguments = json!([{"name": "POSTGRES_INITDB_ARGS", "value": "--wal-segsize=4 --encoding=LATIN1 --locale=C"}]);
    let pod = json!({"spec": {"containers": [{"name": "postgres", "env": arguments, "resources": {"requests": {"cpu": "50m"}}}]}});
    let db = Database::create(&lab, "db", json!({"replicas": 1, "podTemplate": pod})).await;
    let content = fill(&db).await;
    db.sql("create unlogged table cache as select 7 as kept").await;
    db.edit(json!({"version": NEW})).await;
    db.wait_ready().await;
    assert_whole(&db, "18", &content).await;
    assert_eq!(
        db.sql("select kept, current_setting('server_encoding'), current_setting('wal_segment_size') from cache").await,
        "7|LATIN1|4MB"
    );
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn wal_that_cannot_be_archived_stops_it() {
    let lab = Lab::exclusive("unarchived").await;
    let bucket = Bucket::start(&lab).await;
    bucket.apply_policy(&lab, json!({})).await;
    lab.apply(&backed_up(manifest("db", json!({"replicas": 1})), &[])).await;
    let db = Database::named(&lab, "db");
    db.wait_condition("BackedUp", "True").await;
    bucket.stop(&lab).await;
    db.edit(json!({"version": NEW})).await;
    db.wait_said("Stalled", "first repair the backups").await;
    assert!(db.sql("show server_version").await.starts_with("17."));
}
