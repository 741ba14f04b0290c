//! Halting, and every deletion policy.

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::wait_for;
use serde_json::json;

use crate::harness::*;

const RUNNING: &str = "pods,statefulsets,services,poddisruptionbudgets";

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn each_policy_keeps_what_it_promises() {
    let (lab, _operator) = start("policies").await;
    lab.put_secret("users-own", json!({"password": "secret"})).await;
    for (name, spec) in [
        ("halt", json!({"deletionPolicy": "Halt", "sslMode": "disable"})),
        ("unset", json!({})),
        ("delete", json!({"deletionPolicy": "Delete", "sslMode": "disable"})),
        ("wipe", json!({"deletionPolicy": "WipeOut", "tls": {}})),
        ("wipe-own", json!({"deletionPolicy": "WipeOut", "authSecret": {"name": "users-own"}})),
    ] {
        let mut spec = spec;
        spec["replicas"] = 2.into();
        delete(&create(&lab, name, spec).await).await;
    }
    wait_names(&lab, &format!("{RUNNING},leases"), &[]).await;
    wait_names(&lab, "persistentvolumeclaims", &["data-halt-0", "data-halt-1", "data-unset-0", "data-unset-1"]).await;
    let unset = ["unset-auth", "unset-bundle", "unset-ca", "unset-client-cert", "unset-server-cert"];
    wait_names(&lab, "secrets", &[&["delete-auth", "halt-auth", "halt-bundle"], &unset[..], &["users-own"]].concat())
        .await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn halting_keeps_the_data_whatever_the_policy_and_applying_again_resumes() {
    let (lab, mut operator) = start("halting").await;
    let spec = json!({"replicas": 1, "deletionPolicy": "WipeOut"});
    let db = create(&lab, "db", spec.clone()).await;
    let kept = async || {
        let bundle = bundle(&db).await.unwrap();
        (bundle.password, bundle.peer_key, lab.object("pvc", "data-db-0").await.unwrap()["metadata"]["uid"].take())
    };
    let before = kept().await;
    db.edit(json!({"halted": true})).await;
    db.wait_condition("Halted", "True").await;
    wait_names(&lab, RUNNING, &[]).await;
    assert_eq!(db.get().await.unwrap()["status"]["phase"], "Halted");
    let audit = lab.audit();
    operator.restart();
    operator.assert_silent(&audit).await;

    delete(&db).await;
    create(&lab, "db", spec).await;
    assert_eq!(kept().await, before);
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn do_not_terminate_holds_at_admission_and_behind_it() {
    let (lab, mut operator) = start("protected").await;
    let db = create(&lab, "db", json!({"replicas": 1, "deletionPolicy": "DoNotTerminate"})).await;
    let pods = pod_uids(&db).await;
    wait_for("the admission policy", async || {
        let output = lab.kubectl(&["delete", "postgres", "db", "--dry-run=server"]).await;
        ensure!(output.stderr.contains("DoNotTerminate"), "{output}");
        Ok(())
    })
    .await;

    // To the operator, this is a deletion that no admission policy stopped.
    operator.stop();
    db.edit(json!({"deletionPolicy": "Halt"})).await;
    lab.kubectl(&["delete", "postgres", "db", "--wait=false"]).await.success();
    db.edit(json!({"deletionPolicy": "DoNotTerminate"})).await;
    operator.restart();
    wait_reason(&db, "Stalled", "DeletionRefused").await;
    assert_eq!(pod_uids(&db).await, pods);
    db.edit(json!({"deletionPolicy": "Delete"})).await;
    wait_names(&lab, "postgreses,pods,persistentvolumeclaims", &[]).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn an_orphaning_deletion_leaves_the_members_for_the_next_manifest() {
    let (lab, mut operator) = start("orphans").await;
    let db = create(&lab, "db", json!({})).await;
    let pods = pod_uids(&db).await;
    // The garbage collector removes its own finalizer first, which leaves the operator the least to go by.
    operator.stop();
    lab.kubectl(&["delete", "postgres", "db", "--cascade=orphan", "--wait=false"]).await.success();
    wait_for("the garbage collector", async || {
        ensure!(db.get().await?["metadata"]["finalizers"] == json!(["holdfast.dev/database"]));
        Ok(())
    })
    .await;
    operator.restart();
    wait_names(&lab, "postgreses", &[]).await;
    let db = create(&lab, "db", json!({"deletionPolicy": "Delete"})).await;
    assert_eq!(pod_uids(&db).await, pods);
    delete(&db).await;
    wait_names(&lab, &format!("{RUNNING},persistentvolumeclaims"), &[]).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn claims_outlast_the_last_pod_and_an_invalid_spec_can_be_deleted() {
    let (lab, _operator) = start("order").await;
    let db = create(&lab, "db", json!({"replicas": 1, "deletionPolicy": "Delete"})).await;
    let hold = async |finalizers: &str| {
        let patch = format!(r#"{{"metadata": {{"finalizers": {finalizers}}}}}"#);
        lab.kubectl(&["patch", "pod", "db-0", "--type=merge", "-p", &patch]).await.success();
    };
    hold(r#"["example.com/slow"]"#).await;
    db.edit(json!({"version": "banana"})).await;
    lab.kubectl(&["delete", "postgres", "db", "--wait=false"]).await.success();
    assert!(wait_reason(&Database::named(&lab, "db"), "Reconciling", "Deleting").await.contains("db"));
    assert!(lab.object("pvc", "data-db-0").await.unwrap()["metadata"]["deletionTimestamp"].is_null());
    hold("null").await;
    wait_names(&lab, "postgreses,persistentvolumeclaims", &[]).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn halting_waits_while_the_database_is_paused() {
    let (lab, _operator) = start("paused").await;
    let db = create(&lab, "db", json!({"replicas": 1})).await;
    let pods = pod_uids(&db).await;
    lab.holdfast(&["pause", "db"]).await.success();
    db.edit(json!({"halted": true})).await;
    db.wait_condition("Paused", "True").await;
    assert_eq!(pod_uids(&db).await, pods);
    lab.holdfast(&["resume", "db"]).await.success();
    db.wait_condition("Halted", "True").await;
}
