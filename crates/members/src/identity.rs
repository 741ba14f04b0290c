use std::collections::BTreeMap;

use holdfast_runtime::Key;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

/// Labels with which other tools claim the database object itself. A copy would make them claim its children.
const UNINHERITED_DOMAINS: [&str; 6] =
    ["holdfast.dev", "kubedb.com", "applyset.kubernetes.io", "k8s.appscode.com", "kapp.k14s.io", "toolkit.fluxcd.io"];

/// Who a database is, as its children's metadata says it. It needs no valid spec.
#[derive(Clone, Debug)]
pub struct Identity {
    pub key: Key,
    pub owner: OwnerReference,
    /// Selects the database's pods and claims.
    pub selector: BTreeMap<String, String>,
    /// On every child. They include the selector, and never change.
    pub labels: BTreeMap<String, String>,
    /// The database object's own labels, for the children that people select: Services, pods and the StatefulSet.
    pub inherited: BTreeMap<String, String>,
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
        self.key.name()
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
        ObjectMeta { owner_references: Some(vec![self.owner.clone()]), ..self.kept(name) }
    }

    /// For a child that may outlive the database object, and so has no owner.
    pub fn kept(&self, name: &str) -> ObjectMeta {
        ObjectMeta {
            name: Some(name.into()),
            namespace: Some(self.key.namespace().into()),
            labels: Some(self.labels.clone()),
            ..ObjectMeta::default()
        }
    }

    /// Whether the database made this object, in this life or an earlier one.
    pub fn made(&self, object: &ObjectMeta) -> bool {
        object
            .labels
            .as_ref()
            .is_some_and(|labels| self.selector.iter().all(|(key, value)| labels.get(key) == Some(value)))
    }

    pub fn owns(&self, object: &ObjectMeta) -> bool {
        object.owner_references.iter().flatten().any(|owner| owner.uid == self.owner.uid)
    }

    pub(crate) fn selector_text(&self) -> String {
        self.selector.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }
}
