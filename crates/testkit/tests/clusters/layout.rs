//! Sets up member clusters, and databases across them.

use holdfast_testkit::mongodb::ReplicaSet;
use holdfast_testkit::{Lab, OPERATOR_NAMESPACE, Output, run};
use serde_json::{Value, json};

/// Runs `kubectl holdfast clusters`.
pub async fn clusters(arguments: &[&str]) -> Output {
    run(&[&[&Lab::holdfast_binary(), "clusters"], arguments, &["--namespace", OPERATOR_NAMESPACE]].concat(), "").await
}

/// A patch that puts so many members in each of these clusters, which are counted from 1.
pub fn layout(members: &[(usize, u32)]) -> Value {
    let item =
        |(cluster, members): &(usize, u32)| json!({"clusterName": format!("cluster{cluster}"), "members": members});
    json!({"topology": "MultiCluster", "members": null, "clusterSpecList": members.iter().map(item).collect::<Vec<_>>()})
}

/// Gives the operator access to all clusters, and waits until the database of `om` runs in this layout.
pub async fn start<'a>(lab: &'a Lab, members: &[(usize, u32)]) -> ReplicaSet<'a> {
    for cluster in lab.live_clusters() {
        clusters(&["add", &cluster.context, "--member-context", &cluster.context]).await.success();
    }
    let db = ReplicaSet::apply_application_database(lab, "om", layout(members)).await;
    db.wait_running().await;
    db
}

/// The sorted names of the database's objects of some kinds in one cluster.
pub async fn objects(cluster: &Lab, kinds: &str) -> anyhow::Result<Vec<String>> {
    let names = cluster.names(kinds).await?;
    let bare = names.iter().filter_map(|name| Some(name.split_once('/')?.1.to_owned()));
    let mut ours: Vec<_> = bare.filter(|name| name.contains("om-db-")).collect();
    ours.sort();
    Ok(ours)
}
