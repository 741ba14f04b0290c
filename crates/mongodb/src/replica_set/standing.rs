//! What the status says of a replica set, beyond its rollout.

use holdfast_members::status::{Summary, condition};
use holdfast_members::{Member, Observed, Refusal};
use holdfast_protocol::mongodb::{Bundle, reason::CHANGE_REFUSED};
use holdfast_protocol::reason::FAILOVER_BLOCKED;

use super::{features, tls};
use crate::model::ReplicaSet;

pub const RUNNING: &str = "Running";
pub const PENDING: &str = "Pending";
pub const FAILED: &str = "Failed";

/// The original's phase, and its message.
pub fn phase(summary: &Summary) -> (&'static str, String) {
    let unready = summary.conditions.iter().find(|it| it.type_ == condition::READY && it.status != "True");
    match (summary.holds(condition::STALLED), summary.holds(condition::RECONCILING).or(unready)) {
        (Some(stall), _) => (FAILED, stall.message.clone()),
        (None, Some(wait)) => (PENDING, wait.message.clone()),
        (None, None) => (RUNNING, String::new()),
    }
}

/// An outage that does not end by itself.
pub fn emergency(resource: &str, bundle: &Bundle, observed: &Observed) -> Option<Refusal> {
    if !bundle.founded || observed.primary().is_some_and(Member::is_healthy) {
        return None;
    }
    let mut problems = observed.members.iter().filter_map(|member| Some((member, member.report()?.problem.as_ref()?)));
    if let Some((member, problem)) = problems.find(|(_, problem)| problem.reason == FAILOVER_BLOCKED) {
        let remedy =
            format!("bring the others back or, if they are gone for good, run: kubectl holdfast recover {resource}");
        let said = problem.message.split(';').next().unwrap_or_default();
        return Some(Refusal::new("MajorityLost", format!("{}: {said}; {remedy}", member.name)));
    }
    let is_empty = |member: &Member| {
        member.report().is_some_and(|report| report.epoch == 0)
            && member.claims.iter().all(|claim| features::format_of(claim).is_none())
    };
    let message = format!(
        "the replica set has existed, but every member's volume is new; restore a volume, or start an empty set with: \
         kubectl holdfast promote {resource} --to {} --accept-data-loss",
        observed.members.first()?.name
    );
    observed.members.iter().all(is_empty).then(|| Refusal::new("DataLost", message))
}

/// What remains to be done once every member is healthy and has the bundle.
pub fn unfinished(wanted: &ReplicaSet, bundle: &Bundle, observed: &Observed) -> Option<Refusal> {
    let problem = observed.primary().and_then(Member::report).and_then(|report| report.problem.as_ref());
    if let Some(problem) = problem.filter(|problem| problem.reason == CHANGE_REFUSED) {
        return Some(Refusal::new(CHANGE_REFUSED, &problem.message));
    }
    let (reason, message) = match &bundle.feature_version {
        Some(goal) => ("SettingFeatureVersion", format!("waiting for featureCompatibilityVersion to be {goal}")),
        None if bundle.keys.len() > 1 => ("RotatingKeyfile", "waiting for every member to have the new key".into()),
        None if wanted.tls.as_ref().is_some_and(|it| tls::goal(it) != bundle.tls_mode) => {
            ("EnablingTls", "waiting for every member to reach the next TLS mode".into())
        }
        None if !bundle.founded && wanted.is_durable() => {
            ("WaitingForPrimary", "waiting for the set to be recorded".into())
        }
        None => return None,
    };
    Some(Refusal::waiting(reason, message))
}

impl ReplicaSet {
    /// The data is on claims, and not on volumes that die with their pods.
    pub fn is_durable(&self) -> bool {
        let mut claims = self.placements.iter().flat_map(|placement| &placement.workload.claims);
        claims.any(|claim| matches!(claim.metadata.name.as_deref(), Some("data" | "data-volume")))
    }
}
