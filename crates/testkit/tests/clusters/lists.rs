//! Edits to the list of clusters, and what they leave behind.

use anyhow::ensure;
use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_protocol::mongodb::Bundle;
use holdfast_testkit::mongodb::ReplicaSet;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::layout::*;

const RUNNING_PARTS: &str = "statefulsets,pods,services,poddisruptionbudgets,serviceaccounts,roles,rolebindings";

async fn hosts(db: &ReplicaSet<'_>) -> Vec<String> {
    let configuration = db.configuration().await;
    let hosts = configuration["members"].as_array().unwrap().iter().map(|member| member["host"].as_str().unwrap());
    let mut hosts: Vec<_> = hosts.map(|host| host.replace(".lists.svc.cluster.local:27017", "")).collect();
    hosts.sort();
    hosts
}

async fn wait_cleaned(cluster: &Lab) {
    wait_for(&format!("{} to be cleaned", cluster.context), async || {
        let left = objects(cluster, RUNNING_PARTS).await?;
        ensure!(left.is_empty(), "{left:?} are left");
        ensure!(!objects(cluster, "secrets").await?.contains(&"om-db-bundle".into()), "the agents' Secret is left");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_cluster_keeps_its_index_and_is_cleaned_when_it_leaves() {
    let lab = Lab::exclusive("lists").await;
    let db = start(&lab, &[(2, 1), (1, 2)]).await;
    let listed = clusters(&["list"]).await.success();
    assert!(lab.live_clusters().all(|cluster| listed.contains(&cluster.context)), "{listed}");
    let (recording, before) = (db.record().await, db.incarnations().await);

    assert_eq!(hosts(&db).await, ["om-db-0-0-svc", "om-db-1-0-svc", "om-db-1-1-svc"]);
    assert_eq!(objects(lab.cluster(1), "statefulsets").await.unwrap(), ["om-db-1"]);
    assert_eq!(
        objects(lab.cluster(2), "statefulsets,services").await.unwrap(),
        ["om-db-0", "om-db-0-0-svc", "om-db-0-svc"]
    );
    for (kind, name) in [("statefulset", "om-db-0"), ("service", "om-db-0-0-svc"), ("secret", "om-db-bundle")] {
        let metadata = lab.cluster(2).object(kind, name).await.unwrap()["metadata"].take();
        assert!(metadata["ownerReferences"].is_null(), "the garbage collector would take {metadata}");
    }
    assert_eq!(objects(lab.cluster(3), "statefulsets,services,secrets").await.unwrap(), [""; 0]);

    db.change(layout(&[(3, 1), (1, 2), (2, 1)])).await;
    assert_eq!(hosts(&db).await, ["om-db-0-0-svc", "om-db-1-0-svc", "om-db-1-1-svc", "om-db-2-0-svc"]);
    assert_eq!(objects(lab.cluster(3), "pods").await.unwrap(), ["om-db-2-0"]);
    assert_eq!(db.incarnations().await[..3], before);

    println!("A changed Secret reaches every cluster");
    lab.put_secret("chosen", json!({"password": "chosen-by-hand"})).await;
    recording.finish(&db).await.assert_safe();
    let bundle = async |cluster| {
        let text = lab.cluster(cluster).secret_text("om-db-bundle", BUNDLE_KEY).await?;
        anyhow::Ok(serde_json::from_str::<Bundle>(&text)?.users)
    };
    let old = bundle(1).await.unwrap();
    db.change(json!({"passwordSecretKeyRef": {"name": "chosen"}})).await;
    wait_for("the copies to follow", async || {
        let new = bundle(1).await?;
        ensure!(new != old && bundle(2).await? == new && bundle(3).await? == new);
        Ok(())
    })
    .await;
    let recording = db.record().await;

    db.change(layout(&[(3, 1), (1, 2)])).await;
    wait_cleaned(lab.cluster(2)).await;
    assert_eq!(hosts(&db).await, ["om-db-1-0-svc", "om-db-1-1-svc", "om-db-2-0-svc"]);
    clusters(&["remove", "cluster2"]).await.success();
    assert!(!clusters(&["list"]).await.success().contains("cluster2"));
    recording.finish(&db).await.assert_safe();
    db.wait_in_step().await;

    println!("Deleting the namespace takes the operator's Secrets before the resource");
    lab.kubectl(&["delete", "namespace", "lists", "--timeout=200s"]).await.success();
    for cluster in [1, 3] {
        wait_cleaned(lab.cluster(cluster)).await;
    }
    assert_eq!(objects(lab.cluster(3), "persistentvolumeclaims").await.unwrap(), ["data-om-db-2-0"]);
}
