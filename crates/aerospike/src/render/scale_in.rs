//! Whether the nodes that the planner would remove may go: the rest must have room, and on Enterprise Edition must have
//! their records first. This holds back the removal alone, as the same edit may be what makes the room.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::Capability;
use holdfast_protocol::aerospike::{self as protocol, Bundle, Usage};
use holdfast_reconciler::{Issue, Member, MemberSet, Observed, Reason};

use crate::validate::{Cluster, Namespace};

/// Partitions are not spread quite evenly.
pub const UNEVENNESS: f64 = 1.05;

#[derive(Debug, Default, PartialEq)]
pub struct ScaleIn {
    /// For each rack, how many nodes the planner may leave it with.
    pub replicas: Vec<u32>,
    /// The pods that are to hand over their records.
    pub leaving: BTreeSet<String>,
    pub refusal: Option<Issue>,
}

/// `cluster` is absent when the manifest is refused. `bundle` is what the agents were last told.
pub fn plan(cluster: Option<&Cluster>, bundle: Option<&Bundle>, sets: &[MemberSet], observed: &Observed) -> ScaleIn {
    let listed = |member: &Member| bundle?.members.iter().find(|listed| listed.pod == member.name);
    let stays = |member: &Member| {
        let set = sets.iter().find(|set| set.spec.group == member.id.group);
        set.and_then(|set| set.spec.target.as_ref()).is_some_and(|target| member.id.ordinal < target.replicas)
    };
    // A drain makes the cluster unstable, and must go on all the same.
    let is_draining = |member: &Member| !stays(member) && listed(member).is_some_and(|listed| listed.leaving);
    let draining = observed.members.iter().filter(|member| is_draining(member));
    let mut plan = ScaleIn { leaving: draining.map(|member| member.name.clone()).collect(), ..ScaleIn::default() };

    for (set, size) in sets.iter().zip(&observed.sizes) {
        let members: Vec<_> = observed.of(set.spec.group).collect();
        let most = set.spec.peers().map_or(1, |peers| peers.batches.removals.max(1));
        let batch: Vec<_> = members.iter().copied().skip(size.wanted as usize).rev().take(most).collect();
        let may_go = match cluster.filter(|_| batch.first().is_some_and(|last| last.may_hold_data())) {
            None => true,
            Some(_) if batch.iter().all(|member| is_draining(member)) => {
                batch.iter().all(|member| member.node().is_some_and(|node| node.drained))
            }
            // One rack at a time.
            Some(_) if plan.leaving.iter().any(|pod| members.iter().all(|member| member.name != *pod)) => false,
            Some(cluster) => {
                let nodes = observed.members.iter().map(|it| Node { member: it, listed: listed(it), stays: stays(it) });
                match check(cluster, &nodes.collect::<Vec<_>>()) {
                    Ok(()) if cluster.image.is_community() => true,
                    Ok(()) => {
                        plan.leaving.extend(batch.iter().map(|member| member.name.clone()));
                        false
                    }
                    Err(refusal) => {
                        plan.refusal.get_or_insert(refusal);
                        false
                    }
                }
            }
        };
        plan.replicas.push(if may_go { size.wanted } else { members.len() as u32 });
    }
    plan
}

#[derive(Clone, Copy)]
struct Node<'a> {
    member: &'a Member,
    listed: Option<&'a protocol::Member>,
    stays: bool,
}

impl<'a> Node<'a> {
    /// Absent if it keeps none of the namespace's records.
    fn usage(self, namespace: Namespace) -> Option<&'a Usage> {
        let is_off_roster = namespace.is_strong() && self.listed.is_some_and(|listed| listed.off_roster);
        self.member.node()?.namespaces.get(namespace.0.name()).filter(|_| !is_off_roster)
    }
}

/// For the size that the manifest asks for, and not only the next step towards it.
fn check(cluster: &Cluster, nodes: &[Node]) -> Result<(), Issue> {
    let is_old = |it: &&Node| it.member.report().is_some_and(|it| !it.capabilities.contains(&Capability::SafeScaleIn));
    if let Some(old) = nodes.iter().find(is_old) {
        let message = format!(
            "spec.size: the agent of {} is too old to say whether the rest have room; put the nodes back, run `kubectl \
             holdfast restart {}`, and scale in again",
            old.member.name, cluster.name
        );
        return Err(Issue::new(Reason::ScaleInRefused, message));
    }
    let namespaces: BTreeMap<_, _> =
        cluster.racks.iter().flat_map(|rack| rack.namespaces()).map(|it| (it.0.name(), it)).collect();
    let obstacle = namespaces.into_values().find_map(|namespace| obstacle(cluster, namespace, nodes));
    obstacle.map_or(Ok(()), |obstacle| Err(Issue::new(Reason::ScaleInRefused, format!("spec.size: {obstacle}"))))
}

fn obstacle(cluster: &Cluster, namespace: Namespace, nodes: &[Node]) -> Option<String> {
    let name = namespace.0.name();
    let before: Vec<_> = nodes.iter().filter_map(|node| Some((*node, node.usage(namespace)?))).collect();
    let after: Vec<_> = before.iter().copied().filter(|(node, _)| node.stays).collect();
    if after.len() == before.len() {
        return None;
    }
    let needed = if namespace.is_strong() { namespace.copies() as usize } else { 1 };
    if after.len() < needed {
        return Some(format!("namespace {name} needs {needed} nodes, and {} would hold it; keep more", after.len()));
    }
    let is_rack_aware = cluster.spec.rack_config.namespaces.iter().any(|aware| aware == name);
    // Of all the records, the fraction that this node has.
    let share = |node: &Node, among: &[(Node, &Usage)]| {
        let copies = among.len().min(namespace.copies() as usize);
        let racks = || among.iter().map(|(other, _)| other.member.id.group);
        let has_full_copy = is_rack_aware && racks().collect::<BTreeSet<_>>().len() <= copies;
        let of_rack = 1.0 / racks().filter(|rack| *rack == node.member.id.group).count() as f64;
        (copies as f64 / among.len() as f64).max(if has_full_copy { of_rack } else { 0.0 })
    };
    let remedy = "delete records, give the namespace more room, or put the nodes back";
    after.iter().filter(|(node, _)| share(node, &after) > share(node, &before)).find_map(|(node, usage)| {
        let pod = &node.member.name;
        if usage.writes_stopped {
            return Some(format!("{pod} already refuses writes to namespace {name}, and would get more; {remedy}"));
        }
        usage.fills.iter().find_map(|(resource, fill)| {
            let total: f64 = before.iter().filter_map(|(_, it)| it.fills.get(resource)).map(|it| it.used as f64).sum();
            let one_copy = total / before.len().min(namespace.copies() as usize) as f64;
            let bytes = one_copy * share(node, &after) * UNEVENNESS;
            (bytes > fill.limit as f64).then(|| {
                let [needed, limit] = [bytes as u64, fill.limit].map(|bytes| bytes.div_ceil(1 << 20));
                format!(
                    "{pod} would need about {needed} MiB for the {resource} of namespace {name}, and stops writes at \
                     {limit} MiB; {remedy}"
                )
            })
        })
    })
}
