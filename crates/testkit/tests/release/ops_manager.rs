use anyhow::ensure;
use holdfast_testkit::mongodb::OpsManager;
use holdfast_testkit::wait_for;
use serde_json::json;

use crate::{upgrade, with_release};

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_application_and_its_daemon_keep_their_pods() {
    let lab = with_release("ops-manager").await;
    let om = OpsManager::prepare(&lab, "om").await;
    let stores = json!({"s3OpLogStores": [OpsManager::bucket("oplog")], "s3Stores": [OpsManager::bucket("snapshots")]});
    om.apply(&json!({"backup": stores})).await;
    om.wait_running().await;
    let strategies = async || {
        let types = "--output=jsonpath={.items[*].spec.updateStrategy.type}";
        lab.kubectl(&["get", "statefulsets", "om", "om-backup-daemon", types]).await.result()
    };
    assert_eq!(strategies().await.unwrap(), "RollingUpdate RollingUpdate");
    let pods = om.pods().await;
    assert_eq!(pods.len(), 2, "{pods:?}");

    upgrade(&om, async || om.database.incarnations().await).await;
    wait_for("the planner to take both sets over", async || {
        let strategies = strategies().await?;
        ensure!(strategies == "OnDelete OnDelete", "they are {strategies}");
        Ok(())
    })
    .await;
    om.wait_running().await;
    assert_eq!(om.pods().await, pods);
}
