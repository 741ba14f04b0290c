//! A database's StatefulSet, pods and claims, from a cache or straight from the API server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdfast_runtime::{Deadline, Result};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::ListParams;
use kube::{Api, Client};

use crate::{ClaimView, PodView, SetView};

#[derive(Clone, Debug, Default)]
pub struct Children {
    pub set: Option<Arc<SetView>>,
    pub pods: Vec<Arc<PodView>>,
    pub claims: Vec<Arc<ClaimView>>,
    /// The names of cordoned nodes. Those that run none of the pods may be left out.
    pub cordoned: BTreeSet<String>,
}

impl Children {
    /// Reads them live. No node is read, so none counts as cordoned.
    pub async fn read(client: &Client, namespace: &str, selector: &BTreeMap<String, String>) -> Result<Self> {
        Ok(Snapshot::read(client, namespace, selector).await?.children(BTreeSet::new()))
    }
}

/// Whole objects from a live read. Their versions are the preconditions of a step.
pub(crate) struct Snapshot {
    pub set: Option<StatefulSet>,
    pub pods: Vec<Pod>,
    pub claims: Vec<PersistentVolumeClaim>,
}

impl Snapshot {
    pub async fn read(client: &Client, namespace: &str, selector: &BTreeMap<String, String>) -> Result<Self> {
        let terms: Vec<_> = selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let ours = ListParams::default().labels(&terms.join(","));
        let claims = Api::namespaced(client.clone(), namespace).list(&ours).deadline().await?.items;
        let set = Api::namespaced(client.clone(), namespace).list(&ours).deadline().await?.items.pop();
        // Last, because their health is what goes stale soonest.
        let pods = Api::namespaced(client.clone(), namespace).list(&ours).deadline().await?.items;
        Ok(Self { set, pods, claims })
    }

    pub fn children(&self, cordoned: BTreeSet<String>) -> Children {
        Children {
            set: self.set.as_ref().map(|set| Arc::new(set.into())),
            pods: self.pods.iter().map(|pod| Arc::new(pod.into())).collect(),
            claims: self.claims.iter().map(|claim| Arc::new(claim.into())).collect(),
            cordoned,
        }
    }
}
