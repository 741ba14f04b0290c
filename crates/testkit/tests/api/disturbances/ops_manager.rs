//! Ops Manager's application has a StatefulSet of its own, which the engines' shared steps do not make.

use anyhow::ensure;
use holdfast_testkit::mongodb::{ReplicaSet, application_database, put_administrator};
use holdfast_testkit::simulated::Simulation;
use holdfast_testkit::{Lab, wait_for};
use k8s_openapi::api::apps::v1::StatefulSet;
use serde_json::json;

use super::life::launch_behind_proxy;
use super::proxy::Rule;
use crate::harness::QUIET;

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn deleted_behind_a_late_watch() {
    let lab = Lab::shared("late-ops-manager").await;
    let (_operator, proxy) = launch_behind_proxy(&lab, "opsmanager", "opsmanagers".into()).await;
    let _simulation = Simulation::start(&lab.client, std::slice::from_ref(&lab.namespace));
    put_administrator(&lab).await;
    let mut manifest = application_database("om", json!({}));
    manifest["metadata"]["finalizers"] = json!(["example.com/hold"]);
    lab.apply(&manifest.to_string()).await;
    let sets = lab.api::<StatefulSet>();
    wait_for("the application's StatefulSet", async || Ok(sets.get("om").await?)).await;
    tokio::time::sleep(QUIET).await;
    assert_eq!(proxy.begin(Rule::DatabasesLag).sets_created, 2);

    // The garbage collector takes children in any order. In this one the Application Database still stands.
    ReplicaSet::of_ops_manager(&lab, "om").api().delete("om", &Default::default()).await.unwrap();
    sets.delete("om", &Default::default()).await.unwrap();
    tokio::time::sleep(QUIET).await;
    wait_for("the watch to catch up", async || {
        ensure!(proxy.is_clear());
        Ok(())
    })
    .await;
    let tally = proxy.begin(Rule::Calm);
    assert!(tally.faults > 0, "no event was late");
    assert_eq!(tally.sets_created, 0);
}
