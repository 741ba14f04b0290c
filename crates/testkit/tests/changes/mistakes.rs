//! Edits that fail, are refused or are taken back.

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::{Lab, holds_for, wait_for};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::ResourceExt;
use kube::api::PostParams;
use serde_json::json;

use crate::subject::{Subject, both, memory, settings, size};

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_bad_image_costs_one_standby_and_a_deleted_primary_returns_on_the_last_good_revision() {
    let lab = Lab::shared("bad-image").await;
    let (db, recording) = Subject::start(&lab, json!({})).await;
    let (before, old) = (db.incarnations().await, db.primary().await);

    lab.apply(&db.edited(json!({"version": "17.99"})).to_string()).await;
    let said = db.wait_stalled("postgres:17.99").await;
    assert!(said.contains("db-2"), "{said}");
    recording.wait_for_write("a write while the rollout is stuck", |_| true).await;
    assert_eq!(db.incarnations().await[..2], before[..2]);

    lab.delete_pod(&old.name).await;
    let new = wait_for("the primary's pod to be back in service", async || {
        let member = db.member(&old.name).await?;
        ensure!(member.uid != old.uid && member.ready, "it is not");
        Ok(member)
    })
    .await;
    assert_eq!(new.pod.labels()["holdfast.dev/revision"], old.pod.labels()["holdfast.dev/revision"]);
    assert_eq!(new.sql("show server_version_num").await.unwrap(), "170004");
    recording.wait_for_write("a write after the deletion", |_| true).await;

    db.wait_stalled("postgres:17.99").await;
    assert_eq!(db.roll_out(&db.manifest).await, "Restart 2");
    assert_eq!(db.pod("db-1").await.uid, before[1].1);
    recording.finish(&db).await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_bad_setting_shows_the_servers_message_and_a_revert_recovers() {
    let lab = Lab::shared("bad-setting").await;
    let (db, recording) = Subject::start(&lab, settings("work_mem = 5MB")).await;
    let before = db.incarnations().await;

    lab.apply(&db.edited(settings("work_mem = lots")).to_string()).await;
    let said = db.wait_stalled(r#"invalid value for parameter "work_mem": "lots""#).await;
    assert!(said.contains("db-2: postgres: invalid value") && said.contains("spec.configuration"), "{said}");
    assert_eq!(db.ask_all("show work_mem").await, ["5MB"; 3]);
    assert_eq!(db.roll_out(&db.manifest).await, "Reload 2");
    assert_eq!(db.incarnations().await, before);

    lab.apply(&db.edited(settings("shared_preload_libraries = 'absent'")).to_string()).await;
    db.wait_stalled(r#"could not access file "absent""#).await;
    recording.wait_for_write("a write while the rollout is stuck", |_| true).await;
    assert_eq!(db.roll_out(&db.manifest).await, "Restart 2");
    assert_eq!(db.incarnations().await[..2], before[..2]);
    recording.finish(&db).await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn changes_that_would_harm_the_data_are_refused_and_the_database_keeps_serving() {
    let lab = Lab::shared("refusals").await;
    let (db, recording) = Subject::start(&lab, json!({"replicas": 2, "storage": {"storageClassName": "fixed"}})).await;
    let before = db.incarnations().await;
    for (edit, words) in [
        (json!({"version": "16.8"}), "major"),
        (json!({"version": "17.4-bookworm"}), "another operating system"),
        (size("500Mi"), "cannot shrink"),
        (size("2Gi"), "allowVolumeExpansion"),
    ] {
        let edited = db.edited(edit);
        let printed = db.plan(&edited, "text").await.failure();
        assert!(printed.contains("refused: ") && printed.contains(words), "{printed}");
        lab.apply(&edited.to_string()).await;
        db.wait_stalled(words).await;
        recording.wait_for_write("a write after the refusal", |_| true).await;
        lab.apply(&db.manifest.to_string()).await;
        db.wait_ready().await;
    }
    assert_eq!(db.incarnations().await, before);
    recording.finish(&db).await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn aborting_after_two_of_five_members_never_restarts_the_other_three() {
    let lab = Lab::shared("abort").await;
    let (db, recording) = Subject::start(&lab, json!({"replicas": 5})).await;
    let (before, earlier) = (db.incarnations().await, db.steps().await.len());

    // The finalizer holds the rollout at its second member, however slow this test is.
    let finalizers = async |list: &str| {
        let patch = format!(r#"{{"metadata": {{"finalizers": {list}}}}}"#);
        lab.kubectl(&["patch", "pod", "db-3", "--type=merge", "-p", &patch]).await.success();
    };
    finalizers(r#"["example.com/hold"]"#).await;
    lab.apply(&db.edited(memory("160Mi")).to_string()).await;
    db.wait_steps(earlier + 2).await;
    lab.holdfast(&["pause", "db"]).await.success();
    db.wait_condition("Paused", "True").await;
    finalizers("null").await;
    wait_for("the second member's new pod", async || {
        ensure!(db.member("db-3").await?.uid != before[3].1, "it is the old one");
        Ok(())
    })
    .await;
    db.wait_members().await;
    holds_for(Duration::from_secs(3), "a paused rollout takes no step", async || {
        ensure!(db.steps_after(earlier).await == ["restart db-4", "restart db-3"], "{:?}", db.steps().await);
        Ok(())
    })
    .await;

    let printed = db.plan(&db.manifest, "text").await.success();
    assert!(printed.contains("2 steps") && printed.contains("paused"), "{printed}");
    lab.apply(&db.manifest.to_string()).await;
    lab.holdfast(&["resume", "db"]).await.success();
    db.wait_steps(earlier + 4).await;
    db.wait_ready().await;
    assert_eq!(db.steps_after(earlier + 2).await, ["restart db-4", "restart db-3"]);
    assert_eq!(db.incarnations().await[..3], before[..3]);
    let requests = "jsonpath={.items[*].spec.containers[0].resources.requests.memory}";
    assert_eq!(lab.kubectl(&["get", "pods", "-o", requests]).await.success(), ["128Mi"; 5].join(" "));
    recording.finish(&db).await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_stateful_set_that_could_not_be_created_again_is_not_deleted() {
    let lab = Lab::shared("no-new-sets").await;
    let mut db = Subject::new(&lab, "db", json!({"replicas": 1}));
    db.change(json!({})).await;
    let uid = async || lab.kubectl(&["get", "statefulset", "db", "-o", "jsonpath={.metadata.uid}"]).await.success();
    let before = uid().await;

    let object = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": lab.namespace}, "spec": spec});
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["statefulsets"]});
    let here = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": lab.namespace}}});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "message": "no new sets"}]});
    let binding = json!({"policyName": lab.namespace, "validationActions": ["Deny"], "matchResources": here});
    lab.apply(&object("ValidatingAdmissionPolicy", policy).to_string()).await;
    lab.apply(&object("ValidatingAdmissionPolicyBinding", binding).to_string()).await;
    wait_for("the policy to be in force", async || {
        let sets = lab.api::<StatefulSet>();
        let mut copy = sets.get("db").await?;
        copy.metadata.resource_version = None;
        let outcome = sets.create(&PostParams { dry_run: true, field_manager: None }, &copy).await;
        ensure!(outcome.is_err_and(|error| error.to_string().contains("no new sets")));
        Ok(())
    })
    .await;

    db.edit(both(size("2Gi"), settings("work_mem = 6MB"))).await;
    db.wait_stalled("no new sets").await;
    assert_eq!((uid().await, db.sql("show work_mem").await), (before.clone(), "6MB".into()));
    lab.kubectl(&["delete", "validatingadmissionpolicybinding", &lab.namespace]).await.success();
    db.wait_ready().await;
    assert_ne!(uid().await, before);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_first_manifest_that_never_worked_can_be_corrected() {
    let lab = Lab::shared("bad-start").await;
    let class = |name: &str| json!({"storage": {"storageClassName": name}});
    let db = Subject::new(&lab, "db", json!({"replicas": 2}));
    for (edit, words) in [
        (both(class("absent"), json!({"version": "17.99"})), "Unschedulable"),
        (both(class("standard"), json!({"version": "17.99"})), "postgres:17.99"),
        (both(class("standard"), settings("shared_buffers = lots")), "shared_buffers"),
    ] {
        lab.apply(&db.edited(edit).to_string()).await;
        db.wait_stalled(words).await;
    }
    lab.apply(&db.edited(class("standard")).to_string()).await;
    db.wait_ready().await;
    assert_eq!(db.ask_all("show server_version_num").await, ["170004"; 2]);
}
