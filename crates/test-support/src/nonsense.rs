//! Seeded manifests that fit a CRD's schema and mean nothing.
//!
//! The CRD's CEL rules are not followed, so an API server refuses a few of them. Every host in them is reserved for
//! examples. They have no namespace, and each seed gives another name.

#[cfg(feature = "api-server")]
mod empty_cluster;
mod values;
mod words;

use fastrand::Rng;
use serde_json::{Value, json};

#[cfg(feature = "api-server")]
pub use self::empty_cluster::in_empty_cluster;
use self::values::Generator;

/// The examples, and samples of the kinds and features that they leave out.
const VALID: [&str; 9] = [
    include_str!("../../../examples/aerospike/cache.yaml"),
    include_str!("../../../examples/aerospike/profiles.yaml"),
    include_str!("../../../examples/backups/invoices.yaml"),
    include_str!("../../../examples/backups/policy.yaml"),
    include_str!("../../../examples/catalog.yaml"),
    include_str!("../../../examples/orders.yaml"),
    include_str!("../../../examples/policy.yaml"),
    include_str!("../../../examples/scratch.yaml"),
    include_str!("nonsense/samples.yaml"),
];

/// The chart's CRD of this kind.
pub fn crd(kind: &str) -> Value {
    let mut all = documents(include_str!("../../../charts/holdfast/files/crds.yaml"));
    all.find(|crd| crd["spec"]["names"]["kind"] == kind).unwrap_or_else(|| panic!("the chart has no kind {kind}"))
}

/// Manifests of this kind that pass validation.
pub fn valid(kind: &str) -> Vec<Value> {
    VALID.into_iter().flat_map(documents).filter(|manifest| manifest["kind"] == kind).collect()
}

/// The manifest for each seed. Most are mutants, because few that are made from nothing get past validation.
pub fn of_kind(kind: &str) -> impl Fn(u64) -> Value + use<> {
    let (crd, valid) = (crd(kind), valid(kind));
    // One with more fields is taken more often.
    let lots: Vec<_> =
        valid.iter().enumerate().flat_map(|(index, it)| vec![index; it.to_string().len() / 100 + 1]).collect();
    move |seed| match seed % 8 {
        0 => manifest(&crd, seed),
        _ => mutant(&crd, &valid[lots[Rng::with_seed(!seed).usize(..lots.len())]], seed),
    }
}

/// A manifest made from nothing.
pub fn manifest(crd: &Value, seed: u64) -> Value {
    let mut generator = Generator::new(seed);
    let spec = generator.value(&properties(crd)["spec"]);
    whole(crd, seed, &Value::Null, spec)
}

/// A valid manifest with one to three values of its spec added, replaced or taken out.
pub fn mutant(crd: &Value, valid: &Value, seed: u64) -> Value {
    let (mut generator, mut spec) = (Generator::new(seed), valid["spec"].clone());
    generator.mutate(&properties(crd)["spec"], &mut spec);
    whole(crd, seed, &valid["metadata"], spec)
}

fn whole(crd: &Value, seed: u64, metadata: &Value, spec: Value) -> Value {
    let (group, version) = (&crd["spec"]["group"], &crd["spec"]["versions"][0]["name"]);
    let longest = properties(crd)["metadata"]["properties"]["name"]["maxLength"].as_u64().unwrap_or(63) as usize;
    // Around the lengths at which derived names stop fitting.
    let length = if seed % 5 == 4 { Rng::with_seed(seed).usize(24..=longest) } else { 0 };
    let mut manifest = json!({
        "apiVersion": format!("{}/{}", group.as_str().unwrap(), version.as_str().unwrap()),
        "kind": crd["spec"]["names"]["kind"],
        "metadata": {"name": format!("{:x<length$}", format!("n{seed}"))},
        "spec": spec,
    });
    if let Some(annotations) = metadata.get("annotations") {
        manifest["metadata"]["annotations"] = annotations.clone();
    }
    manifest
}

fn properties(crd: &Value) -> &Value {
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
}

fn documents(text: &str) -> impl Iterator<Item = Value> + use<> {
    let documents: Vec<Value> = serde_saphyr::from_str_multiple(text).expect("the file is YAML");
    documents.into_iter()
}
