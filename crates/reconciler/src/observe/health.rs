//! The state of one member's pod, volume and configuration.

use holdfast_plan::rollout::{Config, Health, RebuildBlocker, Volume};
use holdfast_protocol::{Problem, Report, reason};
use jiff::{SignedDuration, Timestamp};

use super::member::Member;
use super::nodes::dead_node_remedy;
use super::views::{PodView, UNSCHEDULABLE};
use crate::reason::Reason;
use crate::volumes::location::VolumeLocation;

/// A member that shows no error counts as failing once it has been unready for this long.
pub(super) const OVERDUE: SignedDuration = SignedDuration::from_mins(5);
/// How long Kubernetes may take to bind a claim, make a pod or finish stopping one.
pub(super) const GRACE: SignedDuration = SignedDuration::from_secs(30);

/// `in_service` says that the primary, or the other peers, count on it.
pub(super) fn health(pod: &PodView, in_service: bool, now: Timestamp) -> (Health, Option<Problem>) {
    if let Some(gone_by) = pod.gone_by {
        if now.duration_since(gone_by) <= GRACE {
            return (Health::Stopping, None);
        }
        let message = format!("its pod should have stopped by now; {}", dead_node_remedy(pod.node.as_deref()));
        return (Health::Lost, Some(Problem::new(Reason::PodNotStopping.as_str(), message)));
    }
    // These two are about the database as a whole, and no reason to replace the member that reports them.
    let own = |problem: &&Problem| ![reason::FAILOVER_BLOCKED, reason::COMMITS_BLOCKED].contains(&&*problem.reason);
    let reported = pod.report.as_ref().and_then(|report| report.problem.as_ref()).filter(own).cloned();
    if pod.ready && in_service {
        return (Health::Healthy, reported);
    }
    let unready_for = now.duration_since(pod.since);
    let obstacle = pod.obstacle.clone().filter(|obstacle| obstacle.reason != UNSCHEDULABLE || unready_for > GRACE);
    if let Some(problem) = reported.clone().or(obstacle).filter(|_| !pod.ready) {
        return (Health::Failing, Some(problem));
    }
    if !pod.ready && unready_for > OVERDUE {
        // A long copy is nobody's fault. It still counts as failing, so that a corrected manifest can reach it.
        let busy = pod.live_report().is_some_and(|report| report.activity.is_some());
        let message = format!("it has been unready for over {OVERDUE:#}; see kubectl describe pod {}", pod.name);
        return (Health::Failing, (!busy).then(|| Problem::new(Reason::MemberUnready.as_str(), message)));
    }
    (if pod.started { Health::Recovering } else { Health::Pending }, reported)
}

/// With no agent to report progress, a slow start looks like a hang, so being overdue is not shown as a problem.
pub(super) fn assess_stateless(members: &mut [Member], now: Timestamp) {
    for member in members {
        let Some(pod) = &member.pod else { continue };
        let (health, problem) = health(pod, true, now);
        member.health = Some(health);
        member.problem = problem.filter(|problem| problem.reason != Reason::MemberUnready.as_str());
    }
}

/// `report` is the primary's.
pub(super) fn volume(
    member: &Member,
    location: Option<&VolumeLocation>,
    report: Option<&Report>,
    now: Timestamp,
) -> Volume {
    let streams = report.is_some_and(|report| report.streaming.contains(&member.number));
    let bypassed = report.is_some_and(|report| report.bypassed.contains(&member.number));
    // A primary that has yet to list its members says nothing of who streams either.
    let unlisted = report.is_some_and(|report| !report.members.contains(&member.number));
    match location {
        Some(VolumeLocation::Gone { .. }) if bypassed => Volume::Missing(RebuildBlocker::Forced),
        Some(VolumeLocation::Gone { .. }) if unlisted => Volume::Missing(RebuildBlocker::UnknownData),
        Some(VolumeLocation::Gone { due: None, .. }) => Volume::Missing(RebuildBlocker::TurnedOff),
        Some(VolumeLocation::Gone { .. }) if streams => Volume::Missing(RebuildBlocker::Alive),
        Some(VolumeLocation::Gone { due: Some(due), .. }) if now <= *due => Volume::Missing(RebuildBlocker::Grace),
        Some(VolumeLocation::Gone { .. }) => Volume::Lost,
        Some(VolumeLocation::Vanished) => Volume::Doomed,
        _ if member.claims.iter().any(|claim| claim.deleting) => Volume::Doomed,
        Some(VolumeLocation::Cordoned { .. }) => Volume::Cordoned,
        None => Volume::Reachable,
    }
}

pub(super) fn config(pod: &PodView) -> Config {
    let Some(report) = pod.live_report() else { return Config::Loading };
    if report.config != pod.revision.config {
        let refused = report.problem.as_ref().is_some_and(|problem| problem.reason == reason::CONFIG_REFUSED);
        if refused { Config::Refused } else { Config::Loading }
    } else if report.pending_restart.is_empty() {
        Config::Loaded
    } else {
        Config::NeedsRestart
    }
}
