//! The kinds of workload, and what is kept of each object.

use std::fmt;
use std::sync::Arc;

use holdfast_runtime::{Deadline, ENGINE_LABEL, Key, Result};
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::Value;

use crate::api::Requirement;
use crate::change::Version;
use crate::selector::{Labels, Selector};

pub(crate) const PREFIX: &str = "pdboperator.io/";
pub(crate) const CLASS: &str = "pdboperator.io/availability-class";
pub(crate) const FUNCTION: &str = "pdboperator.io/workload-function";
pub(crate) const NAME: &str = "pdboperator.io/workload-name";
pub(crate) const WINDOW: &str = "pdboperator.io/maintenance-window";
pub(crate) const REASON: &str = "pdboperator.io/override-reason";
pub(crate) const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
/// Stands for the value of a label that differs between a workload's pods. No real value equals it.
pub(crate) const VARIES: &str = "*";
const OLD_FINALIZER: &str = "pdboperator.io/pdb-cleanup";
/// The labels by which the pods of Jobs and DaemonSets can be told.
const FOREIGN_PODS: [&str; 2] = ["batch.kubernetes.io/job-name", "pod-template-generation"];

#[derive(Debug, PartialEq)]
pub struct Kind {
    pub resource: ApiResource,
    /// JSON pointers into an object.
    replicas: String,
    selector: Option<String>,
    /// A label that its controller puts on every pod.
    pod_label: Option<&'static str>,
}

#[derive(Debug, PartialEq)]
pub struct Workload {
    pub kind: Arc<Kind>,
    pub key: Key,
    pub replicas: u32,
    pub(crate) uid: Box<str>,
    pub(crate) labels: Labels,
    /// Those that are not empty. Only ours keep their value.
    pub(crate) annotations: Labels,
    /// Its own selector, narrowed to pods of its kind.
    pub(crate) selector: Option<Selector>,
    /// Its pods' labels, as far as the object tells.
    pub(crate) pods: Labels,
    /// Some of its pods may still have the labels of an earlier template.
    pub(crate) is_rolling: bool,
    pub(crate) first_ordinal: u32,
    pub(crate) parent: Option<Box<OwnerReference>>,
    /// The second in which it was made.
    pub(crate) created: i64,
    pub(crate) terminating: bool,
    /// While it has PDB Operator's finalizer: the others, and the version that they belong to.
    pub(crate) old_finalizer: Option<(Vec<String>, Version)>,
}

impl Kind {
    pub fn built_in() -> Vec<Arc<Self>> {
        [
            (ApiResource::erase::<Deployment>(&()), "pod-template-hash"),
            (ApiResource::erase::<StatefulSet>(&()), POD_NAME),
        ]
        .map(|(resource, label)| Self {
            resource,
            replicas: "/spec/replicas".into(),
            selector: None,
            pod_label: Some(label),
        })
        .map(Arc::new)
        .into()
    }

    /// The kind that a CRD defines, if it is namespaced and has a scale subresource.
    pub fn defined_by(crd: &CustomResourceDefinition) -> Option<Arc<Self>> {
        let spec = Some(&crd.spec).filter(|spec| spec.scope == "Namespaced")?;
        let served = spec.versions.iter().filter(|version| version.served);
        let scalable = served.filter_map(|version| Some((version, version.subresources.as_ref()?.scale.as_ref()?)));
        let (version, scale) = scalable.max_by_key(|(version, _)| version.storage)?;
        let kind = GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind);
        Some(Arc::new(Self {
            resource: ApiResource::from_gvk_with_plural(&kind, &spec.names.plural),
            replicas: scale.spec_replicas_path.replace('.', "/"),
            selector: scale.label_selector_path.as_ref().map(|path| path.replace('.', "/")),
            pod_label: None,
        }))
    }

    /// The built-in kinds and those of the named CRDs, and why any of the latter is left out.
    pub async fn discover(client: &Client, names: &[String]) -> Result<(Vec<Arc<Self>>, Vec<String>)> {
        let (mut kinds, mut problems) = (Self::built_in(), Vec::new());
        for name in names {
            match Api::<CustomResourceDefinition>::all(client.clone()).get(name).deadline().await {
                Ok(crd) => match Self::defined_by(&crd) {
                    Some(kind) if kinds.contains(&kind) => {}
                    Some(kind) => kinds.push(kind),
                    None => problems.push(format!("{name} is not a namespaced kind with a scale subresource")),
                },
                Err(error) if error.is_not_found() || error.is_lasting() => problems.push(error.message()),
                Err(error) => return Err(error),
            }
        }
        Ok((kinds, problems))
    }

    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.resource.kind == kind && api_version.split('/').next() == Some(&self.resource.group)
    }

    /// The first mistake in what is read of an object that no API server has checked.
    pub fn check(&self, object: &DynamicObject) -> Result<(), String> {
        let given = |pointer: &str| object.data.pointer(pointer).filter(|value| !value.is_null());
        let field = |pointer: &str| pointer[1..].replace('/', ".");
        if let Some(value) = given(&self.replicas).filter(|value| whole_number(value).is_none()) {
            return Err(format!("{}: {value} is not a number of pods; write a whole number", field(&self.replicas)));
        }
        for pointer in ["/spec/selector/matchLabels", "/spec/template/metadata/labels"] {
            let mut labels = given(pointer).and_then(Value::as_object).into_iter().flatten();
            if let Some((key, value)) = labels.find(|(_, value)| !value.is_string()) {
                return Err(format!("{}.{key}: {value} is not a string; put the value in quotes", field(pointer)));
            }
        }
        Ok(())
    }

    pub(crate) fn is_built_in(&self) -> bool {
        self.pod_label.is_some()
    }
}

impl Workload {
    pub fn read(kind: &Arc<Kind>, object: &DynamicObject) -> Self {
        let (metadata, data) = (&object.metadata, &object.data);
        let number = |pointer: &str| whole_number(data.pointer(pointer)?);
        let scaled = kind.selector.as_ref().and_then(|pointer| Selector::parse(data.pointer(pointer)?.as_str()?));
        let declared = || Some(Selector::from(&LabelSelector::deserialize(data.pointer("/spec/selector")?).ok()?));
        let mut selector = scaled.or_else(declared).filter(|selector| *selector != Selector::default());
        let template = data.pointer("/spec/template/metadata/labels").and_then(Value::as_object).into_iter().flatten();
        let pods = (template.filter_map(|(key, value)| Some((&**key, value.as_str()?))))
            .chain(selector.iter().flat_map(|selector| selector.labels.iter()))
            .chain(kind.pod_label.map(|label| (label, VARIES)))
            .collect();
        if let Some(Selector { expressions, .. }) = &mut selector {
            match kind.pod_label {
                Some(label) => expressions.push(Requirement::new(label, "Exists", &[])),
                None => expressions.extend(FOREIGN_PODS.map(|label| Requirement::new(label, "DoesNotExist", &[]))),
            }
            expressions.shrink_to_fit();
        }
        let generation = metadata.generation.unwrap_or_default();
        // The built-in kinds leave out a count of zero. Others may have no such count.
        let updated = number("/status/updatedReplicas").or(kind.is_built_in().then_some(0));
        let is_behind = number("/status/observedGeneration").is_some_and(|seen| i64::from(seen) < generation)
            || updated.zip(number("/status/replicas")).is_some_and(|(updated, all)| updated < all);
        let annotations = object.annotations().iter().filter(|(_, value)| !value.is_empty());
        let others: Vec<_> = object.finalizers().iter().filter(|it| *it != OLD_FINALIZER).cloned().collect();
        Self {
            kind: kind.clone(),
            key: Key::of(metadata),
            replicas: number(&kind.replicas).unwrap_or(1),
            uid: metadata.uid.as_deref().unwrap_or_default().into(),
            labels: object.labels().iter().collect(),
            annotations: annotations
                .map(|(key, value)| (key, if key.starts_with(PREFIX) { &**value } else { "" }))
                .collect(),
            selector,
            pods,
            is_rolling: generation > 1 && is_behind,
            first_ordinal: number("/spec/ordinals/start").unwrap_or_default(),
            parent: controller_of(metadata).cloned().map(Box::new),
            created: metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second()),
            terminating: metadata.deletion_timestamp.is_some(),
            old_finalizer: (others.len() < object.finalizers().len())
                .then(|| (others, Version(object.resource_version()))),
        }
    }

    /// The name that policies select it by.
    pub(crate) fn alias(&self) -> &str {
        self.annotations.get(NAME).unwrap_or(self.key.name())
    }

    pub(crate) fn is_stateful_set(&self) -> bool {
        self.kind.pod_label == Some(POD_NAME)
    }

    /// What it is a part of, if that has its own rules for disruption.
    pub(crate) fn part_of(&self) -> Option<&'static str> {
        [(ENGINE_LABEL, "a database"), ("leaderworkerset.sigs.k8s.io/name", "a LeaderWorkerSet")]
            .into_iter()
            .find(|(label, _)| self.is_stateful_set() && self.labels.get(label).is_some())
            .map(|(_, owner)| owner)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind.resource.kind, self.key)
    }
}

/// However it is spelt: `3`, `3.0` or `"3"`.
fn whole_number(value: &Value) -> Option<u32> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Some(number as u32).filter(|whole| f64::from(*whole) == number)
}

pub(crate) fn controller_of(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}
