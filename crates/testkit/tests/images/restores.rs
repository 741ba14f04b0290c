use holdfast_testkit::Lab;
use holdfast_testkit::backups::{Bucket, backed_up, order, outcome};
use holdfast_testkit::postgres::{Database, manifest};
use serde_json::json;

use crate::checks::replace_pod;
use crate::{put_scripts, wait_problem};

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_new_database_waits_for_its_scripts_and_a_restore_does_not() {
    let lab = Lab::shared("scripts-gone").await;
    let spec = json!({"replicas": 1, "init": {"script": {"configMap": {"name": "scripts"}}}});
    Bucket::start(&lab).await.apply_policy(&lab, json!({})).await;
    lab.apply(&backed_up(manifest("db", spec.clone()), &[])).await;
    let db = Database::named(&lab, "db");
    wait_problem(&db, "ConfigMap scripts is missing").await;
    put_scripts(&lab, json!({"1.sql": "create table notes as select 'once'"})).await;
    // The kubelet would take a minute to refresh the mounted scripts.
    replace_pod(&db, "db-0").await;
    assert_eq!(outcome(&order(&lab, "now", "Postgres", "db").await).await["phase"], "Succeeded");

    lab.kubectl(&["delete", "configmap", "scripts"]).await.success();
    lab.apply(&backed_up(manifest("copy", spec), &[("backup-path", "copy"), ("restore-from", "db")])).await;
    let copy = Database::named(&lab, "copy");
    copy.wait_ready().await;
    assert_eq!(copy.sql("table notes").await, "once");
}
