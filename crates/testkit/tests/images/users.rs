use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::checks::server_with;
use crate::{shell, trixie};

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_user_without_a_name_rewinds_after_a_crash_and_can_run_psql() {
    /// A fresh copy takes the directory's place, and a rewind does not.
    const INODE: &str = "stat --format=%i /var/pv/data";
    let lab = Lab::shared("nameless").await;
    let mut template = server_with(json!({}));
    template["spec"]["securityContext"] = json!({"runAsUser": 12345});
    let spec = json!({"version": trixie(&lab).await, "streamingMode": "Asynchronous", "podTemplate": template});
    let db = Database::create(&lab, "db", spec).await;
    let old = db.primary().await.name;
    assert_eq!(shell(&lab, &old, "psql -Atc 'select current_user'").await, "postgres");

    let directory = shell(&lab, &old, INODE).await;
    lab.freeze_only(&old, "walsender").await;
    db.sql("create table unreplicated ()").await;
    lab.freeze(&old, None).await;
    db.wait_new_primary(&old).await;
    lab.crash(&old, "^([^ ]*/)?postgres[: ]").await;
    lab.thaw(&old).await;
    wait_for("the old primary to give up its last write", async || {
        let member = db.member(&old).await?;
        ensure!(member.ready && member.report.discarded_bytes.is_some(), "it reports {:?}", member.report);
        Ok(())
    })
    .await;
    db.wait_alike("select to_regclass('unreplicated')").await;
    assert_eq!(shell(&lab, &old, INODE).await, directory, "it took a fresh copy");
}
