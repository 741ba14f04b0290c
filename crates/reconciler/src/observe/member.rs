//! One ordinal of a StatefulSet, with its pod and its claims.

use std::sync::Arc;

use holdfast_plan::rollout::{Health, MemberId};
use holdfast_protocol::aerospike::Node;
use holdfast_protocol::{Action, Outcome, Problem, Report};
use jiff::Timestamp;

use super::views::{CRASH_LOOP, ClaimView, PodView, ordinal};
use crate::member_set::{Cluster, MemberSet};

/// Starts the ids of the rollout's own requests to agents. The time of the request follows.
pub(crate) const REQUEST_PREFIX: &str = "rollout-";

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub id: MemberId,
    /// Its number in reports and requests.
    pub number: u32,
    /// Its cluster does not answer, so its health is what the others say.
    pub unseen: bool,
    pub name: String,
    pub pod: Option<Arc<PodView>>,
    pub claims: Vec<Arc<ClaimView>>,
    pub primary: bool,
    /// It is down, and its peers may be healthy without it.
    pub ignored: bool,
    /// Absent when there is no pod.
    pub health: Option<Health>,
    /// What is wrong with it, in the words of the server or of Kubernetes.
    pub problem: Option<Problem>,
}

impl Member {
    /// The agent's report, unless it is left over from a container that has ended.
    pub fn report(&self) -> Option<&Report> {
        self.pod.as_ref()?.live_report()
    }

    pub fn is_healthy(&self) -> bool {
        self.health == Some(Health::Healthy)
    }

    /// What its server says of the cluster, while it answers.
    pub fn node(&self) -> Option<&Node> {
        self.report()?.node.as_ref()
    }

    /// A server has run on it, or on its volumes.
    pub fn may_hold_data(&self) -> bool {
        self.report().is_some_and(|report| report.epoch > 0 || report.node.is_some())
            || self.claims.iter().any(|claim| claim.data_format.is_some())
    }

    /// Its pod has got as far as running the agent.
    pub fn has_started(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.started || pod.running)
    }

    /// From the request for a new server until the cluster is stable again.
    pub(crate) fn is_amid_restart(&self) -> bool {
        !self.is_healthy() && self.pod.as_ref().is_some_and(|pod| pod.restart_request().is_some())
    }

    /// A request of ours counts until it is answered or too old, and for a short while after it has failed. Anybody
    /// else's counts only while the agent reports that it is running.
    pub(crate) fn is_switching_over(&self, now: Timestamp) -> bool {
        let Some(request) = self.pod.as_ref().and_then(|pod| pod.request.as_ref()) else { return false };
        let answer = self.report().and_then(|report| report.answer.as_ref()).filter(|answer| answer.id == request.id);
        let outcome = answer.map(|answer| answer.outcome);
        let asked = request.id.strip_prefix(REQUEST_PREFIX).and_then(|seconds| seconds.parse::<i64>().ok());
        let timeout = match outcome {
            Some(Outcome::Done) => return false,
            Some(Outcome::Failed) => 10,
            None => 90,
            Some(Outcome::Running) => 900,
        };
        matches!(request.action, Action::Switchover { .. } | Action::Promote | Action::Recover { .. })
            && asked.map_or(outcome == Some(Outcome::Running), |asked| now.as_second().saturating_sub(asked) < timeout)
    }
}

/// The set's members, with no role or health yet.
pub(super) fn members(set: &MemberSet) -> impl Iterator<Item = Member> {
    let MemberSet { spec, children, cluster } = set;
    (0..count(set)).map(move |ordinal| {
        let name = format!("{}-{ordinal}", spec.name);
        let suffix = format!("-{name}");
        let pod = children.pods.iter().find(|pod| pod.name == name).cloned();
        Member {
            id: spec.group.member(ordinal),
            number: spec.first_number + ordinal,
            unseen: matches!(cluster, Cluster::Unreachable { .. }),
            pod: if spec.is_stateless() { pod.map(without_exit_message) } else { pod },
            claims: children.claims.iter().filter(|claim| claim.name.ends_with(&suffix)).cloned().collect(),
            name,
            ..Member::default()
        }
    })
}

fn count(MemberSet { spec, children, cluster }: &MemberSet) -> u32 {
    match (cluster, &children.set) {
        // No other member reports on them, and a rollout does not wait for their cluster.
        (Cluster::Unreachable { .. }, _) if spec.is_stateless() => 0,
        (Cluster::Unreachable { members, .. }, _) => *members,
        (_, Some(stateful_set)) => stateful_set.replicas,
        // Up to the last ordinal that has a pod, or a claim with data that the others may need.
        (_, None) => {
            let pods = children.pods.iter().filter(|pod| pod.gone_by.is_none()).map(|pod| &pod.name);
            let has_data = |claim: &ClaimView| claim.bound && !claim.retired && !claim.deleting && !spec.is_stateless();
            let claims = children.claims.iter().filter(|claim| has_data(claim)).map(|claim| &claim.name);
            pods.chain(claims).filter_map(|name| ordinal(name, &spec.name)).max().map_or(0, |last| last + 1)
        }
    }
}

/// No agent filters what such a container writes as it exits, which may quote a connection string.
fn without_exit_message(mut pod: Arc<PodView>) -> Arc<PodView> {
    if pod.obstacle.as_ref().is_some_and(|obstacle| obstacle.reason == CRASH_LOOP) {
        let message = format!("it keeps failing; see kubectl logs {}", pod.name);
        Arc::make_mut(&mut pod).obstacle = Some(Problem::new(CRASH_LOOP, message));
    }
    pod
}
