//! Finds the primary, and the health of the members that replicate from it.

use std::sync::Arc;

use holdfast_plan::rollout::Health;
use holdfast_protocol::{Problem, Report, Role, reason};
use jiff::Timestamp;

use super::health::health;
use super::member::Member;
use super::views::PodView;
use crate::reason::Reason;

/// Sets each member's role and health. Returns the pod whose report describes the primary.
pub(super) fn assess(members: &mut [Member], now: Timestamp) -> Option<Arc<PodView>> {
    let claimant = claimant(members);
    let loss = claimant.as_deref().and_then(|claimant| reported_loss(claimant, members));
    let witness = claimant.clone().filter(|_| loss.is_none());
    let report = witness.as_deref().and_then(PodView::live_report);
    let reporter = members.iter().find(|member| member.pod.is_some() && member.pod == witness);
    let primary = (reporter.zip(report)).and_then(|(reporter, report)| {
        if report.role == Role::Primary { Some(reporter.number) } else { report.leader }
    });
    for member in members {
        member.primary = primary == Some(member.number);
        let streams = report.is_some_and(|report| report.streaming.contains(&member.number));
        if member.unseen {
            member.health = Some(if member.primary || streams { Health::Healthy } else { Health::Lost });
        }
        let Some(pod) = &member.pod else { continue };
        let follows = pod.live_report().is_some_and(|report| matches!(report.role, Role::Standby | Role::Arbiter));
        let (health, problem) = health(pod, member.pod == witness || follows && streams, now);
        member.health = Some(health);
        member.problem = problem.or(loss.clone().filter(|_| member.pod == claimant));
    }
    witness
}

/// The running primary of the newest epoch, or a ready standby that follows a primary in an unreachable cluster.
fn claimant(members: &[Member]) -> Option<Arc<PodView>> {
    let is_unreachable = |number: u32| members.iter().any(|member| member.unseen && member.number == number);
    let reports = members.iter().filter_map(|member| Some((member.pod.as_ref()?, member.report()?)));
    let informed = reports
        .filter(|(pod, report)| report.role == Role::Primary || pod.ready && report.leader.is_some_and(is_unreachable));
    informed.max_by_key(|(_, report)| report.epoch).map(|(pod, _)| pod.clone())
}

/// A primary whose node has died looks ready until Kubernetes notices, and its report stays as it was. Its standbys
/// know within seconds. One that is merely cut off is not believed, as a live primary soon stops listing it as streaming.
fn reported_loss(claimant: &PodView, members: &[Member]) -> Option<Problem> {
    let claim = claimant.live_report()?;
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
    (is_stale || is_outvoted)
        .then(|| Problem::new(Reason::Unreachable.as_str(), format!("{} cannot reach it", names.join(" and "))))
}
