//! The pod template.

use std::collections::HashSet;
use std::path::Path;

use holdfast_reconciler::pod::check::{INSTALLER_FIELDS, Rules, SERVER_FIELDS, keep_only};
use holdfast_runtime::findings::{Finding, Findings};
use k8s_openapi::api::core::v1::{Container, PersistentVolumeClaim, PodSpec, PodTemplateSpec, VolumeMount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::merge::merge;
use super::{INSTALLER, Shape, metadata};
use crate::spec::Metadata;
use crate::validate::NO_MONGODB_AGENT;

/// What a user may also set on a server that no agent supervises.
const UNSUPERVISED_FIELDS: &[&str] = &["readinessProbe", "livenessProbe", "startupProbe", "lifecycle"];

/// Only the merged template has to be valid. Each finding names the first layer that gives rise to it.
pub fn read(
    layers: &[(String, Value)],
    claims: &[PersistentVolumeClaim],
    shape: &Shape<'_>,
    findings: &mut Findings,
) -> PodTemplateSpec {
    let (mut merged, mut template) = (json!({}), PodTemplateSpec::default());
    let mut stages: Vec<(&str, Findings)> = Vec::new();
    for (field, given) in layers.iter().filter(|(_, given)| !given.is_null()) {
        merge(&mut merged, given);
        let mut found = Findings::default();
        template = check(field, merged.clone(), claims, shape, &mut found);
        stages.push((field, found));
    }
    let Some((last, found)) = stages.last() else { return template };
    let seen: Vec<(&str, HashSet<&Finding>)> =
        stages.iter().map(|(field, it)| (*field, it.errors.iter().chain(&it.ignored).collect())).collect();
    let earliest = |finding: &Finding| {
        let mut candidates = seen.iter().filter_map(|(field, earlier)| {
            let moved = Finding::new(finding.field.replacen(last, field, 1), finding.message.replace(last, field));
            earlier.contains(&moved).then_some(moved)
        });
        candidates.next().unwrap_or_else(|| finding.clone())
    };
    findings.errors.extend(found.errors.iter().map(earliest));
    findings.ignored.extend(found.ignored.iter().map(earliest));
    template
}

fn check(
    field: &str,
    given: Value,
    claims: &[PersistentVolumeClaim],
    shape: &Shape<'_>,
    findings: &mut Findings,
) -> PodTemplateSpec {
    let given: PodTemplateSpec = findings.decode(field, given).unwrap_or_default();
    let (mut rest, field_of_metadata) = (given.metadata.unwrap_or_default(), format!("{field}.metadata"));
    let own = Metadata {
        labels: rest.labels.take().unwrap_or_default(),
        annotations: rest.annotations.take().unwrap_or_default(),
    };
    findings.ignore_if_set(&field_of_metadata, &rest, "of a pod's metadata, only labels and annotations are used");
    let Metadata { labels, annotations } = metadata(&field_of_metadata, &own, shape, findings);
    let [labels, annotations] = [labels, annotations].map(|entries| Some(entries).filter(|it| !it.is_empty()));
    let metadata = ObjectMeta { labels, annotations, ..ObjectMeta::default() };
    let pod = check_pod(&format!("{field}.spec"), given.spec.unwrap_or_default(), claims, shape, findings);
    // A template that asks for nothing must not differ from none, or adding it would restart the members.
    PodTemplateSpec {
        metadata: Some(metadata).filter(|metadata| *metadata != ObjectMeta::default()),
        spec: Some(pod).filter(|pod| *pod != PodSpec::default()),
    }
}

fn check_pod(
    field: &str,
    mut pod: PodSpec,
    claims: &[PersistentVolumeClaim],
    shape: &Shape<'_>,
    findings: &mut Findings,
) -> PodSpec {
    let is_replaced = |name: &&str| pod.volumes.iter().flatten().any(|volume| volume.name == *name);
    let claims: Vec<&str> = claims.iter().filter_map(|claim| claim.metadata.name.as_deref()).collect();
    let volumes: Vec<&str> = claims.iter().copied().filter(|name| !is_replaced(name)).collect();
    let rules =
        Rules { spec: field, container: shape.container, installer: INSTALLER, volumes: &volumes, not_root: None };
    rules.check_pod(&mut pod, findings);

    let lists = [("containers", Some(&mut pod.containers)), ("initContainers", pod.init_containers.as_mut())];
    for (list, containers) in lists {
        for (index, container) in containers.into_iter().flatten().enumerate() {
            let field = format!("{field}.{list}[{index}]");
            *container = match container.name.as_str() {
                INSTALLER if shape.has_agent() => keep_only(INSTALLER_FIELDS, &field, container, findings),
                name if name == shape.container => server(&field, container, &rules, shape, findings),
                name if shape.absorbed.contains(&name) => absorb(&field, container, shape, findings),
                _ => rules.added(&field, container.clone(), findings),
            };
        }
    }
    rules.check_containers(&pod, findings);
    let is_kept = |container: &Container| !shape.absorbed.contains(&container.name.as_str());
    pod.containers.retain(is_kept);
    pod.init_containers.iter_mut().for_each(|containers| containers.retain(is_kept));
    pod.init_containers.take_if(|containers| containers.is_empty());
    pod
}

fn server(field: &str, given: &Container, rules: &Rules<'_>, shape: &Shape<'_>, findings: &mut Findings) -> Container {
    let extra = if shape.has_agent() { &[] } else { UNSUPERVISED_FIELDS };
    let mut container = keep_only(&[SERVER_FIELDS, extra].concat(), field, given, findings);
    let mut found = Findings::default();
    rules.check_server(field, &container, shape.directories, &mut found);
    // Manifests often repeat the mount of a default claim.
    let mut index = 0;
    let mut settled = HashSet::new();
    container.volume_mounts.iter_mut().for_each(|mounts| {
        mounts.retain(|mount| {
            let field = format!("{field}.volumeMounts[{index}]");
            index += 1;
            let is_repeated = shape.claims.iter().any(|claim| claim.metadata.name.as_ref() == Some(&mount.name))
                && shape.directories.iter().any(|ours| Path::new(ours) == Path::new(&mount.mount_path))
                && (&mount.sub_path, &mount.sub_path_expr) == (&None, &None);
            let data_claim = data_claim_hidden_by(mount, shape).filter(|_| !is_repeated);
            if is_repeated || data_claim.is_some() {
                settled.insert(format!("{field}.mountPath"));
            }
            if let Some(claim) = data_claim {
                let cause = format!("{:?} overlaps the data, which is on the volume {claim}", mount.mount_path);
                let remedy = format!("to keep the data on {:?}, name it {claim} and remove this mount", mount.name);
                findings.refuse(format!("{field}.mountPath"), format!("{cause}; {remedy}"));
            } else if is_repeated {
                findings.ignore(field, "Holdfast mounts its own volumes");
            }
            !is_repeated
        });
    });
    found.errors.retain(|error| !settled.contains(&error.field));
    findings.append(found);
    container
}

/// Whoever mounts a volume of their own there means it to hold the data, so moving the mount is no remedy.
fn data_claim_hidden_by<'a>(mount: &VolumeMount, shape: &'a Shape<'_>) -> Option<&'a str> {
    let (claim, directory) = (shape.claims.first()?.metadata.name.as_deref()?, shape.directories.first()?);
    let is_data = shape.has_agent() && Path::new(&mount.mount_path).starts_with(directory);
    (is_data && mount.name != claim).then_some(claim)
}

/// Leaves only the name, so that the containers after it keep their places in messages.
fn absorb(field: &str, container: &Container, shape: &Shape<'_>, findings: &mut Findings) -> Container {
    let name = &container.name;
    let why =
        if shape.has_agent() { format!(": {NO_MONGODB_AGENT}, inside {}", shape.container) } else { String::new() };
    findings.ignore(field, format!("there is no container {name}{why}"));
    if let Some(image) = &container.image {
        let remedy = if shape.has_agent() { "; the operator's AGENT_IMAGE chooses the agent's" } else { "" };
        findings.ignore(format!("{field}.image"), format!("{image} is not run{remedy}"));
    }
    Container { name: name.clone(), ..Container::default() }
}
