//! The verbs for whoever is on call.

use holdfast_testkit::Lab;
use serde_json::{Value, json};

use crate::subject::{Subject, both, memory, size};

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn restart_rolls_every_member_and_rebuild_copies_one_afresh() {
    let lab = Lab::shared("on-call").await;
    let (db, recording) = Subject::start(&lab, json!({})).await;
    let earlier = db.steps().await.len();

    lab.holdfast(&["pause", "db"]).await.success();
    assert!(lab.holdfast(&["restart", "db"]).await.failure().contains("resume db"));
    lab.holdfast(&["resume", "db"]).await.success();
    lab.holdfast(&["restart", "db"]).await.success();
    let steps = ["restart db-2", "restart db-1", "switch over from db-0 to db-1", "restart db-0"];
    assert_eq!(db.steps_after(earlier).await, steps);
    // A tool that manages the manifest may take the mark away again.
    lab.kubectl(&["annotate", "postgres", "db", "holdfast.dev/restart-"]).await.success();

    assert!(lab.holdfast(&["rebuild", "db-1"]).await.failure().contains("is the primary"));
    let stray = "/var/pv/data/stray";
    lab.kubectl(&["exec", "db-2", "--", "touch", stray]).await.success();
    lab.holdfast(&["rebuild", "db-2"]).await.success();
    assert!(lab.kubectl(&["exec", "db-2", "--", "ls", stray]).await.failure().contains("No such file"));
    db.wait_ready().await;

    let volume =
        async || lab.kubectl(&["get", "pvc", "data-db-0", "-o", "jsonpath={.spec.volumeName}"]).await.success();
    let old = volume().await;
    lab.holdfast(&["rebuild", "db-0", "--new-volume"]).await.success();
    assert_ne!(volume().await, old);
    db.wait_ready().await;
    assert_eq!(db.steps_after(earlier).await, steps);
    recording.finish(&db).await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn plan_and_restart_fail_where_data_would_be_destroyed() {
    let lab = Lab::shared("ephemeral").await;
    let mut db = Subject::new(&lab, "db", json!({"replicas": 1, "storageType": "Ephemeral", "storage": null}));
    assert_eq!(db.change(json!({})).await, "CreateStatefulSet 0");
    let before = db.incarnations().await;

    let printed = db.plan(&db.edited(memory("160Mi")), "text").await.failure();
    assert!(printed.contains("1. restart db-0, losing all data") && printed.contains("1 would lose data"), "{printed}");
    let printed = db.plan(&db.edited(json!({"replicaz": 2})), "text").await.failure();
    assert!(printed.contains("refused: spec.replicaz"), "{printed}");
    assert!(lab.holdfast(&["restart", "db"]).await.failure().contains("--accept-data-loss"));
    assert_eq!(db.incarnations().await, before);

    // With a standby to hand over to, the same restart keeps the data.
    db.sql("create table kept as select 1 as one").await;
    let steps = db.change(both(memory("160Mi"), json!({"replicas": 2}))).await;
    assert_eq!(steps, "AddMember 1, Switchover 01, Restart 0");
    assert_eq!(db.ask_all("select one from kept").await, ["1"; 2]);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn plan_needs_only_the_right_to_read_and_writes_nothing() {
    let lab = Lab::shared("read-only-plan").await;
    let mut db = Subject::new(&lab, "db", json!({"replicas": 1}));
    db.change(json!({})).await;
    let kinds = "--resource=postgreses.kubedb.com,statefulsets,pods,persistentvolumeclaims,secrets";
    lab.kubectl(&["create", "role", "reader", "--verb=get,list", kinds]).await.success();
    let account = format!("--serviceaccount={}:default", lab.namespace);
    lab.kubectl(&["create", "rolebinding", "reader", "--role=reader", &account]).await.success();
    let admin = lab.kubectl(&["config", "view", "--minify", "--flatten", "-o", "json"]).await.success();
    let mut kubeconfig: Value = serde_json::from_str(&admin).unwrap();
    kubeconfig["users"][0]["user"] = json!({"token": lab.kubectl(&["create", "token", "default"]).await.success()});
    let path = Lab::dir().join("reader.kubeconfig").display().to_string();
    std::fs::write(&path, kubeconfig.to_string()).unwrap();

    let versions = "jsonpath={.items[*].metadata.generation} {.items[*].spec.resources}";
    let state = async || lab.kubectl(&["get", "postgres,statefulset,pvc", "-o", versions]).await.success();
    let (before, edited) = (state().await, db.edited(both(memory("160Mi"), size("2Gi"))));
    let printed = db.plan(&edited, "text").await.success();
    assert!(printed.contains("1. grow the volume of db-0 to 2Gi") && printed.contains("with downtime"), "{printed}");
    let as_reader = lab.holdfast_with_input(&["plan", "--kubeconfig", &path, "-f", "-"], &edited.to_string()).await;
    assert_eq!(as_reader.success(), printed);
    assert_eq!(state().await, before);
}
