//! The operator and the plugin with several kinds of database, and with member clusters.

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, run, wait_for};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::harness::{grant, start};

const KUBECONFIG_SECRET: &str = "mongodb-enterprise-operator-multi-cluster-kubeconfig";

async fn apply_community(lab: &Lab, name: &str) {
    let spec = json!({"members": 2, "arbiters": 1, "version": "8.0.23"});
    let (api_version, kind) = ("mongodbcommunity.mongodb.com/v1", "MongoDBCommunity");
    lab.apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string())
        .await;
}

fn roles(status: &str) -> Vec<String> {
    let status: Value = serde_json::from_str(status).unwrap();
    let line = |member: &Value| format!("{} {}", member["name"], member["role"]).replace('"', "");
    status["members"].as_array().unwrap().iter().map(line).collect()
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_engine_whose_rights_come_later_starts_without_disturbing_postgres() {
    let (lab, operator) = start("later").await;
    Database::apply(&lab, "pg", json!({"version": "0"})).await.wait_condition("Stalled", "True").await;
    apply_community(&lab, "rs").await;
    let audit = lab.audit();
    grant(&lab, "namespaces={later}", &["mongodb"]).await;
    wait_for("the replica set's StatefulSets", async || lab.kubectl(&["get", "sts", "rs", "rs-arb"]).await.result())
        .await;
    let relisted = audit.requests().into_iter().filter(|it| it.resource == "postgreses" && it.verb == "list");
    assert_eq!(relisted.filter(|it| it.user.ends_with(":later")).count(), 0, "{}", operator.log());
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_shared_name_is_told_apart_by_kind_and_by_rights() {
    let (lab, mut operator) = start("namesakes").await;
    operator.stop();
    Database::apply(&lab, "db", json!({})).await;
    apply_community(&lab, "db").await;
    assert!(lab.holdfast(&["status", "db"]).await.failure().contains("write pg/db or mdbc/db"));
    let status = lab.holdfast(&["status", "mdbc/db", "-ojson"]).await.success();
    assert_eq!(roles(&status), ["db-0 absent", "db-1 absent", "db-arb-0 absent"]);
    for (verb, want) in [("psql", "only Postgres"), ("promote", "recover mdbc/db"), ("recover", "holds any data")] {
        assert!(lab.holdfast(&[verb, "mdbc/db"]).await.failure().contains(want), "{verb}");
    }
    // The operator's account has only the rights for Postgres here.
    let kubeconfig = lab.kubeconfig_of("namesakes").await;
    let limited = [&Lab::holdfast_binary(), "--kubeconfig", kubeconfig.to_str().unwrap(), "-n", "namesakes", "status"];
    for name in [&["db"][..], &[]] {
        assert!(run(&[&limited[..], name].concat(), "").await.success().starts_with("Postgres namesakes/db"));
    }
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_member_cluster_that_cannot_be_read_is_an_error_line() {
    let (lab, mut operator) = start("unread").await;
    operator.stop();
    let list = json!([{"clusterName": lab.context, "members": 1}, {"clusterName": "nowhere", "members": 2}]);
    let database = json!({"version": "8.0.23", "topology": "MultiCluster", "clusterSpecList": list});
    let spec = json!({"version": "8.0.5", "applicationDatabase": database});
    let manifest =
        json!({"apiVersion": "mongodb.com/v1", "kind": "MongoDBOpsManager", "metadata": {"name": "om"}, "spec": spec});
    lab.apply(&manifest.to_string()).await;
    let state = format!("--from-literal=state={}", json!({"clusterMapping": {&lab.context: 0, "nowhere": 3}}));
    lab.kubectl(&["create", "configmap", "om-db-state", &state]).await.success();
    let status = lab.holdfast(&["status", "om", "-ojson"]).await.success();
    assert_eq!(roles(&status), ["om-db-0-0 absent", "om-db-3-0 unseen", "om-db-3-1 unseen"]);
    assert!(status.contains("no context named nowhere"), "{status}");
    let plan = lab.holdfast_with_input(&["plan", "-f", "-"], &manifest.to_string()).await.success();
    assert!(plan.contains("the cluster nowhere cannot be read"), "{plan}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn access_to_a_member_cluster_is_narrow_repeatable_and_revoked() {
    let lab = Lab::shared("access").await;
    let clusters = async |arguments: &[&str]| {
        lab.holdfast(&[&["clusters"], arguments, &["east", "--member-context", &lab.context]].concat()).await
    };
    let secret = async || lab.api::<Secret>().get(KUBECONFIG_SECRET).await.unwrap();
    let added = clusters(&["add", "--namespaces", "access-granted"]).await;
    let first = secret().await;
    let text = &first.data.as_ref().unwrap()["kubeconfig"].0;
    let kubeconfig: Value = serde_json::from_slice(text).unwrap();
    assert!(!added.to_string().contains(kubeconfig["users"][0]["user"]["token"].as_str().unwrap()));
    assert!(clusters(&["add"]).await.success().contains("may use access-granted there"));
    assert_eq!(secret().await.metadata.resource_version, first.metadata.resource_version);
    assert!(lab.holdfast(&["clusters", "list"]).await.success().contains("east"));

    let path = Lab::dir().join("access-east.kubeconfig");
    std::fs::write(&path, text).unwrap();
    let list = async |kind: &str, namespace: &str| {
        run(&["kubectl", "--kubeconfig", path.to_str().unwrap(), "--context=east", "-n", namespace, "get", kind], "")
            .await
    };
    list("secrets,statefulsets,nodes", "access-granted").await.success();
    assert!(list("secrets", "access").await.failure().contains("forbidden"));

    assert!(clusters(&["remove"]).await.success().contains("no longer"));
    assert!(clusters(&["remove"]).await.success().contains("was not"));
    wait_for("the token to be refused", async || {
        ensure!(list("nodes", "access").await.code != Some(0));
        Ok(())
    })
    .await;
    let ours =
        ["get", "clusterroles,clusterrolebindings,rolebindings,sa,secrets", "-A", "-lholdfast.dev/member-access"];
    assert_eq!(lab.kubectl(&[&ours[..], &["-oname"]].concat()).await.success(), "");
}
