//! Pods that Kubernetes will not make.

use holdfast_testkit::mongodb::{ReplicaSet, put_administrator};
use holdfast_testkit::simulated::{Simulation, Specimen};
use holdfast_testkit::wait_for;
use serde_json::json;

use crate::harness::{apply_specimen, start_all_engines};

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_pod_that_a_quota_refuses_stalls_every_engine_in_kubernetes_words() {
    let (lab, _operator) = start_all_engines("no-pods").await;
    lab.kubectl(&["create", "quota", "none", "--hard=pods=0"]).await.success();
    lab.kubectl(&["wait", "quota/none", "--for=jsonpath={.status.used.pods}=0"]).await.success();
    let mut databases = Vec::new();
    for specimen in Specimen::ALL {
        databases.push(apply_specimen(&lab, specimen).await);
    }
    for db in databases {
        let said = db.wait_said("Stalled", "exceeded quota: none").await;
        assert!(said.starts_with("FailedCreate: ") && said.contains("-0 has no pod"), "{said}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn so_does_a_refused_pod_of_ops_manager() {
    let (lab, _operator) = start_all_engines("no-application").await;
    let _simulation = Simulation::start(&lab.client, std::slice::from_ref(&lab.namespace));
    put_administrator(&lab).await;
    let mut manifest = holdfast_testkit::mongodb::application_database("om", json!({}));
    manifest["spec"]["statefulSet"]["spec"]["template"]["spec"]["priorityClassName"] = "absent".into();
    lab.apply(&manifest.to_string()).await;
    ReplicaSet::of_ops_manager(&lab, "om").wait_said("Stalled", "no PriorityClass with name absent").await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn every_engines_default_pods_are_made_under_a_quota_on_cpu_limits() {
    let (lab, _operator) = start_all_engines("cpu-quota").await;
    lab.kubectl(&["create", "quota", "cpu", "--hard=limits.cpu=20,requests.cpu=20"]).await.success();
    lab.kubectl(&["wait", "quota/cpu", "--for=jsonpath={.status.used}"]).await.success();
    let _simulation = Simulation::start(&lab.client, std::slice::from_ref(&lab.namespace));
    let mut databases = Vec::new();
    for specimen in Specimen::ALL {
        databases.push(apply_specimen(&lab, specimen).await);
    }
    put_administrator(&lab).await;
    lab.apply(&holdfast_testkit::mongodb::application_database("om", json!({})).to_string()).await;
    for db in databases {
        db.wait_condition("Ready", "True").await;
    }
    wait_for("Ops Manager's pod", async || lab.object("pod", "om-0").await).await;
}
