//! Logical replication slots follow the primary, with real consumers, on the oldest and the newest Postgres.

mod consumers;
mod following;
mod health;

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::wait_for;
use serde_json::{Value, json};

const OLDEST: &str = "13.23";
const NEWEST: &str = "18.3";

fn logical(version: &str) -> Value {
    json!({"version": version, "configuration": {"inline": {"user.conf": "wal_level = logical"}}})
}

/// Waits until `status` says that every standby has a copy of each of these slots, and that there is no other.
async fn wait_copies(db: &Database<'_>, names: &[&str]) {
    wait_for("the standbys to have copies", async || {
        let status: Value =
            serde_json::from_str(&db.lab.holdfast(&["status", &db.name, "-o", "json"]).await.result()?)?;
        let standbys = status["members"].as_array().map_or(0, |members| members.len() - 1);
        let slots = status["slots"].as_array().cloned().unwrap_or_default();
        let is_copied = |slot: &Value| slot["copies"].as_array().is_some_and(|copies| copies.len() == standbys);
        ensure!(slots.iter().map(|slot| &slot["name"]).eq(names) && slots.iter().all(is_copied), "they are {slots:?}");
        Ok(())
    })
    .await;
}

async fn switch_over(db: &Database<'_>) {
    let old = db.primary().await.name;
    db.lab.holdfast(&["switchover", &db.name]).await.success();
    db.wait_new_primary(&old).await;
    db.wait_ready().await;
}
