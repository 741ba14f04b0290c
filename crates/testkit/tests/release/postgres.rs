use anyhow::ensure;
use holdfast_testkit::backups::{Bucket, backed_up, order, outcome, wait_restorable};
use holdfast_testkit::postgres::{Database, Via, manifest};
use holdfast_testkit::wait_for;
use jiff::Timestamp;
use serde_json::json;

use crate::{NEW, OLD, assert_agents, restart, upgrade, with_release};

const ROWS: &str = "select count(*), sum(id) from rows";
const ENCRYPTED_STANDBYS: &str = "select count(*) from pg_stat_replication join pg_stat_ssl using (pid) where ssl";

/// The manifest has no `streamingMode`, `tls` or `deletionPolicy`.
#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_default_database_keeps_its_pods_and_gets_the_new_defaults_with_new_agents() {
    let lab = with_release("postgres").await;
    Bucket::start(&lab).await.apply_policy(&lab, json!({"encryption": {"secretName": "backup-key"}})).await;
    lab.apply(&backed_up(manifest("db", json!({})), &[])).await;
    let db = Database::named(&lab, "db");
    db.wait_ready().await;
    db.sql("create table rows as select generate_series(1, 100) id").await;
    assert_eq!(outcome(&order(&lab, "old", "Postgres", "db").await).await["phase"], "Succeeded");
    db.sql("insert into rows select generate_series(101, 200)").await;
    let (rows, moment) = (db.sql(ROWS).await, Timestamp::now());
    db.sql("insert into rows values (201)").await;
    wait_restorable(Timestamp::now(), async || db.try_primary().await).await;

    upgrade(&db, async || db.incarnations().await).await;
    db.wait_ready().await;
    db.wait_said("AgentsOutdated", "wait").await;
    assert_eq!((db.primary().await.report.acks, db.sql(ENCRYPTED_STANDBYS).await.as_str()), (0, "0"));

    let old = db.primary().await.name;
    lab.freeze(&old, None).await;
    db.wait_new_primary(&old).await;
    lab.thaw(&old).await;
    db.wait_ready().await;
    assert_agents(&db.members().await.unwrap(), OLD);

    let recording = db.record(Via::Sockets).await;
    restart(&db).await;
    db.wait_ready().await;
    recording.finish(&db).await.assert_safe();
    assert_agents(&db.members().await.unwrap(), NEW);
    assert_eq!(db.sql("select count(*) from rows").await, "201");
    wait_for("commits to wait for a standby, over TLS", async || {
        let primary = db.try_primary().await?;
        let found = (primary.report.acks, primary.sql(ENCRYPTED_STANDBYS).await?);
        ensure!(found == (1, "2".into()), "the acknowledgements and the encrypted standbys are {found:?}");
        Ok(())
    })
    .await;

    let annotations = [("backup-path", "copy"), ("restore-from", "db"), ("restore-to", &moment.to_string())];
    lab.apply(&backed_up(manifest("copy", json!({"replicas": 1})), &annotations)).await;
    let copy = Database::named(&lab, "copy");
    copy.wait_ready().await;
    assert_eq!(copy.sql(ROWS).await, rows);

    db.delete().await;
    let claims = lab.object("persistentvolumeclaim", "data-db-0").await.unwrap();
    assert!(claims["metadata"]["deletionTimestamp"].is_null() && claims["metadata"]["ownerReferences"].is_null());
}
