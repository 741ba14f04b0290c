//! Upgrades, and the changes of version that are refused or taken back.

use holdfast_testkit::Lab;
use holdfast_testkit::mongodb::{ReplicaSet, VERSION, doc};
use serde_json::json;

use crate::checks::*;

const OLD: &str = "7.0.34";

async fn wait_versions(db: &ReplicaSet<'_>, server: &str, features: &str) {
    wait_all_answer(db, doc! {"buildInfo": 1}, "/version", json!(server)).await;
    let ask = doc! {"getParameter": 1, "featureCompatibilityVersion": 1};
    wait_all_answer(db, ask, "/featureCompatibilityVersion", json!({"version": features})).await;
    assert_eq!(db.status().await.unwrap()["version"], server);
}

/// Rolls out a version that has no image, and takes it back.
async fn abort_a_rollout(db: &ReplicaSet<'_>) {
    let (before, primary) = (db.incarnations().await, db.primary().await);
    db.edit(json!({"version": "7.0.99"})).await;
    let said = db.wait_said("Stalled", "7.0.99").await;
    assert_eq!(db.status().await.unwrap()["version"], OLD);
    db.change(json!({"version": OLD})).await;

    let after = db.incarnations().await;
    let touched: Vec<_> = after.iter().filter(|member| !before.contains(member)).map(|member| &member.0).collect();
    let [canary] = touched[..] else { panic!("{touched:?} were restarted") };
    assert!(*canary != primary.name && said.contains(canary), "{canary} was restarted; {said}");
    assert_eq!(db.primary().await.name, primary.name);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_aborted_rollout_costs_one_member_and_an_upgrade_goes_one_major_at_a_time() {
    let lab = Lab::shared("versions").await;
    let db = ReplicaSet::create(&lab, "db", json!({"version": OLD})).await;
    let recording = db.record().await;
    wait_versions(&db, OLD, "7.0").await;

    assert_refused(&db, json!({"version": "9.0.0"}), "VersionChangeRefused", json!({"version": OLD})).await;
    abort_a_rollout(&db).await;

    db.change(json!({"version": VERSION})).await;
    db.wait_said("Degraded", "FeatureVersionBehind").await;
    wait_versions(&db, VERSION, "7.0").await;

    let upgraded = db.incarnations().await;
    db.change(json!({"featureCompatibilityVersion": "8.0"})).await;
    wait_versions(&db, VERSION, "8.0").await;
    db.wait_cleared("Degraded").await;
    assert_eq!(db.incarnations().await, upgraded);

    let downgrade = json!({"version": OLD, "featureCompatibilityVersion": null});
    assert_refused(&db, downgrade, "VersionChangeRefused", json!({"version": VERSION})).await;
    recording.finish(&db).await.assert_safe();
    db.wait_in_step().await;
}
