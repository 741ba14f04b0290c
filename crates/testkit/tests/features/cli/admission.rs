use holdfast_testkit::postgres::{Database, manifest};
use holdfast_testkit::{Lab, run, wait_for};
use serde_json::json;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_api_server_and_check_refuse_the_same_mistakes() {
    let lab = Lab::shared("cli-rules").await;
    let binary = Lab::holdfast_binary();
    for (name, spec, field) in [
        ("db", json!({"replicas": 10}), "spec.replicas"),
        ("db", json!({"replica": 3}), "spec.replica"),
        ("db", json!({"version": null}), "spec.version"),
        ("db", json!({"storage": null}), "spec.storage"),
        ("db", json!({"storageType": "Ephemeral", "deletionPolicy": "Halt"}), "spec.deletionPolicy"),
        ("db", json!({"storageType": "Ephemeral", "halted": true}), "spec.halted"),
        ("db", json!({"deletionPolicy": "DoNotTerminate", "halted": true}), "spec.halted"),
        ("db", json!({"sslMode": "require"}), "spec.sslMode"),
        ("db", json!({"sslMode": "disable", "tls": {}}), "spec.sslMode"),
        ("db", json!({"clientAuthMode": "cert"}), "spec.clientAuthMode"),
        ("db", json!({"synchronousReplicationConfig": {}}), "spec.synchronousReplicationConfig"),
        ("db", json!({"streamingMode": "Synchronous", "replicas": 1}), "spec.replicas"),
        ("1st", json!({}), "metadata.name"),
    ] {
        let text = manifest(name, spec).to_string();
        for verdict in [lab.try_apply(&text).await, run(&[&binary, "check", "-f", "-"], &text).await] {
            let refusal = verdict.failure();
            assert!(refusal.contains(field), "{text}: {refusal}");
        }
    }
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn admission_guards_a_stored_database() {
    let lab = Lab::shared("cli-guards").await;
    // The operator refuses this version, so no pod is started.
    let database = Database::apply(&lab, "db", json!({"version": "0", "deletionPolicy": "DoNotTerminate"})).await;
    let ephemeral = r#"{"spec": {"storageType": "Ephemeral"}}"#;
    let refusal = lab.kubectl(&["patch", "pg", "db", "--type=merge", "--patch", ephemeral]).await.failure();
    assert!(refusal.contains("spec.storageType") && refusal.contains("cannot change"), "{refusal}");
    database.edit(json!({"storageType": "Durable"})).await;

    wait_for("the deletion to be refused", async || {
        let attempt = lab.kubectl(&["delete", "pg", "db", "--dry-run=server"]).await;
        anyhow::ensure!(attempt.stderr.contains("spec.deletionPolicy is DoNotTerminate"), "{attempt}");
        Ok(())
    })
    .await;
    database.edit(json!({"deletionPolicy": "Delete"})).await;
    lab.kubectl(&["delete", "pg", "db"]).await.success();
}
