//! What clusters do to pods behind an operator's back.

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, holds_for};
use serde_json::json;

use crate::checks::*;
use crate::mirror::rewrite_images_to;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_webhook_that_rewrites_images_causes_no_restart_and_no_write() {
    const MIRRORED: &str = "docker.io/library/postgres:17.4-alpine";
    let lab = Lab::shared("mirror").await;
    rewrite_images_to(&lab, MIRRORED).await;
    let template = server_with(json!({"image": "unreachable.example.com/postgres:17.4"}));
    let db = Database::create(&lab, "db", json!({"replicas": 2, "podTemplate": template})).await;
    let before = db.incarnations().await;
    assert_eq!(lab.object("pod", "db-0").await.unwrap()["spec"]["containers"][0]["image"], MIRRORED);

    let audit = lab.audit();
    holds_for(Duration::from_secs(20), "neither the operator nor an agent writes", async || {
        let writes: Vec<_> = audit.writes().into_iter().filter(|write| write.user.contains("serviceaccount")).collect();
        ensure!(writes.is_empty(), "{writes:?}");
        Ok(())
    })
    .await;
    assert_eq!(db.incarnations().await, before);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn modes_that_fs_group_widens_are_reset_before_the_server_starts() {
    let lab = Lab::shared("fs-group").await;
    let mut template = server_with(json!({}));
    template["spec"]["securityContext"] = json!({"fsGroup": 2000, "fsGroupChangePolicy": "Always"});
    let db = Database::create(&lab, "db", json!({"replicas": 1, "tls": {}, "podTemplate": template})).await;
    db.sql("create table notes as select 'kept'").await;
    let mode = async |path| lab.kubectl(&["exec", "db-0", "--", "stat", "-c%A", path]).await.success();
    assert_eq!(mode("/var/pv/data/PG_VERSION").await, "-rw-------");

    replace_pod(&db, "db-0").await;
    assert_eq!(mode("/var/pv/data/PG_VERSION").await, "-rw-rw----", "the kubelet has been over the volume");
    assert!(mode("/var/pv/data").await.starts_with("drwx--"));
    wait_answer(&db, "db", "table notes", "kept").await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_claim_that_somebody_else_grew_is_reported_and_refuses_nothing() {
    let lab = Lab::shared("resizer").await;
    let db = Database::create(&lab, "db", json!({"replicas": 1})).await;
    let larger = r#"{"spec": {"resources": {"requests": {"storage": "2Gi"}}}}"#;
    lab.kubectl(&["patch", "pvc", "data-db-0", "-p", larger]).await.success();
    assert_eq!(db.wait_condition("Degraded", "True").await["reason"], "VolumeLargerThanSpec");
    db.edit(json!({"configuration": {"inline": {"user.conf": "work_mem = 9MB"}}})).await;
    db.wait_ready().await;
    assert_eq!(db.sql("show work_mem").await, "9MB");
}
