//! Rollouts of pods that have no agent, on Ops Manager's application.

use anyhow::ensure;
use holdfast_testkit::mongodb::{application_database, put_administrator};
use holdfast_testkit::simulated::Simulation;
use holdfast_testkit::{Lab, Resource, wait_for};
use serde_json::{Value, json};

use crate::harness::{QUIET, start_all_engines};

const PODS: [&str; 2] = ["om-0", "om-1"];
const CLAIMS: [&str; 2] = ["versions-om-0", "versions-om-1"];

/// The application's `statefulSet`, with a volume of this size and a label on the pods.
fn stateful_set(size: &str, label: &str) -> Value {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "fixed", "resources": {"requests": {"storage": size}}});
    let claims = json!([{"metadata": {"name": "versions"}, "spec": claim}]);
    json!({"statefulSet": {"spec": {"volumeClaimTemplates": claims, "template": {"metadata": {"labels": {"edit": label}}}}}})
}

async fn create(lab: &Lab) -> Resource<'_> {
    // The simulation binds each claim to the volume of its name.
    for name in CLAIMS {
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": "fixed",
            "csi": {"driver": "example.com", "volumeHandle": name}, "claimRef": {"namespace": lab.namespace, "name": name},
        });
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec});
        lab.apply(&volume.to_string()).await;
    }
    put_administrator(lab).await;
    let mut manifest = application_database("om", json!({}));
    manifest["spec"]["replicas"] = 2.into();
    json_patch::merge(&mut manifest["spec"], &stateful_set("1Gi", "first"));
    lab.apply(&manifest.to_string()).await;
    wait_ready_on(lab, "first").await;
    Resource::new(lab, "mongodb.com/v1", "MongoDBOpsManager", "opsmanagers", "om")
}

async fn wait_ready_on(lab: &Lab, label: &str) {
    wait_for(&format!("both pods to be ready with the label {label}"), async || {
        for name in PODS {
            let pod = lab.object("pod", name).await?;
            ensure!(
                pod["metadata"]["labels"]["edit"] == label && pod["status"]["phase"] == "Running",
                "{name} is behind"
            );
        }
        Ok(())
    })
    .await;
}

async fn uids(lab: &Lab) -> Vec<Value> {
    let objects =
        [("statefulset", "om")].into_iter().chain(PODS.map(|it| ("pod", it))).chain(CLAIMS.map(|it| ("pvc", it)));
    let mut uids = Vec::new();
    for (kind, name) in objects {
        uids.push(lab.object(kind, name).await.unwrap()["metadata"]["uid"].take());
    }
    uids
}

async fn reject_pods_labelled_bad(lab: &Lab) {
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["statefulsets"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": lab.namespace}});
    let check = json!({"expression": "object.spec.template.metadata.labels[?'edit'] != optional.of('bad')", "message": "it is bad"});
    let policy =
        json!({"matchConstraints": {"resourceRules": [rule], "namespaceSelector": here}, "validations": [check]});
    for (kind, spec) in [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": lab.namespace, "validationActions": ["Deny"]})),
    ] {
        let (version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": lab.namespace}));
        lab.apply(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}).to_string()).await;
    }
    let patch = json!({"spec": {"template": {"metadata": {"labels": {"edit": "bad"}}}}}).to_string();
    wait_for("the policy to take effect", async || {
        let patched =
            lab.kubectl(&["patch", "statefulset", "om", "--dry-run=server", "--patch", &patch]).await.result();
        ensure!(patched.is_err_and(|error| error.to_string().contains("it is bad")));
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_rolling_update_set_is_taken_over_and_outlasts_edits_that_the_api_server_rejects() {
    let (lab, mut operator) = start_all_engines("workloads").await;
    let _simulation = Simulation::start(&lab.client, std::slice::from_ref(&lab.namespace));
    let om = create(&lab).await;
    let before = uids(&lab).await;

    println!("A set as the first release left it is taken over in place");
    operator.stop();
    let released = json!({
        "metadata": {"annotations": {"holdfast.dev/rollout": null}},
        "spec": {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}},
    });
    lab.kubectl(&["patch", "statefulset", "om", "--type=merge", "--patch", &released.to_string()]).await.success();
    operator.restart();
    wait_for("the set to be OnDelete", async || {
        ensure!(lab.object("statefulset", "om").await?["spec"]["updateStrategy"] == json!({"type": "OnDelete"}));
        Ok(())
    })
    .await;
    tokio::time::sleep(QUIET).await;
    assert_eq!(uids(&lab).await, before);

    println!("The set is not deleted for a replacement that would be rejected");
    reject_pods_labelled_bad(&lab).await;
    let mut edit = stateful_set("1Gi", "bad");
    edit["statefulSet"]["spec"]["volumeClaimTemplates"][0]["metadata"]["labels"] = json!({"tier": "gold"});
    om.edit(edit).await;
    om.wait_said("Stalled", "it is bad").await;
    assert_eq!(uids(&lab).await, before);

    println!("A volume that cannot grow holds up no other edit");
    om.edit(stateful_set("2Gi", "second")).await;
    wait_ready_on(&lab, "second").await;
    om.wait_said("Stalled", "VolumeCannotGrow").await;
    assert_eq!(uids(&lab).await[3..], before[3..], "the claims were replaced");
    om.edit(stateful_set("1Gi", "second")).await;
    om.wait_cleared("Stalled").await;

    om.edit(json!({"replicas": 0})).await;
    lab.kubectl(&["wait", "--for=delete", "pod/om-0", "pod/om-1", "--timeout=60s"]).await.success();
    assert!(lab.object("pvc", CLAIMS[1]).await.unwrap()["metadata"]["labels"]["holdfast.dev/retired"].is_null());
}
