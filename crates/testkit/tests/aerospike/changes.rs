use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::aerospike::{Cluster, Server, Writer, manifest};
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::named;

pub async fn examples(server: Server) {
    let lab = Lab::shared(&named(server, "examples")).await;
    let image = &server.current(&lab).await.image;
    for entry in std::fs::read_dir("../../examples/aerospike").unwrap() {
        let path = entry.unwrap().path();
        lab.apply(&std::fs::read_to_string(&path).unwrap().replace("aerospike/aerospike-server:8.1.2.0", image)).await;
        let cluster = Cluster::named(&lab, path.file_stem().unwrap().to_str().unwrap());
        cluster.wait_completed().await;
        let object = cluster.get().await.unwrap();
        for member in cluster.members().await.unwrap() {
            let want = match lab.object("service", &member.name).await {
                Ok(service) => {
                    let host = member.pod.status.unwrap().host_ip.unwrap();
                    format!("{host}:{}", service["spec"]["ports"][0]["nodePort"])
                }
                Err(_) => format!("{}:3000", member.ip),
            };
            assert_eq!(object["status"]["pods"][&member.name]["aerospike"]["accessEndpoints"], json!([want]));
        }
        cluster.delete().await;
    }
}

pub async fn scaling(server: Server) {
    let lab = Lab::shared(&named(server, "scaling")).await;
    let cluster = Cluster::create(&lab, server, "c", json!({})).await;
    let (writer, before) = (Writer::start(&cluster).await, cluster.incarnations().await);
    lab.kubectl(&["scale", "aerospikecluster/c", "--replicas=5"]).await.success();
    cluster.wait_completed().await;
    assert_eq!(cluster.members().await.unwrap().len(), 5);
    cluster.change(json!({"size": 2})).await;
    assert_eq!(cluster.incarnations().await, before[..2]);
    writer.verify(&cluster).await;

    wait_for("the budget to open again", async || {
        ensure!(lab.object("poddisruptionbudget", "c").await?["status"]["disruptionsAllowed"] == 1, "it is closed");
        Ok(())
    })
    .await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    let audit = lab.audit();
    tokio::time::sleep(Duration::from_secs(8)).await;
    let writes: Vec<_> = audit.writes().into_iter().filter(|write| write.user.contains("serviceaccount")).collect();
    assert!(writes.is_empty(), "at rest: {writes:?}");
}

pub async fn racks(server: Server) {
    let lab = Lab::shared(&named(server, "racks")).await;
    let (first, second) = (json!({"id": 1, "nodeName": "node1"}), json!({"id": 20, "zone": "zone2"}));
    let cluster = Cluster::create(&lab, server, "c", json!({"size": 2, "rackConfig": {"racks": [first]}})).await;
    let writer = Writer::start(&cluster).await;
    let layout = async || {
        let members = cluster.members().await.unwrap();
        members.iter().map(|member| format!("{}@{}", member.name, member.node)).collect::<Vec<_>>().join(" ")
    };
    cluster.change(json!({"size": 3, "rackConfig": {"racks": [first, second]}})).await;
    assert_eq!(layout().await, "c-1-0@node1 c-1-1@node1 c-20-0@node2");
    assert_eq!(cluster.get().await.unwrap()["status"]["pods"]["c-20-0"]["aerospike"]["nodeID"], "20A0");

    cluster.change(json!({"size": 2, "rackConfig": {"racks": [second]}})).await;
    assert_eq!(layout().await, "c-20-0@node2 c-20-1@node2");
    wait_for("the rack's StatefulSet to go", async || {
        ensure!(lab.names("statefulsets").await? == ["statefulset.apps/c-20"], "it is still there");
        Ok(())
    })
    .await;
    writer.verify(&cluster).await;
}

pub async fn configuration(server: Server) {
    let lab = Lab::shared(&named(server, "configuration")).await;
    let cluster = Cluster::create(&lab, server, "c", json!({"enableDynamicConfigUpdate": true})).await;
    let (writer, before) = (Writer::start(&cluster).await, cluster.incarnations().await);
    let with = |data_size: &str| {
        let engine = json!({"type": "memory", "data-size": data_size});
        let namespace = json!({"name": "test", "default-ttl": "30d", "nsup-period": 120, "storage-engine": engine});
        json!({"enableDynamicConfigUpdate": true, "aerospikeConfig": {"namespaces": [namespace]}})
    };
    let image = &server.current(&lab).await.image;
    let plan = async |spec| {
        lab.holdfast_with_input(&["plan", "-f", "-"], &manifest("c", image, spec).to_string()).await.success()
    };

    let foreseen = plan(with("512M")).await;
    assert!(foreseen.contains("reload c-0-2") && !foreseen.contains("restart c-"), "{foreseen}");
    cluster.change(with("512M")).await;
    assert_eq!(cluster.incarnations().await, before);
    for settings in cluster.ask("get-config:context=namespace;namespace=test").await {
        assert!(settings.contains("default-ttl=2592000;"), "{settings}");
    }

    let foreseen = plan(with("640M")).await;
    assert!(foreseen.matches("restart c-").count() == 3 && !foreseen.contains("reload"), "{foreseen}");
    cluster.change(with("640M")).await;
    assert!(cluster.incarnations().await.iter().zip(&before).all(|(new, old)| new.1 != old.1 && new.2 == 0));
    writer.verify(&cluster).await;
}

pub async fn replication_factor(server: Server) {
    let lab = Lab::shared(&named(server, "factor")).await;
    let with = |factor: u32, data_size: &str| {
        let engine = json!({"type": "memory", "data-size": data_size});
        json!({"aerospikeConfig": {"namespaces": [{"name": "test", "replication-factor": factor, "storage-engine": engine}]}})
    };
    let cluster = Cluster::create(&lab, server, "c", with(1, "512M")).await;
    let writer = Writer::start(&cluster).await;
    let assert_copies = async |copies: u32| {
        for figures in cluster.ask("namespace/test").await {
            assert!(figures.contains(&format!("effective_replication_factor={copies};")), "{figures}");
        }
    };

    // Each restart of this edit would lose records, if it came before the second copy.
    cluster.change(with(2, "640M")).await;
    assert_copies(2).await;
    let before = cluster.incarnations().await;
    let mut grown = with(3, "640M");
    grown["size"] = 4.into();
    for (patch, copies) in [(grown, 3), (with(2, "640M"), 2)] {
        cluster.change(patch).await;
        assert_copies(copies).await;
        assert_eq!(cluster.incarnations().await[..3], before);
    }
    writer.verify(&cluster).await;
}

pub async fn versions(server: Server) {
    let lab = Lab::shared(&named(server, "versions")).await;
    let (old, new) = (server.older(&lab).await, server.current(&lab).await);
    assert_ne!(old.build, new.build);
    let cluster = Cluster::create(&lab, server, "c", json!({"image": old.image})).await;
    let (writer, before) = (Writer::start(&cluster).await, cluster.incarnations().await);

    cluster.edit(json!({"image": new.image})).await;
    wait_for("one upgraded node", async || {
        ensure!(cluster.builds().await?.contains(&new.build), "there is none");
        Ok(())
    })
    .await;
    cluster.change(json!({"image": old.image})).await;
    assert_eq!(cluster.builds().await.unwrap(), [&*old.build; 3]);
    assert_eq!(cluster.incarnations().await[0], before[0], "the abort touched a node that had not been upgraded");

    for server in [new, old] {
        cluster.change(json!({"image": server.image})).await;
        assert_eq!(cluster.builds().await.unwrap(), [&*server.build; 3]);
    }
    writer.verify(&cluster).await;
}
