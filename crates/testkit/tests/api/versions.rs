//! The older API versions, the catalog and the AppBinding, on a real API server.

use anyhow::ensure;
use holdfast_testkit::postgres::{Database, manifest};
use holdfast_testkit::simulated::Specimen;
use holdfast_testkit::{Lab, wait_for};
use serde_json::{Value, json};

use crate::harness::*;

fn older(spec: Value) -> String {
    let mut manifest = manifest("db", spec);
    manifest["apiVersion"] = "kubedb.com/v1alpha2".into();
    manifest.to_string()
}

async fn plan(lab: &Lab, manifest: &str) -> String {
    let path = Lab::dir().join(format!("{}.json", lab.namespace));
    std::fs::write(&path, manifest).unwrap();
    lab.holdfast(&["plan", "-f", path.to_str().unwrap()]).await.success()
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_v1alpha2_manifest_runs_and_is_protected_under_both_versions() {
    let (lab, _operator) = start("older").await;
    let resources = json!({"requests": {"memory": "512Mi"}});
    let spec = json!({
        "replicas": 1, "terminationPolicy": "DoNotTerminate", "deletionPolicy": "WipeOut",
        "coordinator": {"resources": {}}, "podTemplate": {"spec": {"containers": null, "resources": resources}},
    });
    lab.apply(&older(spec.clone())).await;
    let db = Database::named(&lab, "db");
    settle(&db).await;
    let pod = lab.object("pod", "db-0").await.unwrap();
    assert_eq!((&pod["spec"]["containers"][0]["resources"], &pod["spec"]["resources"]), (&resources, &Value::Null));
    for kind in ["postgreses.v1.kubedb.com", "postgreses.v1alpha2.kubedb.com"] {
        wait_for("the admission policy", async || {
            let output = lab.kubectl(&["delete", kind, "db", "--dry-run=server"]).await;
            ensure!(output.stderr.contains("spec.terminationPolicy is DoNotTerminate"), "{output}");
            Ok(())
        })
        .await;
    }

    let with = |field: &str, value: Value| {
        let mut spec = spec.clone();
        spec[field] = value;
        older(spec)
    };
    assert!(lab.try_apply(&with("halted", true.into())).await.failure().contains("set terminationPolicy to Halt"));
    assert!(plan(&lab, &older(spec.clone())).await.contains("no reload, restart or deletion"));
    assert!(plan(&lab, &with("replicas", 2.into())).await.contains("db-1"));

    db.edit(json!({"terminationPolicy": "Halt"})).await;
    delete(&db).await;
    wait_names(&lab, "persistentvolumeclaims,appbindings", &["data-db-0"]).await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_v1beta1_aerospike_cluster_runs_and_scales() {
    let (lab, _operator) = start_all_engines("older-aerospike").await;
    let mut manifest = Specimen::Aerospike.manifest("cache");
    manifest["apiVersion"] = "asdb.aerospike.com/v1beta1".into();
    lab.apply(&manifest.to_string()).await;
    wait_names(&lab, "statefulsets", &["cache-0"]).await;
    lab.kubectl(&["scale", "aerospikeclusters.v1beta1.asdb.aerospike.com", "cache", "--replicas=5"]).await.success();
    let stored = lab.object("aerospikecluster", "cache").await.unwrap();
    assert_eq!((&stored["apiVersion"], &stored["spec"]["size"]), (&json!("asdb.aerospike.com/v1"), &json!(5)));
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn an_entry_wakes_its_database_and_reaches_the_pods_and_the_app_binding() {
    let (lab, mut operator) = start("catalog").await;
    // It is cluster-scoped, so an earlier run's outlives the namespace.
    lab.kubectl(&["delete", "postgresversion", "catalog-test", "--ignore-not-found"]).await.success();
    let db = Database::apply(&lab, "db", json!({"replicas": 1, "version": "catalog-test"})).await;
    assert!(wait_reason(&db, "Stalled", "InvalidSpec").await.contains("create a PostgresVersion"));
    let entry = |version: &str| {
        let spec = json!({
            "version": version, "db": {"image": format!("example.com/pg:{version}"), "baseOS": "bookworm"},
            "exporter": {"image": "example.com/exporter"}, "stash": {"addon": {"backupTask": {"name": "backup"}}},
        });
        let api_version = "catalog.kubedb.com/v1alpha1";
        json!({"apiVersion": api_version, "kind": "PostgresVersion", "metadata": {"name": "catalog-test"}, "spec": spec})
            .to_string()
    };
    lab.apply(&entry("17.4")).await;
    settle(&db).await;
    assert_eq!(lab.object("pod", "db-0").await.unwrap()["spec"]["containers"][0]["image"], "example.com/pg:17.4");
    let binding = lab.object("appbinding", "db").await.unwrap()["spec"].take();
    assert_eq!(binding["secret"], json!({"kind": "Secret", "name": "db-auth"}));
    assert_eq!(binding["parameters"]["stash"]["addon"]["backupTask"]["name"], "backup");
    operator.assert_at_rest(&lab, "db-auth").await;

    let planned = plan(&lab, &entry("17.5")).await;
    assert!(planned.contains("catalog/db") && planned.contains("PostgresVersion catalog-test changed"), "{planned}");
}
