//! XDR between two Kubernetes clusters that each run their own operator. The servers are the stand-in.

use anyhow::ensure;
use holdfast_testkit::aerospike::{Cluster, Server, Writer};
use holdfast_testkit::{Lab, OPERATOR_NAMESPACE, run, wait_for};
use serde_json::json;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/holdfast");

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the lab"]
async fn xdr_ships_to_another_kubernetes_cluster() {
    let lab = Lab::exclusive("xdr").await;
    let there = lab.cluster(2);
    let release = ["holdfast", "--kube-context", &there.context, "--namespace", OPERATOR_NAMESPACE];
    let chart = [CHART, "--create-namespace", "--set=image.repository=lab.local/holdfast,image.tag=dev"];
    run(&[&["helm", "install"][..], &release, &chart].concat(), "").await.success();
    lab.repair_with(&[&["run", "helm", "uninstall"][..], &release].concat());

    let spec = json!({"size": 2, "aerospikeNetworkPolicy": {"alternateAccess": "hostExternal"}});
    let far = Cluster::create(there, Server::Enterprise, "far", spec).await;
    let seeds = far.get().await.unwrap()["status"]["pods"]["far-0-0"]["aerospike"]["alternateAccessEndpoints"].take();
    let dc = json!({
        "name": "far",
        "node-address-ports": seeds,
        "use-alternate-access-address": true,
        "namespaces": [{"name": "test"}],
    });
    let spec = json!({"size": 2, "aerospikeConfig": {"xdr": {"dcs": [dc]}}});
    let near = Cluster::create(&lab, Server::Enterprise, "near", spec).await;
    let acknowledged = Writer::start(&near).await.stop().await;
    wait_for("every record to arrive", async || {
        let missing = Writer::missing(&far, &acknowledged).await;
        ensure!(missing == 0, "{missing} are missing");
        Ok(())
    })
    .await;
    tokio::join!(near.delete(), far.delete());
}
