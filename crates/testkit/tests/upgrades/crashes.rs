//! An agent dies in the middle of an upgrade.

use std::time::{Duration, Instant};

use holdfast_testkit::Lab;
use holdfast_testkit::postgres::{Database, Via};
use serde_json::json;

use crate::{NEW, assert_whole, fill};

const AGENT: &str = "holdfast-agent postgres --guarded";
const PG_UPGRADE: &str = "pg_upgrade .*--link";

enum Moment {
    Before,
    During,
    After,
}

/// Sooner than `wait_for` would.
async fn until(lab: &Lab, pod: &str, pattern: &str, runs: bool) {
    let began = Instant::now();
    while lab.processes(pod, pattern).await.is_empty() == runs {
        assert!(began.elapsed() < Duration::from_secs(240), "{pattern} never came or went");
    }
}

async fn crash(namespace: &str, moment: Moment, of_primary: bool) {
    let lab = Lab::shared(namespace).await;
    let db = Database::create(&lab, "db", json!({"replicas": 2})).await;
    let (content, recording) = (fill(&db).await, db.record(Via::Sockets).await);
    // The rehearsal stops at this column, so the upgrade begins when the test is ready for it.
    db.sql("create table gate (shut regproc)").await;
    db.edit(json!({"version": NEW})).await;
    db.wait_said("Stalled", "gate.shut").await;
    let (primary, standby) = (db.primary().await.name, db.standbys().await.remove(0).name);
    if matches!(moment, Moment::Before) {
        lab.freeze_only(&primary, "checkpointer").await;
    }
    db.sql("drop table gate").await;

    match moment {
        // The attempt waits for the checkpoint, and then the server's stop for its standby.
        Moment::Before => {
            db.wait_said("Reconciling", "under way").await;
            lab.freeze_only(&standby, "walreceiver").await;
            lab.thaw(&primary).await;
            until(&lab, &primary, "autovacuum launcher", false).await;
            assert!(lab.processes(&primary, PG_UPGRADE).await.is_empty(), "it is too late");
        }
        Moment::During => until(&lab, &primary, PG_UPGRADE, true).await,
        Moment::After => {
            until(&lab, &primary, PG_UPGRADE, true).await;
            until(&lab, &primary, PG_UPGRADE, false).await;
        }
    }
    lab.crash(if of_primary { &primary } else { &standby }, AGENT).await;
    lab.thaw(&standby).await;

    db.wait_ready().await;
    recording.finish(&db).await.assert_safe();
    assert_whole(&db, "18", &content).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_primarys_before_pg_upgrade() {
    crash("before", Moment::Before, true).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_primarys_during_pg_upgrade() {
    crash("during", Moment::During, true).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_primarys_after_pg_upgrade() {
    crash("after", Moment::After, true).await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_standbys_during_pg_upgrade() {
    crash("standby", Moment::During, false).await;
}
