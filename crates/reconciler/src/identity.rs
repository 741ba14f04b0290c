//! The names, labels and owner of a database's children.

use std::collections::BTreeMap;

use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL, Key};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::annotations::annotation;

/// Labels with which other tools claim the database object itself. A copy would make them claim its children.
const UNINHERITED_DOMAINS: &[&str] = &[
    "holdfast.dev",
    "kubedb.com",
    "applyset.kubernetes.io",
    "argoproj.io",
    "k8s.appscode.com",
    "kapp.k14s.io",
    "toolkit.fluxcd.io",
];
/// Argo CD takes an object that has `app.kubernetes.io/instance` and no owner for a leftover of the application of that name.
const KEEP: [(&str, &str); 2] = [
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
];
/// On a generated Secret: its own name, which tells it from a copy that somebody made with all its labels.
const GENERATED: &str = "holdfast.dev/generated";

/// Who a database is, as its children's metadata says it. It needs no valid spec.
#[derive(Clone, Debug)]
pub struct Identity {
    pub key: Key,
    /// Starts the children's names. It is the database's own name, unless it has several sets.
    pub stem: String,
    /// The names of the StatefulSets.
    pub sets: Vec<String>,
    /// Absent in another cluster, whose garbage collector would find no owner.
    pub owner: Option<OwnerReference>,
    /// Selects the database's pods and claims.
    pub selector: BTreeMap<String, String>,
    /// On every child. They include the selector, and never change.
    pub labels: BTreeMap<String, String>,
    /// The database object's own labels, for the children that people select: Services, pods and the StatefulSet.
    pub inherited: BTreeMap<String, String>,
    /// The names of the engine's claim templates.
    pub volumes: &'static [&'static str],
}

impl Identity {
    pub fn inheritable(database: &ObjectMeta) -> BTreeMap<String, String> {
        let mut labels = database.labels.clone().unwrap_or_default();
        labels.retain(|key, _| {
            let domain = key.split_once('/').map_or("", |(domain, _)| domain);
            !UNINHERITED_DOMAINS.iter().any(|claimed| domain.ends_with(claimed))
        });
        labels
    }

    pub fn name(&self) -> &str {
        &self.stem
    }

    /// Whether a child of this name would be this set's.
    pub fn covers(&self, name: &str) -> bool {
        name.strip_prefix(&self.stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    }

    pub fn suffixed(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name())
    }

    /// The inherited labels, then the user's for this child, then ours.
    pub fn labels_with(&self, users: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        self.inherited
            .iter()
            .chain(users)
            .chain(&self.labels)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    /// For a child that goes with the database object.
    pub fn owned(&self, name: &str) -> ObjectMeta {
        match &self.owner {
            Some(owner) => {
                ObjectMeta { owner_references: Some(vec![owner.clone()]), annotations: None, ..self.kept(name) }
            }
            None => self.kept(name),
        }
    }

    /// For a child that may outlive the database object, and so has no owner.
    pub fn kept(&self, name: &str) -> ObjectMeta {
        ObjectMeta {
            name: Some(name.into()),
            namespace: Some(self.key.namespace().into()),
            labels: Some(self.labels.clone()),
            annotations: Some(KEEP.map(|(key, value)| (key.into(), value.into())).into()),
            ..ObjectMeta::default()
        }
    }

    /// For a Secret that we generate, and that outlives the database object.
    pub fn secret(&self, name: &str) -> ObjectMeta {
        let mut metadata = self.kept(name);
        metadata.annotations.get_or_insert_default().insert(GENERATED.into(), name.into());
        metadata
    }

    /// Whether a Secret is ours to rewrite and to delete.
    pub fn generated(&self, secret: &ObjectMeta) -> bool {
        self.made(secret) && annotation(secret, GENERATED).is_some_and(|name| secret.name == Some(name))
    }

    /// Labels are copied with an object, and an agent may edit its pod's, so a member must have a member's name too.
    pub fn is_member(&self, pod: &str) -> bool {
        self.sets.iter().any(|set| is_member_of(set, pod))
    }

    pub fn is_members_claim(&self, claim: &str) -> bool {
        self.volumes.iter().filter_map(|volume| pod_of(volume, claim)).any(|pod| self.is_member(pod))
    }

    /// Whether an object has the labels that the database gives its children, in this life or an earlier one.
    pub fn made(&self, object: &ObjectMeta) -> bool {
        object
            .labels
            .as_ref()
            .is_some_and(|labels| self.selector.iter().all(|(key, value)| labels.get(key) == Some(value)))
    }

    /// The same by Holdfast's own two labels, which every part of a database has.
    pub(crate) fn is_labelled(&self, object: &ObjectMeta) -> bool {
        let label = |key| object.labels.as_ref().and_then(|labels| labels.get(key));
        [ENGINE_LABEL, DATABASE_LABEL].into_iter().all(|key| label(key) == self.labels.get(key))
    }

    pub fn owns(&self, object: &ObjectMeta) -> bool {
        object
            .owner_references
            .iter()
            .flatten()
            .any(|owner| self.owner.as_ref().is_some_and(|ours| ours.uid == owner.uid))
    }
}

/// Labels as a list call or a scale subresource takes them.
pub fn selector_text(labels: &BTreeMap<String, String>) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

pub(crate) fn is_member_of(set: &str, pod: &str) -> bool {
    let ordinal = pod.strip_prefix(set).and_then(|rest| rest.strip_prefix('-'));
    ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok_and(|number| number.to_string() == ordinal))
}

pub(crate) fn pod_of<'a>(volume: &str, claim: &'a str) -> Option<&'a str> {
    claim.strip_prefix(volume)?.strip_prefix('-')
}
