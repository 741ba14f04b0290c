//! Checks of a user's pod template.

use std::collections::BTreeSet;
use std::path::Path;

use holdfast_protocol::layout;
use holdfast_runtime::findings::Findings;
use holdfast_runtime::quantity;
use holdfast_runtime::syntax::is_dns_label;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde_json::Value;

/// What a user may set on the server's container, and on the one that installs the agent.
pub const SERVER_FIELDS: &[&str] = &[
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
pub const INSTALLER_FIELDS: &[&str] = &["name", "resources", "securityContext"];
/// Following any other advice would leave the user's volume unused, and the server on an empty one.
const TO_STORE_DATA: &str = "if it is for the data, describe it in the manifest's storage instead";

/// What an engine's pods have of their own.
pub struct Rules<'a> {
    /// The field that holds the pod's spec.
    pub spec: &'a str,
    pub container: &'a str,
    pub installer: &'a str,
    /// The volumes that come from claim templates.
    pub volumes: &'a [&'a str],
    /// The refusal, if the server does not run as root.
    pub not_root: Option<&'a str>,
}

impl Rules<'_> {
    /// Takes out the fields that members cannot honour.
    pub fn check_pod(&self, pod: &mut PodSpec, findings: &mut Findings) {
        const DNS: &str = "members find each other by their StatefulSet's names";
        let at = |key: &str| format!("{}.{key}", self.spec);
        if pod.restart_policy.take().is_some_and(|policy| !["", "Always"].contains(&policy.as_str())) {
            findings.refuse(at("restartPolicy"), "a member must restart when it fails; use Always");
        }
        if pod.active_deadline_seconds.is_some() {
            findings
                .refuse(at("activeDeadlineSeconds"), "a StatefulSet's pods cannot have a deadline; remove the field");
        }
        if pod.automount_service_account_token.take() == Some(false) {
            findings.ignore(at("automountServiceAccountToken"), "the agent needs its token to fail over");
        }
        self.check_user(self.spec, pod.security_context.as_ref().and_then(|context| context.run_as_user), findings);
        if pod.dns_policy.as_deref() == Some("Default") {
            findings.refuse(at("dnsPolicy"), "Default cannot resolve the other members; use ClusterFirst");
        }
        if pod.host_network == Some(true) && pod.dns_policy.as_deref().is_none_or(|policy| policy == "ClusterFirst") {
            pod.dns_policy = Some("ClusterFirstWithHostNet".into());
        }
        findings.ignore_if_set(at("hostname"), &pod.hostname.take(), DNS);
        findings.ignore_if_set(at("subdomain"), &pod.subdomain.take(), DNS);
        findings.ignore_if_set(
            at("ephemeralContainers"),
            &pod.ephemeral_containers.take(),
            "add one with kubectl debug",
        );
        findings.ignore_if_set(at("serviceAccount"), &pod.service_account.take(), "set serviceAccountName instead");
        findings.labels(&at("nodeSelector"), &pod.node_selector.clone().unwrap_or_default());
        pod.service_account_name.take_if(|account| account.is_empty());
        if let Some(account) = &pod.service_account_name {
            findings.object_name(&at("serviceAccountName"), account);
        }
        let mut names = BTreeSet::new();
        for (index, volume) in pod.volumes.iter().flatten().enumerate() {
            let field = at(&format!("volumes[{index}].name"));
            check_name(&field, &volume.name, &mut names, findings);
            if self.is_our_volume(&volume.name) {
                let taken: String = self.volumes.iter().map(|name| format!("`{name}` and ")).collect();
                let remedy = match self.volumes.contains(&volume.name.as_str()) {
                    true => format!("{TO_STORE_DATA}, or else rename the volume"),
                    false => "rename the volume".into(),
                };
                findings.refuse(field, format!("{taken}names that start with `holdfast-` are taken; {remedy}"));
            }
        }
    }

    /// What the API server would otherwise refuse only when a member's pod is created.
    pub fn check_containers(&self, pod: &PodSpec, findings: &mut Findings) {
        let volumes: BTreeSet<&str> = pod.volumes.iter().flatten().map(|volume| volume.name.as_str()).collect();
        let mut names = BTreeSet::new();
        for (list, containers, ours_elsewhere) in [
            ("containers", pod.containers.as_slice(), self.installer),
            ("initContainers", pod.init_containers.as_deref().unwrap_or_default(), self.container),
        ] {
            for (index, container) in containers.iter().enumerate() {
                let field = format!("{}.{list}[{index}]", self.spec);
                check_name(&format!("{field}.name"), &container.name, &mut names, findings);
                if container.name == ours_elsewhere {
                    findings.refuse(format!("{field}.name"), format!("{ours_elsewhere} is in the wrong list; move it"));
                }
                check_resources(&field, container, findings);
                for (index, mount) in container.volume_mounts.iter().flatten().enumerate() {
                    if !volumes.contains(mount.name.as_str()) && !self.is_our_volume(&mount.name) {
                        let message = format!("there is no volume {:?}; add it to {}.volumes", mount.name, self.spec);
                        findings.refuse(format!("{field}.volumeMounts[{index}].name"), message);
                    }
                }
            }
        }
    }

    /// `directories` are the engine's own, which no mount may overlap.
    pub fn check_server(&self, field: &str, container: &Container, directories: &[&str], findings: &mut Findings) {
        const OURS: [&str; 3] = [layout::POD_NAME_VARIABLE, layout::POD_NAMESPACE_VARIABLE, layout::POD_IP_VARIABLE];
        for (index, variable) in container.env.iter().flatten().enumerate().filter(|(_, it)| OURS.contains(&&*it.name))
        {
            findings.refuse(format!("{field}.env[{index}]"), format!("Holdfast decides {}; remove it", variable.name));
        }
        for (index, mount) in container.volume_mounts.iter().flatten().enumerate() {
            let (path, mut ours) =
                (Path::new(&mount.mount_path), directories.iter().chain(&[layout::TOOLS_DIR, "/etc/holdfast"]));
            if let Some(ours) = ours.find(|ours| path.starts_with(ours) || Path::new(ours).starts_with(path)) {
                let for_data =
                    if directories.contains(ours) { format!("{TO_STORE_DATA}, or else ") } else { String::new() };
                let message =
                    format!("{:?} overlaps Holdfast's {ours}; {for_data}mount it elsewhere", mount.mount_path);
                findings.refuse(format!("{field}.volumeMounts[{index}].mountPath"), message);
            }
        }
        self.check_user(field, container.security_context.as_ref().and_then(|context| context.run_as_user), findings);
    }

    /// Checks a container that is none of ours.
    pub fn added(&self, field: &str, container: Container, findings: &mut Findings) -> Container {
        if container.image.as_ref().is_none_or(String::is_empty) {
            let message = format!("an added container needs one; set it, or name the container {}", self.container);
            findings.refuse(format!("{field}.image"), message);
        }
        container
    }

    fn check_user(&self, field: &str, user: Option<i64>, findings: &mut Findings) {
        if let (Some(0), Some(refusal)) = (user, self.not_root) {
            findings.refuse(format!("{field}.securityContext.runAsUser"), refusal);
        }
    }

    fn is_our_volume(&self, name: &str) -> bool {
        self.volumes.contains(&name) || name.starts_with("holdfast-")
    }
}

fn check_name<'a>(field: &str, name: &'a str, seen: &mut BTreeSet<&'a str>, findings: &mut Findings) {
    if !is_dns_label(name) {
        findings.refuse(field, format!("{name:?} is no name; use lower-case letters, digits and inner dashes"));
    } else if !seen.insert(name) {
        findings.refuse(field, format!("{name} is already in use; merge the entries, or rename one"));
    }
}

pub fn check_resources(field: &str, container: &Container, findings: &mut Findings) {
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

/// The sets of one of our containers that the user may set. The rest is reported.
pub fn keep_only(allowed: &[&str], field: &str, container: &Container, findings: &mut Findings) -> Container {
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
