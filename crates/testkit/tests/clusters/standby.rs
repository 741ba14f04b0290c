//! A Postgres in one cluster, and its standby cluster in another. Each cluster has an operator of its own.

use holdfast_testkit::postgres::{Database, bind, following};
use holdfast_testkit::{Lab, OPERATOR_NAMESPACE, run, wait_for};
use serde_json::json;

const ROWS: &str = "select string_agg(event, ', ' order by id) from events";

async fn install_operator(lab: &Lab) {
    let target = ["--kube-context", &lab.context, "--namespace", OPERATOR_NAMESPACE];
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/holdfast");
    let image = "image.repository=lab.local/holdfast,image.tag=dev";
    let install = ["helm", "install", "holdfast", chart, "--create-namespace", "--set", image, "--wait"];
    run(&[&install[..], &target].concat(), "").await.success();
    lab.repair_with(&[&["run", "helm", "uninstall", "holdfast"][..], &target].concat());
}

async fn note(db: &Database<'_>, event: &str) -> String {
    db.sql(&format!("insert into events (event) values ('{event}')")).await;
    db.sql(ROWS).await
}

async fn fail_over(db: &Database<'_>) {
    let old = db.primary().await.name;
    db.lab.freeze(&old, None).await;
    db.wait_new_primary(&old).await;
    db.lab.thaw(&old).await;
    db.wait_members().await;
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_standby_cluster_outlives_its_sources_cluster_and_then_leads_it() {
    let lab = Lab::exclusive("two-sites").await;
    let far = lab.cluster(2);
    install_operator(far).await;
    let east = Database::create(far, "east", json!({"replicas": 2})).await;
    east.sql("create table events (id serial, event text)").await;
    let password = east.password().await.unwrap();
    bind(
        &lab,
        "to-east",
        json!({"service": {"name": "east", "port": 5432, "scheme": "postgresql"}}),
        "postgres",
        &password,
    )
    .await;
    let west = Database::apply(&lab, "west", following("to-east", json!({"replicas": 2}))).await;
    west.wait_following().await;

    fail_over(&east).await;
    west.wait_answer(ROWS, &note(&east, "east failed over").await).await;
    fail_over(&west).await;
    let rows = note(&east, "west failed over").await;
    west.wait_answer(ROWS, &rows).await;
    west.wait_answer("select count(*) from pg_replication_slots where not active", "0").await;
    let lag = west.source_status().await;
    assert!(lag["isFollowing"] == true && lag["bytes"].is_u64(), "{lag}");

    let inodes = east.data_inodes().await;
    lab.switch_off_cluster(2).await;
    west.edit(json!({"remoteReplica": null})).await;
    let said = west.wait_said("Stalled", "PromotionBlocked: nothing shows that the source has stopped").await;
    assert!(said.contains("It has the WAL up to") && said.contains("committed after 2"), "{said}");
    west.accept_loss(&said).await;
    west.wait_promoted().await;
    assert_eq!(west.sql(ROWS).await, rows);
    let rows = note(&west, "west was promoted").await;

    // The old source knows nothing of that, and comes back as a primary.
    lab.switch_on_cluster(2).await;
    // Its pod keeps the primary's label through the reboot, and takes connections before it takes writes.
    wait_for("a stray write", async || {
        east.try_primary().await?.sql("insert into events (event) values ('a stray write')").await
    })
    .await;
    east.wait_ready().await;
    bind(
        far,
        "to-west",
        json!({"url": format!("postgresql://west.{}.svc", lab.namespace)}),
        "postgres",
        &west.password().await.unwrap(),
    )
    .await;
    east.edit(following("to-west", json!({}))).await;
    east.accept_loss(&east.wait_said("Stalled", "SourceDiverged").await).await;
    east.wait_following().await;
    east.wait_answer(ROWS, &rows).await;
    assert_eq!(east.data_inodes().await, inodes, "the old source took a full copy");
    east.delete().await;
}
