//! A deletion that asks for the members to stay, in clusters where they have no owner to lose.

use anyhow::ensure;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::layout::{objects, start};

const KINDS: &str = "statefulsets,pods,services,serviceaccounts,roles,rolebindings,secrets";

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn an_orphaning_deletion_leaves_the_members_of_other_clusters_running() {
    let lab = Lab::exclusive("orphans").await;
    let db = start(&lab, &[(2, 3)]).await;
    let members = db.incarnations().await;
    let before = objects(lab.cluster(2), KINDS).await.unwrap();

    // The garbage collector removes its own finalizer first, so the resource no longer shows what was asked.
    lab.scale_operator(0).await;
    lab.kubectl(&["delete", "opsmanagers", "om", "--cascade=orphan", "--wait=false"]).await.success();
    wait_for("the garbage collector", async || {
        ensure!(db.get().await?["metadata"]["finalizers"] == json!(["holdfast.dev/database"]));
        Ok(())
    })
    .await;
    lab.scale_operator(1).await;
    wait_for("the resource to go", async || {
        ensure!(lab.names("opsmanagers").await?.is_empty());
        Ok(())
    })
    .await;

    assert_eq!(objects(lab.cluster(2), KINDS).await.unwrap(), before);
    assert_eq!(db.incarnations().await, members);
}
