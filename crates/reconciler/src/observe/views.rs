//! Pods, StatefulSets and claims, trimmed to what a rollout needs. Caches hold these.

use std::collections::BTreeMap;

use holdfast_plan::rollout::Revision;
use holdfast_protocol::layout::{
    AGENT_IN_POD, BASE_BACKUP_ANNOTATION, CONFIG_ANNOTATION, REPORT_ANNOTATION, REQUEST_ANNOTATION,
};
use holdfast_protocol::{Action, Problem, Report, Request};
use holdfast_runtime::quantity::bytes;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ContainerStatus, Node, PersistentVolumeClaim, Pod, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::annotations::{self, RolloutAnnotations, annotation, label};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodView {
    pub name: String,
    pub uid: String,
    pub node: Option<String>,
    pub ip: Option<String>,
    pub host_ip: Option<String>,
    pub service_account: String,
    /// It asks the scheduler to keep it from other pods where there is room, as members do by default.
    pub prefers_apart: bool,
    pub created: Timestamp,
    /// The revision that the pod was made from, with the configuration that is now assigned to it.
    pub revision: Revision,
    pub ready: bool,
    /// When the pod was made, or its readiness last changed.
    pub since: Timestamp,
    /// When a pod that is being deleted should be gone.
    pub gone_by: Option<Timestamp>,
    /// The agent's container is running, so its report is not a leftover.
    pub running: bool,
    /// The agent's container is ready, whatever the others are.
    pub agent_ready: bool,
    /// The agent's container has run at some time.
    pub started: bool,
    /// Some container has run, so the pod has its volumes and its network.
    pub sandboxed: bool,
    /// Why Kubernetes cannot run the pod.
    pub obstacle: Option<Problem>,
    pub report: Option<Report>,
    pub request: Option<Request>,
    /// The id of the base backup that it has been ordered to take.
    pub copy: Option<String>,
    pub agent_image: Option<String>,
    pub data_format: Option<String>,
    pub restart: Option<String>,
    pub operation: Option<String>,
    /// When the node with its volume was first seen to be gone.
    pub stranded_since: Option<Timestamp>,
    pub(crate) poke: Option<String>,
}

pub(crate) const UNSCHEDULABLE: &str = "Unschedulable";
pub(super) const CRASH_LOOP: &str = "CrashLoopBackOff";

impl PodView {
    /// The agent's report, unless it is left over from a container that has ended.
    pub(crate) fn live_report(&self) -> Option<&Report> {
        self.report.as_ref().filter(|_| self.running)
    }

    /// It was asked to restart its server, and the new one has yet to answer.
    pub(super) fn is_restarting(&self) -> bool {
        let answered = self.live_report().and_then(|report| report.answer.as_ref()).map(|answer| &answer.id);
        self.restart_request().is_some_and(|id| answered != Some(id))
    }

    pub(super) fn restart_request(&self) -> Option<&String> {
        self.request.as_ref().filter(|it| matches!(it.action, Action::RestartServer { .. })).map(|it| &it.id)
    }

    pub fn is_due_for_restart(&self, annotations: &RolloutAnnotations) -> bool {
        annotations.want_restart(self.agent_image.as_deref(), self.restart.as_deref())
    }
}

impl From<&Pod> for PodView {
    fn from(pod: &Pod) -> Self {
        let meta = &pod.metadata;
        let condition = |kind: &str| -> Option<&PodCondition> {
            pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
        };
        let statuses = || {
            let lists =
                pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
            lists.flatten().flatten()
        };
        // By its command, because a webhook may put a sidecar first.
        let agent = (pod.spec.iter().flat_map(|spec| &spec.containers))
            .find(|container| container.command.iter().flatten().next().is_some_and(|path| path == AGENT_IN_POD))
            .and_then(|container| statuses().find(|status| status.name == container.name));
        let state = agent.and_then(|status| status.state.as_ref());
        let unschedulable = condition("PodScheduled")
            .filter(|scheduled| scheduled.reason.as_deref() == Some(UNSCHEDULABLE))
            .map(|scheduled| Problem::new(UNSCHEDULABLE, scheduled.message.clone().unwrap_or_default()));
        let apart = pod.spec.as_ref().and_then(|spec| spec.affinity.as_ref()?.pod_anti_affinity.as_ref());
        let preferences = apart.and_then(|apart| apart.preferred_during_scheduling_ignored_during_execution.as_ref());
        let ready = condition("Ready");
        let since = ready.and_then(|ready| ready.last_transition_time.as_ref()).or(meta.creation_timestamp.as_ref());
        Self {
            name: meta.name.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
            ip: pod.status.as_ref().and_then(|status| status.pod_ip.clone()),
            host_ip: pod.status.as_ref().and_then(|status| status.host_ip.clone()),
            created: meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            service_account: pod.spec.as_ref().and_then(|spec| spec.service_account_name.clone()).unwrap_or_default(),
            prefers_apart: preferences.is_some_and(|terms| !terms.is_empty()),
            revision: revision_of(meta),
            ready: ready.is_some_and(|ready| ready.status == "True"),
            since: since.map(|time| time.0).unwrap_or_default(),
            gone_by: meta.deletion_timestamp.as_ref().map(|time| time.0),
            running: state.is_some_and(|state| state.running.is_some()),
            agent_ready: agent.is_some_and(|status| status.ready),
            started: state.is_some_and(|state| state.waiting.is_none())
                || agent.is_some_and(|status| status.restart_count > 0),
            sandboxed: statuses().any(|status| status.container_id.is_some()),
            obstacle: unschedulable.or_else(|| statuses().find_map(obstacle)),
            report: json_annotation(meta, REPORT_ANNOTATION),
            request: json_annotation(meta, REQUEST_ANNOTATION),
            copy: annotation(meta, BASE_BACKUP_ANNOTATION),
            agent_image: annotation(meta, annotations::AGENT_IMAGE),
            data_format: annotation(meta, annotations::DATA_FORMAT),
            restart: annotation(meta, annotations::RESTART),
            operation: annotation(meta, annotations::OPERATION),
            stranded_since: annotation(meta, annotations::STRANDED)
                .and_then(|mark| mark.strip_prefix(meta.uid.as_deref()?)?.trim().parse().ok()),
            poke: annotation(meta, annotations::BUNDLE_POKE),
        }
    }
}

/// A container that cannot start, or one that keeps dying: also in the moments when it runs between two deaths.
fn obstacle(container: &ContainerStatus) -> Option<Problem> {
    let name = &container.name;
    let waiting = container.state.as_ref()?.waiting.as_ref().filter(|waiting| {
        !matches!(waiting.reason.as_deref(), None | Some("ContainerCreating" | "PodInitializing" | CRASH_LOOP))
    });
    if let Some(waiting) = waiting {
        let message = waiting.message.as_deref().unwrap_or("it cannot start");
        return Some(Problem::new(waiting.reason.as_deref()?, format!("container {name}: {message}")));
    }
    let ended = container.state.as_ref()?.terminated.as_ref().or(container.last_state.as_ref()?.terminated.as_ref())?;
    let between_runs = container.state.as_ref()?.running.is_none();
    let quick = ended.started_at.as_ref().zip(ended.finished_at.as_ref());
    let quick = quick.is_none_or(|(start, end)| end.0.duration_since(start.0).as_secs() < 60);
    (!container.ready && container.restart_count > 0 && ended.exit_code != 0 && (between_runs || quick)).then(|| {
        let words = ended.message.as_deref().or(ended.reason.as_deref()).unwrap_or_default().trim();
        Problem::new(CRASH_LOOP, format!("container {name} exited with code {}: {words}", ended.exit_code))
    })
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SetView {
    pub name: String,
    pub shape: Option<String>,
    pub uid: String,
    pub(crate) owner_uids: Vec<String>,
    pub replicas: u32,
    pub deleting: bool,
    /// The agent that the next pod will get.
    pub agent_image: Option<String>,
    /// What its template has only because a quota demands it.
    pub(crate) added_for_quota: Option<String>,
    /// The StatefulSet controller has seen this version, so the next pod is made from this template.
    pub(crate) synced: bool,
    pub template: Revision,
    pub(crate) record: RolloutRecord,
    pub(crate) last_move: Option<MoveAttempt>,
    /// The digest of each claim template, by name.
    pub claims: BTreeMap<String, String>,
    pub claim_bytes: BTreeMap<String, u64>,
}

impl SetView {
    /// One of its members has been healthy.
    pub fn is_proved(&self) -> bool {
        self.record.good.is_some()
    }
}

/// An attempt to move a member off a node that it shares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveAttempt {
    /// The uid of the pod that is evicted.
    pub(crate) pod: String,
    /// A digest of the nodes that might take it.
    pub(crate) nodes: String,
    /// The fewest pairs of members that have shared a node before an attempt. Fewer than that is a success.
    pub(crate) pairs: usize,
    pub(crate) earlier_failures: u32,
    pub(crate) time: Timestamp,
}

/// What a StatefulSet records about its template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RolloutRecord {
    /// The last revision that a member has proved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good: Option<Revision>,
    /// The good revision before that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Revision>,
    /// The good revision came back after another had been accepted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reverted: bool,
    /// The member for which the template holds a revision that is not yet proved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<u32>,
    /// A digest of what was rendered. The template itself cannot be compared, as defaults and webhooks change it.
    pub rendered: String,
    /// The set's labels and annotations that came from the target, and go when it drops them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    pub changed: Timestamp,
}

impl From<&StatefulSet> for SetView {
    fn from(set: &StatefulSet) -> Self {
        let spec = set.spec.as_ref();
        let claims = || spec.into_iter().flat_map(|spec| &spec.volume_claim_templates).flatten().map(ClaimView::from);
        Self {
            name: set.metadata.name.clone().unwrap_or_default(),
            shape: annotation(&set.metadata, annotations::SHAPE),
            uid: set.metadata.uid.clone().unwrap_or_default(),
            owner_uids: set.metadata.owner_references.iter().flatten().map(|owner| owner.uid.clone()).collect(),
            replicas: spec.and_then(|spec| spec.replicas?.try_into().ok()).unwrap_or_default(),
            deleting: set.metadata.deletion_timestamp.is_some(),
            agent_image: spec.and_then(|spec| annotation(spec.template.metadata.as_ref()?, annotations::AGENT_IMAGE)),
            added_for_quota: spec.and_then(|spec| annotation(spec.template.metadata.as_ref()?, annotations::QUOTA)),
            synced: set.status.as_ref().is_some_and(|status| status.observed_generation >= set.metadata.generation),
            template: spec.and_then(|spec| spec.template.metadata.as_ref()).map(revision_of).unwrap_or_default(),
            record: json_annotation(&set.metadata, annotations::ROLLOUT_RECORD).unwrap_or_default(),
            last_move: json_annotation(&set.metadata, annotations::MOVE),
            claims: claims().map(|claim| (claim.name, claim.template.unwrap_or_default())).collect(),
            claim_bytes: claims().map(|claim| (claim.name, claim.requested_bytes)).collect(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClaimView {
    pub name: String,
    pub uid: String,
    /// As written, such as `10Gi`.
    pub requested: String,
    pub requested_bytes: u64,
    pub capacity_bytes: u64,
    /// It has a volume, or has been promised one.
    pub bound: bool,
    pub volume: Option<String>,
    pub deleting: bool,
    pub retired: bool,
    pub data_format: Option<String>,
    /// A MaintenancePolicy has grown it, when its file system had this size.
    pub(crate) grown_from: Option<u64>,
    /// It is to be filled from a snapshot, a backup or another claim.
    pub(crate) has_source: bool,
    /// What the storage driver says about a resize.
    pub resize_note: Option<String>,
    pub(crate) template: Option<String>,
}

impl From<&PersistentVolumeClaim> for ClaimView {
    fn from(claim: &PersistentVolumeClaim) -> Self {
        let (meta, spec, status) = (&claim.metadata, claim.spec.as_ref(), claim.status.as_ref());
        let requested = spec.and_then(|spec| spec.resources.as_ref()?.requests.as_ref()?.get("storage"));
        let capacity = status.and_then(|status| status.capacity.as_ref()?.get("storage"));
        let conditions = status.into_iter().flat_map(|status| &status.conditions).flatten();
        let volume = spec.and_then(|spec| spec.volume_name.clone()).filter(|volume| !volume.is_empty());
        Self {
            name: meta.name.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            requested: requested.map(|size| size.0.clone()).unwrap_or_default(),
            requested_bytes: requested.and_then(|size| bytes(&size.0)).unwrap_or_default(),
            capacity_bytes: capacity.and_then(|size| bytes(&size.0)).unwrap_or_default(),
            bound: volume.is_some(),
            volume,
            deleting: meta.deletion_timestamp.is_some(),
            retired: label(meta, annotations::RETIRED).is_some(),
            data_format: annotation(meta, annotations::DATA_FORMAT),
            grown_from: annotation(meta, annotations::GROWN_FROM).and_then(|bytes| bytes.parse().ok()),
            has_source: spec.is_some_and(|spec| spec.data_source.is_some() || spec.data_source_ref.is_some()),
            resize_note: conditions.filter(|c| c.type_.contains("Resiz")).find_map(|c| c.message.clone()),
            template: annotation(meta, annotations::CLAIM_TEMPLATE),
        }
    }
}

/// Whether a node is about to be drained: cordoned by hand, or tainted by an autoscaler.
pub fn is_cordoned(node: &Node) -> bool {
    const TAINTS: [&str; 3] = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"];
    node.spec.as_ref().is_some_and(|spec| {
        spec.unschedulable == Some(true) || spec.taints.iter().flatten().any(|taint| TAINTS.contains(&&*taint.key))
    })
}

/// The ordinal in the name of a member's pod or claim. Anybody can choose such a name, so huge ordinals do not count.
pub(crate) fn ordinal(name: &str, set: &str) -> Option<u32> {
    let (stem, ordinal) = name.rsplit_once('-')?;
    ordinal.parse::<u8>().ok().filter(|_| stem.ends_with(set)).map(u32::from)
}

fn revision_of(meta: &ObjectMeta) -> Revision {
    Revision {
        pod: label(meta, annotations::REVISION).unwrap_or_default(),
        config: annotation(meta, CONFIG_ANNOTATION).unwrap_or_default(),
    }
}

fn json_annotation<T: DeserializeOwned>(meta: &ObjectMeta, key: &str) -> Option<T> {
    serde_json::from_str(meta.annotations.as_ref()?.get(key)?).ok()
}
