use anyhow::ensure;
use holdfast_testkit::aerospike::{Cluster, Server, Writer, manifest};
use holdfast_testkit::{Lab, Member, run, wait_for};
use serde_json::json;

use crate::{allow_privileges, named};

const LABEL: &str = "aerospike.com/configured-alternate-access-address";

/// A node's address on its pods' bridge.
fn second_address(node: &str) -> String {
    format!("10.201.{}.1", node.trim_start_matches("node"))
}

/// The status and the servers agree that clients are told the Kubernetes node's address, and the official client,
/// which goes on to those addresses, reaches every node.
async fn assert_on_hosts(cluster: &Cluster<'_>) {
    let (object, told) = (cluster.get().await.unwrap(), cluster.ask("service-clear-std").await);
    for member in cluster.members().await.unwrap() {
        let endpoint = format!("{}:3000", member.pod.status.unwrap().host_ip.unwrap());
        assert_eq!(object["status"]["pods"][&member.name]["aerospike"]["accessEndpoints"], json!([endpoint]));
        assert!(told.iter().any(|it| it.ends_with(&endpoint)), "{endpoint} is not in {told:?}");
    }
}

/// It takes ports on the nodes, and labels them.
pub async fn host_addresses(server: Server) {
    let lab = Lab::exclusive(&named(server, "hosts")).await;
    allow_privileges(&lab).await;
    let spec = json!({
        "size": 2,
        "podSpec": {"multiPodPerHost": false, "hostNetwork": true},
        "aerospikeNetworkPolicy": {"access": "hostInternal", "alternateAccess": "configuredIP"},
        "seedsFinderServices": {"loadBalancer": {"port": 30}},
    });
    lab.apply(&manifest("c", &server.current(&lab).await.image, spec).to_string()).await;
    let cluster = Cluster::named(&lab, "c");
    cluster.wait_said("Degraded", &format!("needs the label {LABEL}")).await;
    lab.repair_with(&["run", "kubectl", "label", "nodes", "--all", &format!("{LABEL}-")]);
    for node in ["node1", "node2", "node3"] {
        lab.kubectl(&["label", "node", node, &format!("{LABEL}={}", second_address(node))]).await.success();
    }
    cluster.wait_completed().await;
    let writer = Writer::start(&cluster).await;
    assert_on_hosts(&cluster).await;
    let told = cluster.ask("service-clear-alt").await;
    for member in cluster.members().await.unwrap() {
        assert_eq!(Some(member.ip), member.pod.status.unwrap().host_ip);
        assert!(told.iter().any(|it| it.ends_with(&format!("{}:3000", second_address(&member.node)))), "{told:?}");
    }
    // The lab has no load balancers, so this goes to the node port that one would use.
    let balancer = lab.object("service", "c-lb").await.unwrap();
    let seed = format!("{}:{}", cluster.members().await.unwrap()[0].ip, balancer["spec"]["ports"][0]["nodePort"]);
    assert_eq!(cluster.ask_through(&seed, "cluster-name").await.len(), 2);

    // The same addresses, as host ports.
    cluster.change(json!({"podSpec": {"hostNetwork": false}})).await;
    assert_on_hosts(&cluster).await;
    writer.verify(&cluster).await;
    cluster.delete().await;
}

/// The lab has no secondary networks, so the test writes the plugin's annotation. Only the pod's address is dialled.
pub async fn custom_interface(server: Server) {
    let lab = Lab::shared(&named(server, "interface")).await;
    let spec = json!({
        "size": 2,
        "podSpec": {"metadata": {"annotations": {"k8s.v1.cni.cncf.io/networks": "clients, storage"}}},
        "aerospikeNetworkPolicy": {
            "alternateAccess": "customInterface", "customAlternateAccessNetworkNames": ["clients"],
            "fabric": "customInterface", "customFabricNetworkNames": ["storage"],
        },
    });
    lab.apply(&manifest("c", &server.current(&lab).await.image, spec).to_string()).await;
    let cluster = Cluster::named(&lab, "c");
    let members = wait_for("the agents to wait for their addresses", async || {
        let members = cluster.members().await?;
        let waits = |it: &&Member| it.report.activity.as_ref().is_some_and(|it| it.message.contains("no address for"));
        ensure!(members.iter().filter(waits).filter(|it| !it.ip.is_empty()).count() == 2, "they do not");
        Ok(members)
    })
    .await;
    for (member, last) in members.iter().zip(1..) {
        let network = |name: &str, ip: &str| json!({"name": format!("{}/{name}", lab.namespace), "ips": [ip]});
        let status = json!([network("clients", &format!("192.0.2.{last}")), network("storage", &member.ip)]);
        lab.kubectl(&["annotate", "pod", &member.name, &format!("k8s.v1.cni.cncf.io/network-status={status}")])
            .await
            .success();
    }
    cluster.wait_completed().await;
    let writer = Writer::start(&cluster).await;
    let status = cluster.get().await.unwrap()["status"].take();
    assert_eq!(status["pods"]["c-0-1"]["aerospike"]["alternateAccessEndpoints"], json!(["192.0.2.2:3000"]));
    let told = cluster.ask("service-clear-alt").await;
    assert!(told.iter().any(|it| it.ends_with("192.0.2.2:3000")), "{told:?}");
    let bound = cluster.ask("get-config:context=network").await;
    assert!(bound.iter().any(|it| it.contains(&format!("fabric.address={};", members[0].ip))), "{bound:?}");

    cluster.change(json!({"operations": [{"kind": "WarmRestart", "id": "1"}]})).await;
    writer.verify(&cluster).await;
}

/// Reaches the server as the vendor's exporter does, and serves its answer to `build` on that exporter's port.
const EXPORTER: &str = r#"trap exit TERM
httpd -p 9145 -h /out
while :; do
  { printf '\2\1\0\0\0\0\0\6build\n'; sleep 1; } | timeout 2 nc "$AS_HOST" "$AS_PORT" | tail -c +9 >/out/next
  mv /out/next /out/metrics
  sleep 1
done"#;

pub async fn exporter_sidecar(server: Server) {
    let lab = Lab::shared(&named(server, "exporter")).await;
    let images = server.current(&lab).await;
    let sidecar = json!({
        "name": "exporter",
        "image": images.image,
        "command": ["sh", "-c", EXPORTER],
        "env": [{"name": "AS_HOST", "value": "127.0.0.1"}, {"name": "AS_PORT", "value": "3000"}],
        "ports": [{"name": "exporter", "containerPort": 9145}],
    });
    let out =
        json!({"name": "out", "source": {"emptyDir": {}}, "sidecars": [{"containerName": "exporter", "path": "/out"}]});
    let spec = json!({"size": 1, "podSpec": {"sidecars": [sidecar]}, "storage": {"volumes": [out]}});
    Cluster::create(&lab, server, "c", spec).await;
    for (port, want) in [(9145, format!("build\t{}", images.build)), (56790, "aerospike_node_up 1".into())] {
        let path = format!("/api/v1/namespaces/{}/pods/c-0-0:{port}/proxy/metrics", lab.namespace);
        wait_for(&format!("metrics on {port}"), async || {
            let text = run(&["kubectl", "get", "--raw", &path], "").await.result()?;
            ensure!(text.contains(&want), "they are {text:?}");
            Ok(())
        })
        .await;
    }
}
