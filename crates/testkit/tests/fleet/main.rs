//! A benchmark: thousands of databases of all engines on a real API server, with simulated nodes and agents.

mod bare;
mod cluster;
mod operator;
mod spent;
mod stuck;
mod traffic;

use std::time::Instant;

use holdfast_testkit::Lab;
use holdfast_testkit::bench::targets::{Targets, print_heading, setting};

use self::bare::Patterns;
use self::cluster::{Cluster, Cost};
use self::operator::Replica;
use self::spent::Spent;

const FULL_SIZE: u32 = 10_000;

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn against_a_bare_loop() {
    let (lab, mut targets) = (Lab::exclusive("fleet").await, Targets::default());
    let sizes = if std::env::var_os("OBJECTS").is_some() { vec![setting("OBJECTS", 0)] } else { vec![1000, FULL_SIZE] };
    for size in sizes {
        print_heading(&format!("A fleet of {size} databases"));
        let bare = if runs_on(1) { Some(one_replica(&lab, size, &mut targets).await) } else { None };
        if runs_on(3) {
            three_replicas(&lab, size, bare, &mut targets).await;
        }
    }
    // A failed run's diagnosis would list the whole fleet.
    lab.control(&["api", "wipe"]).await.success();
    targets.assert_met();
}

fn runs_on(replicas: u32) -> bool {
    let wanted = setting("REPLICAS", replicas);
    assert!([1, 3].contains(&wanted), "REPLICAS: give 1 or 3, or leave it out for both");
    wanted == replicas
}

/// Returns the bare loop's cost, which three replicas are compared with too.
async fn one_replica(lab: &Lab, size: u32, targets: &mut Targets) -> Cost {
    let mut cluster = Cluster::empty(lab, size).await;
    let first = Replica::alone(&cluster).await;
    let cost = cluster.populate().await;
    let patterns = Patterns::sample(&cluster).await;
    println!("one replica: {first}");
    let (at_rest, first_peak) = (cluster.traffic.at_rest().await, first.process.peak_mib());
    drop(first);

    let start = Instant::now();
    let second = Replica::alone(&cluster).await;
    second.wait_counted(size).await;
    println!("a restart: {:.1} s until it has looked at each; {second}", start.elapsed().as_secs_f64());
    let restart = cluster.traffic.at_rest().await;
    targets.at_most("at rest and on a restart", (at_rest.writes() + restart.writes()) as f64, 0.0, "writes");

    let (stuck, p99) = stuck::serve_healthy_ones(&mut cluster, &second).await;
    targets.at_most(&format!("a healthy database's wait at p99, beside {stuck} stuck ones"), p99, 1.0, "s");
    targets.at_most("peak memory of one replica", first_peak.max(second.process.peak_mib()), 200.0, "MiB");
    drop((second, cluster));

    let bare = bare_loop(lab, size, &patterns).await;
    compare("on one replica", &cost, &bare, 1.5, targets);
    bare
}

fn compare(how: &str, cost: &Cost, bare: &Cost, slowest: f64, targets: &mut Targets) {
    let requests = cost.requests as f64 / bare.requests as f64;
    targets.at_most(&format!("requests {how}"), requests, 2.0, "times the bare loop's");
    targets.at_most(&format!("time {how}"), cost.seconds / bare.seconds, slowest, "times the bare loop's");
}

async fn bare_loop(lab: &Lab, size: u32, patterns: &Patterns) -> Cost {
    let mut cluster = Cluster::empty(lab, size).await;
    let (before, start) = (Spent::so_far(), Instant::now());
    patterns.make_all(&cluster).await;
    let made = cluster.traffic.until_quiet().await;
    assert_eq!(cluster.ready_pods().await, 3 * size as usize);
    let seconds = (made.last - start).as_secs_f64();
    println!("a bare loop: {seconds:.1} s, {made}\n  {}", Spent::so_far().since(&before));
    Cost { seconds, requests: made.requests() }
}

async fn three_replicas(lab: &Lab, size: u32, bare: Option<Cost>, targets: &mut Targets) {
    let mut cluster = Cluster::empty(lab, size).await;
    let mut replicas = Replica::shards(&cluster, 3).await;
    let cost = cluster.populate().await;
    replicas.iter().for_each(|replica| println!("one of three: {replica}"));
    let at_rest = cluster.traffic.at_rest().await;

    let last = replicas.pop().expect("three replicas");
    let share = last.counted().await.unwrap();
    let restarted = last.restart(&cluster).await;
    restarted.wait_counted(share).await;
    let restart = cluster.traffic.at_rest().await;
    targets.at_most("at rest and on one's restart", (at_rest.writes() + restart.writes()) as f64, 0.0, "writes");

    if let Some(bare) = bare {
        compare("on three", &cost, &bare, 1.75, targets);
    }
}
