use std::time::Duration;

use anyhow::{Context, ensure};
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, OPERATOR_NAMESPACE, Output, holds_for, run, wait_for};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::status;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/holdfast");
const CRD: &str = "customresourcedefinition/postgreses.kubedb.com";

async fn helm(arguments: &[&str]) -> Output {
    run(&[&["helm", "--namespace", OPERATOR_NAMESPACE], arguments].concat(), "").await
}

async fn deploy(lab: &Lab, values: &[&str]) {
    lab.control(&[&["deploy", &Lab::binaries()], values].concat()).await.success();
}

fn operator_pods(lab: &Lab) -> Api<Pod> {
    Api::namespaced(lab.client.clone(), OPERATOR_NAMESPACE)
}

async fn uninstall(lab: &Lab) {
    helm(&["uninstall", "holdfast"]).await.success();
    wait_for("the operator's pods to go", async || {
        ensure!(operator_pods(lab).list_metadata(&Default::default()).await?.items.is_empty());
        Ok(())
    })
    .await;
}

async fn assert_left_alone(database: &Database<'_>) {
    holds_for(Duration::from_secs(8), "the database is left alone", async || {
        let object = database.get().await?;
        ensure!(object["status"].is_null() && object["metadata"]["finalizers"].is_null(), "{object}");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab's helm: make e2e"]
async fn rendering_is_deterministic_and_checks_its_values() {
    let render = async |arguments: &[&str]| helm(&[&["template", "holdfast", CHART], arguments].concat()).await;
    let plain = render(&[]).await.success();
    assert_eq!(plain, render(&[]).await.success());
    assert!(plain.contains("kind: CustomResourceDefinition") && !plain.contains("helm.sh/hook"));
    let beside_kubedb = ["--api-versions", "kubedb.com/v1alpha2/Postgres", "--set", "apis={postgres}"];
    // Those of backups are nobody else's.
    for (arguments, want) in [(&beside_kubedb[..], 2), (&["--set", "crds.install=false"], 0)] {
        let crds = render(arguments).await.success().matches("kind: CustomResourceDefinition").count();
        assert_eq!(crds, want, "{arguments:?}");
    }
    for (value, want) in [("namespace=a", "namespace"), ("replicas=-1", "replicas"), ("apis={mysql}", "apis")] {
        assert!(render(&["--set", value]).await.failure().contains(want), "{value}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn uninstalling_keeps_the_database_and_release_lets_it_be_deleted() {
    let lab = Lab::exclusive("cli-uninstall").await;
    let database = Database::create(&lab, "db", json!({"replicas": 1})).await;
    let before = database.incarnations().await;
    lab.repair_with(&["deploy", &Lab::binaries()]);
    uninstall(&lab).await;

    lab.holdfast(&["psql", "db", "--", "-c", "create table notes ()"]).await.success();
    assert_eq!(status(&lab, "db").await.unwrap()["members"][0]["ready"], true);
    assert_eq!(database.incarnations().await, before);

    let others = r#"[{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/other"}]"#;
    lab.kubectl(&["patch", "pg", "db", "--type=json", "--patch", others]).await.success();
    assert!(lab.holdfast(&["release"]).await.success().contains("cli-uninstall/db released"));
    assert_eq!(database.get().await.unwrap()["metadata"]["finalizers"], json!(["example.com/other"]));
    lab.kubectl(&["patch", "pg", "db", "--type=merge", "--patch", r#"{"metadata": {"finalizers": []}}"#])
        .await
        .success();

    lab.kubectl(&["delete", "pg", "db", "--cascade=foreground"]).await.success();
    let claim = lab.api::<PersistentVolumeClaim>().get("data-db-0").await.unwrap();
    assert_eq!(claim.metadata.deletion_timestamp, None);
    lab.kubectl(&["get", "secret", "db-auth"]).await.success();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn another_installers_crd_and_its_databases_are_left_alone() {
    let lab = Lab::exclusive("cli-foreign-crd").await;
    lab.repair_with(&["deploy", &Lab::binaries()]);
    uninstall(&lab).await;
    // Helm's own marks stay on it, so that only the chart's guard keeps Helm from writing it.
    lab.repair_with(&["run", "kubectl", "label", CRD, "holdfast.dev/api=postgres"]);
    lab.kubectl(&["label", CRD, "holdfast.dev/api-"]).await.success();
    let version = async || lab.kubectl(&["get", CRD, "-o", "jsonpath={.metadata.resourceVersion}"]).await.success();
    let before = version().await;

    deploy(&lab, &[]).await;
    assert_left_alone(&Database::apply(&lab, "db", json!({"replicas": 1})).await).await;
    assert_eq!(version().await, before);
    let log = run(&["kubectl", "-n", OPERATOR_NAMESPACE, "logs", "deployment/holdfast"], "").await.success();
    assert!(log.contains("Holdfast did not install the CRD"), "{log}");
    lab.kubectl(&["delete", "pg", "db"]).await.success();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn with_listed_namespaces_the_operator_has_no_rights_elsewhere() {
    const ELSEWHERE: &str = "default";
    let lab = Lab::exclusive("cli-listed").await;
    lab.repair_with(&["deploy", &Lab::binaries(), "--reset-values"]);
    // Without the old pods, which would serve every namespace until they stop.
    uninstall(&lab).await;
    let database = Database::apply(&lab, "db", json!({"replicas": 1})).await;
    deploy(&lab, &["--set", &format!("namespaces={{{ELSEWHERE}}}")]).await;
    assert_left_alone(&database).await;
    let account = format!("--as=system:serviceaccount:{OPERATOR_NAMESPACE}:holdfast");
    assert_eq!(lab.kubectl(&["auth", "can-i", "get", "secrets", &account]).await.failure().trim(), "no");

    deploy(&lab, &["--set", &format!("namespaces={{{ELSEWHERE},{}}}", lab.namespace)]).await;
    database.wait_ready().await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_stopping_leader_releases_its_lease_and_a_frozen_one_loses_it() {
    let lab = Lab::exclusive("cli-leader").await;
    let leases = Api::<Lease>::namespaced(lab.client.clone(), OPERATOR_NAMESPACE);
    let leader_other_than = async |old: &str| {
        wait_for("a leader", async || {
            let holder =
                leases.get("holdfast").await?.spec.and_then(|spec| spec.holder_identity).context("no holder")?;
            ensure!(
                holder != old && operator_pods(&lab).get(&holder).await?.metadata.deletion_timestamp.is_none(),
                "it is {holder}"
            );
            Ok(holder)
        })
        .await
    };
    let is_leading = async |pod: &str, want: bool| {
        let path = format!("/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods/{pod}:8080/proxy/metrics");
        let metrics = lab.kubectl(&["get", "--raw", &path]).await.result()?;
        ensure!(metrics.contains(&format!("\nholdfast_leader {}\n", u8::from(want))), "{metrics}");
        Ok(())
    };

    let first = leader_other_than("").await;
    let since = leases.get("holdfast").await.unwrap().resource_version().unwrap();
    operator_pods(&lab).delete(&first, &Default::default()).await.unwrap();
    let second = leader_other_than(&first).await;
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{OPERATOR_NAMESPACE}/leases");
    let history =
        lab.kubectl(&["get", "--raw", &format!("{path}?watch=1&timeoutSeconds=2&resourceVersion={since}")]).await;
    assert!(history.success().lines().any(|change| !change.contains(r#""holderIdentity":""#)), "it was never released");

    let frozen = format!("{OPERATOR_NAMESPACE}/{second}");
    lab.repair_with(&["thaw", &frozen]);
    lab.control(&["freeze", &frozen, ""]).await.success();
    let third = leader_other_than(&second).await;
    lab.control(&["thaw", &frozen]).await.success();
    wait_for("the old leader to stand down", async || is_leading(&second, false).await).await;
    wait_for("the new leader to work", async || is_leading(&third, true).await).await;
    Database::apply(&lab, "db", json!({"version": "0"})).await.wait_condition("Stalled", "True").await;
}
