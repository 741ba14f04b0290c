//! How long writes stop when the primary changes, what the agents cost, and whether load alone causes a failover.

mod cost;
mod pooler;

use std::time::Duration;

use holdfast_testkit::postgres::{Database, SERVICE_CLIENT, Via};
use holdfast_testkit::{Lab, OPERATOR_NAMESPACE};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::process::Command;
use tokio::time::sleep;

use crate::patroni::Patroni;
use holdfast_testkit::bench::process::pod_anonymous_mib;
use holdfast_testkit::bench::targets::{Spread, Targets, print_heading, setting};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Switchover,
    DeletedPod,
    LostNode,
}

/// On the same disk as Patroni's, with real fsync.
async fn database(lab: &Lab) -> Database<'_> {
    Database::create_spread(lab, "db", json!({"storage": {"storageClassName": "disk"}})).await
}

/// Spreads the rounds over a system's polling period, so that they do not all strike at one point of it.
async fn stagger(round: u32, rounds: u32, period: Duration) {
    sleep(Duration::from_secs(1) + period * round / rounds).await;
}

struct Gaps {
    direct: Spread,
    service: Spread,
    service_extra: Spread,
}

async fn holdfast_gaps(db: &Database<'_>, event: Event, rounds: u32) -> Gaps {
    let mut samples = Vec::new();
    for round in 0..rounds {
        let (lab, old) = (db.lab, db.primary().await);
        let survivors: Vec<_> = db.standbys().await.iter().map(|it| format!("{SERVICE_CLIENT}{}", it.node)).collect();
        let recording = db.record(Via::Network).await;
        let term = recording.wait_for_write("a write", |_| true).await.term;
        stagger(round, rounds, Duration::from_secs(1)).await;
        match event {
            Event::Switchover => drop(lab.holdfast(&["switchover", &db.name]).await.success()),
            Event::DeletedPod => lab.delete_pod(&old.name).await,
            Event::LostNode => lab.power_off(&old.node).await,
        }
        for client in &survivors {
            recording.wait_for_write("the Service to follow", |ack| *ack.client == **client && ack.term != term).await;
        }
        let is_direct = |client: &str| !client.starts_with(SERVICE_CLIENT);
        recording.wait_for_write("a direct write", |ack| is_direct(&ack.client) && ack.term != term).await;
        let writes = recording.finish(db).await;
        writes.assert_safe();
        let direct = writes.longest_gap(is_direct);
        let service = survivors.iter().map(|name| writes.longest_gap(|client| client == name)).max().expect("a client");
        println!("Holdfast, {event:?}: {direct:.2?}, and {service:.2?} through the Service");
        samples.push((direct, service));

        lab.power_on(&old.node).await;
        db.wait_in_step().await;
        db.wait_ready().await;
    }
    let spread = |pick: fn(&(Duration, Duration)) -> Duration| Spread::of(samples.iter().map(pick));
    Gaps {
        direct: spread(|it| it.0),
        service: spread(|it| it.1),
        service_extra: spread(|it| it.1.saturating_sub(it.0)),
    }
}

async fn patroni_gaps(patroni: &mut Patroni, event: Event, rounds: u32) -> Spread {
    let mut samples = Vec::new();
    for round in 0..rounds {
        let (leader, standby) = patroni.wait_healthy().await;
        let recording = patroni.record();
        let term = recording.wait_for_write("a write", |_| true).await.term;
        stagger(round, rounds, Duration::from_secs(10)).await;
        let is_lost = event == Event::LostNode;
        if is_lost {
            patroni.kill(leader).await
        } else {
            patroni.switch_over(standby).await
        }
        recording.wait_for_write("a write on the successor", |ack| ack.term != term).await;
        let gap = patroni.finish(recording).await.longest_gap(|_| true);
        println!("Patroni, {event:?}: {gap:.2?}");
        samples.push(gap);
        if is_lost {
            patroni.start_member(leader);
        }
    }
    Spread::of(samples)
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn gaps() {
    let rounds = setting("ROUNDS", 5);
    let lab = Lab::exclusive("gaps").await;
    let db = database(&lab).await;
    let switchover = holdfast_gaps(&db, Event::Switchover, rounds).await;
    let deleted = holdfast_gaps(&db, Event::DeletedPod, rounds).await;
    let lost = holdfast_gaps(&db, Event::LostNode, rounds).await;
    let mut patroni = Patroni::start().await;
    let their_switchover = patroni_gaps(&mut patroni, Event::Switchover, rounds).await;
    let their_lost = patroni_gaps(&mut patroni, Event::LostNode, rounds).await;

    print_heading(&format!("Gap in a client's writes, in seconds: median / worst of {rounds}"));
    let rows = [
        ("switchover", &switchover, their_switchover.to_string()),
        ("deleted pod", &deleted, String::new()),
        ("lost node", &lost, their_lost.to_string()),
    ];
    println!("{:12}  {:>13}  {:>13}  {:>13}", "", "Holdfast", "via Service", patroni.version().await);
    for (event, ours, theirs) in &rows {
        println!("{event:12}  {}  {}  {theirs}", ours.direct, ours.service);
    }
    let mut targets = Targets::default();
    targets.at_most("median switchover, against Patroni's", switchover.direct.median, their_switchover.median, "s");
    targets.at_most("worst deleted pod", deleted.direct.worst, 3.0, "s");
    targets.at_most("worst lost node", lost.direct.worst, 10.0, "s");
    targets.at_most("median lost node, against half of Patroni's", lost.direct.median, their_lost.median / 2.0, "s");
    for (event, ours, _) in rows {
        targets.at_most(&format!("worst extra through the Service, {event}"), ours.service_extra.worst, 2.0, "s");
    }
    targets.assert_met();
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn memory() {
    let lab = Lab::exclusive("memory").await;
    let db = database(&lab).await;
    sleep(Duration::from_secs(30)).await;

    print_heading("Anonymous resident memory at rest, with one database of three members");
    let mut targets = Targets::default();
    let operators = Api::<Pod>::namespaced(lab.client.clone(), OPERATOR_NAMESPACE).list(&Default::default()).await;
    for pod in operators.expect("the operator's pods").iter().map(ResourceExt::name_any) {
        let used = pod_anonymous_mib(&lab, OPERATOR_NAMESPACE, &pod, "^/holdfast ").await;
        targets.at_most(&format!("operator {pod}"), used, 20.0, "MiB");
    }
    for member in db.members().await.expect("the members") {
        let used = pod_anonymous_mib(&lab, &lab.namespace, &member.name, "holdfast-agent").await;
        targets.at_most(
            &format!("agent and watchdog of {} ({:?})", member.name, member.report.role),
            used,
            10.0,
            "MiB",
        );
    }
    targets.assert_met();
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn saturation() {
    let lab = Lab::exclusive("saturation").await;
    let db = database(&lab).await;

    let spinners = BusyLoops::start();
    endure(&db, &format!("{} busy loops", spinners.0.len())).await;
    spinners.finish();
}

/// Two for each core.
pub struct BusyLoops(Vec<tokio::process::Child>);

impl BusyLoops {
    pub fn start() -> Self {
        let count = 2 * std::thread::available_parallelism().expect("the number of cores").get();
        // Each in a session of its own, or a scheduler that groups by session would give them all one share.
        let spin =
            |_| Command::new("setsid").args(["sh", "-c", "while :; do :; done"]).kill_on_drop(true).spawn().unwrap();
        Self((0..count).map(spin).collect())
    }

    /// Returns how many there were.
    pub fn finish(mut self) -> usize {
        assert!(self.0.iter_mut().all(|spinner| spinner.try_wait().unwrap().is_none()), "the load ended early");
        self.0.len()
    }
}

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn bad_network() {
    let lab = Lab::exclusive("bad-network").await;
    let db = database(&lab).await;
    for node in ["node1", "node2", "node3"] {
        lab.degrade(node, 50, 2).await;
    }
    let start = std::time::Instant::now();
    db.sql("create table delayed ()").await;
    assert!(start.elapsed() >= Duration::from_millis(100), "a commit did not wait for both delays");
    endure(&db, "50 ms of delay and 2% loss on what each node sends").await;
}

/// Clients write for a long time, in which the primary must stay as it is.
async fn endure(db: &Database<'_>, hardship: &str) {
    let seconds = setting("SATURATION_SECONDS", 600);
    let (recording, before) = (db.record(Via::Sockets).await, db.incarnations().await);
    sleep(Duration::from_secs(seconds.into())).await;
    let writes = recording.finish(db).await;

    print_heading(&format!("{seconds} s with {hardship}"));
    println!("{} writes, longest gap {:.2?}", writes.acks.len(), writes.longest_gap(|_| true));
    let mut targets = Targets::default();
    targets.at_most("changes and restarts of the primary", (writes.terms().len() - 1) as f64, 0.0, "times");
    targets.assert_met();
    writes.assert_safe();
    assert_eq!(db.incarnations().await, before, "a member restarted");
}
