//! Volumes that fill up.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, holds_for, run, wait_for};
use serde_json::json;

use crate::subject::{Subject, size};

const MIB: usize = 1 << 20;
const VOLUME_MIB: usize = 400;

async fn folder(lab: &Lab, member: &str) -> PathBuf {
    let claim = format!("data-{member}");
    let volume = lab.kubectl(&["get", "pvc", &claim, "-o", "jsonpath={.spec.volumeName}"]).await.success();
    Lab::dir().join("volumes").join(volume)
}

/// Adds to a file on the volume until only `spare` MiB are free.
async fn fill(folder: &Path, spare: usize) {
    let free = run(&["df", "--output=avail", "--block-size=1M", &folder.display().to_string()], "").await.success();
    let free: usize = free.lines().last().unwrap().trim().parse().unwrap();
    assert!(free <= VOLUME_MIB, "{} is not a volume of its own", folder.display());
    let mut file = OpenOptions::new().create(true).append(true).open(folder.join("ballast")).unwrap();
    match file.write_all(&vec![1; free.saturating_sub(spare) * MIB]) {
        Err(error) if error.kind() == ErrorKind::StorageFull => {}
        written => written.unwrap(),
    }
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_full_volume_causes_no_failover_loop_and_growing_it_recovers() {
    let lab = Lab::shared("full-volume").await;
    let (db, recording) = Subject::start(&lab, size(&format!("{VOLUME_MIB}Mi"))).await;
    let epoch = db.primary().await.report.epoch;

    fill(&folder(&lab, "db-0").await, 55).await;
    let condition = db.wait_condition("VolumeNearlyFull", "True").await;
    assert!(condition["message"].as_str().unwrap().contains("on db-0;"), "{condition}");
    recording.wait_for_write("a write to a nearly full volume", |_| true).await;

    // Members hold the same data, so they fill up together.
    for member in ["db-2", "db-1", "db-0"] {
        fill(&folder(&lab, member).await, 0).await;
    }
    wait_for("the primary to run out of space for its log", async || {
        let switch = async { db.member("db-0").await?.sql("select txid_current(); select pg_switch_wal()").await };
        ensure!(
            matches!(tokio::time::timeout(Duration::from_secs(5), switch).await, Ok(Err(_)) | Err(_)),
            "it has room"
        );
        Ok(())
    })
    .await;
    wait_for("the status to say so", async || {
        let condition = db.wait_condition("VolumeNearlyFull", "True").await;
        ensure!(condition["reason"] == "VolumeFull", "it is {condition}");
        Ok(())
    })
    .await;
    holds_for(Duration::from_secs(30), "the primary changes once at most", async || {
        let reports: Vec<_> = db.members().await?.into_iter().map(|member| member.report).collect();
        let handovers = reports.iter().flat_map(|report| &report.handovers);
        let later = handovers.filter(|it| it.epoch > epoch && it.from != it.to).map(|it| it.epoch);
        ensure!(later.collect::<std::collections::BTreeSet<_>>().len() <= 1, "{reports:#?}");
        Ok(())
    })
    .await;

    let plan = db.plan(&db.edited(size("1Gi")), "text").await.success();
    assert!(plan.contains("grow the volume") && !plan.contains("then stuck"), "{plan}");
    db.edit(size("1Gi")).await;
    db.wait_ready().await;
    wait_for("the condition to clear", async || {
        let status = db.get().await?["status"].take();
        ensure!(status["conditions"].as_array().unwrap().iter().all(|it| it["type"] != json!("VolumeNearlyFull")));
        Ok(())
    })
    .await;
    recording.finish(&db).await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_volume_that_cannot_be_mounted_stalls_in_the_kubelets_words() {
    let lab = Lab::shared("unmounted").await;
    let volumes = json!([{"name": "extra", "configMap": {"name": "absent"}}]);
    let server = json!({"name": "postgres", "volumeMounts": [{"name": "extra", "mountPath": "/extra"}]});
    let pod = json!({"spec": {"volumes": volumes, "containers": [server]}});
    let db = Database::apply(&lab, "db", json!({"replicas": 1, "podTemplate": pod})).await;
    let said = db.wait_said("Stalled", r#"configmap "absent" not found"#).await;
    assert!(said.starts_with("FailedMount: db-0: "), "{said}");
    lab.kubectl(&["create", "configmap", "absent"]).await.success();
    db.wait_ready().await;
}
