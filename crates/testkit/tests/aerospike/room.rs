use holdfast_testkit::Lab;
use holdfast_testkit::aerospike::{Cluster, Server, Writer, manifest};
use serde_json::{Value, json};

use crate::named;

/// One percent is about 5 MiB.
fn stopping_at(percent: u32, size: u32) -> Value {
    let engine = json!({"type": "memory", "data-size": "512M", "stop-writes-used-pct": percent});
    let namespaces = json!([{"name": "test", "storage-engine": engine}]);
    json!({"size": size, "enableDynamicConfigUpdate": true, "aerospikeConfig": {"namespaces": namespaces}})
}

pub async fn full_cluster(server: Server) {
    let lab = Lab::shared(&named(server, "full")).await;
    let cluster = Cluster::create(&lab, server, "c", stopping_at(70, 3)).await;
    let acknowledged = Writer::start(&cluster).await.stop().await;
    Writer::add_ballast(&cluster, 120).await;
    let before = cluster.incarnations().await;

    // Each node has about 8 MiB, which would become 12.
    cluster.change(stopping_at(2, 3)).await;
    let smaller = manifest("c", &server.current(&lab).await.image, stopping_at(2, 2)).to_string();
    let foreseen = lab.holdfast_with_input(&["plan", "-f", "-"], &smaller).await.failure();
    assert!(foreseen.contains("would need about"), "{foreseen}");
    cluster.edit(json!({"size": 2})).await;
    cluster.wait_said("Stalled", "for the data of namespace test, and stops writes at 11 MiB").await;

    cluster.edit(stopping_at(1, 3)).await;
    cluster.wait_said("Stalled", "WritesStopped: namespace test refuses writes on c-0-").await;
    cluster.wait_condition("Ready", "False").await;
    cluster.edit(json!({"size": 2})).await;
    cluster.wait_said("Stalled", "already refuses writes to namespace test").await;
    assert_eq!(cluster.incarnations().await, before);

    cluster.change(stopping_at(70, 2)).await;
    assert_eq!(Writer::missing(&cluster, &acknowledged).await, 0);
}

/// The lab has three nodes.
pub async fn more_pods_than_nodes(server: Server) {
    let lab = Lab::shared(&named(server, "crowded")).await;
    let cluster = Cluster::create(&lab, server, "c", json!({"podSpec": {"multiPodPerHost": false}})).await;
    let acknowledged = Writer::start(&cluster).await.stop().await;
    lab.kubectl(&["scale", "aerospikecluster/c", "--replicas=4"]).await.success();
    cluster.wait_said("Stalled", "c-0-3").await;
    let ready: Vec<_> = cluster.members().await.unwrap().iter().map(|member| member.ready).collect();
    assert_eq!(ready, [true, true, true, false]);

    cluster.change(json!({"podSpec": {"multiPodPerHost": true}})).await;
    assert_eq!(Writer::missing(&cluster, &acknowledged).await, 0);
}
