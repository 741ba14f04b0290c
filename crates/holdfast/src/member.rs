//! One member of a database, as the plugin sees it.

use anyhow::{Context, Result};
use holdfast_protocol::layout::REPORT_ANNOTATION;
use holdfast_protocol::{LiveStatus, Report, Role};
use holdfast_reconciler::commands::SetInfo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};

use crate::live_status;
use crate::output::describe;

const HOW_TO_REACH: &str = "If their nodes are up, get the right to port-forward to pods, or let the API server \
                                reach the pods' port 56790; see docs/reference/network-flows.md";

#[derive(Clone, Debug, Default)]
pub struct Member {
    /// The pod's name.
    pub name: String,
    /// Its name in reports and requests.
    pub number: u32,
    /// Absent for the cluster that holds the database object.
    pub cluster: Option<String>,
    /// In a database of several replication groups: the one that it belongs to.
    pub part: Option<String>,
    pub uid: String,
    pub node: Option<String>,
    pub ready: bool,
    pub terminating: bool,
    /// Why the pod does not run, in Kubernetes' words.
    pub waiting: Option<String>,
    /// The agent's own answer if it gave one, else its last annotation.
    pub report: Report,
    pub live: Option<LiveStatus>,
    /// Why the agent gave no answer.
    pub error: Option<String>,
}

impl Member {
    pub fn from_pod(pod: &Pod, set: &SetInfo) -> Option<Self> {
        let name = pod.name_any();
        let ordinal = name.strip_prefix(&set.name)?.strip_prefix('-')?.parse().ok()?;
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let terminating = pod.metadata.deletion_timestamp.is_some();
        Some(Self {
            number: set.first_number.checked_add(ordinal)?,
            cluster: set.cluster.clone(),
            part: set.part.clone(),
            name,
            uid: pod.uid()?,
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
            // A pod stays Ready for a while after its deletion.
            ready: !terminating && conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
            terminating,
            waiting: waiting(pod),
            report: report_of(pod),
            live: None,
            error: None,
        })
    }

    pub async fn ask(&mut self, client: &Client, namespace: &str) {
        match live_status::read(client, namespace, &self.name).await {
            Ok(live) => {
                self.report = live.report.clone();
                self.live = Some(live);
            }
            Err(error) => self.error = Some(describe(&error)),
        }
    }

    /// The end of its WAL or oplog: the timeline, then the offset.
    pub fn position(&self) -> Option<(u32, u64)> {
        let live = self.live.as_ref()?;
        Some((live.timeline.unwrap_or_default(), live.position?))
    }
}

pub fn report_of(pod: &Pod) -> Report {
    pod.annotations().get(REPORT_ANNOTATION).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn waiting(pod: &Pod) -> Option<String> {
    if pod.metadata.deletion_timestamp.is_some() {
        return Some("Terminating".into());
    }
    let status = pod.status.as_ref()?;
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let waits = containers.filter_map(|container| container.state.as_ref()?.waiting.as_ref());
    let unscheduled =
        status.conditions.iter().flatten().filter(|it| it.type_ == "PodScheduled" && it.status == "False");
    match unscheduled.map(|it| (&it.reason, &it.message)).chain(waits.map(|it| (&it.reason, &it.message))).next() {
        Some((reason, message)) => Some(reason.iter().chain(message).cloned().collect::<Vec<_>>().join(": ")),
        None => status.phase.clone().filter(|phase| phase != "Running"),
    }
}

/// The member that claims to be the primary in the newest epoch. Only its `live` status proves that it still is.
pub fn primary(members: &[Member]) -> Option<&Member> {
    members.iter().filter(|member| member.report.role == Role::Primary).max_by_key(|member| member.report.epoch)
}

/// Why no member is known to hold data, if silence may be the only reason. Nobody should then be told to start afresh.
pub fn unasked(members: &[Member]) -> Option<String> {
    let silent = members.iter().filter(|member| member.live.is_none() && member.waiting.is_none());
    let causes = silent.map(|member| format!("{} ({})", member.name, member.error.as_deref().unwrap_or("not asked")));
    let causes = causes.collect::<Vec<_>>().join(", ");
    (!causes.is_empty()).then(|| format!("these may hold data, and do not answer: {causes}. {HOW_TO_REACH}"))
}

/// The member with this pod name or number.
pub fn named<'a>(members: &'a [Member], name: &str) -> Result<&'a Member> {
    members.iter().find(|member| member.name == name || name.parse() == Ok(member.number)).with_context(|| {
        let names: Vec<&str> = members.iter().map(|member| member.name.as_str()).collect();
        format!("there is no member {name:?}; the database's pods are [{}]", names.join(", "))
    })
}

#[cfg(test)]
impl Member {
    /// A member of the database `pg` whose agent answers, on the first timeline.
    pub fn example(number: u32, role: Role, position: Option<u64>) -> Self {
        let report = Report { role, epoch: 1, ..Report::default() };
        let live = LiveStatus { report: report.clone(), position, timeline: Some(1), ..LiveStatus::default() };
        Self { name: format!("pg-{number}"), number, ready: true, report, live: Some(live), ..Self::default() }
    }

    pub fn unresponsive(self) -> Self {
        Self { live: None, ready: false, error: Some("no answer within 4 s".into()), ..self }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_terminating_pod_is_not_ready() {
        for (deleted, ready) in [(None, true), (Some("2026-01-01T00:00:00Z"), false)] {
            let metadata = json!({"name": "pg-1", "uid": "u", "deletionTimestamp": deleted});
            let pod = json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
            let set = SetInfo { name: "pg".into(), ..SetInfo::default() };
            let member = Member::from_pod(&serde_json::from_value(pod).unwrap(), &set).unwrap();
            assert_eq!((member.ready, member.terminating), (ready, !ready));
        }
    }
}
