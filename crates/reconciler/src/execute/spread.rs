//! Moves members apart that have come to share a node, as in a drain. The scheduler never does that by itself.
//!
//! Whether a node has room shows only by trying. So each attempt is recorded first, and one that fails is repeated only
//! for other nodes, and ever more rarely.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_runtime::{Deadline, Result, digest, patching};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::NodeSelector;
use kube::api::Patch;
use kube::{Api, Client};
use serde_json::json;

use crate::observe::views::MoveAttempt;
use crate::volumes::locate::read_volume;
use crate::{Clients, Member, MemberSet, NodeView, Observed, annotations};

/// A node turns ready before its storage drivers and its network are.
const WARM_UP: SignedDuration = SignedDuration::from_mins(1);
/// After a failed attempt. It doubles with each further one.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, PartialEq)]
enum Verdict {
    Stay,
    Wait(Timestamp),
    Go(MoveAttempt),
}

impl Observed {
    /// The members on each node, by cluster and name.
    fn by_node(&self) -> BTreeMap<(u16, &str), Vec<&Member>> {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for member in &self.members {
            let pod = member.pod.as_deref().filter(|pod| pod.prefers_apart && pod.gone_by.is_none());
            if let Some(node) = pod.and_then(|pod| pod.node.as_deref()) {
                nodes.entry((member.id.group.cluster, node)).or_default().push(member);
            }
        }
        nodes
    }

    fn pairs(&self) -> usize {
        self.by_node().values().map(|members| members.len() * (members.len() - 1) / 2).sum()
    }

    /// Which members share a node, and what ends that.
    pub(crate) fn crowding(&self) -> Option<String> {
        let shared = self.by_node().into_iter().filter(|(_, members)| members.len() > 1).map(|((_, node), members)| {
            let names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
            format!("{} share the node {node}", names.join(" and "))
        });
        let shared = shared.collect::<Vec<_>>().join(", and ");
        let remedy = "they move apart once another node can take one, unless their volumes are local";
        (!shared.is_empty()).then(|| format!("{shared}, so one failure takes several members; {remedy}"))
    }
}

/// Marks the pod that should move, if one should. Returns how soon time alone would change the answer.
pub(crate) async fn choose(
    clients: &Clients,
    sets: &mut [MemberSet],
    observed: &Observed,
    now: Timestamp,
) -> Result<Option<Duration>> {
    if observed.pairs() == 0 || !observed.members.iter().all(Member::is_healthy) {
        return Ok(None);
    }
    let mut due = Vec::new();
    for member_set in sets {
        let Some(client) = clients.of(&member_set.cluster) else { continue };
        let standbys: Vec<_> = observed.of(member_set.spec.group).filter(|member| !member.primary).collect();
        for member in standbys.into_iter().rev() {
            let mut nodes = emptier_nodes(member_set, member, observed);
            if nodes.is_empty() {
                continue;
            }
            let Some(reach) = reach_of_volumes(client, member).await? else { continue };
            nodes.retain(|node| reach.iter().all(|selector| node.matches(selector)));
            if nodes.is_empty() {
                continue;
            }
            match judge(member_set, member, &nodes, observed.pairs(), now) {
                Verdict::Stay => {}
                Verdict::Wait(until) => due.push(until),
                Verdict::Go(attempt) => {
                    member_set.children.moving = Some(attempt);
                    return Ok(None);
                }
            }
            // A set has one record, which a second member's attempts would keep overwriting.
            break;
        }
    }
    Ok(due.into_iter().min().and_then(|due| due.duration_since(now).try_into().ok()))
}

/// Those that admit the member's next pod, and where it would have fewer neighbours.
fn emptier_nodes<'a>(member_set: &'a MemberSet, member: &Member, observed: &Observed) -> Vec<&'a NodeView> {
    let is_fragile = member_set.spec.peers().is_some_and(|peers| peers.fragile);
    let spec = member_set.spec.target.as_ref().and_then(|target| target.template.spec.as_ref()).filter(|_| !is_fragile);
    let Some((spec, current)) = spec.zip(member.pod.as_ref().and_then(|pod| pod.node.as_deref())) else {
        return Vec::new();
    };
    let by_node = observed.by_node();
    let count = |node: &str| by_node.get(&(member.id.group.cluster, node)).map_or(0, Vec::len);
    member_set
        .children
        .nodes
        .iter()
        .filter(|node| count(&node.name) + 1 < count(current) && node.admits(spec))
        .collect()
}

/// What a node must match to mount the member's volumes. Absent if one of them cannot be read.
async fn reach_of_volumes(client: &Client, member: &Member) -> Result<Option<Vec<NodeSelector>>> {
    let mut selectors = Vec::new();
    for name in member.claims.iter().filter_map(|claim| claim.volume.as_ref()) {
        let Some(volume) = read_volume(client, name).await? else { return Ok(None) };
        selectors.extend(volume.spec.and_then(|spec| spec.node_affinity?.required));
    }
    Ok(Some(selectors))
}

fn judge(member_set: &MemberSet, member: &Member, nodes: &[&NodeView], pairs: usize, now: Timestamp) -> Verdict {
    let last =
        member_set.children.set.as_ref().and_then(|set| set.last_move.as_ref()).filter(|last| last.pairs <= pairs);
    let Some(pod) = member.pod.as_ref().map(|pod| pod.uid.clone()) else { return Verdict::Stay };
    if let Some(last) = last.filter(|last| last.pod == pod) {
        // The budget has yet to admit its eviction.
        return Verdict::Go(last.clone());
    }
    let names = digest(&nodes.iter().map(|node| &node.name).collect::<Vec<_>>());
    let after = |time: Timestamp, pause: SignedDuration| time.checked_add(pause).unwrap_or(Timestamp::MAX);
    let warm = nodes.iter().map(|node| after(node.ready_since, WARM_UP)).min();
    let rested = last.map(|last| after(last.time, FIRST_PAUSE * (1 << last.earlier_failures.min(16))));
    match warm.max(rested) {
        _ if last.is_some_and(|last| last.nodes == names) => Verdict::Stay,
        Some(due) if now < due => Verdict::Wait(due),
        _ => Verdict::Go(MoveAttempt {
            pod,
            nodes: names,
            pairs: last.map_or(pairs, |last| last.pairs),
            earlier_failures: last.map_or(0, |last| last.earlier_failures.saturating_add(1)),
            time: now,
        }),
    }
}

/// Before the eviction, so that no crash and no refused write can lead to a second one.
pub(crate) async fn record(client: &Client, member_set: &MemberSet) -> Result<()> {
    write(client, member_set, member_set.children.moving.as_ref()).await
}

/// Drops the record of an attempt that has worked.
pub(crate) async fn forget_success(client: &Client, member_set: &MemberSet, observed: &Observed) -> Result<()> {
    let last = member_set.children.set.as_ref().and_then(|set| set.last_move.as_ref());
    let is_placed =
        |member: &Member| member.pod.as_ref().is_some_and(|pod| pod.node.is_some() && pod.gone_by.is_none());
    if last.is_some_and(|last| observed.pairs() < last.pairs) && observed.members.iter().all(is_placed) {
        write(client, member_set, None).await?;
    }
    Ok(())
}

async fn write(client: &Client, member_set: &MemberSet, attempt: Option<&MoveAttempt>) -> Result<()> {
    let Some(set) = member_set.children.set.as_ref().filter(|set| set.last_move.as_ref() != attempt) else {
        return Ok(());
    };
    let annotations = json!({ annotations::MOVE: attempt.map(serde_json::to_string).transpose()? });
    let patch = Patch::Merge(json!({ "metadata": { "uid": set.uid, "annotations": annotations } }));
    let sets = Api::<StatefulSet>::namespaced(client.clone(), &member_set.spec.namespace);
    sets.patch_metadata(&set.name, &patching(), &patch).deadline().await.map(drop)
}
