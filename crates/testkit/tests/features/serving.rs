//! Databases of each shape, reached as applications reach them.

use std::collections::BTreeSet;

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::checks::*;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn three_members_spread_out_and_serve_through_their_services() {
    let lab = Lab::shared("replicated").await;
    let db = Database::create(&lab, "db", json!({})).await;
    let nodes: BTreeSet<_> = db.members().await.unwrap().into_iter().map(|member| member.node).collect();
    assert_eq!(nodes.len(), 3, "{nodes:?}");

    wait_answer(&db, "db", "select pg_is_in_recovery()", "f").await;
    db.sql_via("db", "create table notes as select 'hello' as note").await.unwrap();
    wait_answer(&db, "db-standby", "select pg_is_in_recovery(), note from notes", "t|hello").await;
    wait_answer(&db, "db-2.db-pods", "table notes", "hello").await;
    let refused = db.psql("host=db user=postgres", "wrong", "select 1").await.failure();
    assert!(refused.contains("password authentication failed"), "{refused}");
    assert_eq!(lab.kubectl(&["exec", "db-0", "--", "psql", "-XtAc", "table notes"]).await.success(), "hello");

    let status = db.get().await.unwrap()["status"].take();
    assert_eq!(status["primary"], db.primary().await.name);
    assert_eq!(status["authSecret"]["name"], "db-auth");
    assert!(status["members"].as_array().unwrap().iter().all(|member| member["ready"] == true), "{status}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_lone_member_of_each_image_serves_and_keeps_its_data() {
    let lab = Lab::shared("standalone").await;
    let images = [("old", "17.4-bookworm", "17.4", "999"), ("new", "18.3", "18.3", "70")];
    for (name, version, ..) in images {
        Database::apply(&lab, name, json!({"replicas": null, "version": version})).await;
    }
    for (name, _, release, uid) in images {
        let (db, pod) = (Database::named(&lab, name), format!("{name}-0"));
        db.wait_ready().await;
        assert_eq!(lab.kubectl(&["exec", &pod, "--", "id", "-u"]).await.success(), uid);
        db.sql("create table born as select split_part(version(), ' ', 2)").await;
        replace_pod(&db, &pod).await;
        wait_answer(&db, name, "table born", release).await;
    }
    let names = lab.names("services,poddisruptionbudgets").await.unwrap();
    assert_eq!(names, ["service/new", "service/new-pods", "service/old", "service/old-pods"]);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_users_secret_names_the_superuser_whatever_its_characters() {
    const PASSWORD: &str = r#"it's "$x" \ é;--"#;
    let lab = Lab::shared("own-secret").await;
    lab.put_secret("login", json!({"username": "Admin-1", "password": PASSWORD})).await;
    let db = Database::create(&lab, "db", json!({"replicas": 2, "authSecret": {"name": "login"}})).await;
    let sql = "select current_user, usesuper from pg_user where usename = current_user";
    for service in ["db", "db-standby"] {
        let connection = format!("host={service} user=Admin-1 dbname=postgres");
        let answer = wait_for("a login", async || db.psql(&connection, PASSWORD, sql).await.result()).await;
        assert_eq!(answer, "Admin-1|t");
    }
    assert_eq!(
        lab.names("secrets").await.unwrap(),
        ["db-bundle", "db-ca", "db-client-cert", "db-server-cert", "login"].map(|name| format!("secret/{name}"))
    );
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn templates_reach_the_pods_and_services() {
    let lab = Lab::shared("templates").await;
    let env =
        json!([{"name": "POSTGRES_DB", "value": "shop"}, {"name": "POSTGRES_INITDB_ARGS", "value": "--wal-segsize=4"}]);
    let mut template = server_with(json!({"env": env}));
    template["metadata"] = json!({"labels": {"tier": "gold"}});
    template["controller"] = json!({"annotations": {"note": "set"}});
    template["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": "node2"});
    template["spec"]["securityContext"] = json!({"runAsUser": 12345, "runAsGroup": 54321});
    template["spec"]["containers"].as_array_mut().unwrap().extend([
        json!({"name": "pg-coordinator", "resources": {"requests": {"cpu": "100m"}}}),
        json!({"name": "helper", "image": "lab.local/busybox:1", "command": ["sh", "-c", "trap exit TERM; sleep 9999 & wait"]}),
    ]);
    let service = json!({"alias": "primary", "metadata": {"annotations": {"note": "set"}}, "spec": {"type": "NodePort", "ports": [{"port": 6432}]}});
    let db =
        Database::create(&lab, "db", json!({"replicas": 1, "podTemplate": template, "serviceTemplates": [service]}))
            .await;

    let fields = "-ojsonpath={.metadata.labels.tier} {.spec.nodeName} {.spec.containers[*].name}";
    assert_eq!(lab.kubectl(&["get", "pod", "db-0", fields]).await.success(), "gold node2 postgres helper");
    let fields = "-ojsonpath={.items[*].metadata.annotations.note} {.items[1].spec.type}";
    assert_eq!(lab.kubectl(&["get", "statefulset/db", "service/db", fields]).await.success(), "set set NodePort");
    wait_answer(&db, "db port=6432 dbname=shop", "show wal_segment_size", "4MB").await;
    let ignored = db.wait_condition("FieldsIgnored", "True").await;
    assert!(ignored["message"].as_str().unwrap().contains("pg-coordinator"), "{ignored}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn warm_standbys_refuse_clients_and_still_take_over() {
    let lab = Lab::shared("warm").await;
    let db =
        Database::create(&lab, "db", json!({"replicas": 2, "standbyMode": "Warm", "streamingMode": "Synchronous"}))
            .await;
    db.sql("create table notes as select 'kept'").await;
    let standby = db.standbys().await.remove(0);
    let refused = db
        .psql(&format!("host={} user=postgres", standby.ip), &db.password().await.unwrap(), "select 1")
        .await
        .failure();
    assert!(refused.contains("pg_hba.conf rejects connection"), "{refused}");

    let old = db.primary().await.name;
    replace_pod(&db, &old).await;
    assert_eq!(db.primary().await.name, standby.name);
    wait_answer(&db, "db", "table notes", "kept").await;
    let failovers = db.get().await.unwrap()["status"]["failovers"].take();
    assert_eq!((&failovers[0]["from"], &failovers[0]["to"]), (&json!(old), &json!(standby.name)));
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_drain_moves_the_primary_first_and_finishes() {
    let lab = Lab::exclusive("drain").await;
    let db = Database::create(&lab, "db", json!({"streamingMode": "Synchronous"})).await;
    let recording = db.record(holdfast_testkit::postgres::Via::Sockets).await;
    let old = db.primary().await;
    lab.cordon(&old.node).await;
    db.wait_new_primary(&old.name).await;
    assert_eq!(db.member(&old.name).await.unwrap().uid, old.uid, "a cordon alone removes no pod");

    lab.kubectl(&[
        "drain",
        &old.node,
        "--pod-selector=holdfast.dev/database=db",
        "--delete-emptydir-data",
        "--timeout=200s",
    ])
    .await
    .success();
    wait_for("the member to come back elsewhere", async || {
        let member = db.member(&old.name).await?;
        ensure!(member.ready && member.node != old.node);
        Ok(())
    })
    .await;
    db.wait_ready().await;
    recording.finish(&db).await.assert_safe();
}
