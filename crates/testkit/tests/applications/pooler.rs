//! The pooler's own fields and commands.

use anyhow::ensure;
use holdfast_testkit::backups::scrape;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::postgres::application::{Login, Pooler};
use holdfast_testkit::postgres::clients::program;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

use crate::Stack;

fn login(user: &str, password: &str, host: &str, database: &str) -> Login {
    Login([("uri".into(), format!("postgresql://{user}:{password}@{host}:5432/{database}?sslmode=require"))].into())
}

/// Starts a query at the first address, and cancels it at the second.
const CANCEL: &str = r#"
import multiprocessing, socket, sys, threading, psycopg
listener = socket.create_server(("127.0.0.1", 0))
def relay():
    for host in sys.argv[2:]:
        near, _ = listener.accept()
        far = socket.create_connection((host, 5432))
        def copy(one, other):
            while data := one.recv(65536):
                other.sendall(data)
            other.shutdown(socket.SHUT_WR)
        for ends in [(near, far), (far, near)]:
            threading.Thread(target=copy, args=ends).start()
# A cancel holds the interpreter's lock until it is answered.
multiprocessing.get_context("fork").Process(target=relay, daemon=True).start()
connection = psycopg.connect(sys.argv[1], host="127.0.0.1", port=listener.getsockname()[1])
threading.Timer(2, connection.cancel).start()
try:
    connection.execute("select pg_sleep(20)")
except psycopg.errors.QueryCanceled:
    print("cancelled")
"#;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn any_role_logs_in_with_scram_and_tls_and_a_query_is_cancelled_through_another_pod() {
    let lab = Lab::shared("logins").await;
    let Stack { db, pooler, login: shop } =
        Stack::create(&lab, json!({"replicas": 2, "tls": {}, "clientAuthMode": "scram"}), json!({})).await;
    let pods = pooler.pods().await;
    let as_role = |user, password| login(user, password, &pods[0].ip, "postgres");
    db.sql("create role by_hand login password 'first'").await;
    let tls = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
    assert_eq!(as_role("by_hand", "first").sql(tls).await.unwrap(), "t");
    db.sql("alter role by_hand password 'second'").await;
    assert!(as_role("by_hand", "first").sql(tls).await.is_err());
    assert_eq!(as_role("by_hand", "second").sql(tls).await.unwrap(), "t");
    assert!(as_role("by_hand", "second").sql("select holdfast_pooler.verifier('postgres')").await.is_err());
    let plain = Login([("uri".into(), shop.0["uri"].replace("sslmode=require", "sslmode=disable"))].into());
    assert!(plain.sql("select").await.unwrap_err().to_string().contains("SSL required"));

    // A pooler's keys depend on the verifier, so a new primary must not make another.
    let verifier = "select rolpassword from pg_authid where rolname = 'postgres'";
    let (password, before) = (db.password().await.unwrap(), db.sql(verifier).await);
    lab.holdfast(&["switchover", "db"]).await.success();
    db.wait_ready().await;
    assert_eq!(login("postgres", &password, &pods[0].ip, "postgres").sql(verifier).await.unwrap(), before);

    let mut python = Lab::command_at("node1", program("python"));
    let output = python.args(["-c", CANCEL, &shop.0["uri"], &pods[0].ip, &pods[1].ip]).output().await.unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout).trim(),
        "cancelled",
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn settings_are_reloaded_a_bad_one_is_named_and_the_commands_know_the_pooler() {
    let lab = Lab::shared("settings").await;
    let Stack { db, pooler, login } = Stack::create(&lab, json!({"replicas": 1}), json!({})).await;
    let pods = pooler.pods().await;
    pooler.edit(json!({"connectionPool": {"maxClientConnections": 77}})).await;
    pooler.wait_ready().await;
    let metrics = scrape(&pods[0], "/metrics").await.unwrap();
    assert!(
        metrics.contains("pgbouncer_config_max_client_connections 77") && metrics.contains("pgbouncer_up 1"),
        "{metrics}"
    );

    pooler.edit(json!({"configuration": {"inline": {"pgbouncer.ini": "query_timeot = 5"}}})).await;
    pooler.wait_said("Degraded", "query_timeot").await;
    login.sql("select").await.unwrap();
    pooler.edit(json!({"configuration": null})).await;
    pooler.wait_cleared("Degraded").await;
    let uids = async || pooler.pods().await.into_iter().map(|pod| (pod.uid, pod.restarts)).collect::<Vec<_>>();
    assert_eq!(uids().await, Vec::from_iter(pods.into_iter().map(|pod| (pod.uid, 0))));

    assert!(lab.holdfast(&["status", "db"]).await.success().contains("Poolers:  pool"));
    let status = lab.holdfast(&["status", "pool"]).await.success();
    assert!(status.contains("pool-1   pooler   yes"), "{status}");
    assert!(lab.holdfast(&["switchover", "pool"]).await.failure().contains("holds no data"));
    let upgrade = Pooler::manifest("pool", json!({"version": "1.24.1"})).to_string();
    let plan = lab.holdfast_with_input(&["plan", "-f", "-"], &upgrade).await.success();
    assert!(plan.contains("restart pool-0") && plan.contains("restart pool-1"), "{plan}");
    let before = uids().await;
    lab.apply(&upgrade).await;
    pooler.wait_ready().await;
    assert!(uids().await.iter().all(|pod| !before.contains(pod)));

    pooler.delete().await;
    let shop =
        holdfast_testkit::Resource::new(&lab, "holdfast.dev/v1alpha1", "PostgresDatabase", "postgresdatabases", "shop");
    wait_for("the Secret to lead to the database", async || {
        let login = Login::read(&shop).await?;
        ensure!(login.0["host"] == "db.settings.svc", "it leads to {}", login.0["host"]);
        login.sql("select").await
    })
    .await;
    db.wait_ready().await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_pooler_in_another_namespace_needs_consent_and_loses_its_login_with_it() {
    let lab = Lab::shared("consent").await;
    let visitor = lab.neighbour("visitor").await;
    let db = Database::create(&lab, "db", json!({"replicas": 1})).await;
    let pooler =
        Pooler::apply(&visitor, "pool", json!({"replicas": 1, "database": {"databaseRef": {"namespace": "consent"}}}))
            .await;
    pooler.wait_said("Stalled", "holdfast.dev/pooler-namespaces").await;
    assert!(pooler.pods().await.is_empty());

    lab.kubectl(&["annotate", "postgres", "db", "holdfast.dev/pooler-namespaces=visitor"]).await.success();
    pooler.wait_ready().await;
    let login = login("postgres", &db.password().await.unwrap(), &pooler.pods().await[0].ip, "postgres");
    login.sql("select").await.unwrap();

    lab.kubectl(&["annotate", "postgres", "db", "holdfast.dev/pooler-namespaces-"]).await.success();
    wait_for("the login to be refused", async || {
        ensure!(login.sql("select").await.is_err(), "it works");
        Ok(())
    })
    .await;
}
