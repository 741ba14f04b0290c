//! Manifests that the API server or the operator will not act on.

use anyhow::ensure;
use holdfast_testkit::postgres::{Database, manifest};
use holdfast_testkit::wait_for;
use serde_json::{Value, json};

use crate::harness::*;

fn size(size: &str) -> Value {
    json!({"storage": {"resources": {"requests": {"storage": size}}}})
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn the_api_server_refuses_what_it_can_tell_by_itself() {
    let (lab, _operator) = start("schema").await;
    Database::apply(&lab, "db", json!({})).await;
    for (spec, words) in [
        (json!({"version": null}), "spec.version"),
        (json!({"replicas": 0}), "spec.replicas"),
        (json!({"replics": 3}), "unknown field"),
        (json!({"deletionPolicy": "Shred"}), "WipeOut"),
        (json!({"storageType": "Ephemeral"}), "cannot change"),
        (json!({"clientAuthMode": "cert"}), "cert needs TLS"),
        (json!({"halted": true, "deletionPolicy": "DoNotTerminate"}), "forbids halting"),
        (json!({"replicas": 1, "streamingMode": "Synchronous"}), "more standbys than there are"),
    ] {
        let said = lab.try_apply(&manifest("db", spec.clone()).to_string()).await.failure();
        assert!(said.contains(words), "{spec}: {said}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn bad_objects_say_what_is_wrong_and_do_not_stop_a_good_one() {
    let (lab, _operator) = start("bad").await;
    let service = json!([{"alias": "primary", "spec": {"type": "NodePort", "ports": [{"port": 5432, "nodePort": 1}]}}]);
    let cases = [
        ("version", json!({"version": "banana"}), "InvalidSpec", "spec.version"),
        (
            "shape",
            json!({"podTemplate": {"spec": {"containers": "many"}}}),
            "InvalidSpec",
            "spec.podTemplate.spec.containers",
        ),
        ("port", json!({"serviceTemplates": service}), "RequestRefused", "nodePort"),
    ];
    for (name, spec, ..) in &cases {
        Database::apply(&lab, name, spec.clone()).await;
    }
    let good = create(&lab, "good", json!({"arbiter": {"nodeSelector": {"a": "b"}}})).await;
    assert!(wait_reason(&good, "FieldsIgnored", "FieldsIgnored").await.contains("spec.arbiter"));
    lab.kubectl(&["annotate", "pg", "good", "holdfast.dev/pasued=true"]).await.success();
    good.wait_said("FieldsIgnored", "metadata.annotations[holdfast.dev/pasued]").await;
    for (name, _, reason, words) in cases {
        let message = wait_reason(&Database::named(&lab, name), "Stalled", reason).await;
        assert!(message.contains(words), "{name}: {message}");
    }
    let mended = Database::named(&lab, "version");
    mended.edit(json!({"version": "17.4"})).await;
    settle(&mended).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_harmful_change_is_refused_while_running_halted_or_deleted() {
    let (lab, operator) = start("harmful").await;
    let original = json!({"version": "17.4", "storage": size("1Gi")["storage"]});
    let harmful = [
        (json!({"version": "16.8"}), "VersionChangeRefused"),
        (json!({"version": "17.4-bookworm"}), "VersionChangeRefused"),
        (size("500Mi"), "VolumeShrinkRefused"),
    ];
    let db = create(&lab, "db", json!({"deletionPolicy": "Halt"})).await;
    let audit = lab.audit();
    for (edit, reason) in &harmful {
        db.edit(edit.clone()).await;
        wait_reason(&db, "Stalled", reason).await;
        assert_eq!(db.get().await.unwrap()["status"]["phase"], "Ready");
        db.edit(original.clone()).await;
        settle(&db).await;
    }
    let writes = operator.writes(&audit);
    assert!(writes.iter().all(|write| write.contains("postgreses/status") || write.contains("events")), "{writes:?}");

    db.edit(json!({"halted": true})).await;
    db.wait_condition("Halted", "True").await;
    db.edit(json!({"halted": false, "version": "18.3"})).await;
    wait_reason(&db, "Stalled", "VersionChangeRefused").await;
    delete(&db).await;

    // Under the default policy too, deleting a manifest that was never accepted leaves the kept claims.
    lab.put_secret("renamed", json!({"username": "root", "password": "x"})).await;
    lab.put_secret("broken", json!({"tls.crt": "x"})).await;
    let mistaken = [
        (json!({"storageType": "Ephemeral"}), "StorageTypeRefused"),
        (json!({"authSecret": {"name": "renamed"}}), "UsernameChangeRefused"),
        (json!({"authSecret": {"name": "broken"}}), "InvalidSecret"),
        (json!({"tls": {"certificates": [{"alias": "server", "secretName": "broken"}]}}), "InvalidCertificate"),
    ];
    for (spec, reason) in harmful.into_iter().chain(mistaken) {
        let plan =
            lab.holdfast_with_input(&["plan", "-f", "-"], &manifest("db", spec.clone()).to_string()).await.failure();
        let db = Database::apply(&lab, "db", spec).await;
        assert!(plan.contains(&wait_reason(&db, "Stalled", reason).await), "{plan}");
        delete(&db).await;
    }
    wait_names(&lab, "persistentvolumeclaims,pods", &["data-db-0", "data-db-1", "data-db-2"]).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_slip_on_the_command_line_is_named() {
    let (lab, _operator) = start("slips").await;
    let slipped = |patch: Value| {
        let mut object = manifest("db", json!({}));
        json_patch::merge(&mut object, &patch);
        object.to_string()
    };
    let plan = ["plan", "-f", "-"];
    let said = lab.holdfast_with_input(&plan, &slipped(json!({"kind": "PostgreSQL"}))).await.failure();
    assert!(said.contains(r#""PostgreSQL" is not served; write Postgres"#), "{said}");
    let said = lab.holdfast_with_input(&plan, &slipped(json!({"metadata": {"namespace": "shpo"}}))).await.success();
    assert!(said.contains(r#"namespaces "shpo" not found"#), "{said}");
    assert!(lab.holdfast(&["status", "shop/db"]).await.failure().contains("write db alone"));

    let db = Database::apply(&lab, "db", json!({"version": "banana"})).await;
    wait_reason(&db, "Stalled", "InvalidSpec").await;
    assert!(lab.holdfast(&["restart", "db"]).await.failure().contains("until its manifest is accepted"));
    assert!(!db.get().await.unwrap()["metadata"].to_string().contains("holdfast.dev/restart"));
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_version_that_never_ran_can_be_corrected() {
    let (lab, _operator) = start("typo").await;
    let db = Database::apply(&lab, "db", json!({"replicas": 1, "version": "71.4"})).await;
    wait_names(&lab, "pods", &["db-0"]).await;
    db.edit(json!({"version": "17.4"})).await;
    wait_for("a pod of the corrected version", async || {
        let image = lab.object("pod", "db-0").await?["spec"]["containers"][0]["image"].take();
        ensure!(image == "docker.io/library/postgres:17.4-alpine", "{image}");
        Ok(())
    })
    .await;
}
