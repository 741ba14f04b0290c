//! Settings, init scripts and synchronous replication.

use std::collections::BTreeSet;

use anyhow::ensure;
use holdfast_postgres::RESTART_SETTINGS;
use holdfast_protocol::postgres::MANAGED_SETTINGS;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, run, wait_for};
use serde_json::{Value, json};

use crate::checks::*;

async fn put_scripts(lab: &Lab, scripts: Value) {
    lab.apply(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "scripts"}, "data": scripts}).to_string(),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn settings_come_from_a_secret_and_inline_on_every_member() {
    const SHOW: &str =
        "select current_setting('max_connections'), current_setting('work_mem'), current_setting('port')";
    let lab = Lab::shared("settings").await;
    lab.put_secret("tuning", json!({"user.conf": "\u{feff}max_connections = 55\r\nwork_mem = 1MB\r\nport = 1"})).await;
    let configuration = json!({"secretName": "tuning", "inline": {"user.conf": "work_mem = 9MB"}});
    let db = Database::create(&lab, "db", json!({"replicas": 2, "configuration": configuration})).await;
    for member in db.members().await.unwrap() {
        assert_eq!(member.sql(SHOW).await.unwrap(), "55|9MB|5432", "{}", member.name);
    }
    let ignored = db.wait_condition("FieldsIgnored", "True").await;
    assert!(ignored["message"].as_str().unwrap().contains("[port]"), "{ignored}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_table_of_restart_settings_agrees_with_the_servers() {
    let lab = Lab::shared("restart-table").await;
    for (name, version, unlisted) in [("old", "17.4", &["autovacuum_max_workers"][..]), ("new", "18.3", &[])] {
        let db = Database::create(&lab, name, json!({"replicas": 1, "version": version})).await;
        // An extension's settings have a dot, and are left to the server's report of a pending restart.
        let settings = db.sql("select name, context = 'postmaster' from pg_settings where name not like '%.%'").await;
        let settings = settings.lines().filter_map(|line| line.split_once('|'));
        let wrong = settings.filter(|(name, restart)| (*restart == "t") != RESTART_SETTINGS.contains(name));
        let wrong: BTreeSet<_> = wrong.map(|(name, _)| name).filter(|name| !MANAGED_SETTINGS.contains(name)).collect();
        assert_eq!(wrong, unlisted.iter().copied().collect(), "{version}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn init_scripts_run_once_in_order_and_may_then_be_deleted() {
    const STEPS: &str = "select string_agg(step, ' ' order by id) from steps";
    let lab = Lab::shared("init").await;
    let shell = r#"psql -U "$POSTGRES_USER" -c "insert into steps (step) values ('sh')""#;
    put_scripts(&lab, json!({"1.sql": "create table steps (id serial, step text default 'sql'); insert into steps default values", "2.sh": shell})).await;
    let zip = r#"echo "insert into steps (step) values ('gz');" | gzip | base64 -w0"#;
    let zipped = json!({"binaryData": {"3.sql.gz": run(&["sh", "-c", zip], "").await.success()}});
    lab.kubectl(&["patch", "configmap", "scripts", "-p", &zipped.to_string()]).await.success();
    let db =
        Database::create(&lab, "db", json!({"replicas": 2, "init": {"script": {"configMap": {"name": "scripts"}}}}))
            .await;
    assert_eq!(db.sql(STEPS).await, "sql sh gz");

    replace_pod(&db, &db.primary().await.name).await;
    lab.kubectl(&["delete", "configmap", "scripts"]).await.success();
    replace_pod(&db, &db.primary().await.name).await;
    assert_eq!(db.sql(STEPS).await, "sql sh gz");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_failed_init_script_shows_its_error_and_leaves_nothing_half_done() {
    let lab = Lab::shared("init-error").await;
    put_scripts(&lab, json!({"1.sql": "create table made (); select * from missing;"})).await;
    let db =
        Database::apply(&lab, "db", json!({"replicas": 1, "init": {"script": {"configMap": {"name": "scripts"}}}}))
            .await;
    wait_for("the server's own words", async || {
        let status = db.get().await?["status"].take();
        let said = status["members"][0]["message"].as_str().unwrap_or_default();
        ensure!(status["phase"] == "Provisioning" && said.contains(r#"relation "missing" does not exist"#), "{status}");
        Ok(())
    })
    .await;
    put_scripts(&lab, json!({"1.sql": "create table made as select 'whole'"})).await;
    // The kubelet would take a minute to refresh the mounted scripts.
    replace_pod(&db, "db-0").await;
    assert_eq!(db.sql("table made").await, "whole");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn synchronous_settings_reach_the_server_without_a_restart() {
    const SHOW: &str = "select current_setting('synchronous_commit'), left(current_setting('synchronous_standby_names'), 5), \
                        string_agg(sync_state, ',' order by sync_state) from pg_stat_replication";
    let lab = Lab::shared("synchronous").await;
    let db = Database::create(&lab, "db", json!({"streamingMode": "Synchronous"})).await;
    let before = db.incarnations().await;
    for (config, want) in [
        (json!(null), "on|ANY 1|quorum,quorum"),
        (
            json!({"mode": "Any", "numSyncReplicas": 2, "commitLevel": "RemoteWrite"}),
            "remote_write|ANY 2|quorum,quorum",
        ),
        (
            json!({"mode": "First", "numSyncReplicas": 1, "commitLevel": "RemoteApply"}),
            "remote_apply|FIRST|potential,sync",
        ),
    ] {
        db.edit(json!({"synchronousReplicationConfig": config})).await;
        wait_answer(&db, "db", SHOW, want).await;
    }
    db.edit(json!({"streamingMode": "Asynchronous", "synchronousReplicationConfig": null})).await;
    wait_answer(&db, "db", SHOW, "on||async,async").await;
    db.wait_ready().await;
    assert_eq!(db.incarnations().await, before);
}
