//! What a lost node costs PyMongo, beside a replica set with the server's and the driver's own timings.

use std::process::Stdio;
use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::bench::targets::{Spread, Targets, print_heading, setting};
use holdfast_testkit::mongodb::{ReplicaSet, doc, spread};
use holdfast_testkit::postgres::clients::program;
use holdfast_testkit::{Lab, wait_for};
use mongodb::bson::serialize_to_document;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::sleep;

const WRITER: &str = include_str!("../../../../../lab/clients/mongodb_writer.py");

struct Writer {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Writer {
    async fn start(uri: &str) -> Self {
        let mut command = Command::new(program("python"));
        command.args(["-c", WRITER]).env("MONGODB_URI", uri).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        assert!(lines.next_line().await.unwrap().is_some_and(|line| line.starts_with("ok")));
        Self { process, lines }
    }

    /// Reads up to the end of a gap of over two seconds, and returns its length.
    async fn gap(mut self) -> Duration {
        let mut last = None;
        while let Some(line) = self.lines.next_line().await.unwrap() {
            let Some(time) = line.strip_prefix("ok ").map(|time| time.parse::<f64>().unwrap()) else { continue };
            if let Some(gap) = last.replace(time).map(|last| time - last).filter(|gap| *gap > 2.0) {
                return Duration::from_secs_f64(gap);
            }
        }
        panic!("the writer ended with {:?}", self.process.wait().await);
    }
}

/// One millisecond more than the default, so that the agent takes it for somebody's choice.
async fn give_stock_timings(db: &ReplicaSet<'_>) {
    let mut configuration = db.configuration().await;
    let settings =
        json!({"electionTimeoutMillis": 10_001, "heartbeatIntervalMillis": 2000, "heartbeatTimeoutSecs": 10});
    let version = configuration["version"].as_i64().unwrap() + 1;
    json_patch::merge(&mut configuration, &json!({"settings": settings, "version": version, "term": null}));
    configuration["settings"].as_object_mut().unwrap().remove("replicaSetId");
    db.command(doc! {"replSetReconfig": serialize_to_document(&configuration).unwrap()}).await;
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn lost_node() {
    let (rounds, lab) = (setting("ROUNDS", 3), Lab::exclusive("lost-node").await);
    let (ours, stock) =
        tokio::join!(ReplicaSet::create(&lab, "db", spread("db")), ReplicaSet::create(&lab, "stock", spread("stock")));
    give_stock_timings(&stock).await;
    let published = stock.connection_string().await.unwrap();
    let (plain, _) = published.split_once("&connectTimeoutMS").unwrap();

    let (mut our_gaps, mut stock_gaps) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        let node = ours.primary().await.node;
        let beside = stock.members().await.unwrap().into_iter().find(|member| member.node == node).unwrap();
        lab.holdfast(&["switchover", "stock", "--to", &beside.name]).await.success();
        let (one, other) = (Writer::start(&ours.connection_string().await.unwrap()).await, Writer::start(plain).await);
        sleep(Duration::from_millis(2000 + fastrand::u64(..3000))).await;
        lab.power_off(&node).await;
        let gaps = tokio::join!(one.gap(), other.gap());
        our_gaps.push(gaps.0);
        stock_gaps.push(gaps.1);
        lab.power_on(&node).await;
        for db in [&ours, &stock] {
            wait_for("the member to be back", async || {
                let status = db.command(doc! {"replSetGetStatus": 1}).await;
                ensure!(
                    status["members"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .all(|it| it["health"] == 1.0 && it["state"].as_i64() < Some(3))
                );
                Ok(())
            })
            .await;
            db.wait_running().await;
        }
    }
    print_heading(&format!("The primary's node loses power, in seconds: median / worst of {rounds}"));
    let (ours, stock) = (Spread::of(our_gaps), Spread::of(stock_gaps));
    println!("Holdfast's timings  {ours}\nstock timings       {stock}");
    let mut targets = Targets::default();
    targets.at_most("the median gap", ours.median, 6.0, "s");
    targets.at_most("the same against stock timings", ours.median / stock.median, 0.5, "times");
    targets.assert_met();
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn saturation() {
    let lab = Lab::exclusive("mongodb-saturation").await;
    let db = ReplicaSet::create(&lab, "db", spread("db")).await;
    let (seconds, recording) = (setting("SATURATION_SECONDS", 600), db.record().await);
    let spinners = crate::failover::BusyLoops::start();
    sleep(Duration::from_secs(seconds.into())).await;
    let writes = recording.finish(&db).await;
    print_heading(&format!("{seconds} s with {} busy loops", spinners.finish()));
    let mut targets = Targets::default();
    targets.at_most("elections", (writes.terms().len() - 1) as f64, 0.0, "times");
    targets.at_most("failed writes", writes.failed.len() as f64, 0.0, "writes");
    targets.assert_met();
    writes.assert_safe();
}
