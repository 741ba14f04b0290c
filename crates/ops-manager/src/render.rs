//! The objects of the application and of the daemons. Pure.

pub mod files;
mod pod;
mod services;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use holdfast_mongodb::model::ResourceKind::ApplicationDatabase;
use holdfast_reconciler::annotations::SHAPE;
use holdfast_reconciler::{Identity, Images, Platform, Revision, SetView, Target};
use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key, digest};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use semver::Version;
use serde_json::{Value, json};

use self::files::Files;
pub use self::pod::DIRECTORIES;
use super::model::{HEAD_VOLUME, Installation, Placement, Pods, Role};
use crate::api::{API, MongoDbOpsManager};

/// For what belongs to the resource as a whole.
pub fn identity(object: &MongoDbOpsManager) -> Identity {
    let key = Key::of(&object.metadata);
    let selector = labels([(ENGINE_LABEL, API), (DATABASE_LABEL, key.name())]);
    Identity {
        stem: key.name().into(),
        sets: Vec::new(),
        owner: Some(object.as_owner()),
        labels: selector.clone().into_iter().chain(labels([(ApplicationDatabase.owner_label(), key.name())])).collect(),
        selector,
        inherited: Identity::inheritable(&object.metadata),
        volumes: &[],
        key,
    }
}

/// Templates that have the images of all three parts.
pub fn pod_templates(resource: &ObjectMeta, model: &Installation, images: &Images) -> Vec<PodTemplateSpec> {
    let mut templates = holdfast_mongodb::replica_set::pod_templates(resource, &model.database, images);
    for role in [Role::Application, Role::Daemon] {
        let sets = model.placements.iter().map(|placement| placement.pods(role)).filter(|pods| pods.replicas > 0);
        templates.extend(sets.map(|pods| pod::with_images(role, &pods.workload, &model.version, images)));
    }
    templates
}

fn labels<const N: usize>(entries: [(&str, &str); N]) -> BTreeMap<String, String> {
    entries.map(|(key, value)| (key.into(), value.into())).into()
}

/// One StatefulSet and what goes with it, by name. It needs no valid spec.
#[derive(Clone, Debug)]
pub struct SetLayout {
    pub role: Role,
    /// Its stem is the StatefulSet's name.
    pub identity: Identity,
    pub service: String,
}

/// A set's StatefulSet, and the Secret that its pods mount.
pub struct Rendered {
    pub target: Target,
    pub secret: Value,
}

/// What a set is rendered from.
#[derive(Clone, Copy)]
pub struct SetInputs<'a> {
    pub installation: &'a Installation,
    pub placement: &'a Placement,
    pub version: &'a Version,
    pub files: &'a Files,
    pub images: &'a Images,
    /// Where Ops Manager says that it is, if not at its Service.
    pub central_url: Option<&'a str>,
    /// The StatefulSet as it is.
    pub live: Option<&'a SetView>,
}

impl SetLayout {
    /// `index` is the member cluster's. Only in the resource's own cluster can it own the objects.
    pub fn new(resource: &Identity, role: Role, index: Option<u32>, is_own: bool) -> Self {
        let stem = index.map_or(resource.stem.clone(), |index| resource.suffixed(&index.to_string()));
        let (set, service) = match role {
            Role::Application => (stem, resource.suffixed("svc")),
            Role::Daemon => (format!("{stem}-backup-daemon"), format!("{stem}-backup-daemon-svc")),
        };
        let selector =
            labels([("app", &service), ("controller", "mongodb-enterprise-operator"), ("pod-anti-affinity", &set)]);
        let identity = Identity {
            sets: vec![set.clone()],
            stem: set,
            owner: resource.owner.clone().filter(|_| is_own),
            labels: resource.labels.clone().into_iter().chain(selector.clone()).collect(),
            selector,
            volumes: &[HEAD_VOLUME],
            ..resource.clone()
        };
        Self { role, identity, service }
    }

    pub fn name(&self) -> &str {
        self.identity.name()
    }

    /// The Secret with every file that the pods mount. Copies under their own names would overwrite the originals
    /// where two clusters' names lead to one cluster.
    pub fn secret(&self) -> String {
        self.identity.suffixed("files")
    }

    pub fn has_service(&self, name: &str) -> bool {
        name == self.service || name == self.external_service()
    }

    fn external_service(&self) -> String {
        format!("{}-ext", self.service)
    }

    pub fn host(&self, ordinal: u32, domain: &str) -> String {
        format!("{}-{ordinal}.{}.{}.svc.{domain}", self.name(), self.service, self.identity.key.namespace())
    }

    pub fn render(&self, inputs: &SetInputs<'_>) -> Rendered {
        let Pods { replicas, workload, .. } = inputs.placement.pods(self.role);
        let files = inputs.files.of(self.role);
        let template = pod::template(self, inputs, &files);
        let pod = self.revision(inputs, &files);
        let mut claims = workload.claims.clone();
        for claim in &mut claims {
            let retained = self.identity.kept("");
            claim.labels_mut().extend(retained.labels.unwrap_or_default());
            claim.annotations_mut().extend(retained.annotations.unwrap_or_default());
        }
        let mut metadata = self.metadata(self.name(), &workload.labels, &workload.annotations);
        metadata
            .annotations
            .get_or_insert_default()
            .insert(SHAPE.into(), inputs.central_url.unwrap_or_default().into());
        let target = Target {
            replicas: *replicas,
            revision: Revision { pod, config: String::new() },
            template,
            claims,
            peer_service: self.service.clone(),
            labels: metadata.labels.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default(),
            owner: self.identity.owner.clone(),
        };
        let data: BTreeMap<_, _> = files.iter().map(|file| (file.key(), &file.content)).collect();
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": self.identity.owned(&self.secret()), "data": data});
        Rendered { target, secret }
    }

    /// The first release left `opsManagerURL` out of the pods. A set that it made keeps its revision until the URL or
    /// anything else is edited, so that an upgrade restarts nothing. The set's shape records the URL for that.
    fn revision(&self, inputs: &SetInputs<'_>, files: &[files::File]) -> String {
        let images = &Images { platform: Platform::default(), ..inputs.images.clone() };
        let with_url = |central_url| {
            let template = pod::template(self, &SetInputs { images, central_url, ..*inputs }, files);
            digest(&(&template, files.iter().map(files::File::restart_trigger).collect::<Vec<_>>()))
        };
        let has_same_url = |set: &&SetView| set.shape.is_none() || set.shape.as_deref() == inputs.central_url;
        let unedited = inputs.live.filter(|_| inputs.central_url.is_some()).filter(has_same_url);
        let kept = unedited.map(|set| &set.template.pod).filter(|revision| **revision == with_url(None));
        kept.cloned().unwrap_or_else(|| with_url(inputs.central_url))
    }

    /// A lone pod has none. Pods that are not ready never hold up a drain, as they keep no data that others lack.
    pub fn budget(&self, replicas: u32) -> Option<Value> {
        (replicas > 1).then(|| {
            json!({
                "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": self.identity.owned(self.name()),
                "spec": {
                    "maxUnavailable": 1,
                    "unhealthyPodEvictionPolicy": "AlwaysAllow",
                    "selector": {"matchLabels": self.identity.selector},
                },
            })
        })
    }

    fn metadata(
        &self,
        name: &str,
        labels: &BTreeMap<String, String>,
        annotations: &BTreeMap<String, String>,
    ) -> ObjectMeta {
        let mut metadata = self.identity.owned(name);
        metadata.labels = Some(self.identity.labels_with(labels));
        metadata.annotations.get_or_insert_default().extend(annotations.clone());
        metadata
    }
}
