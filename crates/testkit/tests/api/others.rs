//! Other operators' databases, and other people's objects.

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use serde_json::{Value, json};

use crate::harness::*;

async fn put_service(lab: &Lab, name: &str, labels: Value) {
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "labels": labels}, "spec": {"ports": [{"port": 80}]}});
    lab.apply(&service.to_string()).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn another_operators_database_gets_one_event_and_no_write() {
    let (lab, mut operator) = start("foreign").await;
    let audit = lab.audit();
    let labels = json!({
        "app.kubernetes.io/name": "postgreses.kubedb.com",
        "app.kubernetes.io/instance": "parent",
        "app.kubernetes.io/managed-by": "kubedb.com",
    });
    put_service(&lab, "parent-pods", labels).await;
    let parent = Database::apply(&lab, "parent", json!({})).await;
    let marked = apply_with_metadata(&lab, json!({"name": "marked", "finalizers": ["kubedb.com"]}), json!({})).await;
    wait_for("an event for each", async || {
        ensure!(event_reasons(&lab).await? == ["ManagedByAnotherOperator"; 2]);
        Ok(())
    })
    .await;

    let later = lab.audit();
    marked.edit(json!({"replicas": 2})).await;
    operator.restart();
    wait_for("a second look at each", async || {
        ensure!(
            later.requests().iter().filter(|request| request.verb == "get" && request.resource == "events").count()
                >= 2
        );
        Ok(())
    })
    .await;
    lab.kubectl(&["delete", "postgres", "parent", "marked", "--wait=false"]).await.success();
    operator.assert_silent(&later).await;
    let writes = operator.writes(&audit);
    assert!(writes.len() == 2 && writes.iter().all(|write| write.starts_with("create events")), "{writes:?}");
    assert!(parent.get().await.is_err() && marked.get().await.unwrap()["status"].is_null());
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn somebody_elses_object_is_never_taken_over() {
    let (lab, _operator) = start("taken").await;
    for name in ["web", "db-standby"] {
        put_service(&lab, name, json!({})).await;
    }
    lab.put_secret("app-bundle", json!({"mine": "yes"})).await;
    let versions = async || {
        let objects =
            ["get", "service/web", "service/db-standby", "secret/app-bundle", "-ojsonpath={..resourceVersion}"];
        lab.kubectl(&objects).await.success()
    };
    let before = versions().await;
    for (name, object) in [("web", "Service web"), ("db", "Service db-standby"), ("app", "Secret app-bundle")] {
        let db = Database::apply(&lab, name, json!({"deletionPolicy": "WipeOut"})).await;
        let message = wait_reason(&db, "Stalled", "NameTaken").await;
        assert!(message.contains(object), "{message}");
        delete(&db).await;
    }
    assert_eq!(versions().await, before);
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_namespace_that_is_not_listed_is_not_served() {
    let (lab, _operator) = start("listed").await;
    lab.kubectl(&["create", "namespace", "unlisted"]).await.success();
    let manifest = holdfast_testkit::postgres::manifest("db", json!({})).to_string();
    holdfast_testkit::run(&["kubectl", "-n", "unlisted", "apply", "-f", "-"], &manifest).await.success();
    create(&lab, "db", json!({})).await;
    let fields = "-ojsonpath={.status}{.metadata.finalizers}";
    assert_eq!(lab.kubectl(&["-n", "unlisted", "get", "postgres", "db", fields]).await.success(), "");
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_claim_that_was_there_first_is_used_but_not_deleted_until_it_is_handed_over() {
    let (lab, _operator) = start("claims").await;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data-db-0"}, "spec": spec});
    lab.apply(&claim.to_string()).await;
    delete(&create(&lab, "db", json!({"replicas": 1, "deletionPolicy": "Delete"})).await).await;
    assert!(lab.object("pvc", "data-db-0").await.unwrap()["metadata"]["deletionTimestamp"].is_null());

    let db = create(&lab, "db", json!({"replicas": 1, "deletionPolicy": "Delete"})).await;
    let message = wait_reason(&db, "Degraded", "ClaimsNotManaged").await;
    lab.kubectl(&message.split_once("kubectl ").unwrap().1.split(' ').collect::<Vec<_>>()).await.success();
    delete(&db).await;
    wait_names(&lab, "persistentvolumeclaims", &[]).await;
}

/// Applies a copy of an object under another name, with its labels and annotations.
async fn copy(lab: &Lab, kind: &str, from: &str, to: &str, edit: impl Fn(&mut Value)) {
    let mut object = lab.object(kind, from).await.unwrap();
    let metadata = object["metadata"].take();
    object["metadata"] = json!({"name": to, "labels": metadata["labels"], "annotations": metadata["annotations"]});
    edit(&mut object);
    lab.apply(&object.to_string()).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn copies_that_carry_our_labels_get_no_rights_and_are_never_deleted() {
    let (lab, _operator) = start("copies").await;
    let db = create(&lab, "db", json!({"replicas": 1, "deletionPolicy": "WipeOut"})).await;
    lab.kubectl(&["expose", "service", "db", "--name=db-outside"]).await.success();
    copy(&lab, "secret", "db-auth", "db-auth-backup", |_| {}).await;
    for name in ["data-db-0-backup", "old-data-db-0"] {
        copy(&lab, "pvc", "data-db-0", name, |_| {}).await;
    }
    copy(&lab, "pod", "db-0", "other-0", |pod| {
        (pod["spec"]["serviceAccountName"], pod["spec"]["serviceAccount"]) = (json!("default"), json!("default"));
    })
    .await;
    db.edit(json!({"monitor": {}})).await;
    wait_names(&lab, "services", &["db", "db-outside", "db-pods", "db-stats"]).await;
    let subjects = lab.kubectl(&["get", "rolebinding", "db-agent", "-ojsonpath={.subjects[*].name}"]).await.success();
    assert_eq!(subjects, "db-agent");

    delete(&db).await;
    let left = ["data-db-0-backup", "old-data-db-0", "other-0", "db-auth-backup", "db-outside"];
    wait_names(&lab, "persistentvolumeclaims,pods,secrets,services", &left).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_request_that_keeps_failing_shows_in_the_status_and_is_tried_again() {
    let (lab, _operator) = start("failing").await;
    let db = create(&lab, "db", json!({"replicas": 1})).await;
    // No such Service exists, so the API server answers each write of a Role with 500.
    let webhook = json!({
        "name": "dead.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "failing", "name": "dead"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "failing"}},
        "rules": [{"apiGroups": ["rbac.authorization.k8s.io"], "apiVersions": ["v1"], "resources": ["roles"], "operations": ["CREATE", "UPDATE"]}],
    });
    let kind = "ValidatingWebhookConfiguration";
    let metadata = json!({"name": "failing"});
    lab.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "webhooks": [webhook]}).to_string()).await;
    wait_for("the webhook", async || {
        let output =
            lab.kubectl(&["create", "role", "probe", "--verb=get", "--resource=pods", "--dry-run=server"]).await;
        ensure!(output.stderr.contains("dead.example.com"), "{output}");
        Ok(())
    })
    .await;
    db.edit(json!({"replicas": 2})).await;
    assert!(wait_reason(&db, "Reconciling", "RequestFailed").await.contains("dead.example.com"));
    lab.kubectl(&["delete", kind, "failing"]).await.success();
    settle(&db).await;
}
