//! How one member is doing.

use holdfast_plan::rollout::{Config, Health, Hindrance, Volume};
use holdfast_protocol::{Problem, Report, reason};
use jiff::{SignedDuration, Timestamp};

use super::live_report;
use crate::homes::Home;
use crate::views::UNSCHEDULABLE;
use crate::{Member, PodView};

/// A member that shows no error counts as failing once it has been unready for this long.
pub(super) const OVERDUE: SignedDuration = SignedDuration::from_mins(5);
/// How long Kubernetes may take to bind a claim, make a pod or finish stopping one.
pub(super) const GRACE: SignedDuration = SignedDuration::from_secs(30);

pub(super) fn health(pod: &PodView, in_service: bool, now: Timestamp) -> (Health, Option<Problem>) {
    if let Some(gone_by) = pod.gone_by {
        if now.duration_since(gone_by) <= GRACE {
            return (Health::Stopping, None);
        }
        let message = "its pod should have stopped by now; bring its node back, or delete the node if it is gone";
        return (Health::Lost, Some(Problem::new("PodNotStopping", message)));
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
        let busy = live_report(pod).is_some_and(|report| report.activity.is_some());
        let message = format!("it has been unready for over {OVERDUE:#}; see kubectl describe pod {}", pod.name);
        return (Health::Failing, (!busy).then(|| Problem::new("MemberUnready", message)));
    }
    (if pod.started { Health::Recovering } else { Health::Pending }, reported)
}

/// `report` is the primary's.
pub(super) fn volume(member: &Member, home: Option<&Home>, report: Option<&Report>, now: Timestamp) -> Volume {
    let streams = report.is_some_and(|report| report.streaming.contains(&member.number));
    let bypassed = report.is_some_and(|report| report.bypassed.contains(&member.number));
    // A primary that has yet to list its members says nothing of who streams either.
    let unlisted = report.is_some_and(|report| !report.members.contains(&member.number));
    match home {
        Some(Home::Gone { .. }) if bypassed => Volume::Missing(Hindrance::Forced),
        Some(Home::Gone { .. }) if unlisted => Volume::Missing(Hindrance::UnknownData),
        Some(Home::Gone { due: None, .. }) => Volume::Missing(Hindrance::TurnedOff),
        Some(Home::Gone { .. }) if streams => Volume::Missing(Hindrance::Alive),
        Some(Home::Gone { due: Some(due), .. }) if now <= *due => Volume::Missing(Hindrance::Grace),
        Some(Home::Gone { .. }) => Volume::Lost,
        Some(Home::Vanished) => Volume::Doomed,
        _ if member.claims.iter().any(|claim| claim.deleting) => Volume::Doomed,
        Some(Home::Cordoned { .. }) => Volume::Cordoned,
        None => Volume::Reachable,
    }
}

pub(super) fn config(pod: &PodView) -> Config {
    let Some(report) = live_report(pod) else { return Config::Loading };
    if report.config != pod.revision.config {
        let refused = report.problem.as_ref().is_some_and(|problem| problem.reason == reason::CONFIG_REFUSED);
        if refused { Config::Refused } else { Config::Loading }
    } else if report.pending_restart.is_empty() {
        Config::Loaded
    } else {
        Config::NeedsRestart
    }
}
