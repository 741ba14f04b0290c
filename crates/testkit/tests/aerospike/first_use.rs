use anyhow::ensure;
use holdfast_protocol::aerospike::{FIRST_USE_ANNOTATION, NEW_CLAIM_ANNOTATION};
use holdfast_testkit::aerospike::{Cluster, Server};
use holdfast_testkit::{Lab, wait_for};
use serde_json::{Value, json};

use crate::named;

/// Makes the first pod's claim for a volume ahead of time, with a file on it.
async fn plant(lab: &Lab, image: &str, volume: &str, annotations: Value) {
    let name = format!("{volume}-c-0-0");
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "50Mi"}}});
    let metadata = json!({"name": name, "annotations": annotations});
    lab.apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}).to_string(),
    )
    .await;
    let mounts = json!([{"name": "v", "mountPath": "/v"}]);
    let restricted = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let command = ["touch", "/v/old"];
    let container = json!({"name": "plant", "image": image, "command": command, "volumeMounts": mounts, "securityContext": restricted});
    let seccomp = json!({"type": "RuntimeDefault"});
    let spec = json!({
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "fsGroup": 1000, "seccompProfile": seccomp},
        "containers": [container],
        "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": name}}],
    });
    lab.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": volume}, "spec": spec}).to_string())
        .await;
    wait_for("the file to be written", async || {
        ensure!(lab.object("pod", volume).await?["status"]["phase"] == "Succeeded", "it is not");
        Ok(())
    })
    .await;
    lab.kubectl(&["delete", "pod", volume]).await.success();
}

pub async fn dirty_volumes(server: Server) {
    let lab = Lab::shared(&named(server, "first-use")).await;
    let image = &server.current(&lab).await.image;
    plant(&lab, image, "new", json!({NEW_CLAIM_ANNOTATION: "true"})).await;
    plant(&lab, image, "brought", json!({})).await;
    let volume = |name: &str, path: &str| {
        let source = json!({"persistentVolume": {"storageClass": "standard", "size": "50Mi"}});
        json!({"name": name, "aerospike": {"path": path}, "source": source})
    };
    // One is mounted inside the other.
    let volumes = [volume("new", "/opt/aerospike"), volume("brought", "/opt/aerospike/data")];
    let storage = json!({"filesystemVolumePolicy": {"initMethod": "deleteFiles"}, "volumes": volumes});
    let cluster = Cluster::create(&lab, server, "c", json!({"size": 1, "storage": storage})).await;
    let shell = async |script: &str| lab.kubectl(&["exec", "c-0-0", "--", "sh", "-c", script]).await.success();
    assert_eq!(shell("find /opt/aerospike -name old").await, "/opt/aerospike/data/old");
    cluster.wait_said("Degraded", "brought-c-0-0").await;
    let accepted = format!("{FIRST_USE_ANNOTATION}=accepted");
    lab.kubectl(&["annotate", "--overwrite", "pvc", "brought-c-0-0", &accepted]).await.success();
    cluster.wait_cleared("Degraded").await;

    shell("touch /opt/aerospike/used").await;
    let before = cluster.incarnations().await;
    let forget = r#"[{"op": "remove", "path": "/status"}]"#;
    lab.kubectl(&["patch", "aerospikecluster", "c", "--subresource=status", "--type=json", "-p", forget])
        .await
        .success();
    cluster.wait_completed().await;
    assert_eq!(cluster.incarnations().await, before);
    let resources = json!({"requests": {"cpu": "10m"}});
    cluster.change(json!({"podSpec": {"aerospikeContainer": {"resources": resources}}})).await;
    assert_eq!(lab.object("pod", "c-0-0").await.unwrap()["spec"]["containers"][0]["resources"], resources);
    assert_eq!(shell("ls /opt/aerospike/used /opt/aerospike/data/old").await.lines().count(), 2);
}
