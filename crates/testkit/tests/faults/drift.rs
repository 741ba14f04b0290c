//! SQL leaves a server different from what was asked, and its agent repairs or reports that.

use anyhow::ensure;
use holdfast_testkit::postgres::{Database, Member, query};
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

async fn wait_problem(db: &Database<'_>, member: &Member, reason: &str) -> String {
    wait_for(&format!("{} to report {reason}", member.name), async || {
        let status = db.get().await?["status"].take();
        let own = status["members"].as_array().into_iter().flatten().find(|it| it["name"] == *member.name);
        let own = own.filter(|own| own["reason"] == reason).map(|own| own["message"].to_string());
        own.ok_or_else(|| anyhow::anyhow!("the status is {status}"))
    })
    .await
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn another_databases_roles_are_put_back_and_a_standbys_error_is_shown() {
    let lab = Lab::shared("roles").await;
    let db = Database::create(&lab, "db", json!({"replicas": 2, "streamingMode": "Synchronous"})).await;
    let standby = db.standbys().await.remove(0);
    db.sql(
        "alter role postgres password 'theirs' valid until '2001-01-01'; \
         alter role holdfast_replication noreplication connection limit 0 password 'theirs'",
    )
    .await;
    lab.crash(&standby.name, "checkpointer").await;
    db.sql("create table notes as select 'kept'").await;
    db.wait_alike("table notes").await;
    wait_for("a login", async || db.sql_via("db", "table notes").await).await;

    let leaks = "select count(*) from pg_stat_activity where query ~ 'SCRAM-SHA-256[$]'";
    assert_eq!(db.sql(leaks).await, "0");

    // The agent leaves these alone, and no client accepts so old a protocol.
    for end in ["min", "max"] {
        db.sql(&format!("alter system set ssl_{end}_protocol_version = 'TLSv1'")).await;
    }
    db.sql("select pg_reload_conf()").await;
    db.sql("select pg_terminate_backend(pid) from pg_stat_replication").await;
    let message = wait_problem(&db, &standby, "ReplicationFailed").await;
    assert!(message.contains("could not connect to the primary server"), "{message}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_standby_replays_whatever_was_set_or_paused_on_it() {
    let lab = Lab::shared("replays").await;
    let db = Database::create(&lab, "db", json!({"replicas": 2})).await;
    let standby = db.standbys().await.remove(0);
    standby.sql("select pg_wal_replay_pause()").await.unwrap();
    db.sql("create table notes as select 'first'").await;
    db.wait_alike("table notes").await;

    standby.sql("alter system set work_mem = '7MB'").await.unwrap();
    db.wait_said("Degraded", "work_mem different from the primary's").await;
    standby.sql("alter system reset work_mem").await.unwrap();
    db.wait_cleared("Degraded").await;

    standby.sql("alter system set max_connections = 120").await.unwrap();
    db.edit(json!({"configuration": {"inline": {"user.conf": "max_connections = 200"}}})).await;
    db.wait_ready().await;
    db.sql("insert into notes values ('second')").await;
    db.wait_alike("select count(*), current_setting('max_connections') from notes").await;
    assert_eq!(db.sql("show max_connections").await, "200");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_standby_whose_replay_is_stuck_serves_no_reads_and_is_not_switched_to() {
    let lab = Lab::shared("stuck-replay").await;
    let configuration = json!({"inline": {"user.conf": "max_standby_streaming_delay = -1"}});
    let db = Database::create(&lab, "db", json!({"replicas": 2, "configuration": configuration})).await;
    db.sql("create table notes ()").await;
    db.wait_alike("table notes").await;
    let standby = db.standbys().await.remove(0);
    let reader = standby.connect().await.unwrap();
    query(&reader, "begin; table notes").await.unwrap();
    db.sql("drop table notes").await;

    wait_problem(&db, &standby, "ReplayLagging").await;
    db.wait_condition("Ready", "False").await;
    let status: serde_json::Value =
        serde_json::from_str(&lab.holdfast(&["status", "db", "-o", "json"]).await.success()).unwrap();
    let own = status["members"].as_array().unwrap().iter().find(|it| it["name"] == *standby.name).unwrap();
    assert!(own["lagBytes"].as_u64() > Some(0) && own["lagSeconds"].as_u64() > Some(0), "{own}");
    let refusal = lab.holdfast(&["switchover", "db"]).await.failure();
    assert!(refusal.contains("caught up"), "{refusal}");

    drop(reader);
    db.wait_ready().await;
    wait_for("a switchover", async || lab.holdfast(&["switchover", "db"]).await.result()).await;
    wait_for("no problem", async || {
        ensure!(db.members().await?.iter().all(|member| member.report.problem.is_none()));
        Ok(())
    })
    .await;
}
