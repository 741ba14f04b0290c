//! The advertised addresses that only the Kubernetes API knows: node ports, and those of the pod's node.

use std::collections::BTreeMap;
use std::net::IpAddr;

use holdfast_protocol::aerospike::Bundle;
use holdfast_reconciler::{Attempt, Inputs, Issue, Member, Observed, Reason};
use holdfast_runtime::Key;
use k8s_openapi::api::core::v1::{Node, Service};
use kube::ResourceExt;

use crate::conf::Lookup;

/// What the configurations that this member runs or is assigned need, by name.
pub fn lookups(bundle: &Bundle, member: &Member) -> BTreeMap<String, Lookup> {
    let assigned = member.pod.as_ref().map(|pod| &pod.revision.config);
    let revisions = assigned.into_iter().chain(member.report().map(|report| &report.config));
    let words = revisions.filter_map(|revision| bundle.configs.get(revision)).flat_map(|it| it.text.split_whitespace());
    words.filter_map(Lookup::parse).map(|lookup| (lookup.name(), lookup)).collect()
}

/// Fills in the members' values, and returns a warning about one that is missing. A server keeps those that it started
/// with, so only the others cost reads.
pub fn resolve(inputs: &Inputs, bundle: &mut Bundle, observed: &Observed) -> Attempt<Option<Issue>> {
    let mut warning = None;
    for member in &observed.members {
        let Some(pod) = member.pod.as_deref().filter(|pod| pod.host_ip.is_some() && pod.gone_by.is_none()) else {
            continue;
        };
        let lookups = lookups(bundle, member);
        let Some(listed) = bundle.members.iter_mut().find(|listed| listed.pod == member.name) else { continue };
        if member.node().is_some() && listed.values.keys().eq(lookups.keys()) {
            continue;
        }
        let service = match lookups.values().any(Lookup::is_node_port) {
            true => inputs.get::<Service>(None, inputs.identity.key.sibling(&pod.name))?,
            false => None,
        };
        let needs_node = !lookups.values().all(Lookup::is_node_port);
        let mut node = None;
        if let Some(name) = pod.node.as_ref().filter(|_| needs_node) {
            let Some(found) = inputs.get::<Node>(None, Key::new("", name))? else { continue };
            node = Some(found);
        }
        listed.host_ip = pod.host_ip.clone().filter(|_| needs_node);
        listed.values.clear();
        for (name, lookup) in lookups {
            let value = match (lookup, &node) {
                (Lookup::NodePort(port), _) => service.as_ref().and_then(|service| node_port(service, &port)),
                (_, None) => None,
                (Lookup::ExternalIp, Some(node)) => external_ip(node).or(pod.host_ip.clone()),
                (Lookup::NodeLabel(label), Some(node)) => {
                    let label = format!("aerospike.com/{label}");
                    let value = node.labels().get(&label).filter(|value| !value.is_empty());
                    if value.is_none() {
                        let message =
                            format!("{} cannot start: its node {} needs the label {label}", pod.name, node.name_any());
                        warning = Some(Issue::new(Reason::AddressNotConfigured, message));
                    }
                    value.cloned()
                }
            };
            listed.values.extend(value.map(|value| (name, value)));
        }
    }
    Ok(warning)
}

fn node_port(service: &Service, name: &str) -> Option<String> {
    let port = service.spec.as_ref()?.ports.as_ref()?.iter().find(|port| port.name.as_deref() == Some(name))?;
    Some(port.node_port?.to_string())
}

fn external_ip(node: &Node) -> Option<String> {
    let addresses = node.status.iter().flat_map(|status| &status.addresses).flatten();
    let external = addresses.filter(|it| it.type_ == "ExternalIP").filter_map(|it| it.address.parse::<IpAddr>().ok());
    external.min_by_key(IpAddr::is_ipv6).map(|address| address.to_string())
}
