//! What a manifest asks of a StatefulSet, which it may say in several places.

mod merge;
mod template;

use holdfast_runtime::crd::Embedded;
use holdfast_runtime::findings::{Finding, Findings};
use k8s_openapi::api::apps::v1::StatefulSetSpec;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::{Value, json};

use self::merge::merge;
use super::claims;
use crate::model::Workload;
use crate::spec::{Metadata, StatefulSetOverride};

pub const MONGOD: &str = "mongod";
/// The server's container in a `MongoDB`.
pub const DATABASE: &str = "mongodb-enterprise-database";
/// The init container that installs the agent. A template may give it `resources` and a `securityContext`.
pub const INSTALLER: &str = "holdfast-agent";
/// The other containers of the original operator's database pods.
pub const MONGOD_HELPERS: &[&str] = &[
    "mongodb-agent",
    "mongodb-agent-monitoring",
    "mongod-posthook",
    "mongodb-agent-readinessprobe",
    "mongodb-kubernetes-init-appdb",
    "mongodb-kubernetes-init-database",
    "mongodb-enterprise-init-database",
    "mongodb-agent-operator-utilities",
];
/// The keys of the selector of the StatefulSets in the group `mongodb.com`.
pub const OPS_MANAGER_SELECTOR: &[&str] = &["app", "controller", "pod-anti-affinity"];
/// Each is compared with every other, and with every mount.
const MAX_CLAIMS: usize = 256;

/// What the pods have of their own.
pub struct Shape<'a> {
    /// The server's container.
    pub container: &'a str,
    /// The original operator's other containers. Their overrides are reported and dropped.
    pub absorbed: &'a [&'a str],
    /// The default claim templates, the data's first. A pod's volume of the same name takes one's place.
    pub claims: Vec<PersistentVolumeClaim>,
    /// No mount in the server's container may overlap these. The data's comes first.
    pub directories: &'a [&'a str],
    /// The labels that select the pods.
    pub selector: &'a [&'a str],
}

impl Shape<'_> {
    /// Our agent runs the server.
    fn has_agent(&self) -> bool {
        [MONGOD, DATABASE].contains(&self.container)
    }
}

/// One place in a manifest: its field, and what is there.
#[derive(Clone, Copy)]
pub enum Layer<'a> {
    StatefulSet(&'a str, &'a StatefulSetOverride),
    Template(&'a str, &'a Embedded),
}

/// Merges each layer over those before it. The result holds the server's container only if a layer names it.
pub fn read(layers: &[Layer<'_>], shape: &Shape<'_>, findings: &mut Findings) -> Workload {
    let mut workload = Workload { claims: shape.claims.clone(), ..Workload::default() };
    let (mut templates, mut claims_field) = (Vec::new(), String::new());
    for layer in layers {
        match *layer {
            Layer::Template(field, given) => templates.push((field.to_owned(), Value::from(given.clone()))),
            Layer::StatefulSet(field, given) => {
                let own = metadata(&format!("{field}.metadata"), &given.metadata, shape, findings);
                workload.labels.extend(own.labels);
                workload.annotations.extend(own.annotations);
                let mut spec = given.spec.clone();
                templates.extend(spec.0.remove("template").map(|it| (format!("{field}.spec.template"), it)));
                if let Some(given) = spec.0.remove("volumeClaimTemplates") {
                    claims_field = format!("{field}.spec.volumeClaimTemplates");
                    add_claims(&claims_field, given, shape, &mut workload.claims, findings);
                }
                report_rest(&format!("{field}.spec"), spec, findings);
            }
        }
    }
    workload.template = template::read(&templates, &workload.claims, shape, findings);
    let volumes = workload.template.spec.iter().flat_map(|pod| pod.volumes.iter().flatten());
    workload.claims.retain(|claim| volumes.clone().all(|volume| claim.metadata.name.as_ref() != Some(&volume.name)));
    report_unmounted(&claims_field, &workload, shape, findings);
    // A layer that several clusters share is read once for each.
    for list in [&mut findings.errors, &mut findings.ignored] {
        let mut seen = std::collections::BTreeSet::new();
        list.retain(|Finding { field, message }| seen.insert((field.clone(), message.clone())));
    }
    workload
}

fn add_claims(
    field: &str,
    given: Value,
    shape: &Shape<'_>,
    claims: &mut Vec<PersistentVolumeClaim>,
    findings: &mut Findings,
) {
    let given: Vec<Value> = findings.decode(field, given).unwrap_or_default();
    if given.len() > MAX_CLAIMS {
        return findings.refuse(field, format!("lists {} claims, and the limit is {MAX_CLAIMS}", given.len()));
    }
    let mut names = Vec::new();
    for (index, given) in given.into_iter().enumerate() {
        let (field, name) = (format!("{field}[{index}]"), given["metadata"]["name"].as_str());
        if names.contains(&given["metadata"]["name"]) {
            findings.refuse(format!("{field}.metadata.name"), "appears twice; merge the entries");
        }
        names.push(given["metadata"]["name"].clone());
        let is_named = |claim: &PersistentVolumeClaim| claim.metadata.name.as_deref() == name;
        let index = claims.iter().position(is_named);
        let mut merged = index.map_or_else(|| json!(PersistentVolumeClaim::default()), |index| json!(claims[index]));
        merge(&mut merged, &given);
        let Some(mut claim) = findings.decode(&field, merged) else { continue };
        claims::check(&field, &mut claim, shape.claims.iter().any(is_named), findings);
        match index {
            Some(index) => claims[index] = claim,
            None => claims.push(claim),
        }
    }
}

/// Such a claim is most often one of ours under a wrong name, and the data would stay on the default size.
fn report_unmounted(field: &str, workload: &Workload, shape: &Shape<'_>, findings: &mut Findings) {
    let pod = workload.template.spec.iter();
    let containers = pod.flat_map(|pod| pod.containers.iter().chain(pod.init_containers.iter().flatten()));
    let used = containers.flat_map(|container| {
        let devices = container.volume_devices.iter().flatten().map(|device| device.name.as_str());
        container.volume_mounts.iter().flatten().map(|mount| mount.name.as_str()).chain(devices)
    });
    let ours: Vec<_> = shape.claims.iter().filter_map(|claim| claim.metadata.name.as_deref()).collect();
    let used: Vec<_> = used.chain(ours.iter().copied()).collect();
    for name in
        workload.claims.iter().filter_map(|claim| claim.metadata.name.as_deref()).filter(|name| !used.contains(name))
    {
        let hint = if ours.is_empty() { String::new() } else { format!(", or name it {}", ours.join(" or ")) };
        findings
            .ignore(format!("{field}[{name}]"), format!("no container mounts it, so it stays empty; mount it{hint}"));
    }
}

fn report_rest(field: &str, rest: Embedded, findings: &mut Findings) {
    let Some(known) = findings.decode::<StatefulSetSpec>(field, rest.into()) else { return };
    for (key, value) in json!(known).as_object().into_iter().flatten() {
        let why = match key.as_str() {
            "replicas" | "ordinals" => "the resource's own fields decide the number of pods",
            "selector" | "serviceName" => "Holdfast decides how the pods are found",
            "persistentVolumeClaimRetentionPolicy" => "claims outlive the resource",
            _ => "Holdfast decides when pods start and restart",
        };
        findings.ignore_if_set(format!("{field}.{key}"), value, why);
    }
}

/// The user's labels and annotations, without the keys that selectors and agents depend on.
fn metadata(field: &str, given: &Metadata, shape: &Shape<'_>, findings: &mut Findings) -> Metadata {
    let mut allowed = given.clone();
    findings.metadata(field, &mut allowed.labels, &mut allowed.annotations, |key| {
        key == "controller-revision-hash" || shape.selector.contains(&key)
    });
    allowed
}
