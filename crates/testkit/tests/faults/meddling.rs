//! People, and other software, change things behind the agents' backs.

use anyhow::ensure;
use holdfast_protocol::layout::RECORD_ANNOTATION;
use holdfast_testkit::postgres::{Database, Via};
use holdfast_testkit::{Lab, wait_for};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

use crate::scene::{Mode, assert_no_failover};

async fn shell(lab: &Lab, pod: &str, script: &str) -> String {
    lab.kubectl(&["exec", pod, "--", "sh", "-c", script]).await.success()
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_deleted_lease_and_altered_settings_are_put_back() {
    let lab = Lab::shared("put-back").await;
    let db = Database::create(&lab, "db", Mode::Synchronous.spec()).await;
    let recording = db.record(Via::Sockets).await;

    lab.kubectl(&["delete", "lease", "db-election"]).await.success();
    wait_for("the record to return", async || {
        ensure!(lab.api::<Lease>().get("db-election").await?.annotations().contains_key(RECORD_ANNOTATION), "blank");
        Ok(())
    })
    .await;

    for setting in ["synchronous_standby_names = ''", "synchronous_commit = off", "work_mem = '7MB'"] {
        db.sql(&format!("alter system set {setting}")).await;
    }
    wait_for("only the harmless setting to remain", async || {
        let query = "select string_agg(name, ' ') from pg_file_settings where sourcefile like '%auto.conf'";
        let names = db.try_primary().await?.sql(query).await?;
        ensure!(names == "work_mem", "it has {names}");
        Ok(())
    })
    .await;
    assert_no_failover(&recording.finish(&db).await);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_primary_whose_server_cannot_start_yields_and_a_rebuild_mends_it() {
    let lab = Lab::shared("cannot-start").await;
    let db = Database::create(&lab, "db", Mode::Synchronous.spec()).await;
    let (old, recording) = (db.primary().await.name, db.record(Via::Sockets).await);

    shell(&lab, &old, "rm -r /var/pv/data/pg_notify").await;
    lab.crash(&old, "checkpointer").await;
    db.wait_new_primary(&old).await;

    wait_for("a rebuild", async || lab.holdfast(&["rebuild", &old]).await.result()).await;
    db.wait_ready().await;
    recording.finish(&db).await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn data_that_another_c_library_sorted_is_kept_and_not_served() {
    let lab = Lab::shared("other-library").await;
    let db = Database::create(&lab, "db", serde_json::json!({"replicas": 2})).await;
    let standby = db.standbys().await.remove(0).name;
    assert_eq!(shell(&lab, &standby, "cat /var/pv/data/holdfast.libc").await.trim(), "glibc");

    // Every image in the lab has glibc, so the data is made to claim the other, in the first release's note.
    shell(&lab, &standby, "cd /var/pv/data && echo musl >holdfast.libc && rm holdfast.collation && touch kept").await;
    lab.crash(&standby, "checkpointer").await;
    wait_for("the refusal", async || {
        let problem = db.member(&standby).await?.report.problem;
        ensure!(problem.as_ref().is_some_and(|it| it.message.contains("written with musl")), "it reports {problem:?}");
        Ok(())
    })
    .await;

    shell(&lab, &standby, "echo glibc >/var/pv/data/holdfast.libc").await;
    wait_for("the standby to serve again", async || db.member(&standby).await?.sql("select 1").await).await;
    shell(&lab, &standby, "test -e /var/pv/data/kept").await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_switchover_is_refused_while_its_standby_has_much_to_replay() {
    let lab = Lab::shared("replay-lag").await;
    let db = Database::create(&lab, "db", serde_json::json!({"replicas": 2})).await;
    let (primary, standby) = (db.primary().await, db.standbys().await.remove(0));

    lab.freeze_only(&standby.name, "startup").await;
    for _ in 0..6 {
        db.sql("select pg_logical_emit_message(true, 'test', ''), pg_switch_wal()").await;
    }
    // The agent looks every second, and a stray slot that it has dropped shows that it has.
    db.sql("select pg_create_physical_replication_slot('holdfast_8')").await;
    wait_for("the agent to look", async || {
        let left = primary.sql("select count(*) from pg_replication_slots where slot_name = 'holdfast_8'").await?;
        ensure!(left == "0", "the stray slot is still there");
        Ok(())
    })
    .await;
    let refusal = lab.holdfast(&["switchover", "db"]).await.failure();
    assert!(refusal.contains("caught up"), "{refusal}");

    lab.thaw(&standby.name).await;
    wait_for("a switchover", async || lab.holdfast(&["switchover", "db"]).await.result()).await;
}
