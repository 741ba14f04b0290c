//! One StatefulSet and its members, in the planner's terms.

use std::sync::Arc;

use holdfast_plan::rollout::{self as plan, Claim, Config, Revision, Volume};
use holdfast_protocol::{Report, VolumeState};
use jiff::Timestamp;

use super::health::{GRACE, config, volume};
use super::member::Member;
use super::restarts;
use super::views::ClaimView;
use crate::member_set::{Cluster, MemberSet};
use crate::set_spec::{SetSpec, Topology};
use crate::stateful_set::Rendered;
use crate::volumes::needs;

/// `members` are those of all sets, and `report` is the primary's.
pub(super) fn set(set: &MemberSet, members: &[Member], report: Option<&Report>, now: Timestamp) -> plan::MemberSet {
    let MemberSet { spec, children, cluster } = set;
    let rendered = Rendered::of(spec);
    // A set that is being removed keeps its revision.
    let retired = children.set.as_ref().filter(|_| spec.is_retired());
    let kept = retired.map(|found| found.record.good.clone().unwrap_or_else(|| found.template.clone()));
    let target = spec.target.as_ref().map(|target| target.revision.clone()).or(kept.clone()).unwrap_or_default();
    let has_ignored = members.iter().any(|member| member.ignored);
    let voters = report.map(|report| &report.members).filter(|voters| !voters.is_empty());
    let members = members.iter().filter(|member| member.id.group == spec.group).map(|member| plan::Member {
        id: member.id,
        pod: pod(set, member, &target),
        claim: claim_need(member.claims.iter(), &member.name, spec, rendered.as_ref()),
        volume: match spec.topology {
            Topology::Stateless => Volume::Reachable,
            // Its next pod gets new volumes, so a cordon on the node of the old ones holds up nothing.
            _ if spec.discards_volumes(member) => Volume::Reachable,
            _ => volume(member, children.volume_locations.get(&member.name), report, now),
        },
        counted: match spec.topology {
            Topology::Primary => voters.is_none_or(|voters| voters.contains(&member.number)),
            Topology::Peers(_) => member.may_hold_data(),
            Topology::Stateless => false,
        },
    });
    let members: Vec<_> = members.collect();
    let stateful_set = children.set.as_deref().map(|found| plan::StatefulSet {
        template: found.template.clone(),
        good: found.record.good.clone().or(kept),
        earlier: found.record.earlier.clone(),
        reverted: found.record.reverted,
        trial: found.record.trial,
        fresh: rendered.as_ref().map_or(spec.is_retired(), |rendered| rendered.digest == found.record.rendered),
        claim_templates_fresh: rendered.as_ref().is_none_or(|rendered| rendered.claim_digests() == found.claims),
        synced: found.synced,
        aged: now.duration_since(found.record.changed) > GRACE,
        deleting: found.deleting,
    });
    plan::MemberSet {
        id: spec.group,
        replicas: spec.replicas().unwrap_or(members.len() as u32),
        target,
        ephemeral: spec.is_ephemeral(),
        stateful_set,
        members,
        released: false,
        unreachable: matches!(cluster, Cluster::Unreachable { .. }),
        frozen: spec.is_stateless() && spec.target.is_none(),
        topology: match &spec.topology {
            Topology::Primary => plan::Topology::Primary,
            // The rack that had the other copies may be the one that is down.
            Topology::Peers(_) if has_ignored => plan::Topology::Peers(plan::Batches { restarts: 1, removals: 1 }),
            Topology::Peers(peers) => plan::Topology::Peers(peers.batches),
            Topology::Stateless => plan::Topology::Stateless,
        },
    }
}

fn pod(MemberSet { spec, children, .. }: &MemberSet, member: &Member, target: &Revision) -> Option<plan::Pod> {
    let assessed =
        plan::Pod { health: member.health?, primary: member.primary, ignored: member.ignored, ..plan::Pod::default() };
    let Some(pod) = member.pod.as_deref() else { return Some(plan::Pod { revision: target.clone(), ..assessed }) };
    if spec.is_stateless() {
        let restart_requested = spec.has_agent() && pod.is_due_for_restart(&spec.annotations);
        let needs_restart = pod.live_report().is_some_and(|report| !report.pending_restart.is_empty());
        return Some(plan::Pod {
            revision: pod.revision.clone(),
            config: if needs_restart { Config::NeedsRestart } else { Config::Loaded },
            restart_requested,
            ..assessed
        });
    }
    let mut planned = plan::Pod {
        revision: pod.revision.clone(),
        config: config(pod),
        passive: pod.report.as_ref().is_some_and(|report| report.passive),
        initialized: (pod.report.as_ref()).is_some_and(|report| {
            report.node.as_ref().map_or(report.epoch > 0, |node| node.holds_data || node.size > 1)
        }),
        cordoned: pod.node.as_ref().is_some_and(|node| children.cordoned.contains(node)),
        restart_requested: !spec.is_retired() && pod.is_due_for_restart(&spec.annotations),
        should_move: children.moving.as_ref().is_some_and(|attempt| attempt.pod == pod.uid),
        out_of_space: pod.report.as_ref().is_some_and(|report| report.volume == VolumeState::Full),
        ..assessed
    };
    if let Some(peers) = spec.peers() {
        restarts::classify(&mut planned, pod, peers, target);
    }
    Some(planned)
}

pub(crate) fn claim_need<'a>(
    claims: impl Iterator<Item = &'a Arc<ClaimView>>,
    member: &str,
    spec: &SetSpec,
    rendered: Option<&Rendered>,
) -> Claim {
    let needs: Vec<_> = claims.map(|claim| needs::need(spec, rendered, claim, member)).collect();
    [Claim::Misfit, Claim::Small, Claim::Growing].into_iter().find(|need| needs.contains(need)).unwrap_or_default()
}
