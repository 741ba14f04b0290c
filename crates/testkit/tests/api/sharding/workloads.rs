//! Consumers that follow the original's rule: an object is mine if its label is my position in `pods`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::ensure;
use holdfast_testkit::wait_for;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::Patch;
use serde_json::json;

use super::fleet::Fleet;

const OBJECTS: usize = 24;

/// Plays the kubelets until each object has exactly one owner among `count` pods.
///
/// A label names one position, so consumers can disagree only if the list has a pod twice or a surviving pod changes
/// its position. The first is checked at every look, and the second by the caller.
async fn settle(fleet: &Fleet, name: &str, count: usize) -> BTreeMap<String, String> {
    wait_for(&format!("{name} to settle on {count} pods"), async || {
        let (pods, listed) = (fleet.lab.pretend_ready(name).await?, fleet.listed(name).await?);
        assert_eq!(listed.iter().collect::<BTreeSet<_>>().len(), listed.len(), "a pod has two indexes: {listed:?}");
        for (object, label) in fleet.owners(name).await? {
            let position = |pod: &String| listed.iter().position(|listed| listed == pod).map(|at| at.to_string());
            let owners: Vec<_> = pods.iter().filter(|pod| position(pod).as_ref() == Some(&label)).collect();
            ensure!(owners.len() == 1 && pods.len() == count, "{object} has {label:?}, with {listed:?} of {pods:?}");
        }
        let status = fleet.status(name).await?;
        ensure!(status["phase"] == "Current", "{status}");
        fleet.spread(name, &Vec::from_iter(0..count)).await
    })
    .await
}

/// A DaemonSet's size is the number of nodes, which here are mere objects.
async fn resize(fleet: &Fleet, kind: &str, name: &str, from: usize, to: usize) {
    if kind != "DaemonSet" {
        return fleet.scale(kind, name, to).await;
    }
    for node in from..to {
        fleet
            .lab
            .apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("n{node}")}}).to_string())
            .await;
    }
    for node in to..from {
        fleet.lab.kubectl(&["delete", "node", &format!("n{node}")]).await.success();
        // Its controller hears of a deleted node only through the pods that were bound to it, and these are not.
        wait_for("the DaemonSet to shrink", async || {
            let poke = format!("poke={}", jiff::Timestamp::now());
            fleet.lab.kubectl(&["annotate", "--overwrite", kind, name, &poke]).await.result()?;
            ensure!(fleet.lab.object(kind, name).await?["status"]["desiredNumberScheduled"] == to);
            Ok(())
        })
        .await;
    }
}

async fn exercise(fleet: &Fleet, kind: &str) -> BTreeMap<String, String> {
    let name = &kind.to_lowercase();
    fleet.configure(kind, name, 0, json!({})).await;
    fleet.wait_condition(name, "ControllerUnavailable", &["ZeroReplicas"]).await;
    resize(fleet, kind, name, 0, 2).await;
    let two = settle(fleet, name, 2).await;

    // The third pod cannot be scheduled.
    resize(fleet, kind, name, 2, 3).await;
    fleet.wait_listed(name, 3).await;
    wait_for("the third shard to be reported", async || {
        let status = fleet.status(name).await?;
        ensure!(
            status["shards"][2] == json!({"index": 2, "live": false, "objects": 0}) && status["moving"] == 0,
            "{status}"
        );
        Ok(())
    })
    .await;
    assert_eq!(fleet.owners(name).await.unwrap(), two);
    let three = settle(fleet, name, 3).await;
    assert_eq!(three.iter().filter(|(object, label)| two[*object] != **label).count(), OBJECTS / 3);

    let before = fleet.wait_listed(name, 3).await;
    fleet.lab.delete_pod(&before[1]).await;
    fleet.wait_condition(name, "NoLiveOwner", &[&format!("shard: {}", OBJECTS / 3)]).await;
    assert_eq!(settle(fleet, name, 3).await, three, "a replaced pod moves nothing");
    let after = fleet.wait_listed(name, 3).await;
    assert_eq!((&after[0], &after[2]), (&before[0], &before[2]));

    if kind == "Deployment" {
        fleet.lab.kubectl(&["rollout", "restart", kind, name]).await.success();
        wait_for("the rolling update", async || {
            fleet.lab.pretend_ready(name).await?;
            assert_eq!(fleet.owners(name).await?, three, "a rolling update moves nothing");
            ensure!(fleet.listed(name).await?.iter().all(|pod| !after.contains(pod)));
            Ok(())
        })
        .await;
        settle(fleet, name, 3).await;
    }
    resize(fleet, kind, name, 3, 2).await;
    settle(fleet, name, 2).await
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn every_object_has_one_owner_through_scaling_and_replacement() {
    let mut fleet = Fleet::start("shard-workloads").await;
    fleet.lab.repair_with(&["run", "kubectl", "delete", "nodes", "--all"]);
    fleet.create_widgets(OBJECTS).await;
    let audit = fleet.lab.audit();
    tokio::join!(exercise(&fleet, "StatefulSet"), exercise(&fleet, "Deployment"), exercise(&fleet, "DaemonSet"));
    // Each is labelled once, and a third move there and back. If one pod is listed as ready first, it gets them all.
    assert!(fleet.widget_writes(&audit) <= 3 * (OBJECTS + OBJECTS / 2 + 2 * OBJECTS / 3));

    let audit = fleet.lab.audit();
    fleet.manager.restart();
    fleet.create("Widget", "late", json!({})).await;
    wait_for("a label from each configuration", async || {
        ensure!(fleet.widget_writes(&audit) >= 3);
        fleet.wait_condition("deployment", "Ready", &[]).await;
        let table = fleet.lab.holdfast(&["shards", "deployment"]).await.result()?;
        ensure!(
            table.starts_with("deployment: Current, 0 moving, 0 with no live owner") && table.contains("yes    13"),
            "{table}"
        );
        Ok(())
    })
    .await;
    assert_eq!(fleet.widget_writes(&audit), 3, "a new manager takes the labels over as they are");
    fleet.assert_at_rest("deployment").await;
}

#[tokio::test]
#[ignore = "needs the lab: make test"]
async fn a_rolling_update_ends_although_its_pods_turn_ready_only_once_listed() {
    let fleet = Fleet::start("shard-surge").await;
    fleet.create_widgets(OBJECTS).await;
    fleet.configure("Deployment", "ops", 2, json!({})).await;
    let (owners, old) = (settle(&fleet, "ops", 2).await, fleet.wait_listed("ops", 2).await);
    // So that the new pods are younger, to the second.
    tokio::time::sleep(Duration::from_secs(1)).await;
    fleet.lab.kubectl(&["rollout", "restart", "deployment/ops"]).await.success();
    let (pods, mut first_seats) = (fleet.lab.api::<Pod>(), BTreeMap::new());
    wait_for("the rolling update", async || {
        let (listed, all) = (fleet.listed("ops").await?, pods.list(&Default::default()).await?);
        for pod in all.iter().map(ResourceExt::name_any).filter(|pod| !old.contains(pod)) {
            let seat = listed.iter().position(|listed| *listed == pod);
            if let Some(first) = first_seats.get(&pod).copied().or(seat) {
                assert_eq!(seat, Some(first), "{pod} changed its index, and would miss its objects");
                first_seats.insert(pod.clone(), first);
            }
            let ready = json!({"type": "Ready", "status": if seat.is_some() { "True" } else { "False" }});
            let state = json!({"running": {"startedAt": "2020-01-01T00:00:00Z"}});
            let container =
                json!({"name": "main", "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": state});
            let status = json!({"phase": "Running", "conditions": [ready], "containerStatuses": [container]});
            pods.patch_status(&pod, &Default::default(), &Patch::Merge(json!({"status": status}))).await?;
        }
        ensure!(all.iter().all(|pod| first_seats.contains_key(&pod.name_any())), "{listed:?}");
        Ok(())
    })
    .await;
    assert_eq!(settle(&fleet, "ops", 2).await, owners);
}
