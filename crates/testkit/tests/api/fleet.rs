//! The verbs that look at many databases.

use std::fs;
use std::path::Path;

use holdfast_testkit::postgres::{Database, manifest};
use holdfast_testkit::{Lab, run};
use serde_json::{Value, json};

use crate::harness::{apply_with_metadata, create, settle, start, wait_reason};

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_worst_database_comes_first_from_whichever_page() {
    let (lab, mut operator) = start("worst-first").await;
    create(&lab, "a-fine", json!({"replicas": 1})).await;
    wait_reason(&Database::apply(&lab, "z-broken", json!({"version": "0"})).await, "Stalled", "InvalidSpec").await;
    operator.stop();
    let full = lab.holdfast(&["status"]).await.success();
    assert!(full.starts_with("Postgres worst-first/z-broken\n") && full.contains("\nPostgres worst-first/a-fine\n"));

    let items: Vec<_> = (0..200).map(|number| manifest(&format!("new-{number}"), json!({}))).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    run(&["kubectl", "create", "--validate=false", "-n", &lab.namespace, "-f", "-"], &list).await.success();
    let brief = lab.holdfast(&["status", "--brief"]).await.success();
    let lines: Vec<_> = brief.lines().collect();
    assert!(lines[1].contains("z-broken") && lines[1].contains("InvalidSpec: spec.version"), "{brief}");
    assert!(lines[202].ends_with("Ready     1/1     a-fine-0"), "{brief}");
    assert_eq!(lines[204], "202 in all: 1 Stalled, 200 Unseen, 1 Ready");

    let all: Value =
        serde_json::from_str(&lab.holdfast(&["status", "-A", "--brief", "-ojson"]).await.success()).unwrap();
    let mut ours = all["items"].as_array().unwrap().iter().filter(|item| item["namespace"] == "worst-first");
    assert_eq!((&ours.next().unwrap()["state"], ours.count()), (&json!("Stalled"), 201));
}

fn everything_under(path: &Path) -> String {
    let Ok(entries) = fs::read_dir(path) else { return fs::read_to_string(path).unwrap() };
    entries.map(|entry| everything_under(&entry.unwrap().path())).collect()
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_report_has_the_objects_and_none_of_their_secrets() {
    let (lab, _operator) = start("report").await;
    lab.put_secret("settings", json!({"user.conf": "app.token = 'planted-in-a-secret'"})).await;
    let variable = json!({"name": "TOKEN", "value": "planted-in-a-variable"});
    let containers = json!([{"name": "side", "image": "side:1", "args": ["--key=planted-in-args"], "env": [variable]}]);
    let spec = json!({
        "replicas": 1,
        "configuration": {"secretName": "settings", "inline": {"user.conf": "app.key = 'planted-inline'"}},
        "podTemplate": {"metadata": {"annotations": {"key": "planted-on-pods"}}, "spec": {"containers": containers}},
    });
    let db = apply_with_metadata(&lab, json!({"name": "db", "annotations": {"key": "planted-on-it"}}), spec).await;
    settle(&db).await;
    let password = lab.secret_text("db-auth", "password").await.unwrap();
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "quoting"},
        "involvedObject": {"kind": "Pod", "namespace": "report", "name": "db-0"},
        "message": format!("it refused {password}, planted-in-a-secret, planted-inline and planted-in-a-variable"),
    });
    lab.apply(&event.to_string()).await;
    let invalid = json!({"version": "0", "configuration": {"inline": {"user.conf": "a = planted-in-another"}}});
    let metadata = json!({"name": "invalid", "annotations": {"holdfast.dev/backup-policy": "nightly"}});
    apply_with_metadata(&lab, metadata, invalid).await;
    let s3 = json!({"bucket": "our-bucket", "endpoint": "https://me:planted-in-a-url@s3.invalid", "credentialsSecret": "s3"});
    let policy = json!({
        "apiVersion": "holdfast.dev/v1alpha1", "kind": "BackupPolicy",
        "metadata": {"name": "nightly"}, "spec": {"storage": {"s3": s3}},
    });
    lab.apply(&policy.to_string()).await;

    let folder = Lab::dir().join("report");
    let arguments = ["report", "--to", folder.to_str().unwrap()];
    let output = lab.holdfast(&arguments).await;
    assert!(output.stderr.is_empty() && output.stdout.contains("2 of 2 databases"), "{output}");
    let text = everything_under(&folder);
    assert!(!text.contains("planted") && !text.contains(&password), "{text}");
    for want in [
        "it refused (withheld)",
        "\"TOKEN\"",
        "side:1",
        "our-bucket",
        "data-db-0",
        "Kubernetes v1.",
        "Postgres report/db\n",
    ] {
        assert!(text.contains(want), "{want} is not in {text}");
    }
    assert!(lab.holdfast(&arguments).await.failure().contains("name a new directory"));

    // The operator's account may read only Postgres, and only here.
    let (kubeconfig, folder) = (lab.kubeconfig_of("report").await, Lab::dir().join("limited-report"));
    let limited = ["report", "db", "--kubeconfig", kubeconfig.to_str().unwrap(), "--to", folder.to_str().unwrap()];
    assert!(lab.holdfast(&limited).await.success().contains("1 of 1 databases"));
    assert!(everything_under(&folder).contains("Missing: cannot read deployments"));
}
