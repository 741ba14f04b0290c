//! `spec.podSpec`.

use std::collections::BTreeSet;

use holdfast_reconciler::pod::check::check_resources;
use holdfast_runtime::crd::Embedded;
use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_label;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde_json::json;

use super::PodTemplate;
use crate::api::spec::{self, Scheduling};

pub const SERVER_CONTAINER: &str = "aerospike-server";
pub const INIT_CONTAINER: &str = "aerospike-init";
const FIELD: &str = "spec.podSpec";

pub fn template(given: &spec::PodSpec, findings: &mut Findings) -> PodTemplate {
    let shared = json!({
        "affinity": given.affinity, "tolerations": given.tolerations, "nodeSelector": given.node_selector,
        "dnsConfig": given.dns_config, "securityContext": given.security_context,
        "imagePullSecrets": given.image_pull_secrets,
    });
    let mut spec: PodSpec = findings.decode(FIELD, shared).unwrap_or_default();
    findings.labels(&format!("{FIELD}.nodeSelector"), &given.node_selector);
    if given.host_network && given.multi_pod_per_host {
        let message = "pods in one node's network would need the same ports; turn off multiPodPerHost";
        findings.refuse(format!("{FIELD}.hostNetwork"), message);
    }
    spec.host_network = given.host_network.then_some(true);
    spec.dns_policy = match given.dns_policy.as_deref().filter(|policy| !policy.is_empty()) {
        None | Some("ClusterFirst") => given.host_network.then(|| "ClusterFirstWithHostNet".into()),
        Some(policy @ "ClusterFirstWithHostNet") => Some(policy.into()),
        Some(policy @ "None") if given.dns_config.is_some() => Some(policy.into()),
        Some(policy) => {
            let message =
                format!("{policy:?} cannot resolve the other nodes; use ClusterFirst, or None with dnsConfig");
            findings.refuse(format!("{FIELD}.dnsPolicy"), message);
            None
        }
    };
    let mut names = BTreeSet::from([SERVER_CONTAINER, INIT_CONTAINER].map(String::from));
    spec.containers = added("sidecars", &given.sidecars, &mut names, findings);
    spec.init_containers = Some(added("initContainers", &given.init_containers, &mut names, findings));

    let (server, init) = (&given.aerospike_container, &given.aerospike_init_container);
    for (key, value) in [
        ("imageRegistry", &init.image_registry),
        ("imageRegistryNamespace", &init.image_registry_namespace),
        ("imageNameAndTag", &init.image_name_and_tag),
    ] {
        let field = format!("{FIELD}.aerospikeInitContainer.{key}");
        findings.ignore_if_set(field, value, "the init container runs Holdfast's image");
    }
    let mut ours = |key: &str, name: &str, resources: &Option<Embedded>, context: &Option<Embedded>| {
        let field = format!("{FIELD}.{key}");
        let container = json!({"name": name, "resources": resources, "securityContext": context});
        let container: Container = findings.decode(&field, container).unwrap_or_default();
        check_resources(&field, &container, findings);
        container
    };
    PodTemplate {
        spec,
        server: ours("aerospikeContainer", SERVER_CONTAINER, &server.resources, &server.security_context),
        installer: ours("aerospikeInitContainer", INIT_CONTAINER, &init.resources, &init.security_context),
    }
}

fn added(list: &str, given: &[Embedded], names: &mut BTreeSet<String>, findings: &mut Findings) -> Vec<Container> {
    let containers = given.iter().enumerate().filter_map(|(index, container)| {
        let field = format!("{FIELD}.{list}[{index}]");
        let container: Container = findings.decode(&field, container.clone().into())?;
        let name = &container.name;
        if !is_dns_label(name) {
            let message = format!("{name:?} is no name; use lower-case letters, digits and inner dashes");
            findings.refuse(format!("{field}.name"), message);
        } else if !names.insert(name.clone()) {
            findings.refuse(format!("{field}.name"), format!("{name} is already in use; rename the container"));
        }
        if container.image.as_ref().is_none_or(String::is_empty) {
            findings.refuse(format!("{field}.image"), "is required; name the container's image");
        }
        check_resources(&field, &container, findings);
        Some(container)
    });
    containers.collect()
}

/// The cluster's pod, with what a rack replaces.
pub fn for_rack(field: &str, given: &Scheduling, shared: &PodSpec, findings: &mut Findings) -> PodSpec {
    let own: PodSpec = findings.decode(field, json!(given)).unwrap_or_default();
    findings.labels(&format!("{field}.nodeSelector"), &given.node_selector);
    let shared = shared.clone();
    PodSpec {
        affinity: own.affinity.or(shared.affinity),
        tolerations: own.tolerations.filter(|own| !own.is_empty()).or(shared.tolerations),
        node_selector: own.node_selector.filter(|own| !own.is_empty()).or(shared.node_selector),
        ..shared
    }
}
