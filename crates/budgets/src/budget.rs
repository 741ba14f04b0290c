//! PodDisruptionBudgets: what is kept of one, and what is written for a workload.

use holdfast_runtime::findings::Findings;
use holdfast_runtime::{Deadline, FIELD_MANAGER, Key, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde_json::{Map, Value, json};

use crate::api::{Class, UnhealthyPods};
use crate::change::{Version, hash};
use crate::limit::{Amount, Limit};
use crate::policy::Policy;
use crate::resolve::Terms;
use crate::selector::{Labels, Selector};
use crate::workload::{CLASS, FUNCTION, NAME, Workload, controller_of};

pub(crate) const MANAGED_BY: (&str, &str) = ("pdboperator.io/managed-by", "pdb-operator");
pub(crate) const POLICY: &str = "holdfast.dev/policy";
const LABELS: [&str; 4] = [MANAGED_BY.0, CLASS, FUNCTION, "pdboperator.io/workload"];
const ANNOTATIONS: [&str; 8] = [
    "pdboperator.io/created-by",
    CLASS,
    "pdboperator.io/description",
    "pdboperator.io/policy-source",
    "pdboperator.io/enforcement-mode",
    POLICY,
    "pdboperator.io/maintenance-mode",
    "pdboperator.io/maintenance-start",
];
const PODS_READ: u32 = 500;

/// The values of `LABELS` and `ANNOTATIONS`.
type MetadataValues<'a> = ([Option<&'a str>; 4], [Option<&'a str>; 8]);

/// Anyone's budget.
#[derive(Debug, PartialEq)]
pub struct Budget {
    pub key: Key,
    pub limit: Option<Limit>,
    pub unhealthy_pods: UnhealthyPods,
    /// `None` selects no pod.
    pub selector: Option<Selector>,
    pub(crate) uid: Box<str>,
    pub(crate) origin: Origin,
    pub(crate) class: Option<Class>,
    pub(crate) policy: Option<Box<str>>,
    /// How many pods Kubernetes expects under it, unless it is a policy's.
    pub(crate) expected_pods: i32,
    metadata_hash: u64,
    version: Version,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Origin {
    /// Made for this workload, by us or by PDB Operator.
    For(Box<OwnerReference>),
    /// Made by us, for a workload that was deleted without its dependents.
    Orphan,
    Foreign,
}

/// The budget that a workload should have.
#[derive(Debug, Hash)]
pub struct Wanted {
    pub name: String,
    pub limit: Limit,
    pub unhealthy_pods: UnhealthyPods,
    pub selector: Selector,
}

/// A wanted budget, with all that goes into its metadata.
pub(crate) struct Draft<'a> {
    pub wanted: &'a Wanted,
    pub workload: &'a Workload,
    pub terms: &'a Terms,
    pub policy: Option<&'a Policy>,
}

impl Budget {
    pub fn read(object: &PodDisruptionBudget) -> Self {
        let label = |key: &str| object.labels().get(key).map(String::as_str);
        let annotation = |key: &str| object.annotations().get(key).map(String::as_str);
        // The label alone proves nothing: a user may have copied one of ours.
        let is_our_work = object.managed_fields().iter().any(|it| it.manager.as_deref() == Some(FIELD_MANAGER));
        let has_label = label(MANAGED_BY.0) == Some(MANAGED_BY.1);
        let origin = match controller_of(&object.metadata) {
            Some(owner) if has_label || (is_our_work && annotation(ANNOTATIONS[0]).is_some()) => {
                Origin::For(Box::new(owner.clone()))
            }
            None if has_label && is_our_work => Origin::Orphan,
            _ => Origin::Foreign,
        };
        let spec = object.spec.clone().unwrap_or_default();
        let least = spec.min_available.as_ref().and_then(Amount::read).map(Limit::MinAvailable);
        let metadata_values: MetadataValues = (LABELS.map(label), ANNOTATIONS.map(annotation));
        Self {
            key: Key::of(&object.metadata),
            limit: least.or(spec.max_unavailable.as_ref().and_then(Amount::read).map(Limit::MaxUnavailable)),
            unhealthy_pods: match spec.unhealthy_pod_eviction_policy.as_deref() {
                Some("AlwaysAllow") => UnhealthyPods::AlwaysAllow,
                _ => UnhealthyPods::IfHealthyBudget,
            },
            selector: spec.selector.as_ref().map(Selector::from),
            uid: object.uid().unwrap_or_default().into(),
            class: label(CLASS).and_then(Class::named),
            policy: annotation(POLICY).map(Box::from),
            expected_pods: object
                .status
                .as_ref()
                .filter(|_| origin == Origin::Foreign)
                .map_or(0, |it| it.expected_pods),
            origin,
            metadata_hash: hash(metadata_values),
            version: Version(object.resource_version()),
        }
    }

    /// The labels of the pods that it selects now.
    pub async fn pods(&self, client: &Client) -> Result<Vec<Labels>> {
        let Some(selector) = &self.selector else { return Ok(Vec::new()) };
        let parameters = ListParams::default().labels(&selector.to_string()).limit(PODS_READ);
        let api = Api::<Pod>::namespaced(client.clone(), self.key.namespace());
        Ok(api.list_metadata(&parameters).deadline().await?.iter().map(|pod| pod.labels().iter().collect()).collect())
    }
}

impl Draft<'_> {
    pub fn is_met_by(&self, budget: &Budget) -> bool {
        matches!(&budget.origin, Origin::For(owner) if self.workload.uid.is_empty() || *owner.uid == *self.workload.uid)
            && budget.limit == Some(self.wanted.limit)
            && budget.unhealthy_pods == self.wanted.unhealthy_pods
            && budget.selector.as_ref() == Some(&self.wanted.selector)
            && budget.metadata_hash == hash(self.metadata_values())
    }

    /// A new object, or a merge patch that fails if `current` has changed since it was seen.
    pub fn render(&self, current: Option<&Budget>, now: Timestamp) -> Value {
        let map = |keys: &[&str], values: &[Option<&str>]| -> Map<_, _> {
            let pairs = keys.iter().zip(values).filter(|(_, value)| value.is_some() || current.is_some());
            pairs.map(|(key, value)| (key.to_string(), json!(value))).collect()
        };
        let (labels, annotations) = self.metadata_values();
        let mut annotations = map(&ANNOTATIONS, &annotations);
        let stamp = if current.is_some() { "pdboperator.io/last-modified" } else { "pdboperator.io/creation-time" };
        annotations.insert(stamp.into(), format!("{now:.0}").into());
        let Workload { kind, key, uid, .. } = self.workload;
        let (version, kind) = (&kind.resource.api_version, &kind.resource.kind);
        let mut object = json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {
                "name": self.wanted.name,
                "labels": map(&LABELS, &labels),
                "annotations": annotations,
                "ownerReferences": [{"apiVersion": version, "kind": kind, "name": key.name(), "uid": uid, "controller": true}],
            },
            "spec": {
                "minAvailable": null,
                "maxUnavailable": null,
                "unhealthyPodEvictionPolicy": self.wanted.unhealthy_pods,
                "selector": self.wanted.selector.to_json(),
            },
        });
        let (field, amount) = self.wanted.limit.field();
        object["spec"][field] = amount;
        if let Some(current) = current {
            object["metadata"]["resourceVersion"] = json!(current.version.0);
            for (key, _) in current.selector.iter().flat_map(|selector| selector.labels.iter()) {
                object["spec"]["selector"]["matchLabels"][key] = json!(self.wanted.selector.labels.get(key));
            }
        }
        object
    }

    fn metadata_values(&self) -> MetadataValues<'_> {
        let is_label = |name: &&str| {
            let mut findings = Findings::default();
            findings.labels("", &[(NAME.into(), name.to_string())].into());
            findings.errors.is_empty()
        };
        let (by, class) = (Some(MANAGED_BY.1), Some(self.terms.class.name()));
        let description = Some("Kept by Holdfast, which undoes edits. `kubectl holdfast explain` gives the reasons.");
        let source = self.policy.map(|policy| policy.key.name());
        let (mode, id) = self.policy.map(|policy| (policy.spec.enforcement.name(), &*policy.id)).unzip();
        (
            [by, class, Some(self.terms.function.name()), self.workload.annotations.get(NAME).filter(is_label)],
            [by, class, description, source, mode, id, None, None],
        )
    }
}
