//! From a manifest to a [`Cluster`], or to everything that is wrong with it. Pure: it needs no Kubernetes.

mod access;
mod clients;
mod disruption;
mod image;
mod interfaces;
mod model;
mod namespaces;
mod network;
mod pod;
mod racks;
mod shape;
mod storage;

use std::collections::BTreeSet;

use holdfast_reconciler::check_annotations;
use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_label;

pub use self::clients::{CLIENTS_ANNOTATION, Clients};
pub(crate) use self::disruption::hundredths;
pub use self::image::{EDITION_ANNOTATION, Edition, Image};
pub use self::model::*;
pub use self::pod::{INIT_CONTAINER, SERVER_CONTAINER};
pub(crate) use self::racks::is_blocked;
use crate::api::spec::{ClusterSpec, Metadata};
use crate::api::{AerospikeCluster, MAX_NAME_CHARS, MAX_SIZE};
use crate::conf::NEEDS_ENTERPRISE;
use crate::names::{APP_LABEL, CLUSTER_LABEL, RACK_LABEL, RackKey};

pub(crate) const MAX_COMMUNITY_SIZE: u32 = 8;

pub(crate) fn validate(object: &AerospikeCluster, findings: &mut Findings) -> Option<Cluster> {
    check_annotations(&object.metadata, &[EDITION_ANNOTATION, CLIENTS_ANNOTATION], findings);
    let cluster = read(object, findings);
    // What the racks share is checked for each of them, and reported once.
    for list in [&mut findings.errors, &mut findings.ignored] {
        let mut seen = BTreeSet::new();
        list.retain(|finding| seen.insert(finding.to_string()));
    }
    cluster
}

/// Goes on past errors wherever it can. It returns `None` only after recording one.
fn read(object: &AerospikeCluster, findings: &mut Findings) -> Option<Cluster> {
    let name = object.metadata.name.clone().unwrap_or_default();
    if name.len() > MAX_NAME_CHARS || !is_dns_label(&name) || !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        let rule = format!("use up to {MAX_NAME_CHARS} lower-case letters, digits and inner dashes, a letter first");
        findings.refuse("metadata.name", format!("{name:?} cannot name Services and pods; {rule}"));
    }
    let raw = object.spec.to_value();
    if raw.is_null() {
        findings.refuse("spec", "is required; give at least `size`, `image` and `aerospikeConfig`");
        return None;
    }
    if raw["aerospikeConfig"].get("security").is_some_and(serde_json::Value::is_null) {
        findings.refuse("spec.aerospikeConfig.security", "has no value; write `security: {}` to turn security on");
    }
    let mut spec: ClusterSpec = findings.decode("spec", raw)?;
    let image = image::image(&spec.image, &object.metadata, findings);
    let size = size(&spec, image.as_ref(), findings);
    check_unbuilt(&spec, findings);
    interfaces::check(&spec, object.metadata.namespace.as_deref(), findings);
    for (field, given) in [
        ("spec.podSpec.metadata", &mut spec.pod_spec.metadata),
        ("spec.headlessService.metadata", &mut spec.headless_service.metadata),
        ("spec.podService.metadata", &mut spec.pod_service.metadata),
    ] {
        *given = metadata(field, given, findings);
    }
    let pod = pod::template(&spec.pod_spec, findings);
    let (image, size) = (image?, size?);
    let mut racks = racks::racks(&name, &spec, &image, size, &pod, findings)?;
    let ports = Ports::of(&racks[0].conf);
    network::check_load_balancer(&spec, &ports, findings);
    access::check(&spec, object.metadata.namespace.as_deref(), &racks, findings);
    if image.edition == Edition::Federal {
        access::check_federal(&spec, &racks[0], findings);
    }
    check_operations(&name, &spec, findings);
    for (index, node) in spec.k8s_node_block_list.iter().enumerate() {
        findings.object_name(&format!("spec.k8sNodeBlockList[{index}]"), node);
    }
    let clients = clients::read(&object.metadata, findings);
    for rack in &mut racks {
        rack.shape = shape::of(rack, &spec, &image, &ports);
    }
    shape::check_sizes(&racks, findings);
    disruption::check_ignorable(&spec, findings);
    let max_unavailable = disruption::max_unavailable(&spec, size, &racks, findings);
    Some(Cluster { name, spec, image, size, max_unavailable, racks, ports, pod, clients })
}

fn size(spec: &ClusterSpec, image: Option<&Image>, findings: &mut Findings) -> Option<u32> {
    let size = u32::try_from(spec.size).ok().filter(|size| (1..=MAX_SIZE).contains(size));
    if size.is_none() {
        findings.refuse("spec.size", format!("{} is out of range; use 1 to {MAX_SIZE}", spec.size));
    }
    if size > Some(MAX_COMMUNITY_SIZE) && image.is_some_and(Image::is_community) {
        findings.refuse("spec.size", format!("a node beyond the {MAX_COMMUNITY_SIZE}th {NEEDS_ENTERPRISE}"));
    }
    size
}

/// Features that Holdfast lacks. One is refused where doing without it would put data in the wrong place.
fn check_unbuilt(spec: &ClusterSpec, findings: &mut Findings) {
    if spec.enable_rack_id_override {
        findings.refuse("spec.enableRackIDOverride", "is not supported; place the racks with spec.rackConfig.racks");
    }
    let why = "a new pod must be ready, with its sidecars, before the next is stopped";
    findings.ignore_if_set("spec.ignoreSidecarFailure", &spec.ignore_sidecar_failure, why);
    let given = spec.validation_policy.skip_xdr_dlog_file_validate;
    findings.ignore_if_set("spec.validationPolicy.skipXdrDlogFileValidate", &given, "there is no digest log");
}

fn check_operations(name: &str, spec: &ClusterSpec, findings: &mut Findings) {
    if spec.operations.len() > 1 {
        findings.refuse("spec.operations", "holds more than one; remove those that have finished");
    }
    let Some(operation) = spec.operations.first() else { return };
    if operation.kind.is_none() {
        findings.refuse("spec.operations[0].kind", "is required; use WarmRestart or PodRestart");
    }
    if !(1..=20).contains(&operation.id.chars().count()) {
        findings.refuse("spec.operations[0].id", "must have 1 to 20 characters; choose one that is new");
    }
    // A pod that has been scaled away since must not make the manifest invalid, so only the form is checked.
    let is_member = |pod: &str| {
        pod.rsplit_once('-')
            .is_some_and(|(set, ordinal)| RackKey::of_set(name, set).is_some() && ordinal.parse::<u8>().is_ok())
    };
    for (index, pod) in operation.pod_list.iter().enumerate().filter(|(_, pod)| !is_member(pod)) {
        let message = format!("{pod:?} is no pod of this cluster; write {name}-RACK-ORDINAL");
        findings.refuse(format!("spec.operations[0].podList[{index}]"), message);
    }
}

/// The user's labels and annotations, without the keys that selectors and agents depend on.
fn metadata(field: &str, given: &Metadata, findings: &mut Findings) -> Metadata {
    const OUR_LABELS: [&str; 4] = [APP_LABEL, CLUSTER_LABEL, RACK_LABEL, "controller-revision-hash"];
    let mut kept = given.clone();
    findings.metadata(field, &mut kept.labels, &mut kept.annotations, |key| OUR_LABELS.contains(&key));
    kept
}
