//! The StatefulSet: how it is first made, and how each step edits it.

use std::collections::BTreeMap;

use holdfast_plan::rollout::{Action, Claim};
use holdfast_protocol::layout::CONFIG_ANNOTATION;
use holdfast_runtime::{Result, digest};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::ResourceExt;

use crate::views::Ledger;
use crate::{ClaimView, Desired, SetView, Target, marks};

/// A target's templates, with our marks on them.
pub(crate) struct Rendered<'a> {
    desired: &'a Desired,
    target: &'a Target,
    template: PodTemplateSpec,
    claims: Vec<PersistentVolumeClaim>,
    pub digest: String,
}

impl<'a> Rendered<'a> {
    pub fn new(desired: &'a Desired, target: &'a Target) -> Self {
        let mut template = target.template.clone();
        let meta = template.metadata.get_or_insert_default();
        let labels = meta.labels.get_or_insert_default();
        labels.extend(desired.selector.clone());
        labels.insert(marks::REVISION.into(), target.revision.pod.clone());
        let annotations = meta.annotations.get_or_insert_default();
        annotations.insert(CONFIG_ANNOTATION.into(), target.revision.config.clone());
        annotations.insert(marks::AGENT_IMAGE.into(), desired.agent_image.clone());
        annotations.extend(desired.marks.restart.clone().map(|mark| (marks::RESTART.into(), mark)));
        let mut claims = target.claims.clone();
        for claim in &mut claims {
            let stamp = digest(claim);
            claim.annotations_mut().insert(marks::CLAIM_TEMPLATE.into(), stamp);
        }
        let digest = digest(&(&template, &target.labels, &target.annotations, &target.owner));
        Self { desired, target, template, claims, digest }
    }

    pub fn claim_digests(&self) -> BTreeMap<String, String> {
        self.claim_templates().map(|claim| (claim.name, claim.template.unwrap_or_default())).collect()
    }

    pub fn claim_templates(&self) -> impl Iterator<Item = ClaimView> {
        self.claims.iter().map(ClaimView::from)
    }

    /// The template that this claim of this member would be made from.
    pub fn template_of(&self, claim: &ClaimView, member: &str) -> Option<ClaimView> {
        self.claim_templates().find(|template| claim.name == format!("{}-{member}", template.name))
    }

    pub fn need(&self, claim: &ClaimView, member: &str) -> Claim {
        let Some(wanted) = self.template_of(claim, member).filter(|_| !claim.deleting) else { return Claim::Fine };
        if !claim.bound {
            // One that was made by hand has no stamp. One that is being restored has its old stamp, and data on the way.
            let is_blank = claim.template.is_some() && claim.data_format.is_none() && !claim.has_source;
            let misfit = is_blank && claim.template != wanted.template;
            if misfit { Claim::Misfit } else { Claim::Fine }
        } else if claim.capacity_bytes == 0 {
            // Promised a volume but not yet bound to it, so it cannot be resized.
            Claim::Fine
        } else if claim.requested_bytes < wanted.requested_bytes {
            Claim::Small
        } else if claim.capacity_bytes < wanted.requested_bytes {
            Claim::Growing
        } else {
            Claim::Fine
        }
    }

    pub fn create(&self, replicas: u32, now: Timestamp) -> Result<StatefulSet> {
        let Desired { namespace, name, selector, .. } = self.desired;
        let mut set = StatefulSet {
            metadata: ObjectMeta { name: Some(name.clone()), namespace: Some(namespace.clone()), ..Default::default() },
            spec: Some(StatefulSetSpec {
                replicas: replicas.try_into().ok(),
                selector: LabelSelector { match_labels: Some(selector.clone()), ..Default::default() },
                service_name: Some(self.target.peer_service.clone()),
                // With these two, only the planner decides which pod restarts.
                pod_management_policy: Some("Parallel".into()),
                update_strategy: Some(StatefulSetUpdateStrategy {
                    type_: Some("OnDelete".into()),
                    rolling_update: None,
                }),
                revision_history_limit: Some(2),
                volume_claim_templates: Some(self.claims.clone()),
                ..Default::default()
            }),
            status: None,
        };
        let mut ledger = Ledger::default();
        self.install(&mut set, &mut ledger);
        record(set, ledger, now)
    }

    fn install(&self, set: &mut StatefulSet, ledger: &mut Ledger) {
        let Target { labels, annotations, owner, .. } = self.target;
        set.spec.get_or_insert_default().template = self.template.clone();
        set.labels_mut().retain(|key, _| !ledger.keys.contains(key));
        set.labels_mut().extend(labels.iter().chain(&self.desired.selector).map(|(k, v)| (k.clone(), v.clone())));
        set.annotations_mut().retain(|key, _| !ledger.keys.contains(key));
        set.annotations_mut().extend(annotations.clone());
        set.owner_references_mut().retain(|other| owner.as_ref().is_none_or(|owner| other.kind != owner.kind));
        set.owner_references_mut().extend(owner.clone());
        let removable = labels.keys().chain(annotations.keys()).filter(|key| !self.desired.selector.contains_key(*key));
        ledger.keys = removable.cloned().collect();
        ledger.rendered.clone_from(&self.digest);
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
    let mut ledger = SetView::from(&set).ledger;
    match (action, rendered) {
        (Action::Stage, Some(rendered)) => {
            let good = serde_json::to_string(&set.spec.get_or_insert_default().template)?;
            // The shape tells what runs, so a revert must not be measured against a target that never did.
            let shape = set.annotations().get(marks::SHAPE).cloned();
            rendered.install(&mut set, &mut ledger);
            set.annotations_mut().extend(shape.map(|shape| (marks::SHAPE.to_owned(), shape)));
            set.annotations_mut().entry(marks::LAST_GOOD.into()).or_insert(good);
            ledger.trial = ordinals.first().copied();
        }
        (Action::Withdraw, _) => {
            let saved = set.annotations_mut().remove(marks::LAST_GOOD);
            match saved.and_then(|json| serde_json::from_str(&json).ok()) {
                Some(good) => set.spec.get_or_insert_default().template = good,
                // Somebody removed it, so there is no good revision to return to.
                None => ledger.good = None,
            }
            (ledger.trial, ledger.rendered) = (None, String::new());
        }
        (Action::Accept(revision), Some(rendered)) => {
            if *revision == rendered.target.revision {
                rendered.install(&mut set, &mut ledger);
            }
            set.annotations_mut().remove(marks::LAST_GOOD);
            (ledger.earlier, ledger.trial) = (ledger.good.replace(revision.clone()), None);
        }
        (Action::Publish, Some(rendered)) => rendered.install(&mut set, &mut ledger),
        (Action::Add, _) => set.spec.get_or_insert_default().replicas = ordinals.last().map(|&last| last as i32 + 1),
        (Action::Remove, _) => set.spec.get_or_insert_default().replicas = ordinals.first().map(|&first| first as i32),
        _ => {}
    }
    record(set, ledger, now)
}

fn record(mut set: StatefulSet, ledger: Ledger, now: Timestamp) -> Result<StatefulSet> {
    set.annotations_mut().insert(marks::LEDGER.into(), serde_json::to_string(&Ledger { changed: now, ..ledger })?);
    Ok(set)
}
