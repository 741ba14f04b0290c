use anyhow::ensure;
use holdfast_testkit::aerospike::{Cluster, Server, Writer, manifest};
use holdfast_testkit::{Lab, Member, wait_for};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::named;

/// Two nodes whose records are in a file on a volume of this class.
fn on_files(class: &str, size: &str, cascade: bool) -> Value {
    let source = json!({"persistentVolume": {"storageClass": class, "size": size}});
    let engine = json!({"type": "device", "files": ["/opt/aerospike/test.dat"], "filesize": "128M"});
    json!({
        "size": 2,
        "storage": {
            "filesystemVolumePolicy": {"initMethod": "deleteFiles", "cascadeDelete": cascade},
            "volumes": [{"name": "data", "aerospike": {"path": "/opt/aerospike"}, "source": source}],
        },
        "aerospikeConfig": {"namespaces": [{"name": "test", "storage-engine": engine}]},
    })
}

async fn wait_left(lab: &Lab, want: &[&str]) {
    wait_for(&format!("only {want:?} to be left"), async || {
        let left = lab.names("persistentvolumeclaims,secrets").await?;
        ensure!(left.iter().filter_map(|name| name.split('/').nth(1)).eq(want.iter().copied()), "{left:?} are");
        Ok(())
    })
    .await;
}

pub async fn deleted_records(server: Server) {
    let lab = Lab::shared(&named(server, "deleted")).await;
    let mut spec = on_files("standard", "200Mi", false);
    let cluster = Cluster::create(&lab, server, "c", spec.clone()).await;
    let acknowledged = Writer::start(&cluster).await.stop().await;
    let numbers: Vec<_> = acknowledged.lines().collect();
    let (deleted, kept) = (numbers[..1000].join("\n"), numbers[1000..].join("\n"));
    let missing = async || [Writer::missing(&cluster, &deleted).await, Writer::missing(&cluster, &kept).await];
    Writer::delete(&cluster, &deleted).await;
    cluster.wait_said("Degraded", "a restart will read them back").await;
    let unchanged = manifest("c", &server.current(&lab).await.image, spec.clone()).to_string();
    let foreseen = lab.holdfast_with_input(&["plan", "-f", "-"], &unchanged).await.success();
    assert!(foreseen.contains("brings back records that were deleted"), "{foreseen}");

    spec["aerospikeConfig"]["namespaces"][0]["storage-engine"]["cold-start-empty"] = true.into();
    cluster.change(spec).await;
    assert_eq!(missing().await, [1000, 0]);
    lab.holdfast(&["restart", "c"]).await.success();
    cluster.wait_completed().await;
    assert_eq!(missing().await, [1000, 0]);

    lab.kubectl(&["delete", "pod", "c-0-0", "c-0-1"]).await.success();
    cluster.wait_said("Degraded", "kept its records in spite of cold-start-empty").await;
    cluster.wait_completed().await;
    assert_eq!(missing().await[1], 0);
}

pub async fn growth_and_deletion(server: Server) {
    let lab = Lab::shared(&named(server, "volumes")).await;
    let cluster = Cluster::create(&lab, server, "c", on_files("standard", "200Mi", false)).await;
    let (writer, before) = (Writer::start(&cluster).await, cluster.incarnations().await);

    let mut grown = on_files("standard", "300Mi", false);
    grown["enableDynamicConfigUpdate"] = true.into();
    grown["aerospikeConfig"]["service"] = json!({"ticker-interval": 20});
    cluster.change(grown.clone()).await;
    let claim = lab.object("persistentvolumeclaim", "data-c-0-1").await.unwrap();
    assert_eq!(claim["status"]["capacity"]["storage"], "300Mi");
    assert!(cluster.ask("get-config:context=service").await.iter().all(|it| it.contains("ticker-interval=20")));
    assert_eq!(cluster.incarnations().await, before);
    cluster.edit(on_files("standard", "200Mi", false)).await;
    cluster.wait_said("Stalled", "volumes cannot shrink").await;

    // With the resource goes its status, and the volumes must not be taken for new ones.
    let acknowledged = writer.stop().await;
    cluster.delete().await;
    wait_left(&lab, &["data-c-0-0", "data-c-0-1", "c-bundle"]).await;
    let cluster = Cluster::create(&lab, server, "c", on_files("standard", "300Mi", true)).await;
    assert_eq!(Writer::missing(&cluster, &acknowledged).await, 0);

    cluster.change(json!({"size": 1})).await;
    wait_left(&lab, &["data-c-0-0", "c-bundle"]).await;
    assert_eq!(Writer::missing(&cluster, &acknowledged).await, 0);
    cluster.delete().await;
    wait_left(&lab, &[]).await;
}

pub async fn blocked_node(server: Server) {
    let lab = Lab::shared(&named(server, "blocked")).await;
    let cluster = Cluster::create(&lab, server, "c", on_files("local", "200Mi", false)).await;
    let (writer, before) = (Writer::start(&cluster).await, cluster.incarnations().await);
    let node = cluster.members().await.unwrap().remove(0).node;

    cluster.edit(json!({"k8sNodeBlockList": [node]})).await;
    cluster.wait_said("Stalled", "add local to spec.storage.localStorageClasses").await;
    assert_eq!(cluster.incarnations().await, before);

    cluster.change(json!({"storage": {"localStorageClasses": ["local"]}})).await;
    assert!(cluster.members().await.unwrap().iter().all(|member| member.node != node));

    let claim = async || lab.object("persistentvolumeclaim", "data-c-0-1").await.unwrap()["metadata"]["uid"].take();
    let old = claim().await;
    lab.holdfast(&["rebuild", "c-0-1", "--new-volume"]).await.success();
    cluster.wait_completed().await;
    assert_ne!(claim().await, old);
    writer.verify(&cluster).await;
}

/// It cordons a node.
pub async fn ignorable_pod(server: Server) {
    let lab = Lab::exclusive(&named(server, "ignorable")).await;
    // The records are in memory, and the volume only ties each pod to its Kubernetes node.
    let storage = on_files("local", "200Mi", false)["storage"].take();
    let cluster =
        Cluster::create(&lab, server, "c", json!({"storage": storage, "podSpec": {"multiPodPerHost": false}})).await;
    let writer = Writer::start(&cluster).await;
    let down = cluster.members().await.unwrap().remove(2);
    lab.cordon(&down.node).await;
    lab.delete_pod(&down.name).await;
    cluster.wait_said("Reconciling", "WaitingForNode").await;

    let wait_two_ready = async |edit: Option<&str>| {
        wait_for(&format!("two ready pods with the label {edit:?}"), async || {
            let has_edit = |it: &&Member| it.pod.labels().get("edit").map(String::as_str) == edit;
            // Readiness alone may be left over from the cluster of three.
            let is_stable = |it: &&Member| it.report.node.as_ref().is_some_and(|node| node.stable && node.size == 2);
            let members = cluster.members().await?;
            ensure!(
                members.iter().filter(has_edit).filter(is_stable).filter(|it| it.ready).count() == 2,
                "there are not"
            );
            Ok(())
        })
        .await;
    };
    cluster.edit(json!({"rackConfig": {"maxIgnorablePods": 1}})).await;
    wait_two_ready(None).await;
    cluster.edit(json!({"podSpec": {"metadata": {"labels": {"edit": "1"}}}})).await;
    wait_two_ready(Some("1")).await;
    cluster.wait_said("Reconciling", "WaitingForNode").await;

    lab.uncordon(&down.node).await;
    cluster.wait_completed().await;
    writer.verify(&cluster).await;
}

/// It cordons a node.
pub async fn local_storage(server: Server) {
    let lab = Lab::exclusive(&named(server, "local")).await;
    let mut spec = on_files("local", "200Mi", false);
    spec["storage"]["localStorageClasses"] = json!(["local"]);
    spec["storage"]["deleteLocalStorageOnRestart"] = true.into();
    let cluster = Cluster::create(&lab, server, "c", spec).await;
    let writer = Writer::start(&cluster).await;
    let claim = async |name| lab.object("persistentvolumeclaim", name).await.unwrap()["metadata"]["uid"].take();
    let claims = async || [claim("data-c-0-0").await, claim("data-c-0-1").await];
    let before = claims().await;

    cluster.change(json!({"operations": [{"kind": "WarmRestart", "id": "1", "podList": ["c-0-0"]}]})).await;
    assert_eq!(claims().await, before);

    let node = cluster.members().await.unwrap().remove(0).node;
    lab.cordon(&node).await;
    cluster.change(json!({"operations": [{"kind": "PodRestart", "id": "2"}]})).await;
    assert!(claims().await.iter().all(|new| !before.contains(new)));
    assert!(cluster.members().await.unwrap().iter().all(|member| member.node != node));
    writer.verify(&cluster).await;
}

pub async fn rack_revisions(server: Server) {
    let lab = Lab::shared(&named(server, "revisions")).await;
    let revised = |revision: &str, class: &str, size: &str| {
        let mut spec = on_files(class, size, true);
        spec["rackConfig"] = json!({"racks": [{"id": 1, "revision": revision}]});
        spec
    };
    let cluster = Cluster::create(&lab, server, "c", revised("", "standard", "300Mi")).await;
    let writer = Writer::start(&cluster).await;
    cluster.edit(revised("", "local", "200Mi")).await;
    cluster.wait_said("Stalled", "give the rack a new revision").await;

    for (revision, class, node_id) in [("v1", "local", "1B1"), ("v2", "standard", "1C1")] {
        cluster.change(revised(revision, class, "200Mi")).await;
        let [first, second] = [0, 1].map(|ordinal| format!("data-c-1-{revision}-{ordinal}"));
        wait_left(&lab, &[&first, &second, "c-bundle"]).await;
        assert_eq!(lab.object("persistentvolumeclaim", &first).await.unwrap()["spec"]["storageClassName"], class);
        let status = cluster.get().await.unwrap()["status"].take();
        assert_eq!(status["pods"][format!("c-1-{revision}-1")]["aerospike"]["nodeID"], node_id);
    }
    lab.holdfast(&["rebuild", "c-1-v2-0", "--new-volume"]).await.success();
    cluster.wait_completed().await;
    assert_eq!(lab.names("statefulsets").await.unwrap(), ["statefulset.apps/c-1-v2"]);
    writer.verify(&cluster).await;
}
