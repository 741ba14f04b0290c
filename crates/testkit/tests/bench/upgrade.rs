//! For how long a major upgrade stops writes, beside `pg_upgrade --link` with the standbys copied again.

use std::time::Instant;

use holdfast_testkit::bench::targets::{Targets, print_heading};
use holdfast_testkit::postgres::Database;
use holdfast_testkit::postgres::application::Stack;
use holdfast_testkit::postgres::clients::{Clients, Driver};
use holdfast_testkit::{Lab, run};
use serde_json::json;

const BASELINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../lab/clients/upgrade_by_hand.sh");

async fn load(db: &Database<'_>, mebibytes: u32, tables: u32) {
    for first in (0..tables).step_by(100) {
        let create = "format('create table t%s (id serial primary key, body text storage plain)', n)";
        db.sql(&format!("do $$ begin for n in {first}..{} loop execute {create}; end loop; end $$", first + 99)).await;
    }
    // Four rows fill a page.
    let insert = format!(
        "format('insert into t%s (body) select repeat(''x'', 2000) from generate_series(1, {})', n)",
        mebibytes * 512 / 100
    );
    db.sql(&format!("do $$ begin for n in 0..99 loop execute {insert}; commit; end loop; end $$")).await;
}

/// From the stop to the first write, and to the first synchronous commit.
async fn by_hand(db: &Database<'_>) -> [f64; 2] {
    let (primary, password) = (db.primary().await, db.password().await.unwrap());
    let folder = format!("{}-by-hand", Lab::dir().display());
    let printed = run(&["bash", BASELINE, &folder, &primary.ip], &password).await.success();
    let seconds: Vec<f64> = printed.split_whitespace().map(|it| it.parse().unwrap()).collect();
    seconds.try_into().unwrap()
}

async fn compare(mebibytes: u32, tables: u32, targets: &mut Targets) -> String {
    let lab = Lab::exclusive(&format!("upgrade-{mebibytes}-{tables}")).await;
    let storage = json!({"storageClassName": "disk", "resources": {"requests": {"storage": "20Gi"}}});
    // A dump locks every table.
    let settings = json!({"inline": {"user.conf": "max_locks_per_transaction = 256"}});
    let spec = json!({"replicas": 1, "storage": storage, "configuration": settings, "deletionPolicy": "WipeOut"});
    let Stack { db, login, .. } = Stack::create(&lab, spec, json!({"replicas": 1})).await;
    load(&db, mebibytes, tables).await;
    let [writable, synchronous] = by_hand(&db).await;
    db.edit(json!({"replicas": 3, "streamingMode": "Synchronous"})).await;
    db.wait_ready().await;

    let (clients, edited) = (Clients::start(&login, "node1", &[Driver::Psycopg]).await, Instant::now());
    db.edit(json!({"version": "18.3"})).await;
    db.wait_said("Reconciling", "under way").await;
    db.wait_ready().await;
    let (whole, pause) = (edited.elapsed(), clients.longest_gap(edited).as_secs_f64());
    let failures = clients.take_failures().await;
    clients.finish(&login).await;
    db.delete().await;

    let case = format!("{mebibytes} MiB in {tables} tables");
    targets.at_most(&format!("{case}: errors {:?}", failures.first()), failures.len() as f64, 0.0, "errors");
    if tables == 100 {
        targets.at_most(&format!("{case}: writes wait"), pause, 10.0, "s");
    }
    if mebibytes > 1024 {
        targets.at_most(&format!("{case}: against synchronous commits by hand"), pause / synchronous, 0.2, "times");
    }
    format!("{case:28} {pause:8.1} {:12.1} {writable:16.1} {synchronous:19.1}", whole.as_secs_f64())
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn seventeen_to_eighteen() {
    let (mut targets, mut rows) = (Targets::default(), Vec::new());
    for (mebibytes, tables) in [(512, 100), (5120, 100), (512, 10_000), (5120, 10_000)] {
        rows.push(compare(mebibytes, tables, &mut targets).await);
        println!("{}", rows[rows.len() - 1]);
    }
    print_heading("Three synchronous members, in seconds");
    println!(
        "{:28} {:>8} {:>12} {:>16} {:>19}\n{}",
        "",
        "pause",
        "whole edit",
        "by hand: writes",
        "synchronous commits",
        rows.join("\n")
    );
    targets.assert_met();
}
