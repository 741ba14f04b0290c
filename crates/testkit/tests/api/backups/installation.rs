//! Installations that have only just been upgraded, or are sharded.

use holdfast_testkit::run;

use super::*;
use crate::harness::{create, grant, launch, start};

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn databases_run_without_the_kinds_and_take_them_up_when_they_come() {
    // Rights that are missing look the same to a watch as a CRD that is, and disturb no other test.
    let (lab, mut operator) = start("backup-upgrade").await;
    operator.stop();
    let role = lab.object("clusterrole", "backup-upgrade-databases").await.unwrap();
    let set_rules = async |keeps: fn(&&Value) -> bool| {
        let rules: Vec<_> = role["rules"].as_array().unwrap().iter().filter(keeps).collect();
        let patch = json!({"rules": rules}).to_string();
        run(&["kubectl", "patch", "clusterrole", "backup-upgrade-databases", "--type=merge", "-p", &patch], "")
            .await
            .success();
    };
    set_rules(|rule| rule["apiGroups"][0] != "holdfast.dev").await;
    operator.restart();
    let db = create(&lab, "db", json!({})).await;
    lab.kubectl(&["annotate", "pg", "db", &format!("{POLICY}=vault")]).await.success();
    assert!(wait_backed_up(&db, "BackupsNotInstalled").await.0.contains("upgrade the chart"));
    set_rules(|_| true).await;
    wait_backed_up(&db, "PolicyMissing").await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn only_the_databases_shard_touches_its_backups() {
    const NAME: &str = "backup-shards";
    let lab = Lab::exclusive(NAME).await;
    lab.repair_with(&["run", "kubectl", "delete", "shardconfigurations", NAME, "--ignore-not-found"]);
    grant(&lab, "sharding.enabled=true", &["rbac", "sharding"]).await;
    let (mut deployment, _) = lab.sharded_workload("Deployment", NAME, "");
    deployment["spec"]["replicas"] = 2.into();
    lab.apply(&deployment.to_string()).await;
    let pods = wait_for("the shards' pods", async || {
        Some(lab.pretend_ready(NAME).await?).filter(|pods| pods.len() == 2).context("not both yet")
    })
    .await;
    let mut shards = Vec::new();
    for pod in pods {
        let flags = ["--namespace", NAME, "--leader-elect", "--lease", NAME, "--shard-deployment", NAME];
        let mut shard = launch(&lab, &flags).await;
        shard.restart_with("HOLDFAST_POD_NAME", pod.leak());
        shards.push(shard);
    }
    wait_for("both shards", async || {
        let status = lab.object("shardconfiguration", NAME).await?["status"].take();
        ensure!(status["shards"][0]["live"] == true && status["shards"][1]["live"] == true, "{status}");
        Ok(())
    })
    .await;

    // To the other shard, the database looks like one that does not exist.
    let _db = backed_up(&lab, "db").await;
    lab.apply(&[backup("wanted", "db"), backup("nobodys", "absent")].join("\n")).await;
    wait_status(&lab, "nobodys", "Failed", "does not exist").await;
    answer(&lab, &wait_order(&lab, "db-1").await, "Done", "").await;
    wait_status(&lab, "wanted", "Succeeded", "").await;
    wait_no_order(&lab, "db-1").await;
    lab.kubectl(&["delete", "postgres", "db"]).await.success();
}
