//! The advertised addresses that only the Kubernetes API knows: node ports, and those of the pod's node.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use holdfast_members::{Observed, PodView, Refusal};
use holdfast_protocol::aerospike::Bundle;
use holdfast_runtime::{Deadline, Result};
use k8s_openapi::api::core::v1::{Node, Service};
use kube::{Api, Client, ResourceExt};

use crate::render::bundle::asked_values;
use crate::validate::{EXTERNAL_IP, node_port_key};

/// The name of the port whose node port this placeholder stands for.
pub fn port_of(key: &str) -> Option<&str> {
    key.strip_suffix(&node_port_key(""))
}

/// Fills in the members' values. A server keeps those that it started with, so only the others cost reads.
pub async fn locate(
    client: &Client,
    namespace: &str,
    bundle: &mut Bundle,
    observed: &Observed,
) -> Result<Option<Refusal>> {
    let mut warning = None;
    for member in &observed.members {
        let Some(pod) = member.pod.as_deref().filter(|pod| pod.host_ip.is_some() && pod.gone_by.is_none()) else {
            continue;
        };
        let keys: BTreeSet<String> = asked_values(bundle, member).into_iter().map(String::from).collect();
        let Some(listed) = bundle.members.iter_mut().find(|listed| listed.pod == member.name) else { continue };
        if member.node().is_some() && listed.values.keys().eq(&keys) {
            continue;
        }
        let (ports, addresses): (Vec<_>, Vec<_>) = keys.iter().partition(|key| port_of(key).is_some());
        let mut values = BTreeMap::new();
        if !ports.is_empty() {
            let service = Api::<Service>::namespaced(client.clone(), namespace).get_opt(&pod.name).deadline().await?;
            values.extend(ports.into_iter().filter_map(|key| Some((key.clone(), node_port(service.as_ref()?, key)?))));
        }
        if let Some(name) = pod.node.as_ref().filter(|_| !addresses.is_empty()) {
            let Some(node) = Api::<Node>::all(client.clone()).get_opt(name).deadline().await? else { continue };
            for key in &addresses {
                match address(&node, pod, key) {
                    Some(address) => drop(values.insert((*key).clone(), address)),
                    None => {
                        let message =
                            format!("{} cannot start: its node {name} needs the label aerospike.com/{key}", pod.name);
                        warning = Some(Refusal::new("AddressNotConfigured", message));
                    }
                }
            }
        }
        (listed.values, listed.host_ip) = (values, pod.host_ip.clone().filter(|_| !addresses.is_empty()));
    }
    Ok(warning)
}

fn node_port(service: &Service, key: &str) -> Option<String> {
    let port = service.spec.as_ref()?.ports.as_ref()?.iter().find(|port| port.name.as_deref() == port_of(key))?;
    Some(port.node_port?.to_string())
}

fn address(node: &Node, pod: &PodView, key: &str) -> Option<String> {
    if key != EXTERNAL_IP {
        return node.labels().get(&format!("aerospike.com/{key}")).filter(|value| !value.is_empty()).cloned();
    }
    let addresses = node.status.iter().flat_map(|status| &status.addresses).flatten();
    let external = addresses.filter(|it| it.type_ == "ExternalIP").filter_map(|it| it.address.parse::<IpAddr>().ok());
    external.min_by_key(IpAddr::is_ipv6).map(|address| address.to_string()).or(pod.host_ip.clone())
}
