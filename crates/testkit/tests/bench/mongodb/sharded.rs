//! How soon a sharded cluster runs, and what its rollout costs a client.

use std::time::Instant;

use holdfast_testkit::Lab;
use holdfast_testkit::bench::targets::{Targets, print_heading};
use holdfast_testkit::mongodb::{Deployment, Ledger};
use jiff::Timestamp;
use serde_json::json;

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn start_and_rollout() {
    let lab = Lab::exclusive("sharded").await;
    let applied = Instant::now();
    let db = Deployment::create(&lab, "db", "ShardedCluster", json!({})).await;
    let start = applied.elapsed();

    let (ledger, edited) = (Ledger::start(&db).await, Instant::now());
    let setting = json!({"additionalMongodConfig": {"operationProfiling.slowOpThresholdMs": 200}});
    db.change(json!({"configSrv": setting, "shard": setting, "mongos": setting})).await;
    let (rollout, entries) = (edited.elapsed(), ledger.finish().await);
    entries.assert_kept(&db.connect().await, Timestamp::now()).await;

    print_heading("Two shards of three members, three config servers and two routers");
    let times: Vec<_> = entries.acknowledged.values().collect();
    let gap = times.windows(2).map(|pair| pair[1].duration_since(*pair[0])).max().unwrap();
    println!("a rollout of every part took {rollout:.0?}, and the longest gap between writes was {gap:#}");
    let mut targets = Targets::default();
    targets.at_most("apply to Running", start.as_secs_f64(), 60.0, "s");
    let what = format!("failed writes, beside {} acknowledged: {:?}", times.len(), entries.failed);
    targets.at_most(&what, entries.failed.len() as f64, 0.0, "writes");
    targets.assert_met();
}
