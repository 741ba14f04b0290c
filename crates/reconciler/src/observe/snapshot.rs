//! A database's StatefulSet, pods and claims, from a cache or straight from the API server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdfast_protocol::Problem;
use holdfast_runtime::{Deadline, Result};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::views::MoveAttempt;
use crate::observe::views::ordinal;
use crate::volumes::location::VolumeLocations;
use crate::{ClaimView, NodeView, PodView, SetSpec, SetView, selector_text};

#[derive(Clone, Debug, Default)]
pub struct Children {
    pub set: Option<Arc<SetView>>,
    pub pods: Vec<Arc<PodView>>,
    pub claims: Vec<Arc<ClaimView>>,
    /// The names of cordoned nodes. Those that run none of the pods may be left out.
    pub cordoned: BTreeSet<String>,
    /// Empty until the volumes have been looked up.
    pub volume_locations: VolumeLocations,
    /// The nodes that take new pods. They may be left out unless some of the database's pods share one.
    pub nodes: Vec<NodeView>,
    /// The pod that is to leave a node which it shares, once that has been looked into.
    pub moving: Option<MoveAttempt>,
    /// Why the StatefulSet cannot make a pod, once its events have been read.
    pub creation_failure: Option<Problem>,
}

impl Children {
    /// Reads them live. No node is read, so none counts as cordoned.
    pub async fn read(
        client: &Client,
        namespace: &str,
        name: &str,
        selector: &BTreeMap<String, String>,
    ) -> Result<Self> {
        Ok(Snapshot::list(client, namespace, selector).await?.only_of(name, None).children(BTreeSet::new()))
    }

    pub fn claims_of(&self, member: &str) -> impl Iterator<Item = &ClaimView> + use<'_> {
        let suffix = format!("-{member}");
        self.claims.iter().map(Arc::as_ref).filter(move |claim| claim.name.ends_with(&suffix))
    }
}

/// Whole objects from a live read. Their versions are the preconditions of a step.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub sets: Vec<StatefulSet>,
    pub pods: Vec<Pod>,
    pub claims: Vec<PersistentVolumeClaim>,
}

impl Snapshot {
    pub async fn read(client: &Client, spec: &SetSpec) -> Result<Self> {
        let templates = spec.target.as_ref().map(|target| &target.claims);
        Ok(Self::list(client, &spec.namespace, &spec.selector).await?.only_of(&spec.name, templates))
    }

    pub async fn list(client: &Client, namespace: &str, selector: &BTreeMap<String, String>) -> Result<Self> {
        let ours = ListParams::default().labels(&selector_text(selector));
        let claims = Api::namespaced(client.clone(), namespace).list(&ours).deadline().await?.items;
        let sets = Api::namespaced(client.clone(), namespace).list(&ours).deadline().await?.items;
        // Last, because their health is what goes stale soonest.
        let pods = Api::namespaced(client.clone(), namespace).list(&ours).deadline().await?.items;
        Ok(Self { sets, pods, claims })
    }

    /// Labels are copied along with an object, as when a claim is cloned, so ours must have our names too.
    fn only_of(mut self, database: &str, templates: Option<&Vec<PersistentVolumeClaim>>) -> Self {
        let is_member =
            |pod: &str| ordinal(pod, database).is_some_and(|ordinal| pod == format!("{database}-{ordinal}"));
        self.sets.retain(|set| set.name_any() == database);
        self.pods.retain(|pod| is_member(&pod.name_any()));
        let in_set = self.sets.first().and_then(|set| set.spec.as_ref()?.volume_claim_templates.as_ref());
        if let Some(templates) = templates.or(in_set) {
            let prefixes: Vec<_> = templates.iter().map(|template| format!("{}-", template.name_any())).collect();
            self.claims
                .retain(|claim| prefixes.iter().any(|it| claim.name_any().strip_prefix(it).is_some_and(is_member)));
        } else if !self.sets.is_empty() {
            self.claims.clear();
        }
        self
    }

    pub fn set(&self) -> Option<&StatefulSet> {
        self.sets.first()
    }

    pub fn children(&self, cordoned: BTreeSet<String>) -> Children {
        Children {
            set: self.set().map(|set| Arc::new(set.into())),
            pods: self.pods.iter().map(|pod| Arc::new(pod.into())).collect(),
            claims: self.claims.iter().map(|claim| Arc::new(claim.into())).collect(),
            cordoned,
            ..Children::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::json;

    use super::*;

    fn named<K: DeserializeOwned>(names: &[&str], spec: serde_json::Value) -> Vec<K> {
        names
            .iter()
            .map(|name| serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap())
            .collect()
    }

    #[test]
    fn copies_that_carry_our_labels_are_not_ours() {
        let listed = Snapshot {
            sets: named(
                &["a-copy", "db", "db-copy"],
                json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}),
            ),
            pods: named(&["db-0", "db-00", "db-0-debug", "old-db-1"], json!({})),
            claims: named(&["data-db-0", "backup-db-0", "data-db-0-backup", "data-old-db-7"], json!({})),
        };
        let ours = listed.only_of("db", None);
        let sets = ours.sets.iter().map(ResourceExt::name_any);
        let names =
            sets.chain(ours.pods.iter().map(Pod::name_any)).chain(ours.claims.iter().map(ResourceExt::name_any));
        assert_eq!(names.collect::<Vec<_>>(), ["db", "db-0", "data-db-0"]);
    }
}
