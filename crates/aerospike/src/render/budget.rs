//! The disruption budget. Every pod is unready soon after one stops, so it limits the evictions that arrive together.

use holdfast_protocol::aerospike::Node;
use holdfast_reconciler::{Member, Observed};

use crate::api::AerospikeCluster;
use crate::racks::Racks;
use crate::validate::Cluster;

#[derive(Debug, PartialEq)]
pub struct Budget {
    /// Absent for no budget.
    pub max_unavailable: Option<u32>,
    /// It stays closed through the rollout's restarts, which therefore do not ask it.
    pub drains_wait: bool,
}

/// A removal or a restart inside a pod is no eviction, so the API server cannot weigh it against a drain. The budget is
/// therefore closed from before the server stops until the rest have noticed.
pub fn plan(
    object: &AerospikeCluster,
    cluster: Option<&Cluster>,
    racks: &Racks,
    observed: &Observed,
    replicas: &[u32],
    is_deferred: bool,
) -> Budget {
    // From the raw spec, so that these hold for a refused manifest too.
    let raw = object.spec.to_value();
    let forbids_drains = raw["maxUnavailable"] == 0 || raw["maxUnavailable"] == "0%";
    let is_wanted = (observed.size > 1 || forbids_drains) && raw["disablePDB"] != true;

    let members = observed.members.len() as u32;
    let is_removing = replicas.iter().zip(racks.values()).any(|(wanted, rack)| *wanted < rack.replicas());
    let is_unnoticed = observed.members.iter().filter_map(Member::node).any(|node| node.size > members);
    // An ignored pod uses up the budget. A larger one would be too large from the moment that the pod recovers.
    let has_ignored = observed.members.iter().any(|member| member.ignored);
    let drains_wait = forbids_drains || has_ignored || observed.restarts_servers(is_deferred);
    let allowed = match drains_wait || is_removing || is_unnoticed {
        true => 0,
        false => cluster.map_or(1, |cluster| cluster.max_unavailable).min(spare_copies(observed)).max(1),
    };
    Budget { max_unavailable: is_wanted.then_some(allowed), drains_wait }
}

/// How many nodes can stop together by the servers' own word.
fn spare_copies(observed: &Observed) -> u32 {
    let copies = observed.members.iter().map(|it| it.node().filter(|_| it.is_healthy()).and_then(Node::least_copies));
    copies.min().flatten().map_or(0, |copies| copies.saturating_sub(1))
}
