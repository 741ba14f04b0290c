//! Admission policies stand in for OpenShift's: they give each pod a user and a group, and refuse any other.

use anyhow::ensure;
use holdfast_testkit::aerospike::{Cluster, Server};
use holdfast_testkit::mongodb::OpsManager;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use serde_json::{Value, json};

const USER: i64 = 1_000_680_000;

async fn assign_user_ids(lab: &Lab) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": lab.namespace}});
    let pods = json!({"resourceRules": [rule], "namespaceSelector": here});
    let assign = |field: &str| {
        let path = format!("/spec/securityContext/{field}");
        let patch = format!(
            "has(object.spec.securityContext.{field}) ? [] : [JSONPatch{{op: 'add', path: '{path}', value: {USER}}}]"
        );
        json!({"patchType": "JSONPatch", "jsonPatch": {"expression": patch}})
    };
    let mutations = ["runAsUser", "fsGroup"].map(assign);
    let is_assigned = format!(
        "object.spec.securityContext.runAsUser == {USER} && object.spec.securityContext.fsGroup == {USER} && \
         (object.spec.containers + object.spec.?initContainers.orValue([])).all(it, !it.?securityContext.runAsUser.hasValue())"
    );
    let validations = json!([{"expression": is_assigned, "message": "it chooses its own user"}]);
    for (version, kind, spec) in [
        (
            "v1beta1",
            "MutatingAdmissionPolicy",
            json!({"matchConstraints": pods, "mutations": mutations, "reinvocationPolicy": "Never"}),
        ),
        ("v1beta1", "MutatingAdmissionPolicyBinding", json!({"policyName": lab.namespace})),
        ("v1", "ValidatingAdmissionPolicy", json!({"matchConstraints": pods, "validations": validations})),
        ("v1", "ValidatingAdmissionPolicyBinding", json!({"policyName": lab.namespace, "validationActions": ["Deny"]})),
    ] {
        let (version, metadata) = (format!("admissionregistration.k8s.io/{version}"), json!({"name": lab.namespace}));
        lab.apply(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}).to_string()).await;
    }
    let trial = ["run", "trial", "--image=absent", "--dry-run=server", "--output=json"];
    lab.kubectl(&["label", "namespace", &lab.namespace, "pod-security.kubernetes.io/enforce-"]).await.success();
    wait_for("the policies to take effect", async || {
        let pod: Value = serde_json::from_str(&lab.kubectl(&trial).await.result()?)?;
        ensure!(pod["spec"]["securityContext"]["runAsUser"] == USER);
        let chosen = r#"--overrides={"spec": {"securityContext": {"runAsUser": 70}}}"#;
        ensure!(lab.kubectl(&[&trial[..], &[chosen]].concat()).await.result().is_err());
        Ok(())
    })
    .await;
    lab.kubectl(&["label", "namespace", &lab.namespace, "pod-security.kubernetes.io/enforce=restricted"])
        .await
        .success();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn every_engine_runs_as_the_user_that_it_is_assigned() {
    let lab = Lab::exclusive("assigned-ids").await;
    assign_user_ids(&lab).await;
    let postgres = Database::apply(&lab, "pg", json!({"replicas": 2})).await;
    let om = OpsManager::prepare(&lab, "om").await;
    postgres.wait_said("Stalled", "it chooses its own user").await;

    let binaries = Lab::binaries();
    lab.repair_with(&["deploy", &binaries, "--reset-values"]);
    lab.control(&["deploy", &binaries, "--set=platform.assignedUserIds=true"]).await.success();
    om.apply(&json!({"backup": {"enabled": false}})).await;
    Cluster::create(&lab, Server::StandIn, "as", json!({"size": 1})).await;
    om.wait_phases(["Running", "Running", "Disabled"]).await;
    postgres.wait_ready().await;
    let who = ["exec", "pg-0", "--", "sh", "-c", "echo $(id -u) $(psql -Atc 'select current_user')"];
    assert_eq!(lab.kubectl(&who).await.success(), format!("{USER} postgres"));
    lab.holdfast(&["switchover", "pg"]).await.success();
}
