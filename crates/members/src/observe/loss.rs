//! A primary whose node has died still looks ready until Kubernetes notices, and its report stays as it was. Its
//! standbys know better within seconds.

use holdfast_protocol::{Problem, Report, reason};

use super::live_report;
use crate::{Member, PodView};

/// Says who has lost the primary that `claimant` speaks for, if they are to be believed. One that is cut off by itself
/// is not: a live primary soon stops listing it as streaming.
pub(super) fn witnessed(claimant: &PodView, members: &[Member]) -> Option<Problem> {
    let claim = live_report(claimant)?;
    let has_lost = |report: &Report| {
        // Agents of the first release say only this, and later.
        let is_blocked = report.problem.as_ref().is_some_and(|problem| problem.reason == reason::FAILOVER_BLOCKED);
        report.epoch >= claim.epoch && (report.primary_lost || is_blocked)
    };
    let others = members.iter().filter(|member| member.name != claimant.name);
    let witnesses: Vec<_> = others.filter(|member| member.report().is_some_and(has_lost)).collect();
    let is_stale = witnesses.iter().any(|witness| claim.streaming.contains(&witness.number));
    // Members that are new, or have no vote, could all be cut off from a primary that serves.
    let has_vote = |it: &Member| claim.members.contains(&it.number) && it.report().is_some_and(|it| !it.passive);
    let is_outvoted = witnesses.iter().filter(|witness| has_vote(witness)).count() * 2 > claim.members.len();
    let names: Vec<_> = witnesses.iter().map(|witness| witness.name.as_str()).collect();
    (is_stale || is_outvoted).then(|| Problem::new("Unreachable", format!("{} cannot reach it", names.join(" and "))))
}
