//! The Application Database, with Ops Manager played by its stand-in.

use anyhow::ensure;
use holdfast_testkit::backups::{Bucket, backed_up, order, outcome};
use holdfast_testkit::mongodb::OpsManager;
use holdfast_testkit::{Lab, OPERATOR_NAMESPACE, run, wait_for};
use serde_json::{Value, json};

use crate::postgres::wait_deleted;

const PHASES: [&str; 3] = ["Running", "Running", "Disabled"];

async fn apply(lab: &Lab) -> OpsManager<'_> {
    let om = OpsManager::prepare(lab, "om").await;
    lab.apply(&backed_up(om.manifest(&json!({"backup": {"enabled": false}})), &[])).await;
    om
}

async fn keys(om: &OpsManager<'_>) -> (Value, String) {
    (om.lab.object("secret", "om-gen-key").await.unwrap()["data"].take(), om.api_key().await.unwrap())
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn its_keys_come_back_with_its_database_from_the_bucket_alone() {
    let lab = Lab::shared("om-saved").await;
    let (bucket, encrypted) = (Bucket::start(&lab).await, json!({"encryption": {"secretName": "backup-key"}}));
    bucket.apply_policy(&lab, json!({})).await;
    let om = apply(&lab).await;
    assert_eq!(om.wait_condition("BackedUp", "False").await["reason"], "EncryptionRequired");
    bucket.apply_policy(&lab, encrypted.clone()).await;
    om.wait_phases(PHASES).await;
    let saved = keys(&om).await;
    wait_for("the agents to be given the API key", async || {
        let bundle: Value = serde_json::from_str(&lab.secret_text("om-db-bundle", "bundle.json").await?)?;
        ensure!(bundle["backups"]["secrets"]["privateKey"].is_string());
        let members = om.database.members().await?;
        ensure!(members.iter().all(|member| bundle["digest"] == member.report.bundle), "not all have the bundle");
        Ok(())
    })
    .await;
    let backup = outcome(&order(&lab, "now", "MongoDBOpsManager", "om").await).await;
    assert_eq!(backup["phase"], "Succeeded", "{backup}");
    wait_deleted(&lab).await;
    run(&["kubectl", "--namespace", OPERATOR_NAMESPACE, "delete", "secret", "om-saved-om-admin-key"], "")
        .await
        .success();

    // The stand-in starts only with the database's gen.key, and nobody could make a first user without this Secret.
    let again = lab.neighbour("om-saved-again").await;
    bucket.apply_policy(&again, encrypted).await;
    let om = apply(&again).await;
    again.kubectl(&["delete", "secret", "ops-manager-admin"]).await.success();
    om.wait_phases(PHASES).await;
    assert_eq!(keys(&om).await, saved);
    om.wait_condition("BackedUp", "True").await;
    let pods = again.kubectl(&["get", "pods", "--output=json"]).await.success();
    assert!(!pods.contains(saved.1.split_once(':').unwrap().1), "a pod shows the API key");
}
