use anyhow::ensure;
use holdfast_testkit::mongodb::OpsManager;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

const RUNNING: [&str; 3] = ["Running", "Running", "Disabled"];

/// Under this gate, a `RollingUpdate` would wait for ever for the broken pod to be available.
#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_broken_pod_is_replaced_once_its_manifest_is_corrected() {
    let lab = Lab::shared("broken-pod").await;
    let om = OpsManager::prepare(&lab, "om").await;
    let spec = json!({"replicas": 2, "backup": {"enabled": false}});
    om.apply(&spec).await;
    let status = om.wait_phases(RUNNING).await;
    assert_eq!(status["opsManager"]["url"], "http://om-svc.broken-pod.svc.corp.example:8080");

    let mut broken = om.manifest(&spec);
    broken["spec"]["statefulSet"]["spec"]["template"]["spec"]["containers"][0]["image"] = "lab.local/absent:1".into();
    lab.apply(&broken.to_string()).await;
    let images = ["get", "pods", "--selector=app=om-svc", "--output=jsonpath={..spec.containers[0].image}"];
    wait_for("one broken pod", async || {
        ensure!(lab.kubectl(&images).await.result()?.matches("absent").count() == 1);
        Ok(())
    })
    .await;
    om.apply(&spec).await;
    assert_eq!(om.wait_phases(RUNNING).await["opsManager"]["replicas"], 2);
    assert!(!lab.kubectl(&images).await.success().contains("absent"));
}
