//! Processes, volumes and whole clusters are lost.

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};

use crate::scene::{Mode, Scene};

const IDENTITY: &str = "select system_identifier from pg_control_system()";

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_killed_server_or_agent_loses_nothing() {
    let lab = Lab::exclusive("crashes").await;
    let scene = Scene::without_operator(&lab, Mode::Synchronous.spec()).await;
    let mut term = scene.term.clone();
    for victim in ["^([^ ]*/)?postgres ", "checkpointer", "holdfast-agent"] {
        lab.crash(&scene.db.primary().await.name, victim).await;
        term = scene.recording.wait_for_write("a write after the crash", |ack| ack.term != term).await.term;
        scene.db.wait_members().await;
    }
    scene.finish().await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_power_cut_on_every_node_loses_nothing() {
    let lab = Lab::exclusive("blackout").await;
    let scene = Scene::without_operator(&lab, Mode::Synchronous.spec()).await;
    let members = [&scene.standbys[0], &scene.standbys[1], &scene.primary];
    for member in members {
        lab.power_off(&member.node).await;
    }
    for member in members {
        lab.power_on(&member.node).await;
    }
    scene.recording.wait_for_write("a write after the blackout", |_| true).await;
    scene.finish().await.assert_safe();
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn a_primary_that_returns_with_an_empty_volume_is_copied_and_never_initialized() {
    let lab = Lab::exclusive("lost-volume").await;
    let scene = Scene::without_operator(&lab, Mode::Synchronous.spec()).await;
    let (old, identity) = (scene.primary.clone(), scene.db.sql(IDENTITY).await);
    // Frozen first, so that it hands nothing over and comes back while the Lease still names it.
    lab.freeze(&old.name, None).await;
    lab.kubectl(&["exec", &old.name, "--", "sh", "-c", "rm -rf /var/pv/* /var/pv/.[!.]*"]).await.success();
    lab.crash(&old.name, ".").await;
    scene.wait_for_successor().await;
    scene.finish().await.assert_safe();
    wait_for("the old primary to hold the same database", async || {
        let found = Database::named(&lab, "db").member(&old.name).await?.sql(IDENTITY).await?;
        ensure!(found == identity, "it holds {found}, not {identity}");
        Ok(())
    })
    .await;
}
