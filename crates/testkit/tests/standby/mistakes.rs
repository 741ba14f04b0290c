//! Sources that do not fit.

use holdfast_testkit::Lab;
use holdfast_testkit::postgres::{Database, bind, following};
use serde_json::json;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_wrong_password_version_or_database_is_named_and_overwrites_nothing() {
    let lab = Lab::shared("wrong-source").await;
    let one = || json!({"replicas": 1});
    let (east, other) = (Database::apply(&lab, "east", one()).await, Database::apply(&lab, "other", one()).await);
    east.wait_ready().await;
    other.wait_ready().await;
    east.sql("create table rows as select 'east' as site").await;
    other.sql("create table rows as select 'other' as site").await;

    let address = json!({"url": "postgresql://east:5432"});
    bind(&lab, "typed", address.clone(), "postgres", "not-the-password").await;
    let west = Database::apply(&lab, "west", following("typed", one())).await;
    let newer = Database::apply(&lab, "newer", following("east", json!({"replicas": 1, "version": "18.3"}))).await;
    other.edit(following("east", json!({}))).await;

    let said = west.wait_said("Stalled", "SourceConnectionFailed").await;
    assert!(said.contains("password authentication failed") && !said.contains("not-the-password"), "{said}");
    bind(&lab, "typed", address, "postgres", &east.password().await.unwrap()).await;

    newer.wait_said("Stalled", "SourceVersionMismatch: the source runs Postgres 17 and this database 18").await;
    let files = lab.kubectl(&["exec", "newer-0", "-c", "postgres", "--", "ls", "/var/pv"]).await.success();
    assert!(!files.split_whitespace().any(|name| name == "data"), "{files}");

    other.wait_said("Stalled", "SourceIdentifierMismatch").await;
    other.edit(json!({"remoteReplica": null})).await;
    other.wait_promoted().await;
    assert_eq!(other.sql("update rows set site = site returning site").await, "other");

    west.wait_following().await;
    west.edit(following("other", json!({}))).await;
    west.wait_said("Stalled", "SourceIdentifierMismatch").await;
    west.wait_answer("select site from rows", "east").await;
}
