//! The objects that follow the members: the agents' RBAC and the Services.

use std::collections::BTreeSet;

use holdfast_protocol::aerospike::Bundle;
use holdfast_reconciler::{AgentRbac, DependentKind, Dependents, Identity, Member, Observed};

use super::addresses::lookups;
use crate::conf::Lookup;
use crate::validate::Cluster;

pub fn rbac(identity: &Identity, bundle: &Bundle, observed: &Observed) -> [Dependents; 3] {
    let volumes = bundle.configs.values().flat_map(|config| &config.volumes);
    let claims = volumes.flat_map(|volume| pods(observed).map(move |pod| format!("{}-{pod}", volume.name)));
    let claims = claims.collect::<BTreeSet<_>>().into_iter().collect();
    let spans = observed.sizes.iter().map(|size| size.span).collect();
    AgentRbac { spans, claims, ..AgentRbac::default() }.render(identity)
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
