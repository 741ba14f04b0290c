//! Upgrades that nothing disturbs, with clients writing.

use std::time::Instant;

use anyhow::ensure;
use holdfast_testkit::backups::{Bucket, backed_up, wait_restorable};
use holdfast_testkit::postgres::application::Stack;
use holdfast_testkit::postgres::clients::{Clients, Driver};
use holdfast_testkit::postgres::{Database, manifest};
use holdfast_testkit::{Lab, wait_for};
use jiff::Timestamp;
use serde_json::json;

use crate::{CONTENT, NEW, assert_whole, fill, inodes};

/// Returns the content.
async fn upgrade(Stack { db, login, .. }: &Stack<'_>) -> String {
    let content = fill(db).await;
    db.wait_alike(CONTENT).await;
    let (files, clients) =
        (inodes(db).await, Clients::start(login, "node1", &[Driver::Psycopg, Driver::Pgbench]).await);
    let edited = Instant::now();
    db.edit(json!({"version": NEW})).await;
    db.wait_ready().await;
    let failures = clients.take_failures().await;
    assert!(failures.is_empty(), "the upgrade was noticed: {failures:#?}");
    println!("writes waited for {:.1?}", clients.longest_gap(edited));
    clients.finish(login).await;

    assert_whole(db, "18", &content).await;
    assert_eq!(inodes(db).await, files, "a member was copied again");
    assert!(db.sql("select nextval('things_id_seq')").await.parse::<u32>().unwrap() > 5000);
    wait_for("statistics", async || {
        ensure!(db.try_primary().await?.sql("select count(*) from pg_stats where tablename = 'things'").await? == "3");
        Ok(())
    })
    .await;
    content
}

async fn fail_over(db: &Database<'_>, content: &str) {
    let old = db.primary().await.name;
    db.lab.freeze(&old, None).await;
    db.wait_new_primary(&old).await;
    db.lab.thaw(&old).await;
    db.wait_members().await;
    assert_whole(db, "18", content).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn one_member_upgrades_and_the_revert_is_then_refused() {
    let lab = Lab::shared("one").await;
    let stack = Stack::create(&lab, json!({"replicas": 1}), json!({"replicas": 1})).await;
    let proposal = manifest("db", json!({"replicas": 1, "version": NEW})).to_string();
    let plan = lab.holdfast_with_input(&["plan", "-f", "-"], &proposal).await.success();
    assert!(
        ["restart db-0", "writes wait for about", "POINT OF NO RETURN"].iter().all(|it| plan.contains(it)),
        "{plan}"
    );
    let content = upgrade(&stack).await;

    stack.db.edit(json!({"version": "17.4"})).await;
    stack.db.wait_said("Stalled", "set it back to 18.3").await;
    assert_whole(&stack.db, "18", &content).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn two_members_go_from_13() {
    let lab = Lab::shared("thirteen").await;
    let stack = Stack::create(&lab, json!({"replicas": 2, "version": "13.23"}), json!({"replicas": 1})).await;
    let content = upgrade(&stack).await;
    fail_over(&stack.db, &content).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn two_members_keep_a_logical_slot_and_its_position() {
    let lab = Lab::shared("two").await;
    let logical = json!({"replicas": 2, "configuration": {"inline": {"user.conf": "wal_level = logical"}}});
    let stack = Stack::create(&lab, logical, json!({"replicas": 1})).await;
    let subscriber = Database::create(&lab, "subscriber", json!({"replicas": 1})).await;
    let (db, table) = (&stack.db, "create table events (id int primary key)");
    db.sql(&format!("{table}; insert into events values (1); create publication events for table events")).await;
    subscriber.sql(table).await;
    subscriber.sql("alter system set wal_retrieve_retry_interval = '200ms'").await;
    let source = format!("host=db user=postgres password={}", db.password().await.unwrap());
    subscriber.sql(&format!("create subscription events connection '{source}' publication events")).await;

    let content = upgrade(&stack).await;
    db.sql("insert into events values (2)").await;
    fail_over(db, &content).await;
    db.sql("insert into events values (3)").await;
    wait_for("the subscriber to have every row", async || {
        ensure!(subscriber.try_primary().await?.sql("select sum(id) from events").await? == "6");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn three_members_upgrade_and_backups_from_both_sides_restore() {
    let lab = Lab::shared("three").await;
    Bucket::start(&lab).await.apply_policy(&lab, json!({})).await;
    lab.apply(&backed_up(manifest("db", json!({"streamingMode": "Synchronous"})), &[])).await;
    let stack = Stack::around(Database::named(&lab, "db"), json!({"replicas": 1})).await;
    let db = &stack.db;
    db.wait_condition("BackedUp", "True").await;
    db.sql("create table marks (name text); insert into marks values ('before')").await;
    let before = Timestamp::now();

    let content = upgrade(&stack).await;
    fail_over(db, &content).await;
    db.sql("insert into marks values ('after')").await;
    db.wait_condition("BackedUp", "True").await;
    wait_restorable(Timestamp::now(), async || db.try_primary().await).await;

    for (name, version, moment, marks) in
        [("latest", NEW, None, "after,before"), ("earlier", "17.4", Some(before.to_string()), "before")]
    {
        let mut annotations = vec![("backup-path", name), ("restore-from", "db")];
        annotations.extend(moment.as_deref().map(|moment| ("restore-to", moment)));
        lab.apply(&backed_up(manifest(name, json!({"replicas": 1, "version": version})), &annotations)).await;
        let restored = Database::named(&lab, name);
        restored.wait_ready().await;
        assert_eq!(restored.sql("select string_agg(name, ',' order by name) from marks").await, marks);
    }
    assert_whole(&Database::named(&lab, "latest"), "18", &content).await;
}
