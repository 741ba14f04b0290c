use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::postgres::{Database, Via, query};
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::consumers::Consumers;
use crate::{NEWEST, OLDEST, logical, switch_over, wait_copies};

const LOGICAL_SLOTS: &str = "select slot_name from pg_replication_slots where slot_type = 'logical' order by 1";

async fn wait_active(db: &Database<'_>) {
    wait_for("both consumers to stream", async || {
        let query = "select slot_name from pg_replication_slots join pg_stat_replication on pid = active_pid \
                     where slot_type = 'logical' and state = 'streaming' order by 1";
        ensure!(db.try_primary().await?.sql(query).await? == "orders\ntail");
        Ok(())
    })
    .await;
}

/// The primary's Service is opened on every node, and the consumers try each in turn.
async fn through_maintenance_and_a_lost_node(lab: &Lab, version: &str) {
    let mut spec = logical(version);
    spec["serviceTemplates"] = json!([{"alias": "primary", "spec": {"type": "NodePort"}}]);
    let db = Database::create_spread(lab, "db", spec).await;
    let port = lab.kubectl(&["get", "service", "db", "-ojsonpath={.spec.ports[0].nodePort}"]).await.success();
    let addresses = "-ojsonpath={.items[*].status.addresses[?(@.type=='InternalIP')].address}";
    let nodes = lab.kubectl(&["get", "nodes", addresses]).await.success().replace(' ', ",");
    let before = db.incarnations().await;
    let consumers = Consumers::start(&db, &format!("{nodes} port={port}")).await;
    wait_active(&db).await;
    let recording = db.record(Via::Sockets).await;
    wait_copies(&db, &["orders", "tail"]).await;
    assert_eq!(db.incarnations().await == before, version == NEWEST, "only an old server needs a restart for a copy");

    let first = db.primary().await.name;
    db.edit(json!({"podTemplate": {"metadata": {"annotations": {"rollout": "1"}}}})).await;
    db.wait_new_primary(&first).await;
    db.wait_ready().await;
    consumers.wait_complete(&db).await;

    let drained = db.primary().await;
    lab.drain(&drained.node).await;
    lab.uncordon(&drained.node).await;
    db.wait_ready().await;
    consumers.wait_complete(&db).await;

    // With its standbys' senders frozen, the primary has commits that wait. A consumer reads them unless it is held back.
    let lost = db.primary().await;
    wait_active(&db).await;
    lab.freeze_only(&lost.name, "walsender holdfast_replication").await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    lab.power_off(&lost.node).await;
    recording.wait_for_write("a write on a successor", |ack| *ack.client != lost.name).await;
    lab.power_on(&lost.node).await;
    db.wait_members().await;
    wait_copies(&db, &["orders", "tail"]).await;
    recording.finish(&db).await.assert_safe();
    let undone = consumers.wait_complete(&db).await;
    println!("the consumers saw {} rows that the failover undid", undone.len());
    if version == NEWEST {
        assert!(undone.is_empty(), "{undone:?}");
    } else {
        assert!(!undone.is_empty(), "the consumers never got ahead, so the run proves nothing of that");
        db.wait_said("Degraded", "had read WAL that the last failover undid").await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn consumers_of_the_oldest_server_miss_nothing() {
    through_maintenance_and_a_lost_node(&Lab::exclusive("oldest").await, OLDEST).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn consumers_of_the_newest_server_miss_nothing() {
    through_maintenance_and_a_lost_node(&Lab::exclusive("newest").await, NEWEST).await;
}

/// The new member's WAL begins long after the slot, and the slot's place is inside a transaction.
#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_consumer_that_is_away_finds_its_events_on_a_warm_member_that_came_later() {
    const CHANGES: &str = "select string_agg(right(data, 1), '') from pg_logical_slot_get_changes('cdc', null, null) where data ~ 'INSERT'";
    let lab = Lab::shared("away").await;
    for (name, version) in [("old", OLDEST), ("new", NEWEST)] {
        let mut spec = logical(version);
        json_patch::merge(&mut spec, &json!({"replicas": 1, "standbyMode": "Warm"}));
        let db = Database::create(&lab, name, spec).await;
        db.sql("create table notes (id int)").await;
        db.sql("select pg_create_logical_replication_slot('cdc', 'test_decoding')").await;
        let open = db.primary().await.connect().await.unwrap();
        query(&open, "begin; insert into notes values (2)").await.unwrap();
        db.sql("insert into notes values (1)").await;
        db.sql("checkpoint").await;
        assert_eq!(db.sql(CHANGES).await, "1");
        query(&open, "commit").await.unwrap();
        for id in 3..6 {
            db.sql(&format!("insert into notes values ({id}); select pg_switch_wal()")).await;
        }

        db.edit(json!({"replicas": 2})).await;
        db.wait_ready().await;
        switch_over(&db).await;
        db.sql("insert into notes values (6)").await;
        let got = db.sql(CHANGES).await;
        assert_eq!(got.trim_start_matches('1'), "23456", "on {version}");

        // The former primary's slot is a copy now, which moves with the original and goes with it.
        db.wait_alike("select confirmed_flush_lsn from pg_replication_slots where slot_name = 'cdc'").await;
        switch_over(&db).await;
        assert_eq!(db.sql(CHANGES).await, "");
        db.sql("select pg_drop_replication_slot('cdc')").await;
        db.wait_alike(LOGICAL_SLOTS).await;
    }
}

/// A shutdown that waits for such a consumer ends only by force, or when its sender times out.
#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_consumer_that_confirms_nothing_does_not_hold_up_a_switchover() {
    let lab = Lab::shared("unconfirmed").await;
    let mut spec = logical(NEWEST);
    spec["replicas"] = 2.into();
    let db = Database::create(&lab, "db", spec).await;
    let old = db.primary().await;
    let source = format!("host={} user=postgres password={}", old.ip, db.password().await.unwrap());
    db.sql("select pg_create_logical_replication_slot('cdc', 'test_decoding', failover => true)").await;
    let consume = format!("pg_recvlogical -d '{source} dbname=postgres' -S cdc --start -n -F 0 -s 1 -f /tmp/out");
    db.in_client(&["sh", "-c", &format!("{consume} >/dev/null 2>&1 & sleep 2; kill -STOP $!")]).await.success();
    assert_eq!(db.sql("select active from pg_replication_slots where slot_name = 'cdc'").await, "t");
    db.sql("create table notes as select 1").await;
    switch_over(&db).await;
    let log = lab.kubectl(&["logs", &old.name]).await.success();
    assert!(!log.contains("immediate shutdown") && !log.contains("replication timeout"), "{log}");
    assert_eq!(db.sql(LOGICAL_SLOTS).await, "cdc");
}
