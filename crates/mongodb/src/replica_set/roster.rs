//! The members that the agents should want, with their votes and priorities.

use holdfast_members::{Cluster, Observed};
use holdfast_protocol::mongodb::{Bundle, Member};

use super::place::Place;
use crate::model::{MAX_VOTERS, MemberOptions, ReplicaSet};

struct Seat {
    member: Member,
    ordinal: u32,
    /// What the manifest says, if it does.
    votes: Option<bool>,
    leaving: bool,
    /// It should not be the primary if another can.
    shunned: bool,
}

/// `places` are those that `observed` was made from.
pub fn roster(
    wanted: &ReplicaSet,
    places: &[&Place],
    observed: &Observed,
    previous: &Bundle,
    founded: bool,
) -> Vec<Member> {
    let mut seats = Vec::new();
    for (place, extent) in places.iter().zip(&observed.extents) {
        seats.extend((0..extent.span).filter_map(|ordinal| {
            let mut seat = seat(wanted, place, ordinal, ordinal < extent.wanted, previous)?;
            // An arbiter votes from the moment that it is added, so its server must be there first.
            let has_run = observed
                .member(place.set.group.member(ordinal))
                .and_then(|it| it.report())
                .is_some_and(|it| !it.config.is_empty());
            let was_wanted = previous.members.iter().any(|it| it.wanted && it.number == seat.member.number);
            seat.member.wanted &= !seat.member.arbiter || !founded || has_run || was_wanted;
            // Or a stale cache could bring one back whose pod is being removed.
            seat.member.wanted &= !seat.leaving || was_wanted || previous.members.is_empty();
            let is_silent = matches!(place.cluster, Cluster::Silent { .. });
            // A new set needs an answer from every member that it lists.
            if is_silent && seat.leaving && !founded {
                return None;
            }
            // Nothing tells when a silent cluster's pods have gone, so its members are forgotten once none counts them.
            let dropped = observed
                .primarys_report()
                .is_some_and(|report| !report.members.is_empty() && !report.members.contains(&seat.member.number));
            (seat.member.wanted || !dropped || !is_silent).then_some(seat)
        }));
    }
    deal_votes(&mut seats);
    let electable = |seat: &&Seat| seat.member.wanted && seat.member.votes && seat.member.priority > 0.0;
    // mongod would otherwise hand the primary's role straight back to a favourite on a node that is being drained.
    let lowest =
        seats.iter().filter(electable).filter(|seat| !seat.shunned).map(|seat| seat.member.priority).reduce(f64::min);
    let members = seats.into_iter().map(|Seat { mut member, shunned, .. }| {
        member.priority = match lowest {
            _ if !member.votes || member.arbiter => 0.0,
            Some(lowest) if shunned => member.priority.min(lowest),
            _ => member.priority,
        };
        member
    });
    members.collect()
}

fn seat(wanted: &ReplicaSet, place: &Place, ordinal: u32, is_wanted: bool, previous: &Bundle) -> Option<Seat> {
    let (set, pod) = (&place.set, place.set.pod(ordinal));
    let leaving = ordinal >= set.replicas(wanted);
    let on_cordoned = (place.children.pods.iter().filter(|it| it.name == pod))
        .any(|pod| pod.node.as_ref().is_some_and(|node| place.children.cordoned.contains(node)));
    let (votes, member) = match set.listed_in(previous).find(|(listed, _)| *listed == ordinal).filter(|_| leaving) {
        // The manifest says nothing of it any more, so it stays as it was until it goes.
        Some((_, earlier)) => (Some(earlier.votes), earlier.clone()),
        None => {
            let placement = set.placement(wanted)?;
            let options = if set.arbiters {
                let horizons = wanted.arbiter_horizons.get(ordinal as usize).cloned().unwrap_or_default();
                MemberOptions { priority: Some(0.0), horizons, ..MemberOptions::default() }
            } else {
                placement.options.get(ordinal as usize).cloned().unwrap_or_default()
            };
            let host = set.host(wanted, place.identity.key.namespace(), ordinal)?;
            let member = Member {
                number: set.first_number + ordinal,
                host: format!("{host}:{}", wanted.config.port),
                arbiter: set.arbiters,
                priority: options.priority.unwrap_or(1.0),
                tags: options.tags,
                horizons: options.horizons,
                pod: pod.clone(),
                ..Member::default()
            };
            (options.votes.or(options.priority.filter(|priority| *priority > 0.0).map(|_| true)), member)
        }
    };
    let member = Member { wanted: is_wanted, disabled: wanted.disabled.contains(&pod), ..member };
    Some(Seat { member, ordinal, votes, leaving, shunned: leaving || on_cordoned })
}

/// Seven at most: arbiters and those that the manifest names, then the lowest ordinals of each cluster in turn.
/// Members that are leaving keep theirs for as long as there are votes to spare.
fn deal_votes(seats: &mut [Seat]) {
    let mut order: Vec<_> = seats.iter_mut().collect();
    order.sort_by_key(|seat| {
        (!seat.member.arbiter, seat.leaving, seat.votes.is_none(), seat.ordinal, seat.member.number)
    });
    let mut left = MAX_VOTERS;
    for seat in order {
        seat.member.votes = seat.member.wanted && left > 0 && (seat.member.arbiter || seat.votes != Some(false));
        left -= u32::from(seat.member.votes);
    }
}
