//! How soon a replica set runs, what a rollout costs its clients, and what its agents use.

mod elections;
mod sharded;

use std::time::{Duration, Instant};

use anyhow::ensure;
use holdfast_testkit::mongodb::{ReplicaSet, spread};
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use holdfast_testkit::bench::process::pod_anonymous_mib;
use holdfast_testkit::bench::targets::{Spread, Targets, print_heading, setting};

/// From the manifest's apply to a status of Running, with every member in service.
async fn start<'a>(lab: &'a Lab, name: &str) -> (ReplicaSet<'a>, Duration) {
    let applied = Instant::now();
    let db = ReplicaSet::create(lab, name, spread(name)).await;
    (db, applied.elapsed())
}

async fn remove(db: ReplicaSet<'_>) {
    db.delete().await;
    wait_for("its pods to go", async || {
        ensure!(db.members().await?.is_empty());
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn start_and_rollout() {
    let rounds = setting("ROUNDS", 3);
    let lab = Lab::exclusive("mongodb").await;
    let mut starts = Vec::new();
    for round in 1..rounds {
        let (db, took) = start(&lab, &format!("db{round}")).await;
        starts.push(took);
        remove(db).await;
    }
    let (db, took) = start(&lab, "db").await;
    starts.push(took);

    let (mut rollouts, mut gaps, mut acknowledged, mut failed) = (Vec::new(), Vec::new(), 0, 0);
    for round in 0..rounds {
        let (recording, edited) = (db.record().await, Instant::now());
        db.change(json!({"additionalMongodConfig": {"operationProfiling.slowOpThresholdMs": 200 + round}})).await;
        rollouts.push(edited.elapsed());
        let writes = recording.finish(&db).await;
        writes.assert_safe();
        assert!(writes.terms().len() > 1, "the rollout did not reach the primary");
        gaps.push(writes.longest_gap(|_| true));
        (acknowledged, failed) = (acknowledged + writes.acks.len(), failed + writes.failed.len());
    }
    tokio::time::sleep(Duration::from_secs(30)).await;

    print_heading(&format!("A replica set of three members, in seconds: median / worst of {rounds}"));
    let starts = Spread::of(starts);
    println!("apply to Running           {starts}");
    println!("rollout of a setting       {}", Spread::of(rollouts));
    println!("longest gap in its writes  {}", Spread::of(gaps));
    for member in db.members().await.expect("the members") {
        let used = pod_anonymous_mib(&lab, &lab.namespace, &member.name, "holdfast-agent").await;
        println!("anonymous memory of the agent of {} ({:?}): {used:.1} MiB", member.name, member.report.role);
    }
    let mut targets = Targets::default();
    targets.at_most("worst apply to Running", starts.worst, 30.0, "s");
    targets.at_most(&format!("failed writes, beside {acknowledged} acknowledged"), failed as f64, 0.0, "writes");
    targets.assert_met();
}
