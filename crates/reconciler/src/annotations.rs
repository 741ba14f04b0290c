//! Holdfast's annotations and labels: those by which users steer a rollout, and those in which it keeps its progress.

use holdfast_runtime::findings::{Findings, nearest};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

const PREFIX: &str = "holdfast.dev/";
/// Annotation on the database: take no step.
pub const PAUSED: &str = "holdfast.dev/paused";
/// Annotation on the database, and on the pods that were made since it was set.
pub const RESTART: &str = "holdfast.dev/restart";
/// Annotation on the database: the name of its MaintenancePolicy.
pub const MAINTENANCE_POLICY: &str = "holdfast.dev/maintenance-policy";
/// Annotation on the database: a maintenance window is open until this time.
pub const MAINTAIN_UNTIL: &str = "holdfast.dev/maintain-until";
/// Annotation on claims that a MaintenancePolicy has grown: the size of the file system that was nearly full.
pub(crate) const GROWN_FROM: &str = "holdfast.dev/grown-from";
/// Annotation on a MongoDB database, set by the engine: where it has put things.
pub const FOOTPRINT: &str = "holdfast.dev/footprint";
/// Annotation on a MongoDB database in several clusters, set by the engine: when each one's turn to drain began.
pub const DRAIN_TURNS: &str = "holdfast.dev/drain-turns";
/// Label on pods: the pod revision.
pub const REVISION: &str = "holdfast.dev/revision";
/// Annotation on pods: the agent's image as we wrote it, whatever a webhook made of it.
pub const AGENT_IMAGE: &str = "holdfast.dev/agent-image";
/// Annotation on pods and claims, set by the engine: which servers can open the data.
pub const DATA_FORMAT: &str = "holdfast.dev/data-format";
/// Annotation on pods: the id of the manifest's restart on demand that was current when they, or their
/// servers, last started on the operator's word.
pub const OPERATION: &str = "holdfast.dev/operation";
/// Annotation on a StatefulSet, set by the engine: what it must know of the set whatever the manifest says by then.
pub const SHAPE: &str = "holdfast.dev/shape";
/// Annotation on pods: what was added to their resources because a quota demands it.
pub(crate) const QUOTA: &str = "holdfast.dev/added-for-quota";
/// Annotation on pods. Changing it makes the kubelet refresh the pod's mounted files.
pub(crate) const BUNDLE_POKE: &str = "holdfast.dev/bundle";
/// Annotation on a pod whose volume's node is gone: the pod's uid, so that no copy counts, and when that was first seen.
pub(crate) const STRANDED: &str = "holdfast.dev/stranded";
/// Annotation on the operator's Lease for rebuilds: the slots as JSON.
pub(crate) const REBUILDS: &str = "holdfast.dev/rebuilds";
/// Label on the claims of members that were scaled away.
pub const RETIRED: &str = "holdfast.dev/retired";
/// Annotation on claims and their templates: a digest of the template.
pub const CLAIM_TEMPLATE: &str = "holdfast.dev/claim-template";
/// Annotation on the StatefulSet: a `RolloutRecord` as JSON.
pub(crate) const ROLLOUT_RECORD: &str = "holdfast.dev/rollout";
/// Annotation on the StatefulSet: the last attempt to move a member off a shared node, until one has moved.
pub(crate) const MOVE: &str = "holdfast.dev/move";
/// Annotation on the StatefulSet, only while a revision is on trial: the last good pod template as JSON.
pub(crate) const LAST_GOOD: &str = "holdfast.dev/last-good-template";

pub(crate) fn annotation(meta: &ObjectMeta, key: &str) -> Option<String> {
    meta.annotations.as_ref()?.get(key).cloned()
}

pub(crate) fn label(meta: &ObjectMeta, key: &str) -> Option<String> {
    meta.labels.as_ref()?.get(key).cloned()
}

/// What `pause` and `restart` wrote on the database object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RolloutAnnotations {
    pub paused: bool,
    /// Every pod that does not carry this value restarts once. Removing the mark restarts nothing.
    pub restart: Option<String>,
}

impl RolloutAnnotations {
    const UNLESS: &str = " unless the agent is ";

    /// A new restart mark. With `spared_agent`, it leaves alone the pods that have that agent image.
    pub fn new_restart(now: Timestamp, spared_agent: Option<&str>) -> String {
        format!("{now:.3}{}", spared_agent.map(|image| format!("{}{image}", Self::UNLESS)).unwrap_or_default())
    }

    /// Of a pod with this agent, which was made under the restart mark `made_under`.
    pub fn want_restart(&self, agent_image: Option<&str>, made_under: Option<&str>) -> bool {
        let Some(mark) = &self.restart else { return false };
        let spared = mark.split_once(Self::UNLESS).is_some_and(|(_, image)| agent_image == Some(image));
        !spared && made_under != Some(mark)
    }
}

impl From<&ObjectMeta> for RolloutAnnotations {
    fn from(database: &ObjectMeta) -> Self {
        Self {
            paused: annotation(database, PAUSED).is_some_and(|value| value != "false"),
            restart: annotation(database, RESTART).filter(|value| !value.is_empty()),
        }
    }
}

pub const POLICY_ANNOTATION: &str = "holdfast.dev/backup-policy";
pub const PATH_ANNOTATION: &str = "holdfast.dev/backup-path";
pub const RESTORE_FROM_ANNOTATION: &str = "holdfast.dev/restore-from";
pub const RESTORE_TO_ANNOTATION: &str = "holdfast.dev/restore-to";
pub(crate) const BACKUP_ANNOTATIONS: [&str; 4] =
    [POLICY_ANNOTATION, PATH_ANNOTATION, RESTORE_FROM_ANNOTATION, RESTORE_TO_ANNOTATION];

const MAINTENANCE: [&str; 2] = [MAINTENANCE_POLICY, MAINTAIN_UNTIL];

pub fn is_about_backups(annotation: &str) -> bool {
    annotation.starts_with("holdfast.dev/backup") || annotation.starts_with("holdfast.dev/restore")
}

/// Lists those that the kind does not read: a misspelt pause would otherwise pass for one. `own` are the kind's alone.
///
/// A misspelling of any but the rollout's is refused, as it could mean no backups, or an empty database.
pub fn check_annotations(database: &ObjectMeta, own: &[&str], findings: &mut Findings) {
    crate::maintenance::check_annotations(database, findings);
    let known = [&[PAUSED, RESTART], own].concat();
    let is_read = |key: &str| {
        known.contains(&key)
            || MAINTENANCE.contains(&key)
            || is_about_backups(key)
            || [FOOTPRINT, DRAIN_TURNS].contains(&key)
    };
    let names =
        || known.iter().chain(&BACKUP_ANNOTATIONS).chain(&MAINTENANCE).filter_map(|key| key.strip_prefix(PREFIX));
    for key in names().map(|name| format!("{PREFIX}{name}")) {
        if label(database, &key).is_some() && annotation(database, &key).is_none() {
            findings.ignore(
                format!("metadata.labels[{key}]"),
                "is read only as an annotation; move it to metadata.annotations",
            );
        }
    }
    for key in database.annotations.iter().flatten().map(|(key, _)| key).filter(|key| !is_read(key)) {
        let Some((_, name)) = key.split_once('/').filter(|(domain, _)| domain.starts_with("holdfast")) else {
            continue;
        };
        match nearest(name, names()).map(|meant| format!("{PREFIX}{meant}")) {
            Some(meant) if [PAUSED, RESTART].contains(&&*meant) => {
                findings.ignore(field(key), format!("this kind has no such annotation; did you mean {meant}?"));
            }
            Some(meant) => findings.refuse(field(key), format!("unknown annotation; did you mean {meant}?")),
            None if key.starts_with(PREFIX) => {
                let known = [&known[..], &[MAINTENANCE_POLICY]].concat().join(" or ");
                findings.ignore(field(key), format!("this kind has no such annotation; use {known}"));
            }
            None => {}
        }
    }
}

/// How a finding names an annotation.
pub(crate) fn field(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}
