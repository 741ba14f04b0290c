//! One or two links fail, and the rest of the network works.

use std::time::Duration;

use holdfast_testkit::{Lab, wait_for};
use tokio::time::sleep;

use crate::scene::{Mode, Scene, assert_no_failover};

/// Over twice as long as a failover takes.
const A_WHILE: Duration = Duration::from_secs(20);

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_primary_that_keeps_a_majority_stays() {
    let lab = Lab::exclusive("majority").await;
    let scene = Scene::without_operator(&lab, Mode::Synchronous.spec()).await;
    let (node, far) = (&scene.primary.node, &scene.standbys[0].node);
    lab.cut_link(node, "api").await;
    lab.cut_link(node, far).await;
    sleep(A_WHILE).await;
    scene.recording.wait_for_write("a write during the fault", |_| true).await;
    lab.heal_link(node, far).await;
    lab.heal_link(node, "api").await;
    assert_no_failover(&scene.finish().await);
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_primary_that_cannot_commit_yields_to_standbys_that_can() {
    let lab = Lab::exclusive("yields").await;
    let scene = Scene::without_operator(&lab, Mode::Synchronous.spec()).await;
    for standby in &scene.standbys {
        lab.cut_link(&scene.primary.node, &standby.node).await;
    }
    scene.wait_for_successor().await;
    for standby in &scene.standbys {
        lab.heal_link(&scene.primary.node, &standby.node).await;
    }
    scene.finish().await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn the_furthest_standby_wins() {
    let lab = Lab::exclusive("furthest").await;
    let scene = Scene::without_operator(&lab, Mode::Asynchronous.spec()).await;
    // The lower ordinal falls behind, since it would win a tie.
    let [behind, ahead] = &scene.standbys;
    lab.cut_link(&scene.primary.node, &behind.node).await;
    scene.db.sql("create table only_on_one_standby ()").await;
    wait_for("the table to replicate", async || ahead.sql("table only_on_one_standby").await).await;
    assert!(behind.sql("table only_on_one_standby").await.is_err(), "the link was not cut");
    lab.power_off(&scene.primary.node).await;
    assert_eq!(scene.wait_for_successor().await, ahead.name);
    lab.power_on(&scene.primary.node).await;
    scene.finish().await.assert_one_primary_at_a_time();
}
