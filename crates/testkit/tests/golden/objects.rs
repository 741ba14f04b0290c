//! What the operator makes of `manifests.yaml`. `objects.txt` is what the release's own binary made of them.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_testkit::simulated::Simulation;
use holdfast_testkit::{Lab, run, wait_for};
use serde_json::{Map, Value};
use tokio::process::Command;

use crate::leaves;

const RELEASED: &str = "tests/golden/objects.txt";
const KINDS: &str =
    "statefulsets,services,secrets,configmaps,leases,poddisruptionbudgets,serviceaccounts,roles,rolebindings";
/// The parts of a StatefulSet or a Service whose values are pinned. The template's metadata has the revisions.
const PINNED: [&str; 5] = [
    "/spec/selector",
    "/spec/serviceName",
    "/spec/template/metadata/labels/holdfast.dev~1revision",
    "/spec/template/metadata/annotations/holdfast.dev~1config",
    "/spec/template/metadata/annotations/holdfast.dev~1data-format",
];

/// With `HOLDFAST_RELEASE` set to the folder of `scripts/build-release`, it first writes `objects.txt` anew.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the lab: make test"]
async fn names_revisions_and_stored_fields_are_the_releases() {
    let lab = Lab::shared("golden").await;
    let release = std::env::var("HOLDFAST_RELEASE").ok().map(|folder| format!("{folder}/bin/holdfast"));
    let binary = release.clone().unwrap_or_else(Lab::holdfast_binary);
    let definitions = run(&[&binary, "crds"], "").await.success();
    run(&["kubectl", "apply", "--server-side", "-f", "-"], &definitions).await.success();
    wait_for("the manifests", async || lab.try_apply(include_str!("manifests.yaml")).await.result()).await;
    let log = std::fs::File::create(Lab::dir().join("log/operator-golden.log")).unwrap();
    let mut operator = Command::new(binary);
    let _operator = operator.args(["run", "--namespaces", "golden"]).stderr(log).kill_on_drop(true).spawn().unwrap();
    let _simulation = Simulation::start(&lab.client, std::slice::from_ref(&lab.namespace));
    if release.is_some() {
        std::fs::write(RELEASED, settled_facts(&lab).await.into_iter().map(|fact| fact + "\n").collect::<String>())
            .unwrap();
    }

    let released = std::fs::read_to_string(RELEASED).unwrap();
    assert!(released.contains("holdfast.dev/revision"), "{RELEASED} pins no revision");
    wait_for("all that the release made", async || {
        open_ops_manager(&lab).await?;
        let facts = facts(&lab).await?;
        let missing: Vec<_> = released.lines().filter(|line| !facts.contains(*line)).collect();
        ensure!(missing.is_empty(), "these are gone or have changed:\n{}", missing.join("\n"));
        Ok(())
    })
    .await;
}

/// A new Ops Manager has no Service until its first user exists, and no application runs here. Without that mark its
/// record is the one that the release wrote.
async fn open_ops_manager(lab: &Lab) -> Result<()> {
    let mut history = lab.object("configmap", "om-history").await?;
    let mut record: Map<String, Value> = serde_json::from_str(history["data"]["record.json"].as_str().unwrap_or("{}"))?;
    if record.remove("access").is_some() {
        history["data"]["record.json"] = serde_json::to_string(&record)?.into();
        run(&["kubectl", "replace", "-f", "-"], &history.to_string()).await.result()?;
    }
    Ok(())
}

async fn settled_facts(lab: &Lab) -> BTreeSet<String> {
    let mut earlier = BTreeSet::new();
    loop {
        tokio::time::sleep(Duration::from_secs(20)).await;
        let now = facts(lab).await.unwrap();
        if std::mem::replace(&mut earlier, now.clone()) == now {
            return now;
        }
    }
}

async fn facts(lab: &Lab) -> Result<BTreeSet<String>> {
    let list: Value = serde_json::from_str(&lab.kubectl(&["get", KINDS, "--output=json"]).await.result()?)?;
    let mut facts = BTreeSet::new();
    for object in list["items"].as_array().into_iter().flatten() {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default());
        if object["metadata"]["labels"].is_null() {
            continue;
        }
        let mut own = facts_of(object);
        if object["data"][BUNDLE_KEY].is_string() {
            own.extend(fields("bundle", &lab.secret_text(name, BUNDLE_KEY).await?));
        }
        facts.insert(format!("{kind}/{name}"));
        facts.extend(own.into_iter().map(|fact| format!("{kind}/{name} {fact}")));
    }
    Ok(facts)
}

fn facts_of(object: &Value) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    for pointer in PINNED {
        let name = pointer.rsplit('/').next().unwrap_or_default().replace("~1", "/");
        facts.extend(object.pointer(pointer).map(|value| format!("{name} = {value}")));
    }
    for claim in object["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
        let stamp = &claim["metadata"]["annotations"]["holdfast.dev/claim-template"];
        facts.insert(format!("claim {} = {stamp}", claim["metadata"]["name"]));
    }
    facts.extend(object["data"].as_object().into_iter().flatten().map(|(key, _)| format!("key {key}")));
    for (key, value) in object["metadata"]["annotations"].as_object().into_iter().flatten() {
        if key.starts_with("holdfast.dev/") {
            facts.insert(format!("annotation {key}"));
            facts.extend(fields(key, value.as_str().unwrap_or_default()));
        }
    }
    facts
}

/// The outer fields of a text that is a JSON object. Their values hold times and random keys.
fn fields(name: &str, text: &str) -> BTreeSet<String> {
    let value = serde_json::from_str::<Value>(text).ok().filter(Value::is_object);
    let outer = |leaf: String| leaf.split(['.', '[', ' ']).nth(1).map(|field| format!("{name} has {field}"));
    value.iter().flat_map(|value| leaves("", value)).filter_map(outer).collect()
}
