use holdfast_testkit::mongodb::ReplicaSet;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use serde_json::json;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn hosts_and_certificates_are_in_the_clusters_domain() {
    let lab = Lab::shared("domain").await;
    let (postgres, mongodb) = tokio::join!(
        Database::create(&lab, "pg", json!({"replicas": 1})),
        ReplicaSet::create(&lab, "rs", json!({"members": 1}))
    );
    assert!(mongodb.connection_string().await.unwrap().contains("rs-0.rs-svc.domain.svc.corp.example:27017"));
    mongodb.record().await.finish(&mongodb).await.assert_safe();

    let ca = lab.secret_text("pg-server-cert", "ca.crt").await.unwrap();
    postgres.in_client(&["sh", "-c", r#"echo "$0" >/tmp/ca.crt"#, &ca]).await.success();
    let connection = "host=pg.domain.svc.corp.example user=postgres sslmode=verify-full sslrootcert=/tmp/ca.crt";
    let password = postgres.password().await.unwrap();
    wait_for("a verified connection", async || postgres.psql(connection, &password, "select 1").await.result()).await;
}
