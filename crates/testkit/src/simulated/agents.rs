//! What a database's agents would report. Their memory is their last reports, so this is a pure function.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdfast_protocol::layout::{CONFIG_ANNOTATION, REPORT_ANNOTATION, REQUEST_ANNOTATION};
use holdfast_protocol::{Action, Answer, Bundle, Outcome, Problem, Report, Request, Role};
use holdfast_protocol::{aerospike, mongodb, postgres, reason};
use holdfast_runtime::{ENGINE_LABEL, digest};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ailment {
    /// The operator sees work in progress, and looks again every few seconds.
    NeverCatchesUp,
    /// The operator calls the database stalled.
    Crashes,
}

#[derive(Debug, PartialEq)]
pub struct Member {
    pub name: String,
    pub uid: String,
    pub container: String,
    pub is_ending: bool,
    pub is_ready: bool,
    pub report: Option<Report>,
    engine: String,
    ordinal: u32,
    config: String,
    request: Option<Request>,
}

pub struct MemberState {
    pub report: Report,
    pub is_ready: bool,
    pub label: Option<(&'static str, &'static str)>,
}

impl From<&Pod> for Member {
    fn from(pod: &Pod) -> Self {
        let annotation = |key: &str| pod.annotations().get(key).cloned().unwrap_or_default();
        let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
        Self {
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
            container: pod.spec.as_ref().map(|spec| spec.containers[0].name.clone()).unwrap_or_default(),
            is_ending: pod.metadata.deletion_timestamp.is_some(),
            is_ready: conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
            report: serde_json::from_str(&annotation(REPORT_ANNOTATION)).ok(),
            engine: pod.labels().get(ENGINE_LABEL).cloned().unwrap_or_default(),
            ordinal: pod.name_any().rsplit('-').next().and_then(|it| it.parse().ok()).unwrap_or_default(),
            config: annotation(CONFIG_ANNOTATION),
            request: serde_json::from_str(&annotation(REQUEST_ANNOTATION)).ok(),
        }
    }
}

impl Member {
    /// It has done all that was asked of it.
    fn healthy_report(&self, bundle: &str) -> Report {
        let answer = |request: &Request| Answer { id: request.id.clone(), outcome: Outcome::Done, message: "".into() };
        Report {
            role: Role::Standby,
            bundle: bundle.into(),
            config: self.config.clone(),
            answer: self.request.as_ref().map(answer),
            capabilities: if self.engine == postgres::ENGINE { postgres::CAPABILITIES.into() } else { Vec::new() },
            ..Report::default()
        }
    }

    fn failing(&self, bundle: &str, ailment: Ailment) -> MemberState {
        let report = match ailment {
            Ailment::NeverCatchesUp => Report {
                activity: Some(Problem::new("CatchingUp", "it is replaying its log")),
                ..self.healthy_report(bundle)
            },
            Ailment::Crashes => Report {
                role: Role::Down,
                problem: Some(Problem::new(reason::SERVER_FAILED, "the server ended with a segmentation fault")),
                ..self.healthy_report(bundle)
            },
        };
        MemberState { report, is_ready: false, label: None }
    }
}

type MemberStates<'a> = Vec<(&'a Member, MemberState)>;

/// In the order in which they are to be published.
pub fn states<'a>(
    bundle: &[u8],
    members: &'a [Arc<Member>],
    ailment: Option<Ailment>,
) -> serde_json::Result<MemberStates<'a>> {
    let mut healthy: Vec<_> = members.iter().map(Arc::as_ref).collect();
    let failing = ailment.and_then(|ailment| Some((healthy.pop()?, ailment)));
    let Some(engine) = healthy.first().map(|member| member.engine.as_str()) else { return Ok(Vec::new()) };
    let (digest, mut states) = match engine {
        postgres::ENGINE => {
            let bundle: Bundle<postgres::Config> = serde_json::from_slice(bundle)?;
            let labels = [postgres::ROLE_LABEL, postgres::PRIMARY, postgres::STANDBY];
            let states = replicas(&healthy, &bundle.digest, &(0..bundle.replicas).collect(), labels, None);
            (bundle.digest, states)
        }
        aerospike::ENGINE => {
            let bundle: aerospike::Bundle = serde_json::from_slice(bundle)?;
            let states = peers(&healthy, &bundle);
            (bundle.digest, states)
        }
        _ => {
            let bundle: mongodb::Bundle = serde_json::from_slice(bundle)?;
            let wanted = bundle.members.iter().filter(|it| it.wanted).map(|it| it.number).collect();
            let labels = [mongodb::ROLE_LABEL, mongodb::PRIMARY, mongodb::SECONDARY];
            let states = replicas(&healthy, &bundle.digest, &wanted, labels, Some("8.0"));
            (bundle.digest, states)
        }
    };
    states.extend(failing.map(|(member, ailment)| (member, member.failing(&digest, ailment))));
    Ok(states)
}

fn replicas<'a>(
    members: &[&'a Member],
    digest: &str,
    wanted: &BTreeSet<u32>,
    [label, leading, following]: [&'static str; 3],
    data_format: Option<&str>,
) -> MemberStates<'a> {
    let (primary, epoch) = elect(members);
    let present = members.iter().map(|member| member.ordinal).filter(|it| wanted.contains(it) && *it != primary);
    let state = |member: &Member| {
        let mut report = Report { epoch, data_format: data_format.map(String::from), ..member.healthy_report(digest) };
        if member.ordinal == primary {
            (report.role, report.members, report.streaming) =
                (Role::Primary, wanted.clone(), present.clone().collect());
        }
        let role = if member.ordinal == primary { leading } else { following };
        MemberState { report, is_ready: true, label: Some((label, role)) }
    };
    let mut states: Vec<_> = members.iter().map(|member| (*member, state(member))).collect();
    // A switchover is answered only once the successor serves.
    states.sort_by_key(|(member, _)| member.ordinal != primary);
    states
}

/// The primary's ordinal, and its epoch.
fn elect(members: &[&Member]) -> (u32, u64) {
    let reports = || members.iter().filter_map(|member| Some((member, member.report.as_ref()?)));
    let epoch = reports().map(|(_, report)| report.epoch).max().unwrap_or_default();
    let Some((primary, report)) = reports().find(|(_, it)| it.role == Role::Primary && it.epoch == epoch) else {
        return (members[0].ordinal, epoch + 1);
    };
    let is_open = |request: &&Request| report.answer.as_ref().is_none_or(|answer| answer.id != request.id);
    match primary.request.as_ref().filter(is_open).map(|request| &request.action) {
        Some(Action::Switchover { to: Some(to) }) => (*to, epoch + 1),
        _ => (primary.ordinal, epoch),
    }
}

fn peers<'a>(members: &[&'a Member], bundle: &aerospike::Bundle) -> MemberStates<'a> {
    let is_listed = |member: &&Member| bundle.members.iter().any(|listed| listed.pod == member.name);
    let nodes: Vec<_> = members.iter().copied().filter(is_listed).collect();
    let key = digest(&nodes.iter().map(|node| &node.uid).collect::<Vec<_>>());
    let state = |member: &Member| {
        let node = aerospike::Node {
            build: "8.1.2.0".into(),
            key: key.clone(),
            size: nodes.len() as u32,
            holds_data: true,
            stable: nodes.len() == bundle.members.len(),
            coordinator: member.name == nodes[0].name,
            ..aerospike::Node::default()
        };
        let is_ready = node.stable;
        let capabilities = vec![holdfast_protocol::Capability::SafeScaleIn];
        let report = Report { node: Some(node), capabilities, ..member.healthy_report(&bundle.digest) };
        MemberState { report, is_ready, label: None }
    };
    // The agent of a pod that is not listed runs, and starts no server.
    let waiting = || MemberState { report: Report::default(), is_ready: false, label: None };
    members.iter().map(|member| (*member, if is_listed(member) { state(member) } else { waiting() })).collect()
}
