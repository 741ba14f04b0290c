//! One StatefulSet and its members, in the planner's terms.

use std::sync::Arc;

use holdfast_plan::rollout::{self as plan, Claim};
use holdfast_protocol::{Report, VolumeState};
use jiff::Timestamp;

use super::health::{GRACE, config, volume};
use super::{Member, restarts};
use crate::stateful_set::Rendered;
use crate::{ClaimView, Cluster, Part};

/// `said` is the primary's report.
pub(super) fn group(part: &Part, members: &[Member], said: Option<&Report>, now: Timestamp) -> plan::Group {
    let Part { desired, children, .. } = part;
    let rendered = desired.target.as_ref().map(|target| Rendered::new(desired, target));
    // A part that is on its way out stays as it is.
    let last = children.set.as_ref().filter(|_| desired.is_retired());
    let last = last.map(|set| set.ledger.good.clone().unwrap_or_else(|| set.template.clone()));
    let target = desired.target.as_ref().map(|target| target.revision.clone()).or(last.clone()).unwrap_or_default();
    let peers = desired.peers.as_ref();
    let electors = said.map(|report| &report.members).filter(|set| !set.is_empty());
    let pod = |member: &Member| {
        let standing = plan::Pod { health: member.health?, primary: member.primary, ..plan::Pod::default() };
        let Some(pod) = member.pod.as_deref() else { return Some(plan::Pod { revision: target.clone(), ..standing }) };
        let mut planned = plan::Pod {
            revision: pod.revision.clone(),
            config: config(pod),
            passive: pod.report.as_ref().is_some_and(|report| report.passive),
            initialized: pod.report.as_ref().is_some_and(|report| {
                report.node.as_ref().map_or(report.epoch > 0, |node| node.holds_data || node.size > 1)
            }),
            cordoned: pod.node.as_ref().is_some_and(|node| children.cordoned.contains(node)),
            restart_requested: !desired.is_retired() && desired.marks.want_restart_of(pod),
            should_move: children.moving.as_ref().is_some_and(|attempt| attempt.pod == pod.uid),
            out_of_space: pod.report.as_ref().is_some_and(|report| report.volume == VolumeState::Full),
            ..standing
        };
        if let Some(peers) = peers {
            restarts::classify(&mut planned, pod, peers, &target);
        }
        Some(planned)
    };
    let members = members.iter().filter(|member| member.id.group == desired.group).map(|member| plan::Member {
        id: member.id,
        pod: pod(member),
        claim: rendered
            .as_ref()
            .map_or(Claim::Fine, |rendered| claim_need(member.claims.iter(), &member.name, rendered)),
        volume: volume(member, children.homes.get(&member.name), said, now),
        counted: match peers {
            Some(_) => member.may_hold_data(),
            None => electors.is_none_or(|electors| electors.contains(&member.number)),
        },
    });
    let members: Vec<_> = members.collect();
    let set = children.set.as_deref().map(|set| plan::Set {
        template: set.template.clone(),
        good: set.ledger.good.clone().or(last.clone()),
        earlier: set.ledger.earlier.clone(),
        trial: set.ledger.trial,
        fresh: rendered.as_ref().map_or(desired.is_retired(), |rendered| rendered.digest == set.ledger.rendered),
        claim_templates_fresh: rendered.as_ref().is_none_or(|rendered| rendered.claim_digests() == set.claims),
        synced: set.synced,
        aged: now.duration_since(set.ledger.changed) > GRACE,
        deleting: set.deleting,
    });
    plan::Group {
        id: desired.group,
        replicas: desired.replicas().unwrap_or(members.len() as u32),
        target,
        ephemeral: desired.target.as_ref().is_some_and(|target| target.claims.is_empty()),
        set,
        members,
        released: false,
        unseen: matches!(part.cluster, Cluster::Silent { .. }),
        peers: peers.map(|peers| peers.batches),
    }
}

pub(crate) fn claim_need<'a>(
    claims: impl Iterator<Item = &'a Arc<ClaimView>>,
    member: &str,
    rendered: &Rendered,
) -> Claim {
    let needs: Vec<_> = claims.map(|claim| rendered.need(claim, member)).collect();
    [Claim::Misfit, Claim::Small, Claim::Growing].into_iter().find(|need| needs.contains(need)).unwrap_or_default()
}
