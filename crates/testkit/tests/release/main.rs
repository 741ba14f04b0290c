//! Upgrading from the last release, which `scripts/build-release` builds from git history.
//!
//! Each test installs the release, makes a database with it, and upgrades to the working tree.

mod aerospike;
mod mongodb;
mod ops_manager;
mod postgres;

use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::{Incarnation, Lab, Member, OPERATOR_NAMESPACE, Resource, holds_for, run, wait_for};

const OLD: &str = "lab.local/holdfast:release";
const NEW: &str = "lab.local/holdfast:dev";

async fn with_release(namespace: &str) -> Lab {
    let lab = Lab::exclusive(namespace).await;
    let release = std::env::var("HOLDFAST_RELEASE").expect("scripts/lab-test sets HOLDFAST_RELEASE");
    lab.control(&["load", &format!("{release}/bin"), OLD]).await.success();
    let (chart, image) =
        (format!("{release}/charts/holdfast"), "image.repository=lab.local/holdfast,image.tag=release");
    let install = ["helm", "upgrade", "--install", "--wait", "--create-namespace", "--namespace", OPERATOR_NAMESPACE];
    run(&[&install[..], &["holdfast", &chart, "--set", image]].concat(), "").await.success();
    wait_for("an earlier test's operator to end", async || {
        let images = "--output=jsonpath={.items[*].spec.containers[0].image}";
        ensure_all(
            &run(&["kubectl", "get", "pods", "--namespace", OPERATOR_NAMESPACE, images], "").await.result()?,
            OLD,
        )
    })
    .await;
    lab
}

/// Checks that nothing restarts once the new operator has taken the database over.
async fn upgrade(database: &Resource<'_>, incarnations: impl AsyncFn() -> Vec<Incarnation>) {
    let (lab, before) = (database.lab, incarnations().await);
    lab.control(&["deploy", &Lab::binaries()]).await.success();
    wait_for("the templates to have the new agent", async || {
        let images = "--output=jsonpath={.items[*].spec.template.spec.initContainers[0].image}";
        // Ops Manager's own pods have no agent.
        let with_agents = "--selector=app notin (om-svc,om-backup-daemon-svc)";
        ensure_all(&lab.kubectl(&["get", "statefulsets", with_agents, images]).await.result()?, NEW)
    })
    .await;
    database.wait_condition("AgentsOutdated", "True").await;
    holds_for(Duration::from_secs(10), "nothing restarts", async || {
        let now = incarnations().await;
        ensure!(now == before, "{before:?} became {now:?}");
        Ok(())
    })
    .await;
}

fn ensure_all(images: &str, wanted: &str) -> anyhow::Result<()> {
    ensure!(images.split(' ').all(|image| image == wanted), "the images are {images}");
    Ok(())
}

#[track_caller]
fn assert_agents(members: &[Member], image: &str) {
    assert!(!members.is_empty());
    for member in members {
        let installer = &member.pod.spec.as_ref().unwrap().init_containers.as_ref().unwrap()[0];
        assert_eq!(installer.image.as_deref(), Some(image), "in {}", member.name);
    }
}

/// Gives every member the new agent.
async fn restart(database: &Resource<'_>) {
    database.lab.holdfast(&["restart", &database.name]).await.success();
    database.wait_cleared("AgentsOutdated").await;
}
