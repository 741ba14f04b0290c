use anyhow::ensure;
use holdfast_protocol::layout::REQUEST_ANNOTATION;
use holdfast_protocol::reason::FAILOVER_BLOCKED;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use kube::ResourceExt;
use serde_json::json;

use super::status;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn status_psql_and_switchover_work_without_the_operator() {
    let lab = Lab::exclusive("cli-verbs").await;
    let database = Database::create(&lab, "db", json!({"streamingMode": "Synchronous"})).await;
    lab.scale_operator(0).await;
    let (old, next) = (database.primary().await, database.standbys().await.remove(1));

    let seen = status(&lab, "db").await.unwrap();
    assert_eq!((&seen["primary"], &seen["synchronousStandbys"]), (&json!(old.name), &json!(1)), "{seen}");
    assert_eq!((&seen["step"], &seen["errors"]), (&json!(null), &json!([])), "{seen}");
    let members = seen["members"].as_array().unwrap();
    assert_eq!(members.iter().filter(|it| it["role"] == "standby" && it["lagBytes"].is_u64()).count(), 2, "{seen}");

    let script = "create table notes (body text); insert into notes values ('kept');";
    lab.holdfast_with_input(&["psql", "db", "--", "-v", "ON_ERROR_STOP=1"], script).await.success();
    let on_standby =
        lab.holdfast(&["psql", "db", "--member", &next.name, "--", "-Atc", "select pg_is_in_recovery()"]).await;
    assert_eq!(on_standby.success(), "t");
    assert!(lab.holdfast(&["psql", "db", "--", "-c", "nonsense"]).await.failure().contains("syntax error"));

    assert!(lab.holdfast(&["status", "other"]).await.failure().contains("there is no database \"other\""));
    assert!(lab.holdfast(&["switchover", "db", "--to", "7"]).await.failure().contains("there is no member"));
    assert!(lab.holdfast(&["promote", "db", "--accept-data-loss"]).await.failure().contains("is serving"));

    lab.holdfast(&["switchover", "db", "--to", &next.name]).await.success();
    assert_eq!(lab.holdfast(&["psql", "db", "--", "-Atc", "table notes"]).await.success(), "kept");
    database.wait_members().await;
    assert_eq!(database.primary().await.name, next.name);
    let text = lab.holdfast(&["status"]).await.success();
    let handover = ["Switchover", &old.name, &next.name];
    assert!(text.lines().any(|line| line.split_whitespace().skip(1).eq(handover)), "{text}");
    assert!(!database.member(&old.name).await.unwrap().pod.annotations().contains_key(REQUEST_ANNOTATION));
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn promote_shows_the_loss_and_then_ends_a_blocked_failover() {
    let lab = Lab::shared("cli-promote").await;
    let database = Database::create(&lab, "db", json!({"streamingMode": "Synchronous"})).await;
    let (old, standbys) = (database.primary().await, database.standbys().await);
    let (lost, survivor) = (&standbys[0].name, &standbys[1].name);
    let on_survivor =
        async |sql: &str| lab.holdfast(&["psql", "db", "--member", survivor, "--", "-Atc", sql]).await.result();
    lab.holdfast(&["psql", "db", "--", "-c", "create table notes as select 'kept'"]).await.success();
    wait_for("the table to reach the survivor", async || on_survivor("table notes").await).await;

    lab.freeze(lost, None).await;
    lab.freeze(&old.name, None).await;
    wait_for("status to show the blocked failover", async || {
        let text = lab.holdfast(&["status", "db"]).await.result()?;
        ensure!(text.contains(FAILOVER_BLOCKED) && text.contains(&format!("{} did not answer", old.name)), "{text}");
        Ok(())
    })
    .await;

    // A request that times out must not be waiting for the agent when it wakes.
    let refusal = lab.holdfast(&["switchover", "db", "--timeout", "3s"]).await.failure();
    assert!(refusal.contains("not done after 3s"), "{refusal}");
    let frozen = database.member(&old.name).await.unwrap().pod;
    assert!(!frozen.annotations().keys().any(|key| key.starts_with(REQUEST_ANNOTATION)), "{:?}", frozen.annotations());

    let preview = lab.holdfast(&["promote", "db"]).await.failure();
    for want in [format!("Promoting {survivor}"), format!("only {lost} holds"), "nothing was changed".into()] {
        assert!(preview.contains(&want), "{preview}");
    }
    assert_eq!(on_survivor("select pg_is_in_recovery()").await.unwrap(), "t");

    lab.holdfast(&["promote", "db", "--accept-data-loss"]).await.success();
    assert_eq!(on_survivor("select pg_is_in_recovery(), * from notes").await.unwrap(), "f|kept");
    lab.thaw(lost).await;
    lab.thaw(&old.name).await;
    assert_eq!(&database.wait_new_primary(&old.name).await.name, survivor);
    database.wait_ready().await;
    let seen = status(&lab, "db").await.unwrap();
    assert!(seen["failovers"].as_array().unwrap().iter().any(|it| it["cause"] == "Forced"), "{seen}");
}
