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
    delete(&create(&lab, "db", json!({"replicas": 1})).await).await;
    assert!(lab.object("pvc", "data-db-0").await.unwrap()["metadata"]["deletionTimestamp"].is_null());

    let db = create(&lab, "db", json!({"replicas": 1})).await;
    let message = wait_reason(&db, "Degraded", "ClaimsNotManaged").await;
    lab.kubectl(&message.split_once("kubectl ").unwrap().1.split(' ').collect::<Vec<_>>()).await.success();
    delete(&db).await;
    wait_names(&lab, "persistentvolumeclaims", &[]).await;
}
