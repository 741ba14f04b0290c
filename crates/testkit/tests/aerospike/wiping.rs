//! Devices and files that go from one namespace to another.

use std::process::Command;

use holdfast_protocol::aerospike::NEW_CLAIM_ANNOTATION;
use holdfast_testkit::aerospike::{Cluster, Server, Writer};
use holdfast_testkit::{Lab, run};
use serde_json::{Value, json};

use crate::{allow_privileges, named};

fn namespace(name: &str, engine: &Value) -> Value {
    json!({"aerospikeConfig": {"namespaces": [{"name": name, "storage-engine": engine}]}})
}

/// One node, so no record can come back from another. The real server does not start on another namespace's data.
async fn hand_on(lab: &Lab, server: Server, volume: Value, engine: Value) {
    let mut spec = namespace("test", &engine);
    spec["size"] = 1.into();
    spec["storage"] = json!({"volumes": [volume]});
    let cluster = Cluster::create(lab, server, "c", spec).await;
    let acknowledged = Writer::start(&cluster).await.stop().await;
    let in_memory = namespace("test", &json!({"type": "memory", "data-size": "512M"}));

    cluster.edit(namespace("other", &engine)).await;
    cluster.wait_said("Stalled", "holds the records of test, so other cannot use it").await;
    cluster.change(in_memory.clone()).await;
    if engine["files"].is_array() {
        cluster.wait_said("Degraded", "kubectl exec c-0-0 -- rm /data/test.dat").await;
    }
    cluster.change(namespace("test", &engine)).await;
    assert_eq!(Writer::missing(&cluster, &acknowledged).await, 0, "after a revert");
    cluster.wait_cleared("Degraded").await;

    cluster.change(in_memory).await;
    cluster.change(namespace("other", &engine)).await;
    let statistics = cluster.ask("namespace/other").await.remove(0);
    assert!(statistics.split([';', '\t']).any(|pair| pair == "objects=0"), "{statistics}");
    cluster.delete().await;
}

pub async fn reused_file(server: Server) {
    let lab = Lab::shared(&named(server, "reused")).await;
    let source = json!({"persistentVolume": {"storageClass": "standard", "size": "200Mi"}});
    let volume = json!({"name": "data", "aerospike": {"path": "/data"}, "source": source});
    hand_on(&lab, server, volume, json!({"type": "device", "files": ["/data/test.dat"], "filesize": "128M"})).await;
}

struct LoopDevice(String);

impl Drop for LoopDevice {
    /// The kubelet holds a device with another on top of it, which would outlive a failed test's lab.
    fn drop(&mut self) {
        let detach = r#"losetup --noheadings --output NAME --associated "$0" | xargs -r losetup -d; losetup -d "$0""#;
        let _ = Command::new("sh").args(["-c", detach, &self.0]).status();
    }
}

/// The device starts full of noise, on which no server starts unless it is cleared.
pub async fn block_device(server: Server) {
    let lab = Lab::shared(&named(server, "block")).await;
    allow_privileges(&lab).await;
    let file = Lab::dir().join(format!("{}.disk", lab.namespace));
    std::fs::write(&file, vec![7; 128 << 20]).unwrap();
    let device = LoopDevice(run(&["losetup", "--find", "--show", file.to_str().unwrap()], "").await.success());
    let node = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node1"]}]});
    let spec = json!({
        "storageClassName": lab.namespace, "volumeMode": "Block", "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "128Mi"}, "local": {"path": device.0},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [node]}},
    });
    let metadata = json!({"name": lab.namespace});
    lab.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}).to_string())
        .await;

    let source = json!({"persistentVolume": {"storageClass": lab.namespace, "volumeMode": "Block", "size": "128Mi"}});
    let volume = json!({
        "name": "disk", "aerospike": {"path": "/dev/disk0"}, "source": source,
        "initMethod": "dd", "wipeMethod": "blkdiscard",
    });
    hand_on(&lab, server, volume, json!({"type": "device", "devices": ["/dev/disk0"]})).await;
    let claim = lab.object("persistentvolumeclaim", "disk-c-0-0").await.unwrap();
    assert!(claim["metadata"]["annotations"][NEW_CLAIM_ANNOTATION].is_null(), "{claim}");
}
