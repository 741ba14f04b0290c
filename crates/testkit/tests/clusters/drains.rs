//! Drains in several clusters, whose budgets know nothing of each other.

use anyhow::ensure;
use holdfast_testkit::{Lab, run, wait_for};
use serde_json::json;

use crate::layout::start;

/// Waits until exactly these clusters would let their first member be evicted.
async fn wait_evictable(lab: &Lab, want: &[usize]) {
    wait_for(&format!("evictions to be admitted in {want:?}"), async || {
        let mut admitting = Vec::new();
        for cluster in 1..=3 {
            let pod = format!("om-db-{}-0", cluster - 1);
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
            let path = format!("/api/v1/namespaces/{}/pods/{pod}/eviction?dryRun=All", lab.namespace);
            let create = ["kubectl", "--context", &lab.cluster(cluster).context, "create", "--raw", &path, "-f", "-"];
            admitting.extend(run(&create, &eviction.to_string()).await.result().ok().map(|_| cluster));
        }
        ensure!(admitting == want, "they are in {admitting:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn of_two_clusters_that_are_drained_at_once_one_goes_first() {
    let lab = Lab::exclusive("two-drains").await;
    let db = start(&lab, &[(1, 1), (2, 1), (3, 1)]).await;
    wait_evictable(&lab, &[1, 2, 3]).await;
    let node = async |verb: &str, cluster: usize| {
        lab.cluster(cluster).kubectl(&[verb, &format!("node{cluster}")]).await.success();
    };
    for cluster in ["2", "3"] {
        lab.repair_with(&[
            "run",
            "kubectl",
            "--context",
            &format!("cluster{cluster}"),
            "uncordon",
            &format!("node{cluster}"),
        ]);
    }
    node("cordon", 3).await;
    wait_evictable(&lab, &[3]).await;
    node("cordon", 2).await;
    let ours = "--pod-selector=holdfast.dev/database=om";
    let drain = async |cluster: usize, timeout: &str| {
        lab.cluster(cluster)
            .kubectl(&["drain", &format!("node{cluster}"), ours, "--delete-emptydir-data", timeout])
            .await
    };
    let (second, third) = tokio::join!(drain(2, "--timeout=10s"), drain(3, "--timeout=120s"));
    assert!(second.failure().contains("disruption budget"));
    third.success();

    node("uncordon", 3).await;
    drain(2, "--timeout=120s").await.success();
    assert!(db.member("om-db-2-0").await.unwrap().ready);
    node("uncordon", 2).await;
    db.wait_running().await;
    wait_evictable(&lab, &[1, 2, 3]).await;
}
