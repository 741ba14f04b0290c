use std::time::Duration;

use anyhow::ensure;
use holdfast_protocol::backup::{Archive, MAX_LAG_SECONDS};
use holdfast_testkit::backups::{Bucket, backed_up, order, outcome, wait_restorable};
use holdfast_testkit::postgres::{Database, manifest};
use holdfast_testkit::{Lab, wait_for};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use serde_json::{Value, json};

pub const ROWS: &str = "select count(*), sum(id), md5(string_agg(body, '' order by id)) from rows";

pub async fn apply<'a>(lab: &'a Lab, name: &str, spec: Value, annotations: &[(&str, &str)]) -> Database<'a> {
    lab.apply(&backed_up(manifest(name, spec), annotations)).await;
    Database::named(lab, name)
}

/// Waits until it is ready, and has the table `rows` and a base copy.
pub async fn create<'a>(lab: &'a Lab, name: &str, spec: Value) -> Database<'a> {
    let db = apply(lab, name, spec, &[]).await;
    db.wait_ready().await;
    db.sql("create table rows (id serial primary key, body text)").await;
    write(&db, 100).await;
    wait_archive(&db, "a window", |archive| archive.start.is_some()).await;
    db
}

/// About 1 KiB for each row.
pub async fn write(db: &Database<'_>, rows: u32) {
    let body = "select string_agg(md5(random()::text || n || m), '') from generate_series(1, 32) m";
    db.sql(&format!("insert into rows (body) select ({body}) from generate_series(1, {rows}) n")).await;
}

pub async fn wait_archive(db: &Database<'_>, what: &str, holds: impl Fn(&Archive) -> bool) -> Archive {
    wait_for(what, async || {
        let archive = db.try_primary().await?.report.archive.unwrap_or_default();
        ensure!(holds(&archive), "it is {archive:?}");
        Ok(*archive)
    })
    .await
}

pub async fn wait_shipped(db: &Database<'_>) -> Timestamp {
    let now = Timestamp::now();
    wait_restorable(now, async || db.try_primary().await).await;
    now
}

pub async fn wait_deleted(lab: &Lab) {
    lab.kubectl(&["delete", "namespace", &lab.namespace, "--wait=false"]).await.success();
    wait_for("the namespace to go", async || {
        ensure!(Api::<Namespace>::all(lab.client.clone()).get_opt(&lab.namespace).await?.is_none());
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_moment_after_a_failover_comes_back_from_the_bucket_alone() {
    let lab = Lab::shared("pg-moment").await;
    let (bucket, spec) = (Bucket::start(&lab).await, json!({"streamingMode": "Synchronous", "standbyMode": "Hot"}));
    let encrypted = json!({"encryption": {"secretName": "backup-key"}});
    bucket.apply_policy(&lab, encrypted.clone()).await;
    let db = create(&lab, "db", spec.clone()).await;
    write(&db, 20_000).await;
    let (old, backup) = (db.primary().await, outcome(&order(&lab, "now", "Postgres", "db").await).await);
    assert_eq!(backup["phase"], "Succeeded", "{backup}");
    assert_ne!(backup["member"], old.name.as_str(), "the primary took the copy");

    write(&db, 50).await;
    lab.freeze(&old.name, None).await;
    db.wait_new_primary(&old.name).await;
    lab.thaw(&old.name).await;
    write(&db, 20_000).await;
    db.sql("create database doomed").await;
    let (wanted, moment) = (db.sql(ROWS).await, Timestamp::now());
    // Its files go before it commits.
    db.sql("drop database doomed").await;
    write(&db, 1).await;
    db.sql("drop table rows").await;
    wait_shipped(&db).await;
    wait_deleted(&lab).await;

    let again = lab.neighbour("pg-moment-again").await;
    bucket.apply_policy(&again, encrypted).await;
    let db = apply(&again, "db", spec, &[("restore-to", &moment.to_string())]).await;
    db.wait_ready().await;
    assert_eq!(db.sql(ROWS).await, wanted);
    assert!(wanted.starts_with("40150|"), "{wanted}");
    db.wait_alike(ROWS).await;
    let password = db.password().await.unwrap();
    wait_for("a login with the new password", async || {
        db.psql("host=db user=postgres dbname=doomed", &password, "select 1").await.result()
    })
    .await;
    let archive = wait_archive(&db, "backups of its own", |archive| archive.start.is_some()).await;
    assert_eq!(archive.problem, None);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_database_rebuilt_from_git_waits_for_its_policy_and_comes_back_with_its_last_write() {
    let lab = Lab::shared("pg-git").await;
    let (bucket, spec) = (Bucket::start(&lab).await, json!({"replicas": 1, "version": "18.3"}));
    bucket.apply_policy(&lab, json!({})).await;
    let db = create(&lab, "db", spec.clone()).await;
    write(&db, 7).await;
    let wanted = db.sql(ROWS).await;
    wait_deleted(&lab).await;

    let again = lab.neighbour("pg-git-again").await;
    let db = apply(&again, "db", spec, &[]).await;
    let waiting = db.wait_condition("Ready", "False").await;
    wait_for("it to say why it waits", async || {
        let status = db.get().await?["status"].to_string();
        ensure!(status.contains("RestoreFailed") && status.contains("BackupPolicy"), "{status}, after {waiting}");
        Ok(())
    })
    .await;
    bucket.apply_policy(&again, json!({})).await;
    db.wait_ready().await;
    assert_eq!(db.sql(ROWS).await, wanted);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn turning_backups_on_restarts_nothing_and_an_idle_window_follows_the_present_without_a_write() {
    let lab = Lab::shared("pg-idle").await;
    let (bucket, spec) = (Bucket::start(&lab).await, json!({"replicas": 2, "standbyMode": "Warm"}));
    bucket.apply_policy(&lab, json!({})).await;
    let db = Database::create(&lab, "db", spec.clone()).await;
    db.sql("create table rows (id serial primary key, body text)").await;
    write(&db, 10).await;
    let before = db.incarnations().await;
    apply(&lab, "db", spec.clone(), &[]).await;
    wait_archive(&db, "a window", |archive| archive.start.is_some()).await;
    db.wait_ready().await;
    assert_eq!(db.incarnations().await, before);

    tokio::time::sleep(Duration::from_secs(10)).await;
    let (audit, moment) = (lab.audit(), Timestamp::now() + SignedDuration::from_secs(MAX_LAG_SECONDS as i64));
    wait_restorable(moment, async || db.try_primary().await).await;
    let writes = audit.writes();
    assert!(writes.is_empty(), "{writes:?}");
    assert_eq!(db.primary().await.report.archive.unwrap().end, None);

    // No commit follows that moment, and the server looks for one.
    let to = moment.to_string();
    let copy = apply(
        &lab,
        "copy",
        json!({"replicas": 1}),
        &[("restore-to", &to), ("restore-from", "db"), ("backup-path", "copy")],
    )
    .await;
    copy.wait_ready().await;
    assert_eq!(copy.sql(ROWS).await, db.sql(ROWS).await);

    lab.kubectl(&["annotate", "postgres", "db", "holdfast.dev/backup-policy-"]).await.success();
    wait_for("the log to be kept no longer", async || {
        let slots = db.try_primary().await?.sql("select slot_name from pg_replication_slots").await?;
        ensure!(!slots.contains("archive"), "{slots}");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn two_databases_in_one_path_keep_their_own_backups_and_a_restore_must_name_one() {
    let lab = Lab::shared("pg-shared").await;
    let (bucket, lone) = (Bucket::start(&lab).await, json!({"replicas": 1}));
    bucket.apply_policy(&lab, json!({})).await;
    let (first, second) =
        tokio::join!(create(&lab, "first", lone.clone()), Database::create(&lab, "second", lone.clone()));
    apply(&lab, "second", lone.clone(), &[]).await;
    let is_shared =
        |it: &Archive| it.start.is_some() && it.problem.as_ref().is_some_and(|it| it.reason == "PathShared");
    wait_archive(&second, "the second to notice", is_shared).await;
    let history = wait_archive(&first, "the first to notice", is_shared).await.history;

    let third = apply(&lab, "third", lone.clone(), &[]).await;
    crate::faults::wait_refusal(&third, &history).await;
    apply(&lab, "third", lone, &[("restore-from", &format!("db@{history}"))]).await;
    third.wait_ready().await;
    assert_eq!(third.sql(ROWS).await, first.sql(ROWS).await);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_schedule_takes_copies_and_retention_leaves_what_the_window_needs() {
    let lab = Lab::shared("pg-retention").await;
    let bucket = Bucket::start(&lab).await;
    bucket.apply_policy(&lab, json!({"schedule": "* * * * *", "timeZone": "Asia/Kolkata", "retention": "5s"})).await;
    let db = create(&lab, "db", json!({"replicas": 1})).await;
    db.sql("create subscription feed connection 'host=nowhere' publication rows with (connect = false)").await;
    db.sql("alter subscription feed enable").await;
    let first = bucket.objects().await;
    let old = ["/manifest", "/log/"].map(|kind| first.iter().find(|name| name.contains(kind)).unwrap());
    wait_for("the first copy and its log to expire", async || {
        let objects = bucket.objects().await;
        ensure!(!old.iter().any(|name| objects.contains(name)), "there are {objects:?}");
        Ok(())
    })
    .await;
    bucket.apply_policy(&lab, json!({})).await;
    write(&db, 3).await;
    wait_shipped(&db).await;
    let copy = apply(&lab, "copy", json!({"replicas": 1}), &[("restore-from", "db"), ("backup-path", "copy")]).await;
    copy.wait_ready().await;
    assert_eq!(copy.sql(ROWS).await, db.sql(ROWS).await);
    assert_eq!(copy.sql("select subenabled from pg_subscription").await, "f");
}

/// With backups, each start of the agent begins a timeline, which only a standby can do.
#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_lone_member_keeps_unlogged_tables_and_slots_through_a_clean_restart_and_empties_the_tables_in_a_crash() {
    let lab = Lab::shared("pg-unlogged").await;
    Bucket::start(&lab).await.apply_policy(&lab, json!({})).await;
    let configuration = json!({"inline": {"user.conf": "wal_level = logical"}});
    let spec = json!({"version": "18.3", "replicas": 1, "standbyMode": "Warm", "configuration": configuration});
    let db = create(&lab, "db", spec).await;
    db.sql("create unlogged table cache (id serial primary key); insert into cache default values").await;
    db.sql("create index places on cache using gist (point(id, id))").await;
    let index = async || db.sql("select pg_relation_filenode('places')").await;
    let built = index().await;
    db.sql("select pg_create_logical_replication_slot('cdc', 'pgoutput')").await;
    let state = "select (select count(*) from cache), count(*) from pg_replication_slots where slot_name = 'cdc'";
    let wait_state = async |want: &str, before: String| {
        wait_for("the server to be back", async || {
            let primary = db.try_primary().await?;
            ensure!(primary.sql("select pg_postmaster_start_time(), pg_is_in_recovery()").await? != before);
            ensure!(primary.sql("select pg_is_in_recovery()").await? == "f");
            Ok(())
        })
        .await;
        db.wait_ready().await;
        assert_eq!(db.sql(state).await, want);
    };
    let started = async || db.sql("select pg_postmaster_start_time(), pg_is_in_recovery()").await;

    let before = started().await;
    lab.delete_pod("db-0").await;
    wait_state("1|1", before).await;
    assert_ne!(index().await, built, "the GiST index has pages from before the recovery");
    let before = started().await;
    lab.crash("db-0", "checkpointer").await;
    wait_state("0|1", before).await;
}
