//! From a real Patroni cluster to Holdfast, and back, with the steps that the guide gives.

use anyhow::ensure;
use holdfast_protocol::standby::FINAL_POSITION_ANNOTATION;
use holdfast_testkit::postgres::{Database, bind, connect_tcp, following, query};
use holdfast_testkit::{Lab, run, wait_for};
use serde_json::{Value, json};

use crate::patroni::{Host, PASSWORD, Patroni};

/// The lab's own address, which pods reach too.
const HOST: &str = "10.200.0.1";
/// The first of the members' ports for Postgres, and for Patroni.
const POSTGRES_PORT: u16 = 15432;
const REST_PORT: u16 = 18008;

/// As `patronictl edit-config` does. Only a request to the leader takes effect before its next round.
async fn configure(leader: u16, patch: Value) {
    let url = format!("http://{HOST}:{}/config", REST_PORT + leader);
    run(&["curl", "-fsS", "-X", "PATCH", "-d", &patch.to_string(), &url], "").await.success();
}

async fn ask(member: u16, sql: &str) -> anyhow::Result<String> {
    query(&connect_tcp(HOST, POSTGRES_PORT + member, PASSWORD).await?, sql).await
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn patroni_is_followed_cut_over_and_cut_back() {
    let lab = Lab::exclusive("patroni").await;
    let patroni = Patroni::start_on([(); 3].map(|()| Host { address: HOST.into(), process: std::process::id() })).await;
    let mut recording = patroni.record();
    let servers = [0, 1, 2].map(|member| format!("{HOST}:{}", POSTGRES_PORT + member)).join(",");
    bind(&lab, "patroni", json!({"url": format!("postgresql://{servers}?sslmode=require")}), "replicator", PASSWORD)
        .await;
    lab.kubectl(&["create", "secret", "generic", "superuser", &format!("--from-literal=password={PASSWORD}")])
        .await
        .success();
    // Patroni can follow only a server whose limits are no higher than its own.
    let spec = json!({
        "authSecret": {"name": "superuser"},
        "configuration": {"inline": {"user.conf": "max_wal_senders = 10"}},
    });
    let db = Database::apply(&lab, "db", following("patroni", spec)).await;
    db.wait_following().await;
    db.add_socket_clients(&mut recording);

    let (_, leader) = patroni.wait_healthy().await;
    patroni.switch_over(leader).await;
    let client = format!("patroni-{leader}");
    let ack = recording.wait_for_write("a write after Patroni's switchover", |ack| *ack.client == *client).await;
    db.wait_answer(&format!("select count(*) from recorded_writes where id = {}", ack.id), "1").await;
    patroni.wait_healthy().await;

    db.edit(json!({"remoteReplica": null})).await;
    db.wait_said("Stalled", "PromotionBlocked").await;
    // The lab's own network does not reach a Service.
    configure(leader, json!({"standby_cluster": {"host": db.primary().await.ip, "port": 5432}})).await;
    let stopped_at = wait_for("Patroni's leader to be demoted", async || {
        let position =
            ask(leader, "select checkpoint_lsn from pg_control_checkpoint() where pg_is_in_recovery()").await?;
        ensure!(!position.is_empty(), "it is still the primary");
        Ok(position)
    })
    .await;
    db.annotate(&format!("{FINAL_POSITION_ANNOTATION}={stopped_at}")).await;
    let ack = recording.wait_for_write("a write on Holdfast", |ack| ack.client.starts_with("db-")).await;
    db.wait_promoted().await;
    wait_for("Patroni to follow", async || {
        for member in 0..3 {
            let found = ask(member, &format!("select count(*) from recorded_writes where id = {}", ack.id)).await?;
            ensure!(found == "1", "patroni-{member} lacks the write");
        }
        Ok(())
    })
    .await;

    // The demotion may have passed the lead on.
    let leader = wait_for("Patroni's standby leader", async || {
        for member in 0..3 {
            let url = format!("http://{HOST}:{}/standby-leader", REST_PORT + member);
            if run(&["curl", "-fsS", &url], "").await.result().is_ok() {
                return Ok(member);
            }
        }
        anyhow::bail!("there is none")
    })
    .await;
    db.edit(json!({"halted": true})).await;
    wait_for("Patroni to have Holdfast's final position", async || {
        let status = db.get().await?["status"].take();
        let position = status["finalPosition"].as_str().unwrap_or_default();
        let reached = ask(leader, "select pg_last_wal_replay_lsn()").await?;
        ensure!(reached == position, "it is at {reached}, and the status is {status}");
        Ok(())
    })
    .await;
    configure(leader, json!({"standby_cluster": null})).await;
    recording.wait_for_write("a write on Patroni", |ack| ack.client.starts_with("patroni-")).await;

    let writes = patroni.finish(recording).await;
    for pair in writes.acks.windows(2).filter(|pair| pair[0].term != pair[1].term) {
        let gap = pair[1].acknowledged - pair[0].acknowledged;
        println!("from {} to {}, writes stopped for {gap:.1?}", pair[0].client, pair[1].client);
    }
    writes.assert_safe();
}
