use anyhow::{Context, ensure};
use holdfast_protocol::backup::Archive;
use holdfast_protocol::layout::METRICS_PATH;
use holdfast_testkit::backups::{Bucket, order, outcome, scrape};
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::postgres::{ROWS, apply, create, wait_archive, wait_shipped, write};

/// Waits until a database says that it does not restore, in these words, and checks that it is not ready.
pub async fn wait_refusal(db: &Database<'_>, words: &str) {
    wait_for(&format!("the restore to fail with {words:?}"), async || {
        let status = db.get().await?["status"].take();
        ensure!(status.to_string().contains(words), "the status is {status}");
        assert_ne!(status["phase"], "Ready");
        Ok(())
    })
    .await;
}

async fn wait_trouble(db: &Database<'_>, reason: &str) -> String {
    wait_for(&format!("a condition with the reason {reason}"), async || {
        let object = db.get().await?;
        let mut conditions = object["status"]["conditions"].as_array().context("no conditions")?.iter();
        ensure!(conditions.any(|it| it["reason"] == reason && it["status"] == "False"), "it is {}", object["status"]);
        Ok(())
    })
    .await;
    let metrics = scrape(&db.primary().await, METRICS_PATH).await.unwrap();
    assert!(metrics.contains("\nholdfast_backup_problem 1\n"), "{metrics}");
    metrics
}

fn is_well(archive: &Archive) -> bool {
    archive.start.is_some() && archive.end.is_none() && archive.problem.is_none()
}

async fn assert_restores(lab: &Lab, db: &Database<'_>) {
    wait_shipped(db).await;
    let copy = apply(lab, "copy", json!({"replicas": 1}), &[("restore-from", "db"), ("backup-path", "copy")]).await;
    copy.wait_ready().await;
    assert_eq!(copy.sql(ROWS).await, db.sql(ROWS).await);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_backup_whose_agent_is_killed_fails_and_the_next_one_restores() {
    let lab = Lab::shared("killed").await;
    let bucket = Bucket::start(&lab).await;
    bucket.apply_policy(&lab, json!({})).await;
    let db = create(&lab, "db", json!({"replicas": 1})).await;
    write(&db, 30_000).await;
    // A copy begins with a checkpoint.
    lab.freeze_only("db-0", "checkpointer").await;
    let backup = order(&lab, "cut", "Postgres", "db").await;
    wait_for("the copy to be under way", async || {
        ensure!(!lab.processes("db-0", "^pg_basebackup").await.is_empty());
        Ok(())
    })
    .await;
    lab.crash("db-0", "holdfast-agent postgres --guarded").await;
    let status = outcome(&backup).await;
    assert_eq!(status["phase"], "Failed", "{status}");

    db.wait_ready().await;
    assert_eq!(outcome(&order(&lab, "next", "Postgres", "db").await).await["phase"], "Succeeded");
    let cut = backup.get().await.unwrap()["metadata"]["uid"].take();
    assert!(!bucket.objects().await.iter().any(|name| name.contains(cut.as_str().unwrap())), "it left objects");
    write(&db, 5).await;
    assert_restores(&lab, &db).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_outage_of_the_bucket_is_reported_and_costs_a_gap_only_when_the_log_has_no_more_room() {
    let lab = Lab::exclusive("outage").await;
    let bucket = Bucket::start(&lab).await;
    bucket.apply_policy(&lab, json!({})).await;
    let storage = json!({"resources": {"requests": {"storage": "400Mi"}}});
    let db = create(&lab, "db", json!({"replicas": 1, "storage": storage})).await;
    let start = wait_archive(&db, "a window", is_well).await.start;

    bucket.stop(&lab).await;
    write(&db, 2_000).await;
    wait_trouble(&db, "ArchivingFailed").await;
    assert!(db.primary().await.report.archive.unwrap().end.is_some(), "the window still claims the present");
    let status = outcome(&order(&lab, "in-vain", "Postgres", "db").await).await;
    assert_eq!(status["phase"], "Failed", "{status}");
    Bucket::start(&lab).await;
    assert_eq!(wait_archive(&db, "the log to be shipped again", is_well).await.start, start);

    bucket.stop(&lab).await;
    // More log than the volume could hold.
    for _ in 0..30 {
        write(&db, 1).await;
        db.sql("select pg_switch_wal()").await;
        db.sql("checkpoint").await;
    }
    lab.scale_operator(0).await;
    Bucket::start(&lab).await;
    let gap = wait_archive(&db, "the gap", |it| it.problem.as_ref().is_some_and(|it| it.reason == "LogGap")).await;
    assert!(gap.needs_copy && gap.end.is_some(), "{gap:?}");
    lab.freeze_only("db-0", "checkpointer").await;
    lab.scale_operator(1).await;
    assert!(wait_trouble(&db, "LogGap").await.contains("\nholdfast_backup_log_gaps_total 1\n"));
    lab.thaw("db-0").await;
    order(&lab, "mend", "Postgres", "db").await;
    assert!(wait_archive(&db, "a new window", is_well).await.start > start);
    assert_restores(&lab, &db).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_corrupt_object_fails_the_restore_by_name_until_it_is_mended() {
    let lab = Lab::shared("corrupt").await;
    let bucket = Bucket::start(&lab).await;
    bucket.apply_policy(&lab, json!({})).await;
    let db = create(&lab, "db", json!({"replicas": 1})).await;
    write(&db, 1_000).await;
    wait_shipped(&db).await;
    let objects = bucket.objects().await;
    let [part, chunk] = ["/part-", "/log/"].map(|kind| objects.iter().rfind(|name| name.contains(kind)).unwrap());

    bucket.corrupt(part).await;
    bucket.corrupt(chunk).await;
    let copy = apply(&lab, "copy", json!({"replicas": 1}), &[("restore-from", "db"), ("backup-path", "copy")]).await;
    for object in [part, chunk] {
        wait_refusal(&copy, &format!("{object} is corrupt")).await;
        bucket.corrupt(object).await;
    }
    copy.wait_ready().await;
    assert_eq!(copy.sql(ROWS).await, db.sql(ROWS).await);

    let start = db.primary().await.report.archive.unwrap().start;
    bucket.delete(chunk).await;
    wait_archive(&db, "a new copy to follow the lost object", |it| is_well(it) && it.start > start).await;
}
