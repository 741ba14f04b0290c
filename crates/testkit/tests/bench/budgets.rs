//! Budgets for a fleet of Deployments under 100 policies, beside a bare loop that makes each budget and its event.

mod fleet;
mod operator;

use std::time::Instant;

use self::fleet::{Fleet, POLICIES};
use self::operator::until_quiet;
use holdfast_testkit::bench::audit::Tail;
use holdfast_testkit::bench::targets::{Targets, print_heading, setting};

#[tokio::test]
#[ignore = "needs the lab: make bench"]
async fn against_a_bare_loop() {
    let (fleet, size) = (Fleet::new().await, setting("OBJECTS", 5000) as usize);
    let audit = &mut Tail::from_now();
    print_heading("Budgets");
    let collector = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let tracing = format!("--otlp-endpoint={}", collector.local_addr().unwrap());
    let idle = operator::start(&fleet, &["--apis=postgres,sharding,budgets", &tracing]).await;
    until_quiet(audit, 0).await;
    let idle_mib = idle.anonymous_mib();
    drop(idle);

    let owners = fleet.create(size).await;
    until_quiet(audit, 0).await;
    let start = Instant::now();
    fleet.bare_loop(&owners).await;
    let bare = start.elapsed().as_secs_f64();
    until_quiet(audit, size).await;
    fleet.clear().await;
    until_quiet(audit, 0).await;

    let arguments = ["--apis=budgets", &format!("--trusted-namespaces={}", fleet.lab.namespace)];
    let start = Instant::now();
    let operator = operator::start(&fleet, &arguments).await;
    let first = until_quiet(audit, size).await;
    let seconds = (first.last - start).as_secs_f64();
    assert_eq!(fleet.versions().await.len(), size);
    let at_rest = until_quiet(audit, 0).await;
    let (cpu_seconds, mut peak_mib) = (operator.cpu_seconds(), operator.peak_mib());
    drop(operator);

    let operator = operator::start(&fleet, &arguments).await;
    let restart = until_quiet(audit, 0).await;
    let before = fleet.versions().await;
    let start = Instant::now();
    let affected = fleet.edit_policy(size).await;
    let edit = until_quiet(audit, affected).await;
    let changed = before.iter().zip(fleet.versions().await).filter(|(before, after)| *before != after).count();
    assert_eq!(changed, affected);
    peak_mib = peak_mib.max(operator.peak_mib());

    println!("{size} Deployments, {POLICIES} policies\n  a bare loop: {bare:.1} s");
    println!("  Holdfast: {seconds:.1} s, {cpu_seconds:.1} s of CPU, {first}");
    println!("  a policy edit that changes {changed} budgets: {:.1} s, {edit}", (edit.last - start).as_secs_f64());
    let mut targets = Targets::default();
    targets.at_most("time", seconds / bare, 1.5, "times the bare loop");
    targets.at_most("for each budget", first.budgets as f64 / size as f64, 1.0, "writes");
    targets.at_most(
        "besides one for each policy",
        (first.events - POLICIES) as f64 / size as f64,
        1.0,
        "events a budget",
    );
    targets.at_most("peak memory", peak_mib, 60.0, "MiB");
    targets.at_most("at rest and on restart", (at_rest.total() + restart.total()) as f64, 0.0, "writes");
    targets.at_most("an edit, beyond the budgets that change", (edit.budgets - changed) as f64, 0.0, "writes");
    targets.at_most("idle, with every API and traces on", idle_mib, 20.0, "MiB anonymous");
    targets.assert_met();
}
