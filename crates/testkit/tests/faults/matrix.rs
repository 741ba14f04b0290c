//! Six faults in each streaming mode, with the operator scaled to zero.

use std::time::{Duration, Instant};

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, Writes, wait_for};
use serde_json::json;

use crate::scene::{Mode, Scene, assert_no_failover};

macro_rules! in_each_mode {
    ($($scenario:ident),*) => {
        in_each_mode!(@ default_mode, Default, $($scenario),*);
        in_each_mode!(@ synchronous, Synchronous, $($scenario),*);
        in_each_mode!(@ asynchronous, Asynchronous, $($scenario),*);
    };
    (@ $module:ident, $mode:ident, $($scenario:ident),*) => {
        mod $module {
            $(
                #[tokio::test]
                #[ignore = "needs the lab: make e2e"]
                async fn $scenario() {
                    let namespace = concat!(stringify!($module), "-", stringify!($scenario)).replace('_', "-");
                    super::$scenario(&super::Lab::exclusive(&namespace).await, super::Mode::$mode).await;
                }
            )*
        }
    };
}

in_each_mode!(deleted_pod, power_cut, cut_off_then_dead, partition, frozen_pod, api_server_outage);

/// A primary that is asked to stop hands over, so no mode loses anything.
async fn deleted_pod(lab: &Lab, mode: Mode) {
    let scene = Scene::without_operator(lab, mode.spec()).await;
    lab.delete_pod(&scene.primary.name).await;
    scene.wait_for_successor().await;
    scene.finish().await.assert_safe();
}

async fn power_cut(lab: &Lab, mode: Mode) {
    let scene = Scene::without_operator(lab, mode.spec()).await;
    let old = scene.primary.clone();
    lab.power_off(&old.node).await;
    scene.wait_for_successor().await;
    lab.power_on(&old.node).await;
    let writes = scene.finish().await;
    writes.assert_one_primary_at_a_time();
    check_losses(lab, mode, &writes, &old.name).await;
}

/// The primary's standbys get nothing for a few seconds, in which its clients still write. Then its node dies.
async fn cut_off_then_dead(lab: &Lab, mode: Mode) {
    let scene = Scene::without_operator(lab, mode.spec()).await;
    let old = scene.primary.clone();
    for standby in &scene.standbys {
        lab.cut_link(&old.node, &standby.node).await;
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    lab.power_off(&old.node).await;
    scene.wait_for_successor().await;
    lab.power_on(&old.node).await;
    for standby in &scene.standbys {
        lab.heal_link(&old.node, &standby.node).await;
    }
    let writes = scene.finish().await;
    writes.assert_one_primary_at_a_time();
    assert_eq!(writes.lost.is_empty(), mode != Mode::Asynchronous, "{} writes were lost", writes.lost.len());
    check_losses(lab, mode, &writes, &old.name).await;
}

/// The primary is cut off from its peers and the API server, but not from the clients on its own node.
async fn partition(lab: &Lab, mode: Mode) {
    let scene = Scene::without_operator(lab, mode.spec()).await;
    let old = scene.primary.clone();
    let (writes, isolated) = run_partition(lab, scene).await;
    writes.assert_one_primary_at_a_time();
    let [first, second, ..] = writes.terms()[..] else { panic!("no failover was recorded") };
    let last = writes.acks.iter().rfind(|ack| *ack.client == old.name && ack.term == first.term).expect("a write");
    assert!(last.acknowledged < second.acknowledged, "{last:?} came after the successor's first, {second:?}");
    if mode == Mode::Asynchronous {
        assert!(
            last.sent > isolated,
            "the client on the isolated node never reached its primary, so it proves nothing"
        );
    }
    check_losses(lab, mode, &writes, &old.name).await;
}

async fn run_partition(lab: &Lab, scene: Scene<'_>) -> (Writes, Instant) {
    lab.isolate(&scene.primary.node).await;
    let isolated = Instant::now();
    scene.wait_for_successor().await;
    lab.reconnect(&scene.primary.node).await;
    (scene.finish().await, isolated)
}

/// The control: the same partition must catch a primary that does not fence itself.
#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn without_fencing_the_clients_catch_two_primaries() {
    let lab = Lab::exclusive("control").await;
    // Only debug builds of the agent read this variable.
    let env = json!([{"name": "HOLDFAST_UNSAFE_DISABLE_FENCING", "value": "1"}]);
    let template = json!({"spec": {"containers": [{"name": "postgres", "env": env}]}});
    let spec = json!({"streamingMode": "Asynchronous", "podTemplate": template});
    let scene = Scene::without_operator(&lab, spec).await;
    lab.isolate(&scene.primary.node).await;
    scene.wait_for_successor().await;
    scene.recording.wait_for_write("a write on the deposed primary", |ack| ack.term == scene.term).await;
    // Nothing promises that an unfenced member rejoins, so the successor alone is asked.
    let writes = scene.recording.finish(&scene.db).await;
    assert!(!writes.overlaps().is_empty(), "the check for two primaries missed them");
    assert!(!writes.lost.is_empty(), "the check for lost writes missed them");
}

async fn frozen_pod(lab: &Lab, mode: Mode) {
    let scene = Scene::without_operator(lab, mode.spec()).await;
    let old = scene.primary.clone();
    lab.freeze(&old.name, None).await;
    scene.wait_for_successor().await;
    lab.thaw(&old.name).await;
    let writes = scene.finish().await;
    // An asynchronous primary may answer in the instant between waking and being stopped. That counts as a loss.
    if mode != Mode::Asynchronous {
        writes.assert_one_primary_at_a_time();
    }
    check_losses(lab, mode, &writes, &old.name).await;
}

/// For several times as long as a failover takes.
async fn api_server_outage(lab: &Lab, mode: Mode) {
    let scene = Scene::without_operator(lab, mode.spec()).await;
    let before = scene.db.incarnations().await;
    lab.stop_api_server().await;
    tokio::time::sleep(Duration::from_secs(20)).await;
    scene.recording.wait_for_write("a write during the outage", |_| true).await;
    lab.start_api_server().await;
    assert_no_failover(&scene.finish().await);
    assert_eq!(Database::named(lab, "db").incarnations().await, before);
}

/// Only asynchronous streaming may lose the old primary's last writes, and says so.
async fn check_losses(lab: &Lab, mode: Mode, writes: &Writes, old_primary: &str) {
    if mode != Mode::Asynchronous {
        return writes.assert_none_lost();
    }
    let Some(first_lost) = writes.lost.first() else { return };
    let old_term = &writes.terms()[0].term;
    assert!(writes.lost.iter().all(|ack| ack.term == *old_term), "a successor's writes were lost: {:#?}", writes.lost);
    let later = writes.acks.iter().filter(|ack| ack.term == *old_term && ack.sent > first_lost.acknowledged);
    let kept: Vec<_> = later.filter(|ack| writes.lost.iter().all(|lost| lost.id != ack.id)).collect();
    assert!(kept.is_empty(), "{first_lost:?} was lost, but not the later {kept:#?}");
    wait_for("the loss to be reported", async || {
        let report = Database::named(lab, "db").member(old_primary).await?.report;
        ensure!(report.discarded_bytes.is_some_and(|bytes| bytes > 0), "{old_primary} reports {report:?}");
        Ok(())
    })
    .await;
}
