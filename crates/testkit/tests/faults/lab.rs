//! The lab's own promises, which the other tests and the host rely on.

use anyhow::ensure;
use holdfast_testkit::{Lab, run, wait_for};
use serde_json::json;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn cgroups_are_read_only_and_no_route_leads_out() {
    let _lab = Lab::shared("sealed").await;
    let node = std::fs::read_to_string(Lab::dir().join("node1.pid")).unwrap();
    for pid in ["1", node.trim()] {
        let mounts =
            run(&["findmnt", "--task", pid, "-rno", "VFS-OPTIONS", "-t", "cgroup,cgroup2"], "").await.success();
        assert!(mounts.lines().all(|options| options.starts_with("ro")), "{mounts}");
        let routes = run(&["nsenter", "--net", "--target", pid, "ip", "route"], "").await.success();
        assert!(routes.lines().all(|route| route.starts_with("10.")), "{routes}");
    }
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_volume_fills_up_and_grows() {
    let lab = Lab::shared("volume").await;
    let claim = |size: &str| {
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}})
    };
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "writer"}, "spec": {
        "terminationGracePeriodSeconds": 0,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 5, "fsGroup": 7, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "containers": [{
            "name": "shell",
            "image": "lab.local/busybox:1",
            "command": ["sleep", "3600"],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    }});
    lab.apply(&format!("{}\n{pod}", claim("8Mi"))).await;
    let write =
        async |size| lab.kubectl(&["exec", "writer", "--", "dd", "if=/dev/zero", "of=/data/file", "bs=1M", size]).await;

    wait_for("a small write", async || write("count=4").await.result()).await;
    assert!(write("count=12").await.failure().contains("No space left"));
    lab.apply(&claim("16Mi").to_string()).await;
    wait_for("the claim to grow", async || {
        let size = lab.kubectl(&["get", "pvc", "data", "-o", "jsonpath={.status.capacity.storage}"]).await.result()?;
        ensure!(size == "16Mi", "it has {size}");
        Ok(())
    })
    .await;
    write("count=12").await.success();
}
