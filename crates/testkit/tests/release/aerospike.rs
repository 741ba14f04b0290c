use holdfast_testkit::aerospike::{Cluster, Server, Writer};
use holdfast_testkit::wait_for;
use serde_json::json;

use crate::{NEW, OLD, assert_agents, restart, upgrade, with_release};

mod real {
    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs the lab, and a server in AEROSPIKE_SERVER"]
    async fn a_cluster_keeps_its_pods_and_its_records() {
        super::keeps_its_pods_and_its_records("aerospike-real", super::Server::Real).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the lab: make e2e"]
async fn a_cluster_of_stand_ins_keeps_its_pods_and_its_records() {
    keeps_its_pods_and_its_records("aerospike", Server::StandIn).await;
}

async fn keeps_its_pods_and_its_records(namespace: &str, server: Server) {
    let lab = with_release(namespace).await;
    let source = json!({"persistentVolume": {"size": "200Mi"}});
    let engine = json!({"type": "device", "files": ["/opt/aerospike/test.dat"], "filesize": "128M"});
    let spec = json!({
        "size": 2,
        "storage": {
            "filesystemVolumePolicy": {"initMethod": "deleteFiles"},
            "volumes": [{"name": "data", "aerospike": {"path": "/opt/aerospike"}, "source": source}],
        },
        "aerospikeConfig": {"namespaces": [{"name": "test", "storage-engine": engine}]},
    });
    let cluster = Cluster::create(&lab, server, "c", spec).await;
    let writer = Writer::start(&cluster).await;

    upgrade(&cluster, async || cluster.incarnations().await).await;
    cluster.wait_completed().await;

    let before = cluster.incarnations().await;
    lab.crash("c-0-1", "^asd ").await;
    wait_for("the old agent to start another server", async || {
        let (.., server) = cluster.incarnations().await.remove(1);
        anyhow::ensure!(server.is_some() && server != before[1].3, "it has {server:?}");
        Ok(())
    })
    .await;
    cluster.wait_completed().await;
    assert_agents(&cluster.members().await.unwrap(), OLD);

    restart(&cluster).await;
    cluster.wait_completed().await;
    assert_agents(&cluster.members().await.unwrap(), NEW);
    writer.verify(&cluster).await;
}
