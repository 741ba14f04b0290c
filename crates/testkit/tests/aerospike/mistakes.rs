use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::aerospike::{Cluster, Server, Writer};
use holdfast_testkit::{Lab, holds_for, wait_for};
use serde_json::{Value, json};

use crate::named;

pub async fn rejected_configuration(server: Server) {
    let lab = Lab::shared(&named(server, "rejected")).await;
    let cluster = Cluster::create(&lab, server, "c", json!({"enableDynamicConfigUpdate": true})).await;
    let (writer, before) = (Writer::start(&cluster).await, cluster.incarnations().await);
    let service = |key: &str, value| json!({"aerospikeConfig": {"service": {key: value}}});

    cluster.edit(json!({"aerospikeConfig": {"security": {}}})).await;
    cluster.wait_said("Stalled", "spec.aerospikeConfig.security: needs Enterprise Edition").await;
    cluster.change(json!({"aerospikeConfig": {"security": null}})).await;

    cluster.edit(service("migrate-threads", json!(9999))).await;
    cluster.wait_said("Stalled", "ConfigurationRefused: c-0-2: the server refused migrate-threads 9999").await;
    cluster.change(service("migrate-threads", json!(4))).await;
    assert_eq!(cluster.incarnations().await, before);

    cluster.edit(service("no-such-key", json!(1))).await;
    let said = cluster.wait_said("Stalled", "unknown config parameter name 'no-such-key'").await;
    assert!(said.starts_with("ConfigurationRefused: c-0-2"), "{said}");
    cluster.change(service("no-such-key", json!(null))).await;
    assert_eq!(cluster.incarnations().await[..2], before[..2]);

    let nowhere = json!({"id": 2, "zone": "nowhere"});
    cluster.edit(json!({"size": 4, "rackConfig": {"racks": [{"id": 1}, nowhere]}})).await;
    cluster.wait_said("Stalled", "c-2-").await;
    cluster.change(json!({"size": 3, "rackConfig": null})).await;
    assert_eq!(cluster.incarnations().await[..2], before[..2]);
    writer.verify(&cluster).await;
}

pub async fn verbs(server: Server) {
    let lab = Lab::shared(&named(server, "verbs")).await;
    let cluster = Cluster::create(&lab, server, "c", json!({"size": 2})).await;
    let (writer, before) = (Writer::start(&cluster).await, cluster.incarnations().await);
    let status = lab.holdfast(&["status", "c"]).await.success();
    assert!(status.contains("c-0-1") && status.contains("Completed"), "{status}");
    assert!(status.contains("RECORDS") && status.contains("(test data)"), "{status}");
    wait_for("each node to count every record", async || {
        let status: Value = serde_json::from_str(&lab.holdfast(&["status", "c", "-o", "json"]).await.result()?)?;
        let has_all = |node: &Value| node["records"].as_u64() >= Some(2000) && node["migratingPartitions"] == 0;
        ensure!(has_all(&status["members"][0]) && has_all(&status["members"][1]), "the status is {status}");
        Ok(())
    })
    .await;
    let refusal = lab.holdfast(&["switchover", "c"]).await.failure();
    assert!(refusal.contains("no primary"), "{refusal}");

    let operation = json!({"kind": "PodRestart", "id": "first", "podList": ["c-0-0"]});
    cluster.edit(json!({"paused": true, "operations": [operation]})).await;
    cluster.wait_said("Paused", "spec.paused").await;
    holds_for(Duration::from_secs(3), "nothing restarts", async || {
        ensure!(cluster.incarnations().await == before, "something did");
        Ok(())
    })
    .await;
    lab.holdfast(&["resume", "c"]).await.success();
    cluster.wait_completed().await;
    let after = cluster.incarnations().await;
    assert!(after[0].1 != before[0].1 && after[1] == before[1], "{before:?} became {after:?}");

    lab.holdfast(&["restart", "c"]).await.success();
    cluster.wait_completed().await;
    assert!(cluster.incarnations().await.iter().zip(&after).all(|(new, old)| new.1 != old.1));
    writer.verify(&cluster).await;
}
