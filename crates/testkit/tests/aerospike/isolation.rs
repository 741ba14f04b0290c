use anyhow::ensure;
use holdfast_testkit::aerospike::{Cluster, Server};
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::named;

const SERVICE: u16 = 3000;
const METRICS: u16 = 56790;

async fn start_client(lab: &Lab) {
    let security = json!({
        "runAsUser": 1000, "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container = json!({"name": "client", "image": "lab.local/busybox:1", "command": ["sleep", "9999"], "securityContext": security});
    let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
    lab.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": spec}).to_string())
        .await;
}

/// Waits until the client in this namespace reaches the port, or does not.
async fn wait_reach(from: &Lab, address: &str, port: u16, want: bool) {
    let probe = format!("nc -w 2 {address} {port} -e true && echo true || echo false");
    wait_for(&format!("reaching {port} from {} to be {want}", from.namespace), async || {
        let reached = from.kubectl(&["exec", "client", "--", "sh", "-c", &probe]).await.result()?;
        ensure!(reached == want.to_string(), "it is {reached}");
        Ok(())
    })
    .await;
}

async fn wait_policies(lab: &Lab, want: &[&str]) {
    wait_for(&format!("the policies {want:?}"), async || {
        let names = lab.names("networkpolicies").await?;
        ensure!(names.iter().filter_map(|name| name.split('/').nth(1)).eq(want.iter().copied()), "they are {names:?}");
        Ok(())
    })
    .await;
}

pub async fn other_namespaces(server: Server) {
    let lab = Lab::shared(&named(server, "closed")).await;
    let other = lab.neighbour(&named(server, "stranger")).await;
    start_client(&lab).await;
    start_client(&other).await;
    let cluster = Cluster::create(&lab, server, "c", json!({"size": 2})).await;
    let address = cluster.members().await.unwrap().remove(0).ip;
    let allow = async |clients: &str| {
        let annotation = format!("holdfast.dev/allow-clients-from={clients}");
        lab.kubectl(&["annotate", "--overwrite", "aerospikecluster/c", &annotation]).await.success();
    };

    wait_reach(&lab, &address, SERVICE, true).await;
    wait_reach(&other, &address, METRICS, true).await;
    wait_reach(&other, &address, SERVICE, false).await;
    allow(&other.namespace).await;
    wait_reach(&other, &address, SERVICE, true).await;

    // Ours must not open what an administrator closes.
    let spec = json!({"podSelector": {}, "ingress": [{"from": [{"podSelector": {}}]}]});
    let own = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "own"}, "spec": spec});
    lab.apply(&own.to_string()).await;
    wait_policies(&lab, &["own"]).await;
    wait_reach(&other, &address, SERVICE, false).await;
    lab.kubectl(&["delete", "networkpolicy", "own"]).await.success();
    wait_policies(&lab, &["c-clients"]).await;

    // As after an upgrade: it runs open, and nobody has said who its clients are.
    allow("*").await;
    wait_policies(&lab, &[]).await;
    lab.kubectl(&["annotate", "aerospikecluster/c", "holdfast.dev/allow-clients-from-"]).await.success();
    cluster.wait_said("Degraded", "OpenToAllNamespaces").await;
    wait_reach(&other, &address, SERVICE, true).await;
    allow("").await;
    cluster.wait_cleared("Degraded").await;
    wait_reach(&other, &address, SERVICE, false).await;
}
