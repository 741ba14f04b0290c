//! Edits that work.

use anyhow::ensure;
use holdfast_testkit::{Lab, wait_for};
use serde_json::{Value, json};

use crate::subject::{Subject, both, memory, settings, size};

fn secret(name: &str, content: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": content})
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn settings_volumes_the_password_and_tls_change_with_no_restart() {
    let lab = Lab::shared("no-restart").await;
    let user_conf = |text: &str| secret("settings", json!({"user.conf": text}));
    let password = |text: &str| secret("login", json!({"username": "postgres", "password": text}));
    lab.apply(&user_conf("work_mem = 5MB").to_string()).await;
    lab.apply(&password("first").to_string()).await;
    let spec = json!({"configuration": {"secretName": "settings"}, "authSecret": {"name": "login"}});
    let (mut db, recording) = Subject::start(&lab, spec).await;
    let before = db.incarnations().await;
    assert_eq!(db.change(json!({})).await, "");

    assert_eq!(db.roll_out(&user_conf("work_mem = 6MB")).await, "Reload 2, Reload 1, Reload 0");
    assert_eq!(db.ask_all("show work_mem").await, ["6MB"; 3]);

    assert_eq!(db.change(size("2Gi")).await, "GrowVolume 012, DeleteStatefulSet, CreateStatefulSet 012");
    assert_eq!(
        db.change(both(size("3Gi"), settings("work_mem = 7MB"))).await,
        "GrowVolume 012, Reload 2, DeleteStatefulSet, CreateStatefulSet 012, Reload 1, Reload 0"
    );
    assert_eq!(db.ask_all("show work_mem").await, ["7MB"; 3]);
    let capacities = lab.kubectl(&["get", "pvc", "-o", "jsonpath={.items[*].status.capacity.storage}"]).await;
    assert_eq!(capacities.success(), "3Gi 3Gi 3Gi");

    let printed = db.plan(&password("second"), "text").await.success();
    assert!(printed.contains("password changes") && !printed.contains("second"), "{printed}");
    assert_eq!(db.roll_out(&password("second")).await, "");
    wait_for("the new password to work", async || db.sql_via("db", "select 1").await).await;
    let refusal = db.psql("host=db user=postgres", "first", "select 1").await.failure();
    assert!(refusal.contains("password authentication failed"), "{refusal}");

    assert_eq!(db.change(json!({"tls": {}, "sslMode": "require"})).await, "Reload 2, Reload 1, Reload 0");
    let encrypted = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
    assert_eq!(wait_for("a session over TLS", async || db.sql_via("db", encrypted).await).await, "t");
    db.psql("host=db user=postgres sslmode=disable", "second", "select 1").await.failure();

    assert_eq!(db.incarnations().await, before);
    recording.finish(&db).await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn resources_settings_and_versions_restart_standbys_first_with_one_switchover() {
    let lab = Lab::shared("restarts").await;
    let (mut db, recording) = Subject::start(&lab, json!({})).await;
    let (from_0, from_1) =
        ("Restart 2, Restart 1, Switchover 01, Restart 0", "Restart 2, Restart 0, Switchover 10, Restart 1");

    assert_eq!(db.change(memory("160Mi")).await, from_0);
    let requests = "jsonpath={.items[*].spec.containers[0].resources.requests.memory}";
    assert_eq!(lab.kubectl(&["get", "pods", "-o", requests]).await.success(), "160Mi 160Mi 160Mi");

    assert_eq!(db.change(settings("max_connections = 150")).await, from_1);
    assert_eq!(db.ask_all("show max_connections").await, ["150"; 3]);

    assert_eq!(db.change(json!({"version": "17.5"})).await, from_0);
    assert_eq!(db.ask_all("show server_version_num").await, ["170005"; 3]);

    let writes = recording.finish(&db).await;
    writes.assert_safe();
    assert_eq!(writes.terms().len(), 4, "one switchover for each change: {:#?}", writes.terms());
}

/// A standby cannot run with less than its primary has, so standbys first is not enough.
#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn max_connections_can_be_lowered() {
    let lab = Lab::shared("lower-limit").await;
    let (db, recording) = Subject::start(&lab, json!({})).await;
    db.edit(settings("max_connections = 50")).await;
    wait_for("every member to have the lower limit", async || {
        for member in db.members().await? {
            let limit = member.sql("show max_connections").await?;
            ensure!(limit == "50", "{} has {limit}", member.name);
        }
        Ok(())
    })
    .await;
    db.wait_ready().await;
    let steps = db.steps().await;
    assert_eq!(steps.iter().filter(|(action, _)| action == "Switchover").count(), 1, "{steps:#?}");
    recording.finish(&db).await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn scaling_in_keeps_the_claims_and_scaling_out_uses_them_again() {
    let lab = Lab::shared("scale").await;
    let (mut db, recording) = Subject::start(&lab, json!({"replicas": 2})).await;
    let retired = async || lab.kubectl(&["get", "pvc", "-l", "holdfast.dev/retired", "-o", "name"]).await.success();

    assert_eq!(db.change(json!({"replicas": 4})).await, "AddMember 23");
    lab.holdfast(&["switchover", "db", "--to", "3"]).await.success();
    db.wait_ready().await;
    assert_eq!(db.change(json!({"replicas": 2})).await, "Switchover 30, RemoveMember 23");
    assert_eq!(retired().await, "persistentvolumeclaim/data-db-2\npersistentvolumeclaim/data-db-3");
    assert_eq!(db.primary().await.report.members, [0, 1].into());

    assert_eq!(db.change(json!({"replicas": 3})).await, "AddMember 2");
    assert_eq!(retired().await, "persistentvolumeclaim/data-db-3");
    recording.finish(&db).await.assert_safe();

    let alone = json!({"replicas": 1, "streamingMode": "Asynchronous"});
    assert_eq!(db.change(alone).await, "Reload 0, RemoveMember 12");
    let rows = db.sql("select count(*) from recorded_writes").await;
    assert_eq!(db.change(memory("160Mi")).await, "Restart 0");
    assert_eq!(db.sql("select count(*) from recorded_writes").await, rows);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_primary_leaves_a_cordoned_node_and_the_drain_finishes() {
    let lab = Lab::exclusive("drain").await;
    let (db, recording) = Subject::start(&lab, json!({})).await;
    let (old, earlier) = (db.primary().await, db.steps().await.len());
    lab.cordon(&old.node).await;
    assert_ne!(db.wait_new_primary(&old.name).await.node, old.node);
    db.wait_ready().await;
    let steps = db.steps().await;
    assert!(steps.len() == earlier + 1 && steps[earlier].1.contains("cordoned"), "{steps:#?}");

    let ours = "--pod-selector=holdfast.dev/database=db";
    lab.kubectl(&["drain", &old.node, ours, "--delete-emptydir-data", "--timeout=180s"]).await.success();
    db.wait_ready().await;
    assert_ne!(db.pod(&old.name).await.node, old.node);
    recording.finish(&db).await.assert_safe();
}
