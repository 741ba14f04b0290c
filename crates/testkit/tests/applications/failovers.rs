//! What clients of a pooler see when the primary fails.

use holdfast_testkit::Lab;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::postgres::clients::{Clients, Driver, Failure};
use serde_json::json;

use crate::Stack;

#[track_caller]
fn assert_one_each(failures: &[Failure]) {
    let mut failed: Vec<_> = failures.iter().map(|failure| failure.client).collect();
    failed.sort_unstable();
    assert!(failed.windows(2).all(|pair| pair[0] != pair[1]), "{failures:#?}");
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn only_the_transactions_that_reached_the_old_primary_fail() {
    let lab = Lab::exclusive("failovers").await;
    let primary = Database::create_spread(&lab, "db", json!({})).await.primary().await;
    let spared = if primary.node == "node1" { "node2" } else { "node1" };
    let selector = json!({"podTemplate": {"spec": {"nodeSelector": {"kubernetes.io/hostname": spared}}}});
    let Stack { db, pooler, login } = Stack::around(Database::named(&lab, "db"), selector).await;
    let clients = Clients::start(&login, spared, &[Driver::Psycopg; 4]).await;
    lab.scale_operator(0).await;

    lab.power_off(&primary.node).await;
    db.wait_new_primary(&primary.name).await;
    assert_one_each(&clients.take_failures().await);
    lab.power_on(&primary.node).await;
    db.wait_members().await;

    lab.crash(&db.primary().await.name, "^([^ ]*/)?postgres[: ]").await;
    // A stock PgBouncer turns clients away from one refused connection until its next login, unless it is paused.
    let mut failures = clients.take_failures().await;
    let turned_away = failures.extract_if(.., |it| it.message.contains("server_login_retry") && !it.is_inside).count();
    println!("{turned_away} transactions were turned away");
    assert_one_each(&failures);
    for pod in pooler.pods().await {
        assert!(lab.kubectl(&["logs", &pod.name]).await.success().matches("holding clients back").count() >= 2);
    }
    clients.finish(&login).await;
}
