//! Labelling a fleet and adding a fourth shard, beside a bare loop of patches and the manager in `$OTHER_MANAGER`.

mod fleet;
mod manager;

use std::time::Duration;

use holdfast_testkit::Lab;

use self::fleet::Fleet;
use self::manager::Manager;
use holdfast_testkit::bench::targets::{Spread, Targets, print_heading, setting};

/// One stage of one manager's work.
struct Stage {
    seconds: f64,
    requests: usize,
    /// Writes to the sharded objects.
    writes: usize,
}

struct Figures {
    labelling: Stage,
    growing: Stage,
    moved: usize,
    newcomer: Spread,
    cpu_seconds: f64,
    peak_mib: f64,
}

async fn measure(fleet: &Fleet, binary: &str, name: &str) -> Figures {
    fleet.configure(name).await;
    let mut manager = Manager::start(fleet, binary).await;
    let labelling = manager.stage(fleet.size).await;
    let three = fleet.owners(name, 3).await;
    manager.begin_stage();
    fleet.scale(name, 4).await;
    let growing = manager.stage(1).await;
    let four = fleet.owners(name, 4).await;
    let mut waits: Vec<Duration> = Vec::new();
    for number in 0..21 {
        waits.push(fleet.time_newcomer(name, number).await);
    }
    let (cpu_seconds, peak_mib) = (manager.process.cpu_seconds(), manager.process.peak_mib());
    drop(manager);
    fleet.unconfigure(name).await;
    let moved = three.iter().zip(&four).filter(|(before, after)| before != after).count();
    let figures = Figures { labelling, growing, moved, newcomer: Spread::of(waits), cpu_seconds, peak_mib };
    println!("{name}, {} objects", fleet.size);
    for (what, Stage { seconds, requests, writes }) in
        [("labelling", &figures.labelling), ("3 to 4 shards", &figures.growing)]
    {
        println!("  {what}: {seconds:.1} s, {requests} requests, of which {writes} are writes to objects");
    }
    let Spread { median, worst } = figures.newcomer;
    println!("  moved: {moved}\n  a new object waits {:.0} ms, at worst {:.0} ms", median * 1e3, worst * 1e3);
    println!("  in all: {cpu_seconds:.1} s of CPU, {peak_mib:.1} MiB resident at the peak");
    figures
}

fn size() -> usize {
    setting("OBJECTS", 10_000) as usize
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn against_a_bare_loop() {
    let mut fleet = Fleet::new("bench-sharding").await;
    fleet.grow_to(size()).await;
    fleet.wait_until_watched().await;
    print_heading("Sharding");
    let bare = fleet.bare_loop().await.as_secs_f64();
    println!("a bare loop of patches: {bare:.1} s");
    let ours = measure(&fleet, &Lab::holdfast_binary(), "holdfast-bench").await;
    if let Ok(other) = std::env::var("OTHER_MANAGER") {
        measure(&fleet, &other, "other").await;
    }
    let mut targets = Targets::default();
    targets.at_most("labelling", ours.labelling.seconds / bare, 1.15, "times the bare loop");
    targets.at_most("moved", 100.0 * ours.moved as f64 / fleet.size as f64, 28.0, "%");
    let extra = (ours.labelling.writes + ours.growing.writes) as f64 - (fleet.size + ours.moved) as f64;
    targets.at_most("beyond one for each label and move", extra, 0.0, "writes");
    targets.at_most("peak memory", ours.peak_mib, 40.0, "MiB");
    targets.at_most("a new object's median wait", ours.newcomer.median * 1e3, 100.0, "ms");
    targets.assert_met();
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn at_ten_times_the_size() {
    /// Allows for the difference between two runs.
    const NOISE: f64 = 1.2;
    let mut fleet = Fleet::new("bench-sharding-large").await;
    print_heading("Sharding at ten times the size");
    fleet.grow_to(size()).await;
    fleet.wait_until_watched().await;
    let small = measure(&fleet, &Lab::holdfast_binary(), "small").await;
    fleet.grow_to(10 * size()).await;
    let large = measure(&fleet, &Lab::holdfast_binary(), "large").await;
    let mut targets = Targets::default();
    let seconds = |figures: &Figures| figures.labelling.seconds + figures.growing.seconds;
    targets.at_most("time", seconds(&large) / seconds(&small), 10.0 * NOISE, "times");
    targets.at_most("CPU", large.cpu_seconds / small.cpu_seconds, 10.0 * NOISE, "times");
    targets.at_most("peak memory", large.peak_mib / small.peak_mib, 10.0, "times");
    targets.assert_met();
}
