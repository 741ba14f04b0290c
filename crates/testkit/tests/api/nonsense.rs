//! The running operator on manifests that fit their schema and mean nothing: it must not panic, and must come to rest.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use holdfast_test_support::nonsense;
use holdfast_testkit::simulated::{Simulation, Specimen};
use holdfast_testkit::{Lab, wait_for};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

use crate::harness::{grant, launch};

const KINDS: [&str; 7] =
    ["Postgres", "MongoDBCommunity", "MongoDBOpsManager", "AerospikeCluster", "PDBPolicy", "BackupPolicy", "Backup"];
const SEEDS: u64 = 24;
const WINDOW: Duration = Duration::from_secs(10);
/// Together longer than the slowest poll, so that a slow loop of writes cannot pass between them.
const QUIET_WINDOWS: u32 = 7;
/// In a window, for one name. Several waiting objects may poll it every few seconds, and a hot loop hundreds of times.
const MOST_REQUESTS: usize = 30;

fn api(lab: &Lab, crd: &Value) -> Api<DynamicObject> {
    let [group, version, kind, plural] = ["/group", "/versions/0/name", "/names/kind", "/names/plural"]
        .map(|path| crd["spec"].pointer(path).and_then(Value::as_str).unwrap());
    let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
    Api::namespaced_with(lab.client.clone(), &lab.namespace, &resource)
}

#[tokio::test]
#[ignore = "needs the lab: make e2e"]
async fn every_object_gets_a_status_and_then_no_more_attention() {
    let lab = Lab::exclusive("nonsense").await;
    grant(&lab, "namespaces={nonsense}", &["rbac", "mongodb", "aerospike", "budgets"]).await;
    let operator = launch(&lab, &["--namespace", "nonsense", "--namespaces", "nonsense"]).await;
    let _simulation = Simulation::start(&lab.client, std::slice::from_ref(&lab.namespace));
    let mut accepted = Vec::new();
    for (index, kind) in (0..).zip(KINDS) {
        let (api, manifest, before) = (api(&lab, &nonsense::crd(kind)), nonsense::of_kind(kind), accepted.len());
        for seed in index * SEEDS..(index + 1) * SEEDS {
            // The CRDs' own rules refuse some.
            let created = api.create(&Default::default(), &serde_json::from_value(manifest(seed)).unwrap()).await;
            accepted.extend(created.ok().map(|object| (kind, api.clone(), object.metadata.name.unwrap())));
        }
        assert!(accepted.len() - before > SEEDS as usize / 4, "the API server took too few of {kind}");
    }
    // A policy is judged in the status of each database that names it.
    for (kind, api, name) in accepted.iter().filter(|(kind, ..)| *kind != "BackupPolicy") {
        wait_for(&format!("the status of {kind} {name}"), async || {
            ensure!(api.get(name).await?.data["status"].is_object(), "it has none");
            Ok(())
        })
        .await;
    }

    let healthy = Specimen::Postgres.manifest("healthy");
    lab.apply(&healthy.to_string()).await;
    wait_for("a good database among them", async || {
        let object = json!(api(&lab, &nonsense::crd("Postgres")).get("healthy").await?);
        ensure!(Specimen::is_settled(&object), "{}", object["status"]);
        Ok(())
    })
    .await;
    let mut in_a_row = 0;
    wait_for("several quiet windows in a row", async || {
        let earlier = std::mem::take(&mut in_a_row);
        quiet_window(&lab).await?;
        in_a_row = earlier + 1;
        ensure!(in_a_row == QUIET_WINDOWS, "only {in_a_row} so far");
        Ok(())
    })
    .await;
    assert!(!operator.log().contains("panicked"));
    println!("{} objects", accepted.len());
}

/// No write may succeed in it, and no request be repeated often.
async fn quiet_window(lab: &Lab) -> anyhow::Result<()> {
    let audit = lab.audit();
    tokio::time::sleep(WINDOW).await;
    let ours = audit.requests().into_iter().filter(|request| request.user.ends_with(":nonsense"));
    let mut counts = BTreeMap::<_, usize>::new();
    for request in ours {
        let is_write = !["get", "list", "watch"].contains(&&*request.verb);
        ensure!(!is_write || request.code >= 400, "{request:?}");
        *counts.entry((request.verb, request.uri)).or_default() += 1;
    }
    counts.retain(|_, count| *count > MOST_REQUESTS);
    ensure!(counts.is_empty(), "{counts:?}");
    Ok(())
}
