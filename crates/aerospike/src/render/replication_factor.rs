//! Changes of a namespace's `replication-factor`. No rollout can carry one, so the agents make it on all nodes at once.

use std::collections::BTreeMap;

use holdfast_protocol::Capability;
use holdfast_protocol::aerospike::{Bundle, Node};
use holdfast_reconciler::{Issue, Reason};

use super::scale_in::UNEVENNESS;
use crate::conf::Section;
use crate::racks::Racks;
use crate::validate::{Cluster, Namespace, Rack};

const FIELD: &str = "spec.aerospikeConfig.namespaces";

/// For [`Bundle::replication_factors`]. Without a `cluster`, as when it is refused or paused, they stay as they are.
pub fn wanted(cluster: Option<&Cluster>, previous: Option<&Bundle>, racks: &Racks) -> BTreeMap<String, u32> {
    let mut factors = previous.map(|bundle| bundle.replication_factors.clone()).unwrap_or_default();
    let Some(cluster) = cluster else { return factors };
    let configs: Vec<_> =
        previous.iter().flat_map(|it| it.configs.values()).map(|it| Section::parse(&it.text)).collect();
    let configured = configs.iter().flat_map(Namespace::all).map(|it| (it.0.name(), it.copies()));
    let recorded = racks.values().flat_map(|rack| rack.proved_shape()).flat_map(|shape| &shape.namespaces);
    let known: Vec<_> = configured.chain(recorded.map(|(name, it)| (name.as_str(), it.copies))).collect();
    // A server may start on any of these, even after the manifest has dropped the namespace.
    factors.retain(|name, _| known.iter().any(|(known, _)| known == name));
    for namespace in cluster.racks.iter().flat_map(Rack::namespaces) {
        let (name, factor) = (namespace.0.name(), namespace.copies());
        if namespace.is_strong() {
            factors.remove(name);
        } else if factors.contains_key(name) || known.iter().any(|known| known.0 == name && known.1 != factor) {
            factors.insert(name.into(), factor);
        }
    }
    factors
}

/// Refuses a change that an agent could not make, or that a node has no room for.
pub fn check(cluster: &Cluster, previous: Option<&Bundle>, racks: &Racks) -> Result<(), Issue> {
    let pods = || {
        racks.values().flat_map(|rack| &rack.children.pods).filter_map(|pod| Some((&pod.name, pod.report.as_ref()?)))
    };
    let is_new =
        |(name, factor): &(String, u32)| previous.is_none_or(|it| it.replication_factors.get(name) != Some(factor));
    for (name, factor) in wanted(Some(cluster), previous, racks).into_iter().filter(is_new) {
        let refusal =
            |why| Issue::new(Reason::ChangeRefused, format!("{FIELD}: the replication-factor of {name} {why}"));
        if let Some((pod, _)) = pods().find(|(_, report)| !report.capabilities.contains(&Capability::ReplicationFactor))
        {
            return Err(refusal(format!(
                "cannot change yet, as the agent of {pod} is too old; put it back, run `kubectl holdfast restart {}`, \
                 and change it again",
                cluster.name
            )));
        }
        let nodes = || pods().filter_map(|(pod, report)| Some((pod, report.node.as_ref()?)));
        let holders = nodes().filter(|(_, node)| node.namespaces.contains_key(&name)).count() as u32;
        if let Some(why) = nodes().find_map(|(pod, node)| shortage(pod, node, &name, factor.min(holders))) {
            return Err(refusal(format!("cannot be {factor}: {why}; put it back, and add nodes or room first")));
        }
    }
    Ok(())
}

/// What a node would lack if the namespace kept this many copies.
fn shortage(pod: &str, node: &Node, namespace: &str, copies: u32) -> Option<String> {
    let usage = node.namespaces.get(namespace)?;
    let growth = f64::from(copies) / f64::from(usage.copies.filter(|now| (1..copies).contains(now))?);
    usage.fills.iter().find_map(|(resource, fill)| {
        let bytes = (fill.used as f64 * growth * UNEVENNESS) as u64;
        let [needed, limit] = [bytes, fill.limit].map(|bytes| bytes.div_ceil(1 << 20));
        (bytes > fill.limit)
            .then(|| format!("{pod} would need about {needed} MiB for its {resource}, and stops writes at {limit} MiB"))
    })
}
