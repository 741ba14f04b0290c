//! The primary's next step towards the wanted configuration.

use std::collections::BTreeSet;

use super::{Health, MAX_MEMBERS, MAX_VOTERS, MemberConfig, Set, claim_id, voters, wanted};

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Settled,
    /// More is to change once members are healthy.
    Wait,
    /// It differs from the current configuration by at most one voter.
    Reconfigure(Vec<MemberConfig>),
    /// The primary is no longer wanted as one, and cannot change its own seat.
    HandOver(MemberConfig),
    /// The operator does not know the primary's host, so its list may be that of another set.
    Stranger,
}

pub fn next(set: &Set) -> Next {
    let is_listed = set.listed.iter().any(|member| member.seat.host == set.me);
    let Some(own) = set.seats.iter().find(|seat| seat.host == set.me && is_listed) else { return Next::Stranger };
    let may_lead = set.goal(own).is_some_and(|goal| goal.is_electable());
    if !may_lead && let Some(successor) = set.successors().into_iter().next() {
        return Next::HandOver(successor);
    }
    let mut taken = set.seats.iter().map(|seat| seat.id).collect();
    let retouched = change_all_but_votes(set, own, &mut taken);
    let changes = vote_changes(set, &retouched, &mut taken);
    let seats = changes.into_iter().chain([retouched]).find(|seats| is_safe(set, seats));
    match seats.map(|seats| align_horizons(set, seats)) {
        Some(seats) if seats != set.seats => Next::Reconfigure(seats),
        _ if is_reached(set) => Next::Settled,
        _ => Next::Wait,
    }
}

/// Makes every change that leaves the votes alone.
fn change_all_but_votes(set: &Set, own: &MemberConfig, taken: &mut BTreeSet<u32>) -> Vec<MemberConfig> {
    let mut seats = Vec::new();
    for seat in &set.seats {
        match set.goal(seat) {
            Some(goal) => {
                let priority = if seat == own && !goal.is_electable() { seat.priority } else { goal.priority };
                let bypassed = seat.bypassed && (goal.votes || !set.is_healthy(seat));
                seats.push(MemberConfig { id: seat.id, votes: seat.votes, priority, bypassed, ..goal }.normalized());
            }
            // A leaver with a higher priority would keep taking over.
            None if seat.votes => {
                seats.push(MemberConfig { priority: seat.priority.min(own.priority), ..seat.clone() })
            }
            None => {}
        }
    }
    for goal in newcomers(set).filter(|goal| !goal.arbiter).take(MAX_MEMBERS.saturating_sub(seats.len())) {
        seats.push(MemberConfig { id: claim_id(goal.id, taken), votes: false, ..goal }.normalized());
    }
    seats
}

fn newcomers(set: &Set) -> impl Iterator<Item = MemberConfig> {
    wanted(&set.listed).filter(|goal| set.seats.iter().all(|seat| seat.host != goal.host))
}

/// Each way of changing one vote, the most useful first.
fn vote_changes(set: &Set, seats: &[MemberConfig], taken: &mut BTreeSet<u32>) -> Vec<Vec<MemberConfig>> {
    let should_vote = |seat: &MemberConfig| set.goal(seat).is_some_and(|goal| goal.votes);
    let replacing = |old: &MemberConfig, new: Option<MemberConfig>| -> Vec<MemberConfig> {
        seats.iter().filter_map(|seat| if seat == old { new.clone() } else { Some(seat.clone()) }).collect()
    };
    let demote = |seat: &MemberConfig| replacing(seat, set.goal(seat).map(|goal| MemberConfig { id: seat.id, ..goal }));
    let surplus = || voters(seats).filter(|seat| !should_vote(seat) && seat.host != set.me);
    let awaited = || seats.iter().filter(|seat| !seat.votes && should_vote(seat));
    let is_full = voters(seats).count() >= MAX_VOTERS;

    let mut changes: Vec<_> = surplus().filter(|seat| !set.is_healthy(seat)).map(demote).collect();
    if !is_full {
        // Beside an arbiter, a server refuses a second voter that is electable from the start.
        let has_arbiter = seats.iter().any(|seat| seat.arbiter);
        for seat in awaited().filter(|seat| set.is_healthy(seat)) {
            let priority = set.goal(seat).filter(|_| !has_arbiter).map_or(0.0, |goal| goal.priority);
            changes
                .push(replacing(seat, Some(MemberConfig { votes: true, priority, bypassed: false, ..seat.clone() })));
        }
        // Nothing is known of an arbiter before it has a vote, so one has to answer before the next is added.
        let may_add = seats.len() < MAX_MEMBERS && seats.iter().all(|seat| !seat.arbiter || set.is_healthy(seat));
        if let Some(goal) = newcomers(set).find(|goal| goal.arbiter && may_add) {
            changes.push([seats, &[MemberConfig { id: claim_id(goal.id, taken), ..goal }]].concat());
        }
    }
    // A healthy voter stays until its replacement is ready. A leaver does not wait for one that may never come.
    let has_to_stay = |seat: &MemberConfig| {
        let is_leaving = set.goal(seat).is_none();
        let makes_room = is_full && awaited().any(|other| set.is_healthy(other));
        !makes_room && awaited().any(|other| !is_leaving || set.health(other) == Health::Joining)
    };
    changes.extend(surplus().filter(|seat| set.is_healthy(seat) && !has_to_stay(seat)).map(demote));
    changes
}

/// The healthy voters keep the primary in office, and majority writes go on if they did before.
fn is_safe(set: &Set, seats: &[MemberConfig]) -> bool {
    let majority = |seats: &[MemberConfig]| voters(seats).count() / 2 + 1;
    let commits = |seats: &[MemberConfig]| {
        let holders = || voters(seats).filter(|seat| !seat.arbiter);
        holders().filter(|seat| set.is_healthy(seat)).count() >= majority(seats).min(holders().count())
    };
    // A lone voter that is to stay alone has to take its first arbiter on trust. The server checks that it answers.
    let stays_alone =
        voters(&set.seats).count() == 1 && wanted(&set.listed).filter(|it| it.votes && !it.arbiter).count() == 1;
    voters(seats).filter(|seat| set.is_healthy(seat) || seat.arbiter && stays_alone).count() >= majority(seats)
        && (commits(seats) || !commits(&set.seats))
}

/// Every seat must have the same horizons, each with an address of its own. A leaver is given no new address, so a
/// horizon that it cannot share waits until it has gone.
fn align_horizons(set: &Set, mut seats: Vec<MemberConfig>) -> Vec<MemberConfig> {
    let (stayers, leavers): (Vec<&MemberConfig>, Vec<&MemberConfig>) =
        seats.iter().partition(|seat| set.goal(seat).is_some());
    let is_free = |address: &String| stayers.iter().all(|seat| seat.horizons.values().all(|other| other != address));
    let names = stayers.iter().flat_map(|seat| seat.horizons.keys());
    let shared: BTreeSet<String> = names
        .filter(|name| leavers.iter().all(|seat| seat.horizons.get(*name).is_some_and(is_free)))
        .cloned()
        .collect();
    seats.iter_mut().for_each(|seat| seat.horizons.retain(|name, _| shared.contains(name)));
    seats
}

fn is_reached(set: &Set) -> bool {
    newcomers(set).next().is_none()
        && set.seats.iter().all(|seat| set.goal(seat).is_some_and(|goal| *seat == MemberConfig { id: seat.id, ..goal }))
}
