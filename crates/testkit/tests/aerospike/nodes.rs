use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::aerospike::{Cluster, Server, Writer};
use holdfast_testkit::{Lab, Output, holds_for, run, wait_for};
use serde_json::json;

use crate::named;

pub async fn evict(lab: &Lab, pod: &str) -> Output {
    let path = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", lab.namespace);
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    run(&["kubectl", "create", "--raw", &path, "-f", "-"], &eviction.to_string()).await
}

pub async fn drains(server: Server) {
    let lab = Lab::exclusive(&named(server, "drains")).await;
    let cluster = Cluster::create(&lab, server, "c", json!({"size": 4})).await;
    let writer = Writer::start(&cluster).await;

    let before = cluster.members().await.unwrap();
    wait_for("the first eviction", async || evict(&lab, "c-0-3").await.result()).await;
    let refusal = evict(&lab, "c-0-2").await.failure();
    assert!(refusal.contains("disruption budget"), "{refusal}");
    // Asked for all the time, the second is let through only once the first pod's successor has its records.
    wait_for("the second eviction", async || evict(&lab, "c-0-2").await.result()).await;
    let successor = cluster.members().await.unwrap().pop().unwrap();
    assert!(successor.name == "c-0-3" && successor.uid != before[3].uid, "{successor:?}");

    for node in ["node1", "node2", "node3"] {
        lab.drain(node).await;
        assert!(cluster.members().await.unwrap().iter().all(|member| member.node != node));
        lab.uncordon(node).await;
    }
    cluster.wait_completed().await;

    // A pod comes back, and the cluster becomes ready, with no operator.
    lab.scale_operator(0).await;
    let old = cluster.members().await.unwrap().remove(0);
    lab.delete_pod(&old.name).await;
    wait_for("four ready pods", async || {
        let members = cluster.members().await?;
        ensure!(members.iter().filter(|it| it.ready && it.uid != old.uid).count() == 4, "there are fewer");
        Ok(())
    })
    .await;
    writer.verify(&cluster).await;
}

pub async fn max_unavailable(server: Server) {
    let lab = Lab::shared(&named(server, "unavailable")).await;
    let namespace =
        json!({"name": "test", "replication-factor": 3, "storage-engine": {"type": "memory", "data-size": "512M"}});
    let spec = json!({"maxUnavailable": 2, "aerospikeConfig": {"namespaces": [namespace]}});
    let cluster = Cluster::create(&lab, server, "c", spec).await;
    let writer = Writer::start(&cluster).await;
    let wait_allowed = async |count: u32| {
        wait_for(&format!("a budget of {count}"), async || {
            let status = lab.object("poddisruptionbudget", "c").await?["status"].take();
            ensure!(status["disruptionsAllowed"] == count && status["currentHealthy"] == 3, "it is {status}");
            Ok(())
        })
        .await;
    };
    wait_allowed(2).await;
    let answers = tokio::join!(evict(&lab, "c-0-0"), evict(&lab, "c-0-1"), evict(&lab, "c-0-2"));
    let evicted = <[Output; 3]>::from(answers).into_iter().filter_map(|answer| answer.result().ok()).count();
    assert!((1..=2).contains(&evicted), "{evicted} pods were evicted");
    wait_allowed(2).await;

    // The operator's own restarts go on.
    cluster.change(json!({"maxUnavailable": 0})).await;
    wait_allowed(0).await;
    assert!(evict(&lab, "c-0-0").await.failure().contains("disruption budget"));
    let before = cluster.incarnations().await;
    cluster.change(json!({"operations": [{"kind": "PodRestart", "id": "1", "podList": ["c-0-0"]}]})).await;
    assert_ne!(cluster.incarnations().await[0], before[0]);
    writer.verify(&cluster).await;
}

pub async fn silent_node(server: Server) {
    let lab = Lab::shared(&named(server, "silent")).await;
    let cluster = Cluster::create(&lab, server, "c", json!({})).await;
    let before = cluster.incarnations().await;
    lab.freeze("c-0-1", None).await;
    cluster.wait_said("Reconciling", "c-0-1").await;
    cluster.edit(json!({"size": 2})).await;
    holds_for(Duration::from_secs(10), "no node is stopped", async || {
        ensure!(cluster.incarnations().await == before, "one was");
        ensure!(cluster.get().await?["status"]["phase"] != "Completed", "it is taken for stable");
        Ok(())
    })
    .await;
    Cluster::create(&lab, server, "other", json!({"size": 1})).await;
    lab.thaw("c-0-1").await;
    cluster.wait_completed().await;
}

/// The control: the writer does notice a loss.
pub async fn unsafe_stop(server: Server) {
    let lab = Lab::shared(&named(server, "unsafe")).await;
    let cluster = Cluster::create(&lab, server, "c", json!({})).await;
    let (writer, before) = (Writer::start(&cluster).await, cluster.incarnations().await);
    let acknowledged = writer.stop().await;
    let servers: Vec<_> = before[1..].iter().map(|(.., server)| server.unwrap().to_string()).collect();
    run(&["kill", "-KILL", &servers[0], &servers[1]], "").await.success();
    cluster.wait_condition("Ready", "False").await;
    cluster.wait_completed().await;
    assert!(Writer::missing(&cluster, &acknowledged).await > 0);
}
