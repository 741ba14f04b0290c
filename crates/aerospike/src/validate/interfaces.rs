//! `customInterface`: addresses on secondary networks, which a plugin such as Multus attaches to the pods.

use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::{is_dns_label, is_dns_subdomain};
use serde::Deserialize;

use crate::api::spec::{AddressKind, ClusterSpec};

const POLICY: &str = "spec.aerospikeNetworkPolicy";
const ANNOTATION: &str = "k8s.v1.cni.cncf.io/networks";

/// `namespace` is the cluster's, which a manifest need not name.
pub fn check(spec: &ClusterSpec, namespace: Option<&str>, findings: &mut Findings) {
    let policy = &spec.aerospike_network_policy;
    let attached = spec.pod_spec.metadata.annotations.get(ANNOTATION).map(|text| attached(text)).unwrap_or_default();
    for (key, list, kind, names) in [
        ("access", "Access", policy.access, &policy.custom_access_network_names),
        ("alternateAccess", "AlternateAccess", policy.alternate_access, &policy.custom_alternate_access_network_names),
        ("tlsAccess", "TLSAccess", policy.tls_access, &policy.custom_tls_access_network_names),
        (
            "tlsAlternateAccess",
            "TLSAlternateAccess",
            policy.tls_alternate_access,
            &policy.custom_tls_alternate_access_network_names,
        ),
        ("fabric", "Fabric", policy.fabric, &policy.custom_fabric_network_names),
        ("tlsFabric", "TLSFabric", policy.tls_fabric, &policy.custom_tls_fabric_network_names),
    ] {
        let (field, is_fabric) = (format!("{POLICY}.{key}"), list.ends_with("Fabric"));
        let list = format!("{POLICY}.custom{list}NetworkNames");
        if kind != Some(AddressKind::CustomInterface) {
            findings.ignore_if_set(list, names, &format!("{key} is not customInterface"));
            if is_fabric && kind.is_some() {
                findings.refuse(field, "can only be customInterface; remove it to use the pod network");
            }
            continue;
        }
        if spec.pod_spec.host_network {
            findings
                .refuse(field, "a pod with hostNetwork has no secondary network; turn off spec.podSpec.hostNetwork");
        }
        if names.is_empty() {
            findings.refuse(&list, format!("is required when {key} is customInterface; name the networks"));
        }
        for (index, name) in names.iter().enumerate() {
            let message = match split(name) {
                (space, network) if !space.is_none_or(is_dns_label) || !is_dns_subdomain(network) => {
                    format!("{name:?} names no network; write NAME or NAMESPACE/NAME")
                }
                _ if attached.iter().any(|other| is_same(name, other, namespace)) => continue,
                _ => format!("the pods are not on {name}; add it to {ANNOTATION} in spec.podSpec.metadata.annotations"),
            };
            findings.refuse(format!("{list}[{index}]"), message);
        }
    }
}

fn split(name: &str) -> (Option<&str>, &str) {
    name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name))
}

fn is_same(one: &str, other: &str, own: Option<&str>) -> bool {
    let [one, other] = [one, other].map(split);
    one.1 == other.1 && one.0.or(own).zip(other.0.or(own)).is_none_or(|(one, other)| one == other)
}

/// The annotation is a JSON list, or `[NAMESPACE/]NAME[@INTERFACE]` with commas between them.
fn attached(annotation: &str) -> Vec<String> {
    #[derive(Deserialize)]
    struct Selection {
        name: String,
        namespace: Option<String>,
    }
    let name = |it: Selection| {
        it.namespace.filter(|it| !it.is_empty()).map_or(it.name.clone(), |space| format!("{space}/{}", it.name))
    };
    match serde_json::from_str::<Vec<Selection>>(annotation) {
        Ok(selections) => selections.into_iter().map(name).collect(),
        Err(_) => annotation.split(',').filter_map(|entry| entry.trim().split('@').next()).map(String::from).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLES: [&str; 2] =
        ["fast@eth1, infra/slow", r#"[{"name": "fast", "ips": []}, {"name": "slow", "namespace": "infra"}]"#];

    #[test]
    fn both_forms_of_the_annotation_are_read() {
        assert_eq!(SAMPLES.map(attached), [["fast", "infra/slow"]; 2]);
    }

    #[test]
    fn a_fuzzed_annotation_attaches_only_what_it_mentions() {
        holdfast_test_support::fuzz_text(&SAMPLES, |annotation| {
            let has_it = attached(annotation).iter().any(|name| is_same("fast", name, Some("shop")));
            assert!(!has_it || annotation.contains("fast") || annotation.contains('\\'));
            has_it
        });
    }
}
