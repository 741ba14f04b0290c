//! The application and its daemons in several clusters, played by the stand-in.

use anyhow::ensure;
use holdfast_testkit::mongodb::OpsManager;
use holdfast_testkit::{Lab, wait_for};
use serde_json::{Value, json};

use crate::layout::{clusters, layout};

const RUNNING_PARTS: &str = "statefulsets,pods,services,poddisruptionbudgets";

fn entry(cluster: usize, members: u32, daemons: u32) -> Value {
    json!({
        "clusterName": format!("cluster{cluster}"), "members": members, "configuration": {"site": cluster.to_string()},
        "backup": {"members": daemons, "assignmentLabels": [format!("at-{cluster}")]},
    })
}

async fn wait_emptied(cluster: &Lab) {
    wait_for(&format!("the application to leave {}", cluster.context), async || {
        let mut left = cluster.names(RUNNING_PARTS).await?;
        left.extend(cluster.names("secrets").await?.into_iter().filter(|name| name.ends_with("-files")));
        left.retain(|name| !name.contains("om-db"));
        ensure!(left.is_empty(), "{left:?} are left");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn it_runs_in_three_clusters_goes_on_without_one_and_cleans_up() {
    let lab = Lab::exclusive("spread").await;
    for cluster in lab.live_clusters() {
        clusters(&["add", &cluster.context, "--member-context", &cluster.context]).await.success();
    }
    let om = OpsManager::prepare(&lab, "om").await;
    om.apply(&json!({
        "topology": "MultiCluster", "clusterSpecList": [entry(2, 1, 1), entry(1, 1, 0), entry(3, 1, 1)],
        "applicationDatabase": layout(&[(1, 1), (2, 1), (3, 1)]),
        "backup": {"s3OpLogStores": [OpsManager::bucket("oplog")], "s3Stores": [OpsManager::bucket("snapshots")]},
    }))
    .await;
    let status = om.wait_running_in_order().await;
    let counts = |clusters: &[u32]| -> Value {
        clusters.iter().map(|cluster| json!({"clusterName": format!("cluster{cluster}"), "replicas": 1})).collect()
    };
    assert_eq!(status["opsManager"]["clusterStatusList"], counts(&[2, 1, 3]));
    assert_eq!(status["backup"]["clusterStatusList"], counts(&[2, 3]));
    om.wait_listed("daemon/configs", "/labels/0", &["at-2", "at-3"]).await;
    for (kind, name) in [("statefulset", "om-0"), ("service", "om-svc"), ("secret", "om-0-backup-daemon-files")] {
        let metadata = lab.cluster(2).object(kind, name).await.unwrap()["metadata"].take();
        assert!(metadata["ownerReferences"].is_null(), "the garbage collector would take {metadata}");
    }
    let variables = lab.cluster(3).object("pod", "om-2-0").await.unwrap()["spec"]["containers"][0]["env"].take();
    assert!(variables.as_array().unwrap().contains(&json!({"name": "OM_PROP_site", "value": "3"})), "{variables}");

    println!("While a cluster is off, the others and the stores still change, and its daemon stays registered");
    lab.switch_off_cluster(3).await;
    om.wait_said("Degraded", "cluster3 cannot be reached").await;
    let stores = ["more", "snapshots"].map(OpsManager::bucket);
    let list = [entry(1, 1, 1), entry(2, 1, 1), entry(3, 1, 1)];
    om.edit(json!({"clusterSpecList": list, "backup": {"s3Stores": stores}})).await;
    om.wait_listed("snapshot/s3Configs", "/id", &["more", "snapshots"]).await;
    om.wait_listed("daemon/configs", "/labels/0", &["at-2", "at-1", "at-3"]).await;
    lab.switch_on_cluster(3).await;
    om.wait_running().await;

    om.edit(json!({"clusterSpecList": [entry(1, 1, 1), entry(3, 1, 1)]})).await;
    wait_emptied(lab.cluster(2)).await;
    om.wait_listed("daemon/configs", "/labels/0", &["at-1", "at-3"]).await;
    om.wait_running().await;
    om.edit(json!({"topology": "SingleCluster", "clusterSpecList": null})).await;
    om.wait_said("Stalled", "TopologyChangeRefused").await;

    om.delete().await;
    for cluster in [1, 3] {
        wait_emptied(lab.cluster(cluster)).await;
    }
    lab.cluster(3).object("pvc", "head-om-2-backup-daemon-0").await.unwrap();
    lab.object("secret", "om-gen-key").await.unwrap();
}
