//! The pod template.

use std::collections::BTreeSet;
use std::path::Path;

use holdfast_protocol::{layout, postgres};
use holdfast_runtime::findings::Findings;
use holdfast_runtime::quantity;
use holdfast_runtime::syntax::is_dns_label;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde_json::Value;

use super::{PodTemplate, metadata};
use crate::api::spec::PostgresSpec;

pub const POSTGRES_CONTAINER: &str = "postgres";
pub const INIT_CONTAINER: &str = "postgres-init-container";
const COORDINATOR_CONTAINER: &str = "pg-coordinator";
const SPEC: &str = "spec.podTemplate.spec";
const DATA_VOLUME: &str = "data";
const NOT_ROOT: &str = "Postgres does not run as root; use another user, or remove the field";

const POSTGRES_FIELDS: &[&str] = &[
    "name",
    "image",
    "imagePullPolicy",
    "env",
    "envFrom",
    "resources",
    "resizePolicy",
    "securityContext",
    "volumeMounts",
    "volumeDevices",
];
const INIT_FIELDS: &[&str] = &["name", "resources", "securityContext"];

pub fn template(spec: &PostgresSpec, name: &str, findings: &mut Findings) -> PodTemplate {
    let given = spec.pod_template.clone().unwrap_or_default();
    let mut raw = given.spec.unwrap_or_default();
    let placement = raw.0.remove("podPlacementPolicy");
    let spread = "members spread over nodes and zones; set affinity or topologySpreadConstraints to change that";
    findings.ignore_if_set(format!("{SPEC}.podPlacementPolicy"), &placement, spread);
    let mut pod: PodSpec = findings.decode(SPEC, raw.into()).unwrap_or_default();
    check_pod(&mut pod, name, findings);
    check_containers(&pod, findings);

    let mut template = PodTemplate {
        metadata: metadata("spec.podTemplate.metadata", &given.metadata, findings),
        controller: metadata("spec.podTemplate.controller", &given.controller, findings),
        postgres: Container { name: POSTGRES_CONTAINER.into(), ..Container::default() },
        init: Container { name: INIT_CONTAINER.into(), ..Container::default() },
        spec: PodSpec::default(),
    };
    for (index, container) in std::mem::take(&mut pod.containers).into_iter().enumerate() {
        let field = format!("{SPEC}.containers[{index}]");
        match container.name.as_str() {
            POSTGRES_CONTAINER => {
                check_postgres(&field, &container, findings);
                template.postgres = keep_only(POSTGRES_FIELDS, &field, &container, findings);
            }
            COORDINATOR_CONTAINER => findings.ignore(field, "the agent in `postgres` does the work of pg-coordinator"),
            _ => pod.containers.push(added(&field, container, findings)),
        }
    }
    for (index, container) in pod.init_containers.take().into_iter().flatten().enumerate() {
        let field = format!("{SPEC}.initContainers[{index}]");
        match container.name.as_str() {
            INIT_CONTAINER => template.init = keep_only(INIT_FIELDS, &field, &container, findings),
            _ => pod.init_containers.get_or_insert_default().push(added(&field, container, findings)),
        }
    }
    PodTemplate { spec: pod, ..template }
}

/// Takes out the fields that members cannot honour.
fn check_pod(pod: &mut PodSpec, name: &str, findings: &mut Findings) {
    const DNS: &str = "members find each other by their StatefulSet's names";
    let at = |key: &str| format!("{SPEC}.{key}");
    if pod.restart_policy.take().is_some_and(|policy| !["", "Always"].contains(&policy.as_str())) {
        findings.refuse(at("restartPolicy"), "a member must restart when it fails; use Always");
    }
    if pod.active_deadline_seconds.is_some() {
        findings.refuse(at("activeDeadlineSeconds"), "a StatefulSet's pods cannot have a deadline; remove the field");
    }
    if pod.automount_service_account_token.take() == Some(false) {
        findings.ignore(at("automountServiceAccountToken"), "the agent needs its token to fail over");
    }
    if pod.security_context.as_ref().is_some_and(|context| context.run_as_user == Some(0)) {
        findings.refuse(at("securityContext.runAsUser"), NOT_ROOT);
    }
    if pod.dns_policy.as_deref() == Some("Default") {
        findings.refuse(at("dnsPolicy"), "Default cannot resolve the other members; use ClusterFirst");
    }
    if pod.host_network == Some(true) && pod.dns_policy.as_deref().is_none_or(|policy| policy == "ClusterFirst") {
        pod.dns_policy = Some("ClusterFirstWithHostNet".into());
    }
    findings.ignore_if_set(at("hostname"), &pod.hostname.take(), DNS);
    findings.ignore_if_set(at("subdomain"), &pod.subdomain.take(), DNS);
    findings.ignore_if_set(at("ephemeralContainers"), &pod.ephemeral_containers.take(), "add one with kubectl debug");
    findings.ignore_if_set(at("serviceAccount"), &pod.service_account.take(), "set serviceAccountName instead");
    findings.labels(&at("nodeSelector"), &pod.node_selector.clone().unwrap_or_default());
    // KubeDB stores the generated account's name in the spec.
    pod.service_account_name.take_if(|account| account.is_empty() || account == name);
    if let Some(account) = &pod.service_account_name {
        findings.object_name(&at("serviceAccountName"), account);
    }
    let mut names = BTreeSet::new();
    for (index, volume) in pod.volumes.iter().flatten().enumerate() {
        let field = at(&format!("volumes[{index}].name"));
        check_name(&field, &volume.name, &mut names, findings);
        if is_our_volume(&volume.name) {
            findings.refuse(field, "`data` and names that start with `holdfast-` are taken; rename the volume");
        }
    }
}

fn is_our_volume(name: &str) -> bool {
    name == DATA_VOLUME || name.starts_with("holdfast-")
}

fn check_name<'a>(field: &str, name: &'a str, seen: &mut BTreeSet<&'a str>, findings: &mut Findings) {
    if !is_dns_label(name) {
        findings.refuse(field, format!("{name:?} is no name; use lower-case letters, digits and inner dashes"));
    } else if !seen.insert(name) {
        findings.refuse(field, format!("{name} is already in use; merge the entries, or rename one"));
    }
}

/// What the API server would otherwise refuse only when a member's pod is created.
fn check_containers(pod: &PodSpec, findings: &mut Findings) {
    let volumes: BTreeSet<&str> = pod.volumes.iter().flatten().map(|volume| volume.name.as_str()).collect();
    let mut names = BTreeSet::new();
    for (list, containers, ours_elsewhere) in [
        ("containers", pod.containers.as_slice(), INIT_CONTAINER),
        ("initContainers", pod.init_containers.as_deref().unwrap_or_default(), POSTGRES_CONTAINER),
    ] {
        for (index, container) in containers.iter().enumerate() {
            let field = format!("{SPEC}.{list}[{index}]");
            check_name(&format!("{field}.name"), &container.name, &mut names, findings);
            if container.name == ours_elsewhere {
                findings.refuse(format!("{field}.name"), format!("{ours_elsewhere} is in the wrong list; move it"));
            }
            check_resources(&field, container, findings);
            for (index, mount) in container.volume_mounts.iter().flatten().enumerate() {
                if !volumes.contains(mount.name.as_str()) && !is_our_volume(&mount.name) {
                    let message = format!("there is no volume {:?}; add it to {SPEC}.volumes", mount.name);
                    findings.refuse(format!("{field}.volumeMounts[{index}].name"), message);
                }
            }
        }
    }
}

fn check_resources(field: &str, container: &Container, findings: &mut Findings) {
    let resources = container.resources.clone().unwrap_or_default();
    let (requests, limits) = (resources.requests.unwrap_or_default(), resources.limits.unwrap_or_default());
    for (list, amounts) in [("requests", &requests), ("limits", &limits)] {
        for (resource, amount) in amounts {
            let counts_bytes = ["memory", "ephemeral-storage"].contains(&resource.as_str());
            let message = match quantity::thousandths(&amount.0) {
                None => format!("{:?} is no quantity; write it like 500m, 2 or 1Gi", amount.0),
                // Kubernetes itself writes 1.2Gi in thousandths, so only a small amount is a slip.
                Some(1..=1_000_000) if counts_bytes && amount.0.ends_with('m') => {
                    format!("{} is thousandths of a byte; write Mi for mebibytes", amount.0)
                }
                Some(_) => continue,
            };
            findings.refuse(format!("{field}.resources.{list}.{resource}"), message);
        }
    }
    for (resource, request) in &requests {
        let Some(limit) = limits.get(resource) else { continue };
        if quantity::thousandths(&limit.0).is_some_and(|limit| quantity::thousandths(&request.0) > Some(limit)) {
            let message = format!("{} is above the limit of {}; lower it, or raise the limit", request.0, limit.0);
            findings.refuse(format!("{field}.resources.requests.{resource}"), message);
        }
    }
}

fn check_postgres(field: &str, container: &Container, findings: &mut Findings) {
    for (index, variable) in container.env.iter().flatten().enumerate() {
        let name = variable.name.as_str();
        let remedy = match name {
            "POSTGRES_USER" | "POSTGRES_PASSWORD" => "put the credentials in the Secret of spec.authSecret",
            "PGDATA" | layout::POD_NAME_VARIABLE | layout::POD_NAMESPACE_VARIABLE | layout::POD_IP_VARIABLE => {
                "remove it"
            }
            _ => continue,
        };
        findings.refuse(format!("{field}.env[{index}]"), format!("Holdfast decides {name}; {remedy}"));
    }
    let ours =
        [postgres::DATA_DIR, postgres::SOCKET_DIR, postgres::INIT_SCRIPTS_DIR, layout::TOOLS_DIR, "/etc/holdfast"];
    for (index, mount) in container.volume_mounts.iter().flatten().enumerate() {
        let path = Path::new(&mount.mount_path);
        if let Some(ours) = ours.iter().find(|ours| path.starts_with(ours) || Path::new(ours).starts_with(path)) {
            let message = format!("{:?} overlaps Holdfast's {ours}; mount it elsewhere", mount.mount_path);
            findings.refuse(format!("{field}.volumeMounts[{index}].mountPath"), message);
        }
    }
    if container.security_context.as_ref().is_some_and(|context| context.run_as_user == Some(0)) {
        findings.refuse(format!("{field}.securityContext.runAsUser"), NOT_ROOT);
    }
}

/// The parts of one of our containers that the user may set. The rest is reported.
fn keep_only(allowed: &[&str], field: &str, container: &Container, findings: &mut Findings) -> Container {
    let Ok(Value::Object(mut fields)) = serde_json::to_value(container) else { return Container::default() };
    fields.retain(|key, value| {
        let keep = allowed.contains(&key.as_str());
        if !keep {
            findings.ignore_if_set(format!("{field}.{key}"), value, "Holdfast decides this for its own containers");
        }
        keep
    });
    findings.decode(field, fields.into()).unwrap_or_default()
}

fn added(field: &str, container: Container, findings: &mut Findings) -> Container {
    if container.image.as_ref().is_none_or(String::is_empty) {
        let message = format!("an added container needs one; set it, or name the container {POSTGRES_CONTAINER}");
        findings.refuse(format!("{field}.image"), message);
    }
    container
}
