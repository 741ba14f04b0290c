//! What only the Application Database of a `MongoDBOpsManager` has. The application itself does not run here.

use anyhow::ensure;
use holdfast_testkit::mongodb::{ReplicaSet, doc, run_command};
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::checks::*;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn separate_volumes_a_disabled_member_and_a_new_password() {
    let lab = Lab::shared("appdb").await;
    let volumes = json!({"data": {"storage": "1Gi"}, "journal": {"storage": "600Mi"}, "logs": {"storage": "100Mi"}});
    let spec = json!({"podSpec": {"persistence": {"multiple": volumes}}});
    let db = ReplicaSet::apply_application_database(&lab, "om", spec).await;
    db.wait_running().await;
    let recording = db.record().await;

    let configuration = db.configuration().await;
    assert_eq!(configuration["_id"], "om-db");
    assert_eq!(members_of(&configuration)[0]["host"], "om-db-0.om-db-svc.appdb.svc.cluster.local:27017");
    for (volume, wanted) in volumes.as_object().unwrap() {
        let claim = lab.object("pvc", &format!("{volume}-om-db-0")).await.unwrap();
        assert_eq!(claim["status"]["capacity"], *wanted);
    }
    assert!(lab.kubectl(&["exec", "om-db-0", "--", "find", "/journal"]).await.success().contains("WiredTigerLog"));

    let member = db.secondaries().await.remove(0);
    let disabled = |disabled| json!({"automationConfig": {"processes": [{"name": member.name, "disabled": disabled}]}});
    db.edit(json!({"applicationDatabase": disabled(true)})).await;
    wait_for("the disabled member's server to stop", async || {
        ensure!(lab.processes(&member.name, "^([^ ]*/)?mongod ").await.is_empty());
        Ok(())
    })
    .await;
    recording.wait_for_write("a write without it", |_| true).await;
    db.change(disabled(false)).await;
    recording.finish(&db).await.assert_safe();
    db.wait_in_step().await;

    lab.put_secret("chosen", json!({"word": "chosen-by-hand"})).await;
    db.change(json!({"passwordSecretKeyRef": {"name": "chosen", "key": "word"}})).await;
    wait_for("a login with the chosen password", async || {
        ensure!(db.connection_string().await?.starts_with("mongodb://mongodb-ops-manager:chosen-by-hand@"));
        run_command(&db.connect().await?, "admin", doc! {"listDatabases": 1}).await
    })
    .await;
}
