//! The members that the agents should want, with their votes and priorities.

use holdfast_protocol::mongodb::{Bundle, Member};
use holdfast_reconciler::Observed;

use super::set::SetState;
use crate::model::{MAX_VOTERS, MemberOptions, ReplicaSet};

struct Candidate {
    member: Member,
    ordinal: u32,
    /// What the manifest says, if it does.
    votes: Option<bool>,
    leaving: bool,
    /// It should not be the primary if another can.
    avoided: bool,
}

/// `sets` are those that `observed` was made from.
pub fn members(
    model: &ReplicaSet,
    sets: &[&SetState],
    observed: &Observed,
    previous: &Bundle,
    bootstrapped: bool,
) -> Vec<Member> {
    let mut candidates = Vec::new();
    for (set, size) in sets.iter().zip(&observed.sizes) {
        candidates.extend((0..size.span).filter_map(|ordinal| {
            let mut candidate = candidate(model, set, ordinal, ordinal < size.wanted, previous)?;
            // An arbiter votes from the moment that it is added, so its server must be there first.
            let has_run = observed
                .member(set.layout.group.member(ordinal))
                .and_then(|it| it.report())
                .is_some_and(|it| !it.config.is_empty());
            let was_wanted = previous.members.iter().any(|it| it.wanted && it.number == candidate.member.number);
            candidate.member.wanted &= !candidate.member.arbiter || !bootstrapped || has_run || was_wanted;
            // Or a stale cache could bring one back whose pod is being removed.
            candidate.member.wanted &= !candidate.leaving || was_wanted || previous.members.is_empty();
            let is_unreachable = !set.is_reachable();
            // A new set needs an answer from every member that it lists.
            if is_unreachable && candidate.leaving && !bootstrapped {
                return None;
            }
            // Nothing tells when an unreachable cluster's pods have gone, so they are forgotten once none counts them.
            let dropped = observed
                .primary_report()
                .is_some_and(|report| !report.members.is_empty() && !report.members.contains(&candidate.member.number));
            (candidate.member.wanted || !dropped || !is_unreachable).then_some(candidate)
        }));
    }
    assign_votes(&mut candidates);
    let electable = |it: &&Candidate| it.member.wanted && it.member.votes && it.member.priority > 0.0;
    // mongod would otherwise hand the primary's role straight back to a preferred member on a draining node.
    let lowest =
        candidates.iter().filter(electable).filter(|it| !it.avoided).map(|it| it.member.priority).reduce(f64::min);
    let members = candidates.into_iter().map(|Candidate { mut member, avoided, .. }| {
        member.priority = match lowest {
            _ if !member.votes || member.arbiter => 0.0,
            Some(lowest) if avoided => member.priority.min(lowest),
            _ => member.priority,
        };
        member
    });
    members.collect()
}

fn candidate(
    model: &ReplicaSet,
    set: &SetState,
    ordinal: u32,
    is_wanted: bool,
    previous: &Bundle,
) -> Option<Candidate> {
    let layout = &set.layout;
    let pod = layout.pod(ordinal);
    let leaving = ordinal >= layout.replicas(model);
    let on_cordoned = (set.children.pods.iter().filter(|it| it.name == pod))
        .any(|pod| pod.node.as_ref().is_some_and(|node| set.children.cordoned.contains(node)));
    let (votes, member) = match layout.listed_in(previous).find(|(listed, _)| *listed == ordinal).filter(|_| leaving) {
        // The manifest says nothing of it any more, so it stays as it was until it goes.
        Some((_, earlier)) => (Some(earlier.votes), earlier.clone()),
        None => {
            let placement = layout.placement(model)?;
            let options = if layout.arbiters {
                let horizons = model.arbiter_horizons.get(ordinal as usize).cloned().unwrap_or_default();
                MemberOptions { priority: Some(0.0), horizons, ..MemberOptions::default() }
            } else {
                placement.options.get(ordinal as usize).cloned().unwrap_or_default()
            };
            let host = layout.host(model, set.identity.key.namespace(), ordinal)?;
            let member = Member {
                number: layout.first_number + ordinal,
                host: format!("{host}:{}", model.config.port),
                arbiter: layout.arbiters,
                priority: options.priority.unwrap_or(1.0),
                tags: options.tags,
                horizons: options.horizons,
                pod: pod.clone(),
                ..Member::default()
            };
            (options.votes.or(options.priority.filter(|priority| *priority > 0.0).map(|_| true)), member)
        }
    };
    let member = Member { wanted: is_wanted, disabled: model.disabled.contains(&pod), ..member };
    Some(Candidate { member, ordinal, votes, leaving, avoided: leaving || on_cordoned })
}

/// Seven at most: arbiters and those that the manifest names, then the lowest ordinals of each cluster in turn.
/// Members that are leaving keep theirs for as long as there are votes to spare.
fn assign_votes(candidates: &mut [Candidate]) {
    let mut order: Vec<_> = candidates.iter_mut().collect();
    order.sort_by_key(|it| (!it.member.arbiter, it.leaving, it.votes.is_none(), it.ordinal, it.member.number));
    let mut left = MAX_VOTERS;
    for Candidate { member, votes, .. } in order {
        member.votes = member.wanted && left > 0 && (member.arbiter || *votes != Some(false));
        left -= u32::from(member.votes);
    }
}
