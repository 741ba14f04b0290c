//! Backups from their making to their deletion.

use super::*;
use crate::harness::{create, delete, event_reasons, start, wait_names};

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_needed_copy_is_ordered_once_whenever_the_operator_dies_and_then_all_is_quiet() {
    let (lab, mut operator) = start("backup-needed").await;
    let db = backed_up(&lab, "db").await;
    reports(&lab, "db-0", json!({"archive": {"start": null, "needsCopy": true}})).await;
    let first = wait_order(&lab, "db-1").await;
    assert_eq!(first["metadata"]["labels"]["holdfast.dev/trigger"], "NoBaseCopy");
    wait_backed_up(&db, "WaitingForBaseCopy").await;

    // As if it had died between the Backup's status and the order.
    operator.stop();
    lab.kubectl(&["annotate", "pod", "db-1", &format!("{BASE_BACKUP_ANNOTATION}-")]).await.success();
    operator.restart();
    assert_eq!(name_of(&wait_order(&lab, "db-1").await), name_of(&first));
    let audit = lab.audit();
    answer(&lab, &first, "Running", "").await;
    wait_status(&lab, name_of(&first), "Running", "3.0 MiB").await;
    let writes = operator.writes(&audit);
    assert!(!writes.iter().any(|write| write.contains("postgreses")), "progress changed the database: {writes:?}");

    operator.stop();
    answer(&lab, &first, "Done", "").await;
    operator.restart();
    let status = wait_status(&lab, name_of(&first), "Succeeded", "finishTime").await;
    assert_eq!([&status["member"], &status["history"], &status["storedSize"]], ["db-1", "h1", "1.0 KiB"]);
    wait_no_order(&lab, "db-1").await;
    reports(&lab, "db-1", json!({"copy": null})).await;
    reports(&lab, "db-0", json!({"archive": {"start": START, "needsCopy": null}})).await;
    let (_, status) = wait_backed_up(&db, "Archiving").await;
    assert_eq!(
        [&status["location"], &status["restorableFrom"], &status["lastBackup"]["name"]],
        ["s3://vault/all/backup-needed/postgres-db", START, name_of(&first)]
    );
    wait_names(&lab, "hfb", &[name_of(&first)]).await;
    operator.assert_at_rest(&lab, "login").await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn failures_are_told_and_retried_and_expired_objects_go() {
    let (lab, _operator) = start("backup-failures").await;
    let db = backed_up(&lab, "db").await;
    let fail = async { answer(&lab, &wait_order(&lab, "db-1").await, "Failed", "the bucket is full").await };
    let (output, ()) = tokio::join!(lab.holdfast(&["backup", "db"]), fail);
    assert!(output.failure().contains("db-1: the bucket is full"));
    assert!(wait_backed_up(&db, "BackupFailed").await.0.contains("the bucket is full"));

    let retry = wait_order(&lab, "db-0").await;
    assert_eq!(retry["metadata"]["labels"]["holdfast.dev/trigger"], "Retry");
    let succeed = async {
        let listed = wait_for("a third Backup to wait", async || {
            let listed = lab.holdfast(&["backups", "db"]).await.result()?;
            ensure!(listed.contains("waiting for another backup"), "{listed}");
            Ok(listed)
        })
        .await;
        assert!(listed.contains(&format!("Window:   {START} to")) && listed.contains("BackupFailed"), "{listed}");
        let finished = json!({"id": retry["metadata"]["uid"], "outcome": "Done", "finished": "2020-01-02T00:00:00Z"});
        reports(&lab, "db-0", json!({"copy": finished})).await;
        answer(&lab, &wait_order(&lab, "db-1").await, "Done", "").await;
    };
    let (output, ()) = tokio::join!(lab.holdfast(&["backup", "db"]), succeed);
    assert!(output.success().contains("Copied 3.0 MiB from db-1"));
    wait_backed_up(&db, "Archiving").await;

    let problem = json!({"reason": "ArchivingFailed", "message": "no route to the bucket"});
    let archive = json!({"oldestCopy": "2020-01-03T00:00:00Z", "end": "2020-01-04T00:00:00Z", "problem": problem});
    reports(&lab, "db-0", json!({"archive": archive})).await;
    assert_eq!(wait_backed_up(&db, "ArchivingFailed").await.1["restorableUntil"], "2020-01-04T00:00:00Z");
    assert!(lab.holdfast(&["status", "db"]).await.success().contains("to 2020-01-04T00:00:00Z"));
    wait_for("the expired Backup to go, and the events", async || {
        let (names, reasons) = (lab.names("hfb").await?, event_reasons(&lab).await?);
        ensure!(names.len() == 2 && !names.iter().any(|name| name.ends_with(name_of(&retry))), "{names:?}");
        let wanted = ["BackupFailed", "BackupSucceeded", "BackedUp", "ArchivingFailed"];
        ensure!(wanted.iter().all(|wanted| reasons.iter().any(|reason| reason == wanted)), "{reasons:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn missed_times_give_one_backup_and_deleting_it_calls_the_copy_off() {
    let (lab, mut operator) = start("backup-missed").await;
    let db = backed_up(&lab, "db").await;
    operator.stop();
    let status = json!({"status": {"backups": {"nextBackupTime": "2016-02-29T00:00:00Z"}}});
    db.api().patch_status("db", &Default::default(), &Patch::Merge(status)).await.unwrap();
    let audit = lab.audit();
    operator.restart();
    let made = wait_order(&lab, "db-1").await;
    assert!(name_of(&made).starts_with("db-20160229-0000-"), "{made}");
    lab.kubectl(&["delete", "hfb", name_of(&made)]).await.success();
    wait_no_order(&lab, "db-1").await;
    let next = wait_backed_up(&db, "Archiving").await.1["nextBackupTime"].take();
    assert!(next.as_str().unwrap().parse::<jiff::Timestamp>().unwrap() > jiff::Timestamp::now());
    assert_eq!(operator.writes(&audit).iter().filter(|write| write.starts_with("create backups")).count(), 1);
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_backup_that_cannot_end_fails_by_name() {
    let (lab, _operator) = start("backup-orphans").await;
    let (db, _plain) = tokio::join!(backed_up(&lab, "db"), create(&lab, "plain", json!({})));
    lab.apply(&[backup("nobodys", "absent"), backup("unwanted", "plain"), backup("cut", "db")].join("\n")).await;
    wait_status(&lab, "nobodys", "Failed", "Postgres absent does not exist").await;
    wait_status(&lab, "unwanted", "Failed", "has no backup policy").await;
    assert!(lab.holdfast(&["backup", "plain"]).await.failure().contains("kubectl annotate pg plain"));
    wait_order(&lab, "db-1").await;
    lab.kubectl(&["delete", "pod", "db-1"]).await.success();
    wait_status(&lab, "cut", "Failed", "the pod db-1 was deleted").await;

    reports(&lab, "db-0", json!({"archive": null})).await;
    wait_for("the window to get an end", async || {
        ensure!(db.get().await?["status"]["backups"]["restorableUntil"].is_string());
        Ok(())
    })
    .await;
    lab.apply(&backup("late", "db")).await;
    wait_status(&lab, "late", "Pending", "waiting for db-0").await;
    delete(&db).await;
    wait_status(&lab, "late", "Failed", "Postgres db does not exist").await;
    assert!(lab.holdfast(&["backups"]).await.success().contains("backup-orphans/db (does not exist)"));
}
