//! The verbs for whoever is on call, around one edit that grows the volumes and changes a setting.

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::mongodb::{ReplicaSet, VERSION, community, volume_of};
use holdfast_testkit::{Incarnation, Lab, holds_for};
use serde_json::{Value, json};

use crate::checks::*;

async fn check_status(db: &ReplicaSet<'_>) {
    let seen: Value = serde_json::from_str(&db.lab.holdfast(&["status", "db", "-o", "json"]).await.success()).unwrap();
    let heading = json!([seen["kind"], seen["phase"], seen["version"], seen["primary"], seen["step"], seen["errors"]]);
    assert_eq!(heading, json!(["MongoDBCommunity", "Running", VERSION, db.primary().await.name, null, []]));
    let members = seen["members"].as_array().unwrap();
    assert_eq!(members.iter().filter(|it| it["ready"] == true && it["live"] == true).count(), 3, "{seen}");
}

/// The members that `plan` would restart, in order.
async fn planned_restarts(db: &ReplicaSet<'_>, manifest: &Value) -> Vec<String> {
    let printed = db.lab.holdfast_with_input(&["plan", "-o", "json", "-f", "-"], &manifest.to_string()).await.success();
    let plan: Value = serde_json::from_str(&printed).unwrap();
    let steps = plan["items"][0]["steps"].as_array().unwrap();
    assert!(steps.iter().any(|step| step["action"] == "GrowVolume"), "{plan}");
    let restarts = steps.iter().filter(|step| step["action"] == "Restart");
    restarts.map(|step| step["members"][0].as_str().unwrap().to_owned()).collect()
}

/// Checks that every pod is new, and returns their names, oldest first.
async fn replaced(db: &ReplicaSet<'_>, before: &[Incarnation]) -> Vec<String> {
    let mut members = db.members().await.unwrap();
    assert!(members.iter().all(|member| before.iter().all(|old| old.1 != member.uid)), "a pod was not replaced");
    members.sort_by_key(|member| member.pod.metadata.creation_timestamp.clone());
    members.into_iter().map(|member| member.name).collect()
}

async fn roll_out_after_a_pause(db: &ReplicaSet<'_>) {
    let (lab, before, primary) = (db.lab, db.incarnations().await, db.primary().await);
    let setting = json!({"additionalMongodConfig": {"operationProfiling.slowOpThresholdMs": 300}});
    let manifest = community("db", both(volume_of("2Gi"), setting));
    let planned = planned_restarts(db, &manifest).await;
    assert_eq!((planned.len(), planned.last()), (3, Some(&primary.name)), "{planned:?}");

    lab.holdfast(&["pause", "db"]).await.success();
    lab.apply(&manifest.to_string()).await;
    assert!(lab.holdfast(&["restart", "db"]).await.failure().contains("resume mdbc/db"));
    holds_for(Duration::from_secs(5), "a paused set is left alone", async || {
        ensure!(db.incarnations().await == before);
        Ok(())
    })
    .await;
    lab.holdfast(&["resume", "db"]).await.success();
    wait_slow_threshold(db, 300).await;
    db.wait_running().await;
    assert_eq!(replaced(db, &before).await, planned);
    for name in planned {
        let claim = lab.object("pvc", &format!("data-volume-{name}")).await.unwrap();
        assert_eq!(claim["status"]["capacity"]["storage"], "2Gi");
    }
    let sizes =
        "-ojsonpath={.spec.volumeClaimTemplates[?(@.metadata.name=='data-volume')].spec.resources.requests.storage}";
    assert_eq!(lab.kubectl(&["get", "statefulset", "db", sizes]).await.success(), "2Gi");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn plan_pause_switchover_restart_and_rebuild() {
    let lab = Lab::shared("verbs").await;
    let db = ReplicaSet::create(&lab, "db", json!({})).await;
    let recording = db.record().await;
    check_status(&db).await;

    let next = db.secondaries().await.remove(1).name;
    assert!(lab.holdfast(&["switchover", "db", "--to", "7"]).await.failure().contains("there is no member"));
    lab.holdfast(&["switchover", "db", "--to", &next]).await.success();
    recording.wait_for_write("a write on the successor", |ack| ack.term.0.starts_with(&format!("{next}."))).await;
    db.wait_running().await;

    roll_out_after_a_pause(&db).await;

    let (before, primary) = (db.incarnations().await, db.primary().await);
    lab.holdfast(&["restart", "db"]).await.success();
    db.wait_running().await;
    assert_eq!(replaced(&db, &before).await.last(), Some(&primary.name));

    assert!(lab.holdfast(&["rebuild", &db.primary().await.name]).await.failure().contains("is the primary"));
    let (member, stray) = (db.secondaries().await.remove(0).name, "/data/stray");
    lab.kubectl(&["exec", &member, "--", "touch", stray]).await.success();
    lab.holdfast(&["rebuild", &member]).await.success();
    assert!(lab.kubectl(&["exec", &member, "--", "ls", stray]).await.failure().contains("No such file"));
    db.wait_running().await;
    recording.finish(&db).await.assert_safe();
    db.wait_in_step().await;
}
