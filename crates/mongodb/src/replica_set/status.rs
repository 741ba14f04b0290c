//! What the status says of a replica set, beyond its rollout.

use holdfast_protocol::Sensitive;
use holdfast_protocol::backup::Backups;
use holdfast_protocol::mongodb::{Bundle, Name, reason::CHANGE_REFUSED};
use holdfast_protocol::reason::FAILOVER_BLOCKED;
use holdfast_reconciler::status::{Summary, condition};
use holdfast_reconciler::{Issue, Member, MemberSet, Observed, Reason, unmanaged_claims};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::set::SetState;
use super::state::State;
use super::{feature_version, tls};
use crate::indexes::ClusterIndexes;
use crate::model::{ReplicaSet, ResourceKind, Series};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Failed,
}

impl Phase {
    /// With what is awaited, or what is wrong.
    pub fn of(summary: &Summary) -> (Self, String) {
        let unready = summary.conditions.iter().find(|it| it.type_ == condition::READY && it.status != "True");
        match (summary.holds(condition::STALLED), summary.holds(condition::RECONCILING).or(unready)) {
            (Some(stall), _) => (Self::Failed, stall.message.clone()),
            (None, Some(wait)) => (Self::Pending, wait.message.clone()),
            (None, None) => (Self::Running, String::new()),
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::Running => "Running",
            Self::Failed => "Failed",
        }
    }
}

/// What rendering found out about a replica set.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// A bundle and a replication group were rendered.
    pub published: bool,
    /// Every cluster that has members, or is to get some, answers.
    pub all_clusters_reached: bool,
    /// A healthy primary serves, whatever else is under way.
    pub serving: bool,
    /// The replica set has existed, so its volumes may hold data.
    pub bootstrapped: bool,
    /// `host:port` of each wanted member that holds data.
    pub hosts: Vec<String>,
    /// Present once every member accepts TLS: the CAs of their certificates, as PEM.
    pub ca: Option<String>,
    /// The first user's.
    pub password: Option<Sensitive>,
    pub feature_version: Option<Series>,
    /// How many data-bearing members each cluster has. The resource's own has no name.
    pub members: Vec<(Option<String>, u32)>,
    pub arbiters: u32,
    /// The clusters whose loss would leave a primary.
    pub survives_loss_of: Vec<String>,
    /// As in the bundle.
    pub backups: Option<Backups>,
    /// As in a member's report.
    pub restored: Option<String>,
    /// With the clusters that are new to the manifest.
    pub indexes: ClusterIndexes,
    /// One for each of the manifest's users.
    pub users: Vec<UserState>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UserState {
    /// The primary has it as the manifest says.
    Applied,
    /// The primary has not acted on the latest bundle.
    Unknown,
    Amiss(Issue),
}

impl UserState {
    /// `issue` is what is wrong with its Secrets.
    pub(super) fn of(user: &Name, issue: Option<Issue>, digest: &str, observed: &Observed) -> Self {
        let report = observed.primary().and_then(Member::report).filter(|report| report.bundle == digest);
        let mut refusals = report.into_iter().flat_map(|report| &report.mongodb).flat_map(|own| &own.refused_users);
        let refusal =
            refusals.find(|(name, _)| name == user).map(|(_, words)| Issue::new(Reason::ChangeRefused, words));
        match issue.or(refusal) {
            Some(issue) => Self::Amiss(issue),
            None if report.is_some() => Self::Applied,
            None => Self::Unknown,
        }
    }
}

impl Facts {
    /// Those that need no bundle.
    pub(super) fn of_members(state: &State, observed: &Observed) -> Self {
        let count = |set: &SetState| observed.of(set.layout.group).count() as u32;
        let (arbiters, others): (Vec<_>, Vec<_>) = state.sets.iter().partition(|set| set.layout.arbiters);
        let members = others.into_iter().map(|set| (set.layout.cluster.clone(), count(set)));
        Self {
            all_clusters_reached: state.all_clusters_reached,
            serving: observed.primary().is_some_and(Member::is_healthy),
            feature_version: feature_version::held(&state.sets).first().copied(),
            members: members.filter(|(_, count)| *count > 0).collect(),
            arbiters: arbiters.into_iter().map(count).sum(),
            restored: observed.members.iter().filter_map(Member::report).find_map(|report| report.restored.clone()),
            indexes: state.indexes.clone(),
            ..Self::default()
        }
    }
}

/// `member_sets` has one for each of the `active` sets.
pub fn warnings(
    model: &ReplicaSet,
    sets: &[SetState],
    active: &[&SetState],
    member_sets: &[MemberSet],
    observed: &Observed,
) -> Vec<Issue> {
    let is_healthy = observed.members.iter().all(Member::is_healthy);
    let lag = feature_version::lag(model, &feature_version::held(sets)).filter(|_| is_healthy);
    let claims =
        active.iter().zip(member_sets).find_map(|(it, set)| unmanaged_claims(&it.identity, &set.spec, observed));
    lag.into_iter().chain(claims).collect()
}

/// An outage that does not end by itself.
pub fn emergency(kind: ResourceKind, resource: &str, bundle: &Bundle, observed: &Observed) -> Option<Issue> {
    if !bundle.founded || observed.primary().is_some_and(Member::is_healthy) {
        return None;
    }
    let resource =
        if kind.cluster_role().is_some() { format!("{resource} --part {}", bundle.set) } else { resource.into() };
    let mut problems = observed.members.iter().filter_map(|member| Some((member, member.report()?.problem.as_ref()?)));
    if let Some((member, problem)) = problems.find(|(_, problem)| problem.reason == FAILOVER_BLOCKED) {
        let remedy =
            format!("bring the others back or, if they are gone for good, run: kubectl holdfast recover {resource}");
        let cause = problem.message.split(';').next().unwrap_or_default();
        return Some(Issue::new(Reason::MajorityLost, format!("{}: {cause}; {remedy}", member.name)));
    }
    let is_empty = |member: &Member| {
        member.report().is_some_and(|report| report.epoch == 0)
            && member.claims.iter().all(|claim| feature_version::format_of(claim).is_none())
    };
    let message = format!(
        "the replica set has existed, but every member's volume is new; restore a volume, or start an empty set with: \
         kubectl holdfast promote {resource} --to {} --accept-data-loss",
        observed.members.first()?.name
    );
    observed.members.iter().all(is_empty).then(|| Issue::new(Reason::DataLost, message))
}

/// What remains to be done once every member is healthy and has the bundle.
pub fn unfinished(model: &ReplicaSet, bundle: &Bundle, observed: &Observed) -> Option<Issue> {
    let problem = observed.primary().and_then(Member::report).and_then(|report| report.problem.as_ref());
    if let Some(problem) = problem.filter(|problem| problem.reason == CHANGE_REFUSED) {
        return Some(Issue::new(Reason::ChangeRefused, &problem.message));
    }
    let (reason, message) = match &bundle.feature_version {
        Some(goal) => (Reason::SettingFeatureVersion, format!("waiting for featureCompatibilityVersion to be {goal}")),
        None if bundle.keys.len() > 1 => {
            (Reason::RotatingKeyfile, "waiting for every member to have the new key".into())
        }
        None if model.tls.as_ref().is_some_and(|it| tls::goal(it) != bundle.tls_mode) => {
            (Reason::EnablingTls, "waiting for every member to reach the next TLS mode".into())
        }
        None if !bundle.founded && model.is_durable() => {
            (Reason::WaitingForPrimary, "waiting for the set to be recorded".into())
        }
        None => return None,
    };
    Some(Issue::waiting(reason, message))
}
