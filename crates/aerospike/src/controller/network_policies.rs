//! Our NetworkPolicies, and a watch on everybody else's.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use holdfast_protocol::aerospike::ENGINE;
use holdfast_runtime::{Applier, Cache, ENGINE_LABEL, Key, Result, Runtime};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use kube::core::{ApiResource, Selector};
use serde_json::Value;

pub struct NetworkPolicies {
    ours: Applier,
    /// The pod selectors of those for ingress, by [namespace](namespace_of).
    others: Cache<NetworkPolicy, Selector>,
    /// The clusters that wake when those change.
    readers: Arc<Mutex<BTreeSet<Key>>>,
}

impl NetworkPolicies {
    pub fn new(runtime: &Runtime) -> Self {
        let readers = Arc::new(Mutex::new(BTreeSet::new()));
        let known = readers.clone();
        let concerned = move |namespace: &Key| {
            lock(&known).iter().filter(|cluster| cluster.namespace() == namespace.namespace()).cloned().collect()
        };
        let trim = |policy: &NetworkPolicy| Some((namespace_of(&Key::of(&policy.metadata)), foreign_selector(policy)?));
        Self {
            ours: Applier::new(runtime, ApiResource::erase::<NetworkPolicy>(&()), false),
            others: runtime.watch_unlabelled(trim, concerned),
            readers,
        }
    }

    pub fn others(&self, cluster: &Key) -> Vec<Selector> {
        lock(&self.readers).insert(cluster.clone());
        self.others.owned_by(&namespace_of(cluster)).iter().map(|selector| (**selector).clone()).collect()
    }

    pub async fn ensure(&self, cluster: &Key, policy: Option<Value>) -> Result<()> {
        self.ours.sync(cluster, policy.as_slice()).await
    }

    pub fn forget(&self, cluster: &Key) {
        lock(&self.readers).remove(cluster);
        self.ours.forget(cluster);
    }
}

fn foreign_selector(policy: &NetworkPolicy) -> Option<Selector> {
    let is_ours = policy.labels().get(ENGINE_LABEL).is_some_and(|engine| engine == ENGINE);
    let spec = policy.spec.as_ref().filter(|_| !is_ours)?;
    spec.policy_types.iter().flatten().find(|kind| *kind == "Ingress")?;
    spec.pod_selector.clone().unwrap_or_default().try_into().ok()
}

fn namespace_of(key: &Key) -> Key {
    key.sibling("")
}

fn lock(readers: &Mutex<BTreeSet<Key>>) -> MutexGuard<'_, BTreeSet<Key>> {
    readers.lock().unwrap_or_else(PoisonError::into_inner)
}
