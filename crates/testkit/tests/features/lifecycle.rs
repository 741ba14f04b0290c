//! What becomes of the data when a database is halted or deleted.

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::checks::*;

const HAS_NOTES: &str = "select to_regclass('notes') is not null";

async fn delete(db: &Database<'_>, kept: &[&str]) {
    db.lab.kubectl(&["delete", "postgres", &db.name, "--timeout=200s"]).await.success();
    wait_for("only what is kept to be left", async || {
        let names = db.lab.names("statefulsets,services,persistentvolumeclaims,secrets").await?;
        ensure!(names == kept, "{names:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_latest_primarys_data_survives_halting_and_a_deletion() {
    let lab = Lab::shared("halt").await;
    let spec = json!({"sslMode": "disable"});
    let db = Database::create(&lab, "db", spec.clone()).await;
    // So that starting the first member as the primary would not do.
    replace_pod(&db, &db.primary().await.name).await;
    db.sql("create table notes as select 1 as note").await;

    db.edit(json!({"halted": true})).await;
    db.wait_condition("Halted", "True").await;
    assert_eq!(lab.names("pods,services").await.unwrap(), [""; 0]);
    db.edit(json!({"halted": false})).await;
    db.wait_ready().await;
    db.sql("insert into notes values (2)").await;

    let password = db.password().await.unwrap();
    let claims = [0, 1, 2].map(|ordinal| format!("persistentvolumeclaim/data-db-{ordinal}"));
    delete(&db, &[&claims[0], &claims[1], &claims[2], "secret/db-auth", "secret/db-bundle"]).await;
    let db = Database::create(&lab, "db", spec).await;
    wait_answer(&db, "db", "select sum(note) from notes", "3").await;
    assert_eq!(db.password().await.unwrap(), password);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn delete_keeps_only_the_password_and_wipe_out_nothing() {
    let lab = Lab::shared("delete").await;
    let db =
        Database::create(&lab, "db", json!({"replicas": 1, "deletionPolicy": "Delete", "sslMode": "disable"})).await;
    db.sql("create table notes ()").await;
    let password = db.password().await.unwrap();
    delete(&db, &["secret/db-auth"]).await;

    let db = Database::create(&lab, "db", json!({"replicas": 1, "version": "18.3", "deletionPolicy": "WipeOut"})).await;
    wait_answer(&db, "db", HAS_NOTES, "f").await;
    assert_eq!(db.password().await.unwrap(), password);
    delete(&db, &[]).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn ephemeral_data_lasts_as_long_as_one_pod_does() {
    let lab = Lab::shared("ephemeral").await;
    let spec = |replicas: u32| json!({"replicas": replicas, "storageType": "Ephemeral", "storage": null});
    let (lone, pair) = (Database::apply(&lab, "lone", spec(1)).await, Database::apply(&lab, "pair", spec(2)).await);
    for (db, survives) in [(lone, "f"), (pair, "t")] {
        db.wait_ready().await;
        db.sql("create table notes ()").await;
        replace_pod(&db, &db.primary().await.name).await;
        wait_answer(&db, &db.name, HAS_NOTES, survives).await;
    }
    assert_eq!(lab.names("persistentvolumeclaims").await.unwrap(), [""; 0]);
}
