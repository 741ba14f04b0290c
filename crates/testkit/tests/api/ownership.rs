//! What the operator makes, how it keeps it, and that it then rests.

use anyhow::ensure;
use holdfast_testkit::wait_for;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn only_what_must_outlive_a_database_has_no_owner() {
    let (lab, _operator) = start("owners").await;
    let labels = json!({"team": "payments", "applyset.kubernetes.io/part-of": "x"});
    let db = apply_with_metadata(&lab, json!({"name": "db", "labels": labels}), json!({})).await;
    settle(&db).await;
    let uid = db.get().await.unwrap()["metadata"]["uid"].clone();
    for (kind, name, owned) in [
        ("statefulset", "db", true),
        ("service", "db", true),
        ("service", "db-standby", true),
        ("service", "db-pods", true),
        ("poddisruptionbudget", "db", true),
        ("serviceaccount", "db-agent", true),
        ("role", "db-agent", true),
        ("rolebinding", "db-agent", true),
        ("lease", "db-election", true),
        ("secret", "db-auth", false),
        ("secret", "db-bundle", false),
        ("persistentvolumeclaim", "data-db-2", false),
    ] {
        let metadata = lab.object(kind, name).await.unwrap()["metadata"].take();
        assert_eq!(
            metadata["ownerReferences"][0]["uid"],
            if owned { uid.clone() } else { json!(null) },
            "{kind} {name}"
        );
        assert_eq!(metadata["labels"]["app.kubernetes.io/instance"], "db", "{kind} {name}");
        assert_eq!(metadata["annotations"]["argocd.argoproj.io/sync-options"].is_null(), owned, "{kind} {name}");
        assert!(metadata["labels"]["applyset.kubernetes.io/part-of"].is_null(), "{kind} {name}");
    }
    assert_eq!(lab.object("pod", "db-0").await.unwrap()["metadata"]["labels"]["team"], "payments");
    assert_eq!(lab.object("secret", "db-auth").await.unwrap()["type"], "kubernetes.io/basic-auth");
    let table = lab.kubectl(&["get", "pg", "db", "--no-headers"]).await.success();
    assert_eq!(table.split_whitespace().take(3).collect::<Vec<_>>(), ["db", "17.4", "Ready"]);
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn agents_may_touch_their_own_lease_and_pods_and_nothing_else() {
    let (lab, _operator) = start("rights").await;
    lab.kubectl(&["create", "serviceaccount", "mine"]).await.success();
    create(&lab, "db", json!({"replicas": 2, "podTemplate": {"spec": {"serviceAccountName": "mine"}}})).await;
    for (verb, object, want) in [
        ("update", "lease/db-election", "yes"),
        ("patch", "pod/db-1", "yes"),
        ("patch", "pod/db-2", "no"),
        ("delete", "pod/db-1", "no"),
        ("list", "pods", "no"),
        ("update", "lease/other", "no"),
        ("get", "secret/db-auth", "no"),
    ] {
        let answer = lab.kubectl(&["auth", "can-i", verb, object, "--as=system:serviceaccount:rights:mine"]).await;
        assert_eq!(answer.stdout.trim(), want, "{verb} {object}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_database_at_rest_costs_no_write_even_across_a_restart() {
    let (lab, mut operator) = start("rest").await;
    let service =
        json!({"type": "NodePort", "externalTrafficPolicy": "Local", "ports": [{"name": "sql", "port": 5432}]});
    let spec = json!({
        "tls": {},
        "monitor": {"agent": "prometheus.io/builtin"},
        "init": {"script": {"configMap": {"name": "scripts"}}},
        "serviceTemplates": [{"alias": "primary", "metadata": {"annotations": {"a": "b"}}, "spec": service}],
    });
    create(&lab, "db", spec).await;
    operator.assert_at_rest(&lab, "db-bundle").await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn drift_is_repaired_and_others_additions_stay() {
    let (lab, mut operator) = start("drift").await;
    let db = create(&lab, "db", json!({})).await;
    let lease_uid = bundle(&db).await.unwrap().lease_uid;
    let repaired = async || {
        let service = lab.object("service", "db").await?;
        ensure!(service["spec"]["selector"]["kubedb.com/role"] == "primary", "{service}");
        ensure!(service["metadata"]["annotations"]["mesh"] == "on", "{service}");
        ensure!(lab.object("poddisruptionbudget", "db").await?["spec"]["maxUnavailable"] == 1);
        let (lease, bundle) = (lab.object("lease", "db-election").await?, bundle(&db).await?);
        ensure!(lease["metadata"]["uid"] == bundle.lease_uid && bundle.lease_uid != lease_uid);
        Ok(())
    };
    for operator_is_down in [false, true] {
        if operator_is_down {
            operator.stop();
        }
        let edit = r#"{"metadata": {"annotations": {"mesh": "on"}}, "spec": {"selector": {"kubedb.com/role": null}}}"#;
        lab.kubectl(&["patch", "service", "db", "--type=merge", "-p", edit]).await.success();
        lab.kubectl(&["delete", "poddisruptionbudget/db", "lease/db-election", "--wait=false"]).await.success();
        if operator_is_down {
            operator.restart();
        }
        wait_for("the repair", &repaired).await;
    }
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn children_that_are_no_longer_wanted_go() {
    let (lab, _operator) = start("pruning").await;
    let db = create(&lab, "db", json!({"replicas": 2, "monitor": {"agent": "prometheus.io"}})).await;
    wait_names(&lab, "services,poddisruptionbudgets", &["db", "db", "db-pods", "db-standby", "db-stats"]).await;
    db.edit(json!({"replicas": 1, "monitor": null})).await;
    settle(&db).await;
    wait_names(&lab, "services,poddisruptionbudgets", &["db", "db-pods"]).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_service_monitor_waits_for_its_kind_without_holding_up_the_database() {
    let (lab, mut operator) = start("monitor").await;
    let prometheus = json!({"serviceMonitor": {"labels": {"release": "prometheus"}, "interval": "10s"}});
    let db =
        create(&lab, "db", json!({"monitor": {"agent": "prometheus.io/operator", "prometheus": prometheus}})).await;
    wait_reason(&db, "Degraded", "PrometheusOperatorMissing").await;
    operator.assert_at_rest(&lab, "db-bundle").await;
    lab.install_kind("monitoring.coreos.com", "ServiceMonitor").await;
    let monitor = wait_for("the ServiceMonitor", async || lab.object("servicemonitor", "db-stats").await).await;
    assert_eq!(monitor["metadata"]["labels"]["release"], "prometheus");
    assert_eq!(monitor["spec"]["endpoints"], json!([{"port": "metrics", "path": "/metrics", "interval": "10s"}]));
    let labels = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap().iter();
    let selector: Vec<_> = labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap())).collect();
    assert_eq!(
        lab.kubectl(&["get", "services", "-oname", "-l", &selector.join(",")]).await.success(),
        "service/db-stats"
    );
    wait_for("the warning to go", async || {
        ensure!(!db.get().await?["status"].to_string().contains("Degraded"));
        Ok(())
    })
    .await;
    operator.assert_at_rest(&lab, "db-bundle").await;
}
