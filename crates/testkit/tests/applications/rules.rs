//! `user_hba.conf`.

use anyhow::ensure;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::Stack;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn rules_decide_who_connects_and_lock_out_neither_replication_nor_the_pooler() {
    let lab = Lab::shared("rules").await;
    let rules = |text: &str| json!({"replicas": 2, "configuration": {"inline": {"user_hba.conf": text}}});
    let only_shop = "host shop \"shop\",+staff 10.0.0.0 255.0.0.0 scram-sha-256\nhost all,replication all all reject\n";
    let Stack { db, login, .. } = Stack::create(&lab, rules(only_shop), json!({"replicas": 1})).await;
    assert!(db.sql_via("db", "select").await.unwrap_err().to_string().contains("pg_hba.conf rejects"));
    assert_eq!(db.sql("select count(*) from pg_hba_file_rules where error is not null").await, "0");
    lab.holdfast(&["switchover", "db"]).await.success();
    db.wait_ready().await;
    login.sql("select").await.unwrap();

    let before = db.incarnations().await;
    db.edit(rules("# all\nhost all all 10.0.0.1 md5")).await;
    db.wait_said("Stalled", "line 2: its address has no mask").await;
    db.edit(rules("")).await;
    db.wait_ready().await;
    wait_for("the superuser to get in", async || {
        ensure!(db.sql_via("db", "select 1").await? == "1");
        Ok(())
    })
    .await;
    assert_eq!(db.incarnations().await, before);
}
