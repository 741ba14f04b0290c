//! What clients of a pooler see of planned work.

use std::process::Stdio;

use anyhow::ensure;
use holdfast_testkit::backups::scrape;
use holdfast_testkit::postgres::clients::{Clients, Driver, Failure, program};
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::Stack;

const DRIVERS: [Driver; 4] = [Driver::Psycopg, Driver::Psycopg, Driver::Jdbc, Driver::Pgbench];

async fn assert_unnoticed(clients: &Clients, what: &str) {
    let failures = clients.take_failures().await;
    assert!(failures.is_empty(), "{what} was noticed: {failures:#?}");
}

/// As when `pods` of the poolers have gone. pgbench has two connections.
#[track_caller]
fn assert_only_disconnected(failures: &[Failure], pods: usize) {
    for (client, driver) in DRIVERS.into_iter().enumerate() {
        let its = failures.iter().filter(|failure| failure.client == client);
        assert!(its.count() <= pods * if driver == Driver::Pgbench { 2 } else { 1 }, "{driver:?}: {failures:#?}");
    }
    assert!(failures.iter().all(|failure| !failure.is_inside), "{failures:#?}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_upgrade_an_aborted_rollout_and_a_deleted_primary_go_unnoticed() {
    let lab = Lab::shared("rollouts").await;
    let Stack { db, login, .. } = Stack::create(&lab, json!({}), json!({})).await;
    let clients = Clients::start(&login, "node1", &DRIVERS).await;

    db.edit(json!({"version": "17.5"})).await;
    db.wait_ready().await;
    assert!(login.sql("show server_version").await.unwrap().starts_with("17.5"));
    assert_unnoticed(&clients, "the upgrade").await;

    let before = db.members().await.unwrap();
    db.edit(json!({"configuration": {"inline": {"user.conf": "shared_buffers = 64MB"}}})).await;
    wait_for("a member to restart", async || {
        ensure!(db.members().await?.iter().any(|now| before.iter().all(|then| then.uid != now.uid)), "none has");
        Ok(())
    })
    .await;
    db.edit(json!({"configuration": null})).await;
    db.wait_ready().await;
    assert_unnoticed(&clients, "the aborted rollout").await;

    let old = db.primary().await.name;
    lab.delete_pod(&old).await;
    db.wait_new_primary(&old).await;
    assert_unnoticed(&clients, "the deleted primary").await;
    clients.finish(&login).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_drain_of_every_node_disconnects_only_the_clients_of_a_pooler_that_moves() {
    let lab = Lab::exclusive("drains").await;
    let Stack { db, pooler, login } = Stack::create(&lab, json!({}), json!({})).await;
    let clients = Clients::start(&login, "node1", &DRIVERS).await;
    for node in ["node1", "node2", "node3"] {
        let moving = pooler.pods().await.iter().filter(|pod| pod.node == node).count();
        lab.drain(node).await;
        lab.uncordon(node).await;
        db.wait_members().await;
        pooler.wait_ready().await;
        assert_only_disconnected(&clients.take_failures().await, moving);
    }
    clients.finish(&login).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn without_the_operator_neither_a_long_transaction_nor_a_killed_agent_holds_up_a_switchover() {
    let lab = Lab::exclusive("pauses").await;
    let Stack { db, pooler, login } = Stack::create(&lab, json!({}), json!({})).await;
    let clients = Clients::start(&login, "node1", &DRIVERS).await;
    lab.scale_operator(0).await;
    lab.holdfast(&["switchover", "db"]).await.success();
    assert_unnoticed(&clients, "the switchover").await;
    db.wait_members().await;

    let pods = pooler.pods().await;
    let mut long = Lab::command_at("node1", program("psql"));
    let long = long.args([&login.at(&pods[1]).0["uri"], "-c", "select pg_sleep(3600)"]).stderr(Stdio::null()).spawn();
    wait_for("the long transaction", async || {
        ensure!(db.sql("select count(*) from pg_stat_activity where wait_event = 'PgSleep'").await == "1", "none runs");
        Ok(())
    })
    .await;
    let agent = lab.processes(&pods[0].name, "--guarded").await[0].to_string();
    let kill = async {
        // The metrics are kept for a while, so they could miss the pause.
        wait_for("the pause", async || {
            let log = lab.kubectl(&["logs", &pods[0].name]).await.result()?;
            ensure!(
                log.matches("holding clients back").count() > log.matches("letting clients through").count(),
                "none"
            );
            Ok(())
        })
        .await;
        holdfast_testkit::run(&["kill", "-KILL", &agent], "").await.success();
    };
    tokio::join!(lab.holdfast(&["switchover", "db"]), kill).0.success();
    assert!(!long.unwrap().wait().await.unwrap().success());
    for pod in &pods {
        wait_for(&format!("{} to serve", pod.name), async || {
            ensure!(scrape(pod, "/metrics").await?.contains("holdfast_pooler_paused 0"), "it is paused");
            login.at(pod).sql("select").await
        })
        .await;
    }
    // Until the Service has dropped the dead pod, a new connection may be refused.
    let mut failures = clients.take_failures().await;
    failures.retain(|failure| !failure.message.contains("refused"));
    assert_only_disconnected(&failures, 1);
    clients.finish(&login).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn in_session_mode_a_switchover_disconnects_each_client_once() {
    let lab = Lab::shared("sessions").await;
    let pooler = json!({"replicas": 1, "connectionPool": {"poolMode": "session"}});
    let Stack { login, .. } = Stack::create(&lab, json!({"replicas": 2}), pooler).await;
    let clients = Clients::start(&login, "node1", &[Driver::Psycopg, Driver::Psycopg]).await;
    lab.holdfast(&["switchover", "db"]).await.success();
    let failures = clients.take_failures().await;
    assert_eq!(failures.len(), 2, "{failures:#?}");
    assert_only_disconnected(&failures, 1);
    clients.finish(&login).await;
}
