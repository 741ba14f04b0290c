//! Data never meets a library that sorts text differently, unless the user accepts that.

use holdfast_testkit::Lab;
use holdfast_testkit::backups::{Bucket, backed_up, order, outcome};
use holdfast_testkit::postgres::{Database, manifest};
use serde_json::{Value, json};

use crate::checks::replace_pod;
use crate::{shell, trixie, wait_problem, with_env};

const FORGET: &str = "rm -f /var/pv/data/holdfast.{libc,collation}";

/// Does what the refusal says.
async fn accept(db: &Database<'_>, refusal: &str) {
    let libraries = refusal.split_once("HOLDFAST_ACCEPT_COLLATION to \"").unwrap().1.split('"').next().unwrap();
    db.edit(json!({"podTemplate": with_env(&[("HOLDFAST_ACCEPT_COLLATION", libraries)])})).await;
    db.wait_ready().await;
}

/// Backs up a lone member after `prepare`, and starts a restore of it on Debian 13.
async fn restore_on_trixie<'a>(lab: &'a Lab, version: &str, prepare: impl AsyncFn(&Database)) -> Database<'a> {
    let lone = |version: &str| json!({"version": version, "replicas": 1});
    Bucket::start(lab).await.apply_policy(lab, json!({})).await;
    lab.apply(&backed_up(manifest("db", lone(version)), &[])).await;
    let db = Database::named(lab, "db");
    db.wait_ready().await;
    db.sql("create table notes as select 'kept'").await;
    prepare(&db).await;
    let backup: Value = outcome(&order(lab, "now", "Postgres", "db").await).await;
    assert_eq!(backup["phase"], "Succeeded", "{backup}");
    let annotations = [("backup-path", "copy"), ("restore-from", "db")];
    lab.apply(&backed_up(manifest("copy", lone(&trixie(lab).await)), &annotations)).await;
    Database::named(lab, "copy")
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_backup_is_refused_on_another_debian_release_until_that_is_accepted() {
    let lab = Lab::shared("other-glibc").await;
    let copy = restore_on_trixie(&lab, "17.4-bookworm", async |_| {}).await;
    let refusal = wait_problem(&copy, "and the image has glibc 2.41").await;
    accept(&copy, &refusal).await;
    assert_eq!(copy.sql("table notes").await, "kept");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_backup_without_a_note_is_judged_by_the_collations_of_its_indexes() {
    let lab = Lab::shared("old-backup").await;
    let as_from_an_older_icu = async |db: &Database| {
        db.sql(r#"create table words (word text collate "de-x-icu" primary key)"#).await;
        db.sql("update pg_collation set collversion = '153.14' where collname = 'de-x-icu'").await;
        shell(&lab, "db-0", "rm -f /var/pv/data/holdfast.collation").await;
    };
    let copy = restore_on_trixie(&lab, &trixie(&lab).await, as_from_an_older_icu).await;
    wait_problem(&copy, r#"has version 153.14 of the collation "de-x-icu""#).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_volume_without_a_note_is_judged_by_its_catalog() {
    let lab = Lab::shared("unnoted").await;
    let db = Database::create(&lab, "db", json!({"version": trixie(&lab).await, "replicas": 1})).await;
    db.sql("create table notes as select 'kept'").await;
    db.sql("create database shop").await;
    shell(&lab, "db-0", FORGET).await;
    replace_pod(&db, "db-0").await;

    // As musl leaves it.
    db.sql("update pg_database set datcollversion = null where datname = 'shop'").await;
    shell(&lab, "db-0", FORGET).await;
    lab.delete_pod("db-0").await;
    let refusal = wait_problem(&db, r#"the database "shop" has version none (musl)"#).await;
    assert_eq!(shell(&lab, "db-0", "ls /var/pv/data | grep -cE 'signal|pid|holdfast' || true").await, "0");
    accept(&db, &refusal).await;
    assert_eq!(db.sql("table notes").await, "kept");
}
