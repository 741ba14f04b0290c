//! The StatefulSet: how it is first made, and how each step edits it.

use std::collections::BTreeMap;

use holdfast_plan::rollout::Action;
use holdfast_protocol::layout::CONFIG_ANNOTATION;
use holdfast_runtime::{Result, digest};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::annotations;
use crate::observe::views::{ClaimView, RolloutRecord, SetView};
use crate::set_spec::{SetSpec, Target};
use crate::{MemberSet, Revision};

/// A target's templates, with our labels and annotations.
pub(crate) struct Rendered<'a> {
    spec: &'a SetSpec,
    target: &'a Target,
    template: PodTemplateSpec,
    claims: Vec<PersistentVolumeClaim>,
    pub digest: String,
}

impl<'a> Rendered<'a> {
    /// Absent for a set that has no target.
    pub fn of(spec: &'a SetSpec) -> Option<Self> {
        let target = spec.target.as_ref()?;
        let mut template = target.template.clone();
        let meta = template.metadata.get_or_insert_default();
        let labels = meta.labels.get_or_insert_default();
        labels.extend(spec.selector.clone());
        labels.insert(annotations::REVISION.into(), target.revision.pod.clone());
        let annotations = meta.annotations.get_or_insert_default();
        if spec.is_stateless() && target.revision.config.is_empty() {
            // One from the user's template would be read back as part of the pods' revision.
            annotations.remove(CONFIG_ANNOTATION);
        } else {
            annotations.insert(CONFIG_ANNOTATION.into(), target.revision.config.clone());
        }
        if spec.has_agent() {
            annotations.insert(annotations::AGENT_IMAGE.into(), spec.agent_image.clone());
            annotations.extend(spec.annotations.restart.clone().map(|value| (annotations::RESTART.into(), value)));
        }
        let mut claims = target.claims.clone();
        for claim in &mut claims {
            let stamp = digest(claim);
            claim.annotations_mut().insert(annotations::CLAIM_TEMPLATE.into(), stamp);
        }
        let digest = digest(&(&template, &target.labels, &target.annotations, &target.owner));
        Some(Self { spec, target, template, claims, digest })
    }

    pub fn claim_digests(&self) -> BTreeMap<String, String> {
        self.claim_templates().map(|claim| (claim.name, claim.template.unwrap_or_default())).collect()
    }

    /// With the size that a MaintenancePolicy has grown them to.
    pub fn claim_templates(&self) -> impl Iterator<Item = ClaimView> {
        self.claims.iter().map(|claim| self.spec.upkeep.raise(claim.into()))
    }

    /// The template that this claim of this member would be made from.
    pub fn template_of(&self, claim: &ClaimView, member: &str) -> Option<ClaimView> {
        self.claim_templates().find(|template| claim.name == format!("{}-{member}", template.name))
    }

    pub fn create(&self, replicas: u32, now: Timestamp) -> Result<StatefulSet> {
        let SetSpec { namespace, name, selector, .. } = self.spec;
        let mut set = StatefulSet {
            metadata: ObjectMeta { name: Some(name.clone()), namespace: Some(namespace.clone()), ..Default::default() },
            spec: Some(StatefulSetSpec {
                replicas: replicas.try_into().ok(),
                selector: LabelSelector { match_labels: Some(selector.clone()), ..Default::default() },
                service_name: Some(self.target.peer_service.clone()),
                // No pod waits for another to be Ready.
                pod_management_policy: Some("Parallel".into()),
                revision_history_limit: Some(2),
                volume_claim_templates: Some(self.claims.clone()),
                ..Default::default()
            }),
            status: None,
        };
        let mut record = RolloutRecord::default();
        self.install(&mut set, &mut record);
        with_record(set, record, now)
    }

    fn install(&self, set: &mut StatefulSet, record: &mut RolloutRecord) {
        let Target { labels, annotations, owner, .. } = self.target;
        let spec = set.spec.get_or_insert_default();
        spec.template = self.template.clone();
        // Only the planner restarts pods. A set that an earlier release left on RollingUpdate would act on this write.
        spec.update_strategy = Some(StatefulSetUpdateStrategy { type_: Some("OnDelete".into()), rolling_update: None });
        set.labels_mut().retain(|key, _| !record.keys.contains(key));
        set.labels_mut().extend(labels.iter().chain(&self.spec.selector).map(|(k, v)| (k.clone(), v.clone())));
        set.annotations_mut().retain(|key, _| !record.keys.contains(key));
        set.annotations_mut().extend(annotations.clone());
        set.owner_references_mut().retain(|other| owner.as_ref().is_none_or(|owner| other.kind != owner.kind));
        set.owner_references_mut().extend(owner.clone());
        let removable = labels.keys().chain(annotations.keys()).filter(|key| !self.spec.selector.contains_key(*key));
        record.keys = removable.cloned().collect();
        record.rendered.clone_from(&self.digest);
    }
}

/// The set after a step that concerns `ordinals`. Only a withdrawal works without a target.
pub(crate) fn edit(
    mut set: StatefulSet,
    action: &Action,
    ordinals: &[u32],
    rendered: Option<&Rendered>,
    now: Timestamp,
) -> Result<StatefulSet> {
    let mut record = SetView::from(&set).record;
    match (action, rendered) {
        (Action::Stage, Some(rendered)) => {
            let good = serde_json::to_string(&set.spec.get_or_insert_default().template)?;
            // The shape describes what runs. A revert must not be validated against a target that never ran.
            let shape = set.annotations().get(annotations::SHAPE).cloned();
            rendered.install(&mut set, &mut record);
            set.annotations_mut().extend(shape.map(|shape| (annotations::SHAPE.to_owned(), shape)));
            set.annotations_mut().entry(annotations::LAST_GOOD.into()).or_insert(good);
            record.trial = ordinals.first().copied();
        }
        (Action::Withdraw, _) => {
            let saved = saved_template(&set);
            set.annotations_mut().remove(annotations::LAST_GOOD);
            match saved {
                Some(good) => set.spec.get_or_insert_default().template = good,
                // Somebody removed it, so there is no good revision to return to.
                None => record.good = None,
            }
            (record.trial, record.rendered) = (None, String::new());
        }
        (Action::Accept(revision), Some(rendered)) => {
            if *revision == rendered.target.revision {
                rendered.install(&mut set, &mut record);
            }
            set.annotations_mut().remove(annotations::LAST_GOOD);
            record.reverted = !record.reverted && record.earlier.as_ref() == Some(revision);
            (record.earlier, record.trial) = (record.good.replace(revision.clone()), None);
        }
        (Action::Publish, Some(rendered)) => {
            record.good.take_if(|good| *good != rendered.target.revision);
            rendered.install(&mut set, &mut record);
        }
        (Action::Add, _) => set.spec.get_or_insert_default().replicas = ordinals.last().map(|&last| last as i32 + 1),
        (Action::Remove, _) => set.spec.get_or_insert_default().replicas = ordinals.first().map(|&first| first as i32),
        _ => {}
    }
    with_record(set, record, now)
}

/// A JSON patch that records a set's first good revision, if that is all that accepting it changes. It needs no live
/// read, as it fails unless the set still has the record that is cached.
pub(crate) fn first_acceptance(set: &MemberSet, revision: &Revision, now: Timestamp) -> Option<Value> {
    let (SetView { uid, record, .. }, rendered) = (set.children.set.as_deref()?, Rendered::of(&set.spec)?);
    let is_installed = *revision == rendered.target.revision && record.rendered == rendered.digest;
    if !is_installed || record.good.is_some() || record.trial.is_some() {
        return None;
    }
    let accepted = RolloutRecord { good: Some(revision.clone()), earlier: None, changed: now, ..record.clone() };
    let path = format!("/metadata/annotations/{}", annotations::ROLLOUT_RECORD.replace('/', "~1"));
    Some(json!([
        {"op": "test", "path": "/metadata/uid", "value": uid},
        {"op": "test", "path": path, "value": serde_json::to_string(record).ok()?},
        {"op": "replace", "path": path, "value": serde_json::to_string(&accepted).ok()?},
    ]))
}

/// What a pod that dies comes back on, once any trial is over.
pub fn last_good_template(set: &StatefulSet) -> Option<PodTemplateSpec> {
    saved_template(set).or_else(|| Some(set.spec.as_ref()?.template.clone()))
}

fn saved_template(set: &StatefulSet) -> Option<PodTemplateSpec> {
    serde_json::from_str(set.annotations().get(annotations::LAST_GOOD)?).ok()
}

fn with_record(mut set: StatefulSet, record: RolloutRecord, now: Timestamp) -> Result<StatefulSet> {
    let json = serde_json::to_string(&RolloutRecord { changed: now, ..record })?;
    set.annotations_mut().insert(annotations::ROLLOUT_RECORD.into(), json);
    Ok(set)
}
