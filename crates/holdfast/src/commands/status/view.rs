//! What `status` has to say about one database. Its JSON form is a public interface.

use std::collections::BTreeMap;

use holdfast_protocol::aerospike::Usage;
use holdfast_protocol::postgres::{SlotStatus, Survey};
use holdfast_protocol::standby::SourceLag;
use holdfast_protocol::{Problem, Role};
use holdfast_reconciler::commands::Replication;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Serialize;

use crate::backups::BackupSummary;
use crate::engine::Engine;
use crate::member::{self, Member};
use crate::membership::Membership;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub version: Option<String>,
    pub phase: Option<String>,
    /// For a kind whose status has sections that each have a phase. `phase` is then the database's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Section>,
    /// For a database in several clusters: those that it could lose, one at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub survives_loss_of: Option<Vec<String>>,
    pub primary: Option<String>,
    #[serde(skip)]
    pub has_primary: bool,
    /// Each member holds a share of the records.
    #[serde(skip)]
    pub has_peers: bool,
    /// How many standbys each commit waits for.
    pub synchronous_standbys: Option<u32>,
    /// Of a standby cluster, whose primary accepts no writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceLag>,
    /// Where the WAL of a halted Postgres ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub final_position: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backups: Option<BackupSummary>,
    /// The PgBouncers in its namespace that name it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub poolers: Vec<String>,
    pub step: Option<Step>,
    pub members: Vec<MemberStatus>,
    /// The replication slots that users have made on a Postgres primary.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<SlotStatus>,
    /// Every recent change of primary, oldest first.
    pub failovers: Vec<Failover>,
    pub conditions: Vec<Condition>,
    /// What could not be found out.
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Section {
    pub name: &'static str,
    pub phase: Option<String>,
    pub message: Option<String>,
}

/// What the operator is doing or waiting for.
#[derive(Debug, Serialize)]
pub struct Step {
    pub reason: String,
    pub message: String,
    /// It needs a person.
    pub stalled: bool,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    pub name: String,
    /// `primary`, `standby`, `arbiter`, `peer`, `pooler`, `router`, `down`, `deposed`, `absent` or `unseen`.
    pub role: &'static str,
    pub ready: bool,
    /// The agent answered. Otherwise the role is the last that it reported.
    pub live: bool,
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub lag_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag_seconds: Option<u64>,
    pub timeline: Option<u32>,
    pub position: Option<u64>,
    pub volume_used_bytes: Option<u64>,
    pub volume_bytes: Option<u64>,
    /// Of Postgres: how much of the volume is WAL, and who blocks other sessions.
    #[serde(flatten)]
    pub survey: Option<Survey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migrating_partitions: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub namespaces: BTreeMap<String, Usage>,
    pub agent_version: Option<String>,
    pub waiting: Option<String>,
    pub activity: Option<Problem>,
    pub problem: Option<Problem>,
    pub pending_restart: Vec<String>,
    pub discarded_bytes: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Failover {
    pub time: String,
    pub from: String,
    pub to: String,
    pub cause: String,
}

impl Status {
    pub fn new(engine: Engine, object: &DynamicObject, conditions: Vec<Condition>, membership: &Membership) -> Self {
        let members = &membership.members;
        let status = &object.data["status"];
        let parts = membership.parts();
        let (primary, followed) = if parts.len() > 1 { (None, None) } else { primary_of(membership) };
        let present = parts.iter().flat_map(|part| {
            let (primary, _) = primary_of(part);
            part.members.iter().map(move |member| member_status(engine, member, primary))
        });
        let missing = |names: Vec<String>, role| {
            names.into_iter().map(move |name| MemberStatus { name, role, ..Default::default() })
        };
        let no_answer = |member: &Member| Some(format!("{} did not answer: {}", member.name, member.error.as_ref()?));
        // A pod that is not running has its reason in the table already.
        let member_errors = members.iter().filter(|member| member.waiting.is_none()).filter_map(no_answer);
        let text = |value: &serde_json::Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
        let section =
            |&name| Section { name, phase: text(&status[name]["phase"]), message: text(&status[name]["message"]) };
        let own = engine.profile().status_sections.first().map_or(status, |database| &status[database]);
        let is_multi_cluster = membership.sets.iter().any(|set| set.cluster.is_some());
        Self {
            kind: engine.resource().kind,
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            version: text(&object.data["spec"][engine.profile().version_field]),
            has_primary: engine.has_primary() && parts.len() < 2,
            has_peers: engine.profile().replication == Replication::Peers,
            phase: text(&own["phase"]),
            parts: engine.profile().status_sections.iter().map(section).collect(),
            survives_loss_of: is_multi_cluster
                .then(|| own["survivesLossOf"].as_array().into_iter().flatten().filter_map(text).collect()),
            primary: primary.map(|primary| primary.name.clone()).or(followed),
            synchronous_standbys: primary.filter(|_| !engine.is_replica_set()).map(|primary| primary.report.acks),
            source: members.iter().find_map(|member| member.live.as_ref()?.source.clone()),
            final_position: text(&status["finalPosition"]),
            backups: BackupSummary::new(object, &conditions, membership),
            poolers: status["poolers"].as_array().into_iter().flatten().filter_map(text).collect(),
            step: step(object, &conditions),
            members: present
                .chain(missing(membership.absent(), "absent"))
                .chain(missing(membership.unseen.clone(), "unseen"))
                .collect(),
            slots: primary.and_then(|primary| primary.live.as_ref()).map(|live| live.slots.clone()).unwrap_or_default(),
            failovers: failovers(&parts),
            conditions,
            errors: membership.cluster_errors().chain(member_errors).collect(),
        }
    }
}

/// Also returns the name of the one that the members follow: a primary in a cluster that cannot be read is known to them.
fn primary_of(membership: &Membership) -> (Option<&Member>, Option<String>) {
    let primary = member::primary(&membership.members);
    let followed = membership.members.iter().filter_map(|member| member.live.as_ref()).map(|live| &live.report);
    let followed = followed.filter(|report| primary.is_none_or(|primary| report.epoch > primary.report.epoch));
    let followed = followed.filter_map(|report| report.leader).map(|number| membership.name_of(number)).next();
    (primary.filter(|primary| followed.as_ref().is_none_or(|name| *name == primary.name)), followed)
}

fn step(object: &DynamicObject, conditions: &[Condition]) -> Option<Step> {
    if object.data["status"]["observedGeneration"].as_i64() != object.metadata.generation {
        let message = "the operator has not acted on the latest spec; if this lasts, check that it runs and that \
                       `kubectl describe` shows no event about another operator";
        return Some(Step { reason: "WaitingForOperator".into(), message: message.into(), stalled: false });
    }
    let holds = |kind: &str| conditions.iter().find(|condition| condition.type_ == kind && condition.status == "True");
    let condition = holds("Stalled").or_else(|| holds("Reconciling"))?;
    let stalled = condition.type_ == "Stalled";
    Some(Step { reason: condition.reason.clone(), message: condition.message.clone(), stalled })
}

fn member_status(engine: Engine, member: &Member, primary: Option<&Member>) -> MemberStatus {
    let is_primary = primary.is_some_and(|primary| primary.number == member.number);
    let live = member.live.as_ref();
    let volume = live.filter(|live| live.volume_bytes > 0);
    let (counts, node) = (live.and_then(|live| live.counts), live.and_then(|live| live.report.node.as_ref()));
    let report = member.report.clone();
    MemberStatus {
        name: member.name.clone(),
        role: match report.role {
            Role::Primary if is_primary => "primary",
            Role::Primary => "deposed",
            Role::Standby if !engine.has_primary() => "peer",
            Role::Standby => "standby",
            Role::Arbiter => "arbiter",
            Role::Pooler => "pooler",
            Role::Router => "router",
            Role::Down => "down",
        },
        ready: member.ready,
        live: live.is_some(),
        node: member.node.clone(),
        cluster: member.cluster.clone(),
        lag_bytes: primary.filter(|_| !is_primary && !engine.is_replica_set()).and_then(|primary| lag(member, primary)),
        lag_seconds: live.filter(|_| !is_primary).and_then(|live| live.lag_seconds),
        timeline: live.and_then(|live| live.timeline),
        position: live.and_then(|live| live.position),
        volume_used_bytes: volume.map(|live| live.volume_used_bytes),
        volume_bytes: volume.map(|live| live.volume_bytes),
        survey: live.and_then(|live| live.survey.clone()),
        records: counts.map(|counts| counts.records),
        // An older agent has only the rounded figure.
        migrating_partitions: counts.map(|counts| counts.migrating).or(node.map(|node| node.migrating.into())),
        namespaces: node.map(|node| node.namespaces.clone()).unwrap_or_default(),
        agent_version: Some(report.agent_version).filter(|version| !version.is_empty()),
        waiting: member.waiting.clone(),
        activity: report.activity,
        problem: report.problem,
        pending_restart: report.pending_restart,
        discarded_bytes: report.discarded_bytes,
    }
}

/// The primary measures the standbys that stream from it. For the others, compare WAL positions.
fn lag(standby: &Member, primary: &Member) -> Option<u64> {
    let measured = primary.live.as_ref()?.lag_bytes.get(&standby.name).copied();
    measured.or_else(|| {
        let ((timeline, end), (theirs, reached)) = primary.position().zip(standby.position())?;
        (timeline == theirs).then(|| end.saturating_sub(reached))
    })
}

fn failovers(parts: &[Membership]) -> Vec<Failover> {
    let mut all: Vec<_> = parts.iter().flat_map(failovers_of).collect();
    // Within one part the epochs are in order, whatever the clocks say.
    if parts.len() > 1 {
        all.sort_by(|one, other| one.time.cmp(&other.time));
    }
    all
}

fn failovers_of(membership: &Membership) -> Vec<Failover> {
    let handovers = membership.members.iter().flat_map(|member| &member.report.handovers);
    let by_epoch: BTreeMap<_, _> = handovers.map(|handover| ((handover.epoch, &handover.time), handover)).collect();
    let failovers = by_epoch.into_values().map(|handover| Failover {
        time: handover.time.clone(),
        from: membership.name_of(handover.from),
        to: membership.name_of(handover.to),
        cause: handover.cause.clone(),
    });
    failovers.collect()
}
