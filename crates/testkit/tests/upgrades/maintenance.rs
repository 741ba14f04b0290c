//! A `MaintenancePolicy`, and what `status` and the metrics show to whoever is on call.

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::backups::scrape;
use holdfast_testkit::postgres::{Database, manifest, query};
use holdfast_testkit::{Lab, holds_for, true_condition, wait_for};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

async fn apply_policy(lab: &Lab, spec: Value) {
    let policy = json!({"apiVersion": "holdfast.dev/v1alpha1", "kind": "MaintenancePolicy", "metadata": {"name": "upkeep"}, "spec": spec});
    lab.apply(&policy.to_string()).await;
}

/// One that opens this long from now.
fn window(seconds: i64) -> Value {
    let [start, end] = [seconds, seconds + 3600]
        .map(|it| (Timestamp::now() + SignedDuration::from_secs(it)).strftime("%H:%M").to_string());
    json!({"windows": [{"start": start, "end": end}]})
}

fn labelled(value: &str) -> Value {
    json!({"podTemplate": {"metadata": {"labels": {"edit": value}}}})
}

async fn count_labelled(db: &Database<'_>, value: &str) -> usize {
    db.lab.kubectl(&["get", "pods", "-oname", "-l", &format!("edit={value}")]).await.success().lines().count()
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_edit_waits_for_its_window_and_a_drain_and_a_reload_do_not() {
    let lab = Lab::exclusive("windows").await;
    apply_policy(&lab, window(7200)).await;
    let db = Database::create(&lab, "db", json!({"replicas": 2})).await;
    db.annotate("holdfast.dev/maintenance-policy=upkeep").await;
    let before = db.incarnations().await;
    db.edit(json!({"configuration": {"inline": {"user.conf": "work_mem = 9MB"}}})).await;
    db.wait_ready().await;
    assert_eq!(db.sql("show work_mem").await, "9MB");

    db.edit(labelled("1")).await;
    db.wait_said("MaintenancePending", "waits for the maintenance window at").await;
    let mut proposal = manifest("db", json!({"replicas": 2}));
    json_patch::merge(&mut proposal["spec"], &labelled("1"));
    let plan = lab.holdfast_with_input(&["plan", "-f", "-"], &proposal.to_string()).await.success();
    for printed in [plan, lab.holdfast(&["status", "db"]).await.success()] {
        assert!(printed.contains("kubectl holdfast maintain db"), "{printed}");
    }
    holds_for(Duration::from_secs(5), "no restart", async || {
        ensure!(db.incarnations().await == before);
        Ok(())
    })
    .await;

    let drained = db.primary().await;
    lab.drain(&drained.node).await;
    lab.uncordon(&drained.node).await;
    db.wait_members().await;
    assert_ne!(db.member(&drained.name).await.unwrap().uid, drained.uid);
    db.wait_said("MaintenancePending", "WaitingForWindow").await;
    assert_eq!(count_labelled(&db, "1").await, 0);

    // The clock alone ends this wait.
    apply_policy(&lab, window(62)).await;
    db.wait_cleared("MaintenancePending").await;
    db.wait_ready().await;
    assert_eq!(count_labelled(&db, "1").await, 2);

    apply_policy(&lab, window(7200)).await;
    db.edit(labelled("2")).await;
    db.wait_said("MaintenancePending", "WaitingForWindow").await;
    lab.holdfast(&["maintain", "db"]).await.success();
    db.wait_cleared("MaintenancePending").await;
    db.wait_ready().await;
    assert_eq!(count_labelled(&db, "2").await, 2);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn volumes_grow_under_a_bulk_load_up_to_the_limit_even_while_paused_and_refused() {
    let lab = Lab::exclusive("growth").await;
    apply_policy(&lab, json!({"volumes": {"step": "50%", "limit": "2Gi"}})).await;
    let db = Database::create(&lab, "db", json!({"replicas": 2})).await;
    db.annotate("holdfast.dev/maintenance-policy=upkeep").await;
    lab.holdfast(&["pause", "db"]).await.success();
    db.edit(json!({"version": "16.8"})).await;
    let client = db.primary().await.connect().await.unwrap();
    query(&client, "create table bulk (body text); alter table bulk alter body set storage plain").await.unwrap();

    // About 30 MB a second, and no write may fail.
    let is_at_limit =
        async || true_condition(&db.get().await.unwrap(), "Degraded").is_some_and(|it| it.contains("limit of"));
    while !is_at_limit().await {
        query(&client, "insert into bulk select repeat('x', 2000) from generate_series(1, 3000)").await.unwrap();
        tokio::time::sleep(Duration::from_millis(150)).await;
    }
    let sizes = lab.kubectl(&["get", "pvc", "-ojsonpath={.items[*].status.capacity.storage}"]).await.success();
    assert_eq!(sizes, "2Gi 2Gi");

    // The manifest is as it was, and a new member gets what the others have.
    query(&client, "truncate bulk").await.unwrap();
    lab.holdfast(&["resume", "db"]).await.success();
    db.edit(json!({"replicas": 3, "version": "17.4"})).await;
    db.wait_ready().await;
    assert_eq!(db.get().await.unwrap()["spec"]["storage"]["resources"]["requests"]["storage"], "1Gi");
    assert_eq!(lab.kubectl(&["get", "pvc/data-db-2", "-ojsonpath={.status.capacity.storage}"]).await.success(), "2Gi");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn status_and_metrics_show_the_blocker_and_what_fills_the_volume() {
    let lab = Lab::shared("blockers").await;
    for (name, version) in [("old", "13.23"), ("new", crate::NEW)] {
        let settings = json!({"inline": {"user.conf": "max_prepared_transactions = 2"}});
        let db =
            Database::create(&lab, name, json!({"replicas": 1, "version": version, "configuration": settings})).await;
        let primary = db.primary().await;
        db.sql("create table locked (); select pg_create_physical_replication_slot('idle', true)").await;
        db.sql("begin; create table held (); prepare transaction 'forgotten'").await;
        let (holder, waiter) = (primary.connect().await.unwrap(), primary.connect().await.unwrap());
        let pid = query(&holder, "begin; lock locked; select pg_backend_pid()").await.unwrap();
        let _waiting = tokio::spawn(async move { query(&waiter, "select from locked").await });
        wait_for("the blocker", async || {
            let (status, metrics) =
                (lab.holdfast(&["status", name]).await.result()?, scrape(&primary, "/metrics").await?);
            ensure!(
                status.contains(&format!("1 session waits for pid {pid} on {name}-0"))
                    && status.contains("HELD BY SLOTS"),
                "{status}"
            );
            let samples = [
                "blocked_sessions 1",
                "prepared_transactions 1",
                "xid_age{",
                "vacuum_horizon_age ",
                "checkpoints_timed_total ",
                "wal_bytes ",
            ];
            let missing = samples.iter().find(|it| !metrics.contains(&format!("\nholdfast_postgres_{it}")));
            ensure!(missing.is_none(), "{missing:?} is not in {metrics}");
            Ok(())
        })
        .await;
    }
}
