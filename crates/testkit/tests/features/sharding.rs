//! Holdfast sharding itself.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use holdfast_shard::names::LEASE_LABEL;
use holdfast_testkit::postgres::{Database, Via};
use holdfast_testkit::{Audit, AuditEvent, Lab, OPERATOR_NAMESPACE, run, wait_for};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};

const LEASE: Duration = Duration::from_secs(8);

async fn status(lab: &Lab) -> Result<Value> {
    Ok(lab.object("shardconfiguration", "holdfast").await?["status"].take())
}

async fn wait_shards(lab: &Lab, count: usize) {
    wait_for(&format!("{count} shards with databases"), async || {
        let status = status(lab).await?;
        let shards = status["shards"].as_array().context("no status yet")?;
        let all_busy = shards.iter().all(|shard| shard["live"] == true && shard["objects"] != 0);
        ensure!(status["phase"] == "Current" && shards.len() == count && all_busy, "{status}");
        Ok(())
    })
    .await;
}

async fn owner(db: &Database<'_>) -> Result<String> {
    let label = db.get().await?["metadata"]["labels"]["shard.operator.k8s.appscode.com/holdfast"].take();
    let index: usize = label.as_str().context("no label")?.parse()?;
    Ok(status(db.lab).await?["controllers"][0]["pods"][index].as_str().context("no such shard")?.into())
}

async fn scale(count: usize) {
    let replicas = format!("--replicas={count}");
    run(&["kubectl", "-n", OPERATOR_NAMESPACE, "scale", "deployment/holdfast", &replicas], "").await.success();
}

/// The members that the operator has removed, in order.
fn restarts(audit: &Audit) -> Vec<String> {
    let removes = |it: &AuditEvent| it.resource == "pods/eviction" || it.resource == "pods" && it.verb == "delete";
    audit.writes().into_iter().filter(|it| is_by_operator(it) && removes(it)).map(|it| it.name).collect()
}

async fn wait_restarts(audit: &Audit, count: usize) {
    wait_for(&format!("restart {count}"), async || (restarts(audit).len() >= count).then_some(()).context("not yet"))
        .await;
}

fn is_by_operator(event: &AuditEvent) -> bool {
    event.user.ends_with(":holdfast-system:holdfast") && event.code < 300
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_rollout_survives_scaling_killing_and_freezing_the_shards() {
    let (lab, binaries) = (Lab::exclusive("sharding").await, Lab::binaries());
    lab.repair_with(&["run", "kubectl", "delete", "crd", "shardconfigurations.operator.k8s.appscode.com"]);
    lab.repair_with(&["deploy", &binaries, "--reset-values"]);
    // Helm refuses to undo `kubectl scale`.
    lab.repair_with(&["run", "kubectl", "-n", OPERATOR_NAMESPACE, "scale", "deployment/holdfast", "--replicas=2"]);
    lab.control(&["deploy", &binaries, "--set", "sharding.enabled=true,replicas=1"]).await.success();
    let timings = json!({"spec": {"safeHandoff": {"leaseSeconds": LEASE.as_secs(), "graceSeconds": 2}}}).to_string();
    wait_for("the configuration", async || {
        lab.kubectl(&["patch", "shardconfiguration", "holdfast", "--type=merge", "-p", &timings]).await.result()
    })
    .await;
    let leases = record_leases(&lab);
    for number in 0..5 {
        Database::apply(&lab, &format!("idle{number}"), json!({"halted": true})).await;
    }
    let db = Database::create(&lab, "db", json!({"replicas": 4, "streamingMode": "Synchronous"})).await;
    let (recording, audit) = (db.record(Via::Sockets).await, lab.audit());
    let disturb = async |fault: &str, pod: &str| {
        lab.control(&[fault, &format!("{OPERATOR_NAMESPACE}/{pod}")]).await.success();
    };

    db.edit(json!({"podTemplate": {"spec": {"terminationGracePeriodSeconds": 41}}})).await;
    wait_restarts(&audit, 1).await;
    scale(3).await;
    // Keeps the rollout from ending before the new replicas have started. Any sooner, it would undo the first restart.
    wait_restarts(&audit, 2).await;
    lab.holdfast(&["pause", "db"]).await.success();
    wait_shards(&lab, 3).await;
    check_shares(&db).await;

    disturb("crash", &owner(&db).await.unwrap()).await;
    lab.holdfast(&["resume", "db"]).await.success();
    wait_restarts(&audit, 3).await;

    let frozen = owner(&db).await.unwrap();
    lab.repair_with(&["thaw", &format!("{OPERATOR_NAMESPACE}/{frozen}")]);
    disturb("freeze", &frozen).await;
    wait_for("the frozen shard to lose the database", async || {
        ensure!(owner(&db).await? != frozen);
        Ok(())
    })
    .await;
    wait_restarts(&audit, 4).await;
    let thawed = Timestamp::now();
    disturb("thaw", &frozen).await;
    scale(2).await;
    db.wait_ready().await;
    wait_shards(&lab, 2).await;

    recording.finish(&db).await.assert_safe();
    let mut restarted = restarts(&audit);
    restarted.sort();
    assert_eq!(restarted, ["db-0", "db-1", "db-2", "db-3"]);
    assert!(db.members().await.unwrap().iter().all(|member| member.restarts == 0));
    assert!(check_handoffs(&audit, &leases.lock().unwrap(), (&frozen, thawed)) > 0, "the database never changed hands");
}

/// Every version of the shards' Leases from now on, in order.
fn record_leases(lab: &Lab) -> Arc<Mutex<Vec<Lease>>> {
    let (api, history) = (Api::namespaced(lab.client.clone(), OPERATOR_NAMESPACE), Arc::new(Mutex::new(Vec::new())));
    let (config, kept) = (watcher::Config::default().labels(LEASE_LABEL), history.clone());
    tokio::spawn(watcher(api, config).applied_objects().for_each(move |lease| {
        kept.lock().unwrap().extend(lease);
        async {}
    }));
    history
}

/// Whether the term in which `last` was written had been released or had run out when `next` was.
fn has_term_ended(history: &[Lease], last: &AuditEvent, next: &AuditEvent) -> bool {
    let holder = |lease: &Lease| lease.spec.as_ref().and_then(|spec| spec.holder_identity.clone());
    let time = |lease: &Lease| lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref()).expect("a time").0;
    let covers = |lease: &Lease| time(lease) <= last.time && holder(lease).is_some_and(|it| it.starts_with(&last.pod));
    let from = history.iter().rposition(covers).unwrap_or_else(|| panic!("{last:?} was written without a Lease"));
    let held = &history[from];
    let later: Vec<_> =
        history[from..].iter().filter(|it| it.metadata.name == held.metadata.name && time(it) < next.time).collect();
    let renewals = later.iter().take_while(|lease| holder(lease) == holder(held)).count();
    let is_released = later.get(renewals).is_some_and(|lease| holder(lease).is_none());
    is_released || time(later[renewals - 1]) + LEASE <= next.time
}

/// Another pod writes for the database only after the last one has passed it on or its term has ended. Returns how
/// often that happened.
fn check_handoffs(audit: &Audit, history: &[Lease], (frozen, thawed): (&str, Timestamp)) -> usize {
    let ours = audit.writes().into_iter().filter(|it| is_by_operator(it) && it.name.starts_with("db"));
    let (labelling, mut work): (Vec<_>, Vec<_>) = ours.partition(|it| it.resource == "postgreses");
    work.sort_by_key(|write| write.time);
    // The one request that a frozen shard may have decided on already.
    if let Some(late) = work.iter().position(|write| write.pod == frozen && write.time > thawed) {
        work.remove(late);
    }
    let changes: Vec<_> = work.array_windows().filter(|[last, next]| last.pod != next.pod).collect();
    for [last, next] in &changes {
        // The manager's patches name a field manager, and a shard's passing on does not.
        let is_between = |it: &AuditEvent| it.pod == last.pod && (last.time..next.time).contains(&it.time);
        let passed_on = labelling.iter().any(|it| is_between(it) && !it.uri.contains("fieldManager"));
        let ended = has_term_ended(history, last, next);
        println!("{} to {}: passed on {passed_on}, term ended {ended}", last.pod, next.pod);
        assert!(passed_on || ended, "{next:?} followed {last:?}");
    }
    changes.len()
}

/// Each replica counts as many databases as have its label, and the owner's log names its shard and the database.
async fn check_shares(db: &Database<'_>) {
    wait_for("each replica to keep only its own databases", async || {
        let status = status(db.lab).await?;
        for (index, pod) in status["controllers"][0]["pods"].as_array().context("no pods")?.iter().enumerate() {
            let pod = pod.as_str().context("a name")?;
            let path = format!("/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods/{pod}:8080/proxy/metrics");
            let metrics = run(&["kubectl", "get", "--raw", &path], "").await.result()?;
            let counts = metrics.lines().filter(|line| line.starts_with("holdfast_databases{"));
            let count: u64 = counts.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum();
            ensure!(status["shards"][index]["objects"] == count, "{pod} counts {count}, with {status}");
        }
        let log = run(&["kubectl", "-n", OPERATOR_NAMESPACE, "logs", &owner(db).await?], "").await.result()?;
        ensure!(log.lines().any(|line| line.contains("shard") && line.contains("sharding/db")), "{log}");
        Ok(())
    })
    .await;
}
