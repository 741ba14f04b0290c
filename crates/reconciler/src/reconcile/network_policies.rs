//! A watch on other people's NetworkPolicies. Policies add up, so one of ours could open what theirs has closed.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use holdfast_runtime::{Cache, ENGINE_LABEL, Key, Runtime, lock};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use kube::core::Selector;

pub(crate) struct ForeignPolicies {
    /// The pod selectors of those for ingress, by [namespace](namespace_of).
    selectors: Cache<NetworkPolicy, Selector>,
    /// The databases that wake when those change.
    readers: Arc<Mutex<BTreeSet<Key>>>,
}

impl ForeignPolicies {
    pub fn new(runtime: &Runtime, engine: &'static str) -> Self {
        let readers = Arc::new(Mutex::new(BTreeSet::<Key>::new()));
        let known = readers.clone();
        let concerned = move |namespace: &Key| {
            lock(&known).iter().filter(|database| database.namespace() == namespace.namespace()).cloned().collect()
        };
        let trim = move |policy: &NetworkPolicy| {
            Some((namespace_of(&Key::of(&policy.metadata)), foreign_selector(policy, engine)?))
        };
        Self { selectors: runtime.watch_unlabelled(trim, concerned), readers }
    }

    pub fn beside(&self, database: &Key) -> Vec<Selector> {
        lock(&self.readers).insert(database.clone());
        self.selectors.owned_by(&namespace_of(database)).iter().map(|selector| (**selector).clone()).collect()
    }

    pub fn forget(&self, database: &Key) {
        lock(&self.readers).remove(database);
    }
}

fn foreign_selector(policy: &NetworkPolicy, engine: &str) -> Option<Selector> {
    let is_ours = policy.labels().get(ENGINE_LABEL).is_some_and(|label| label == engine);
    let spec = policy.spec.as_ref().filter(|_| !is_ours)?;
    spec.policy_types.iter().flatten().find(|kind| *kind == "Ingress")?;
    spec.pod_selector.clone().unwrap_or_default().try_into().ok()
}

fn namespace_of(key: &Key) -> Key {
    key.sibling("")
}
