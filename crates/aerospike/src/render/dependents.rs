//! The objects that follow the members: the agents' RBAC, the disruption budget and the Services.

use std::collections::BTreeSet;

use holdfast_protocol::aerospike::Bundle;
use holdfast_reconciler::{AgentRbac, DependentKind, Dependents, Identity, Member, Observed};

use super::addresses::lookups;
use crate::api::AerospikeCluster;
use crate::conf::Lookup;
use crate::racks::Racks;
use crate::validate::Cluster;

pub fn rbac(identity: &Identity, bundle: &Bundle, observed: &Observed) -> [Dependents; 3] {
    let volumes = bundle.configs.values().flat_map(|config| &config.volumes);
    let claims = volumes.flat_map(|volume| pods(observed).map(move |pod| format!("{}-{pod}", volume.name)));
    let claims = claims.collect::<BTreeSet<_>>().into_iter().collect();
    let spans = observed.sizes.iter().map(|size| size.span).collect();
    AgentRbac { spans, claims, ..AgentRbac::default() }.render(identity)
}

/// A removal or a restart inside a pod is no eviction, so the API server cannot weigh it against a drain. The budget is
/// therefore closed from before the server stops until the rest have noticed.
pub fn budget(
    object: &AerospikeCluster,
    identity: &Identity,
    racks: &Racks,
    observed: &Observed,
    replicas: &[u32],
) -> Dependents {
    let members = observed.members.len() as u32;
    let is_removing = replicas.iter().zip(racks.values()).any(|(wanted, rack)| *wanted < rack.replicas());
    let is_unnoticed = observed.members.iter().filter_map(Member::node).any(|node| node.size > members);
    let is_closed = is_removing || is_unnoticed || observed.restarts_servers();
    let is_wanted = observed.size > 1 && object.spec.to_value()["disablePDB"] != true;
    Dependents::budget(identity, is_wanted.then_some(u32::from(!is_closed))).required()
}

/// The pods keep their Services for as long as any server advertises a node port.
pub fn services(identity: &Identity, cluster: &Cluster, bundle: &Bundle, observed: &Observed) -> Dependents {
    let advertises_node_port = |member: &Member| lookups(bundle, member).values().any(Lookup::is_node_port);
    let has_pod_services = cluster.has_pod_services() || observed.members.iter().any(advertises_node_port);
    let pods: Vec<_> = pods(observed).filter(|_| has_pod_services).collect();
    Dependents::new(DependentKind::Service, super::services::services(identity, cluster, &pods))
}

/// The pods that exist or are about to.
fn pods(observed: &Observed) -> impl Iterator<Item = String> {
    observed.sizes.iter().flat_map(|size| (0..size.span).map(|ordinal| format!("{}-{ordinal}", size.set)))
}
