//! A server without `security` obeys anybody who reaches it, so a NetworkPolicy keeps other namespaces out.

use std::collections::BTreeMap;

use holdfast_protocol::aerospike::Bundle;
use holdfast_protocol::layout::STATUS_PORT;
use holdfast_reconciler::{Identity, Images, Issue, Reason};
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::pod;
use crate::names::rack_selector;
use crate::racks::{Racks, running_configs};
use crate::validate::{CLIENTS_ANNOTATION, Clients, Cluster};

const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";
/// How a sidecar's port for metrics is known.
const EXPORTER_PORT: i32 = 9145;
const EXPORTER_PORT_NAMES: [&str; 2] = ["exporter", "metrics"];

#[derive(Debug, Default, PartialEq)]
pub struct Isolation {
    /// For [`Bundle::isolated`].
    pub is_isolated: bool,
    pub policy: Option<Value>,
    pub warning: Option<Issue>,
}

/// `others` are the pod selectors of the namespace's other policies for ingress.
pub fn isolation(
    identity: &Identity,
    cluster: &Cluster,
    bundle: Option<&Bundle>,
    racks: &Racks,
    others: &[Selector],
) -> Isolation {
    let mut running = running_configs(bundle, racks).flatten();
    let is_secured = cluster.racks[0].conf.child("security").is_some();
    let was_isolated = bundle.is_some_and(|bundle| bundle.isolated);
    // The edit that turns security on takes a rollout to reach every server.
    let is_being_secured = was_isolated && running.any(|conf| conf.child("security").is_none());
    if cluster.clients == Clients::Anyone || is_secured && !is_being_secured {
        return Isolation::default();
    }
    let is_new = racks.values().all(|rack| rack.children.set.is_none() && rack.children.pods.is_empty());
    let is_isolated = !cluster.is_published() && (was_isolated || is_new || cluster.clients != Clients::Unstated);
    // Policies add up, so ours could open what an administrator has closed.
    let is_selected = |labels: BTreeMap<String, String>| others.iter().any(|selector| selector.matches(&labels));
    if pod_labels(identity, cluster).any(is_selected) {
        return Isolation { is_isolated, ..Isolation::default() };
    }
    let open = || {
        // Clients that come through a node's port cannot be told apart by namespace.
        let first = match cluster.is_published() {
            true => {
                "make every address in spec.aerospikeNetworkPolicy `pod`, with no hostNetwork or load balancer, and "
            }
            false => "",
        };
        let message = format!(
            "any pod in any namespace can read, erase and reconfigure this cluster; {first}list its clients' namespaces \
             in the annotation {CLIENTS_ANNOTATION}, leave that empty for this namespace alone, or write * for all"
        );
        Issue::new(Reason::OpenToAllNamespaces, message)
    };
    Isolation {
        is_isolated,
        policy: is_isolated.then(|| policy(identity, cluster)),
        warning: (!is_isolated).then(open),
    }
}

fn pod_labels(identity: &Identity, cluster: &Cluster) -> impl Iterator<Item = BTreeMap<String, String>> {
    cluster.racks.iter().map(move |rack| {
        let template = pod::template(identity, cluster, rack, &Images::default());
        let labels = template.metadata.and_then(|metadata| metadata.labels).into_iter().flatten();
        labels.chain(rack_selector(&cluster.name, &rack.key)).collect()
    })
}

fn policy(identity: &Identity, cluster: &Cluster) -> Value {
    let mut namespaces = if let Clients::From(listed) = &cluster.clients { listed.clone() } else { Default::default() };
    namespaces.insert(identity.key.namespace().into());
    let clients = json!({"matchExpressions": [{"key": NAMESPACE_LABEL, "operator": "In", "values": namespaces}]});
    let exporters = cluster.pod.spec.containers.iter().flat_map(|it| it.ports.iter().flatten()).filter(|port| {
        port.container_port == EXPORTER_PORT || port.name.as_deref().is_some_and(|it| EXPORTER_PORT_NAMES.contains(&it))
    });
    let metrics = [STATUS_PORT.into()].into_iter().chain(exporters.map(|port| port.container_port));
    let metrics: Value = metrics.map(|port| json!({"port": port, "protocol": "TCP"})).collect();
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
        "metadata": identity.owned(&identity.suffixed("clients")),
        "spec": {
            "podSelector": {"matchLabels": identity.selector},
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [{"namespaceSelector": clients}]}, {"ports": metrics}],
        },
    })
}
