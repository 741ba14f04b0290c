//! The caches of StatefulSets, pods, claims and nodes in one cluster.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use holdfast_runtime::{Cache, Key, Lean, Packed, Runtime, lock, owner_of};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod};

use crate::{ClaimView, ClusterState, NodeView, PodView, SetView, is_cordoned};

pub struct Watches {
    pub sets: Cache<Lean<StatefulSet>, Packed<SetView>>,
    pods: Cache<Lean<Pod>, CachedPod>,
    pub(crate) claims: Cache<Lean<PersistentVolumeClaim>, ClaimView>,
    /// Holds the cordoned nodes only.
    cordoned: Cache<Node, ()>,
    /// Holds the nodes that take new pods.
    usable: Cache<Node, Packed<NodeView>>,
    /// The databases that wake at the next change to those, as they have pods that share a node.
    crowded: Arc<Mutex<BTreeSet<Key>>>,
}

#[derive(PartialEq)]
struct CachedPod {
    /// Unpacked, as a cordon looks through all pods.
    node: Option<Box<str>>,
    view: Packed<PodView>,
}

impl CachedPod {
    fn new(pod: &Pod) -> Self {
        let view = PodView::from(pod);
        Self { node: view.node.as_deref().map(Box::from), view: Packed::new(&view) }
    }
}

impl Watches {
    pub fn new(runtime: &Runtime) -> Self {
        let selector = runtime.selector();
        let pods =
            runtime.watch(&selector, |Lean(pod): &Lean<Pod>| Some((owner_of(&pod.metadata)?, CachedPod::new(pod))));
        let wake_tenants = {
            let (runtime, pods) = (runtime.clone(), pods.clone());
            move |node: &str| {
                pods.owners_where(|pod| pod.node.as_deref() == Some(node)).iter().for_each(|owner| runtime.wake(owner));
            }
        };
        let crowded = Arc::<Mutex<BTreeSet<Key>>>::default();
        let wake_crowded = {
            let (runtime, crowded) = (runtime.clone(), crowded.clone());
            move |_: &str| std::mem::take(&mut *lock(&crowded)).iter().for_each(|owner| runtime.wake(owner))
        };
        let cordoned = Cache::of_cluster(|node| is_cordoned(node).then_some(()), wake_tenants);
        let usable = Cache::of_cluster(|node| NodeView::usable(node).as_ref().map(Packed::new), wake_crowded);
        runtime.watch_cluster(&cordoned, &usable);
        Self {
            sets: runtime.watch(&selector, |Lean(set): &Lean<StatefulSet>| {
                Some((owner_of(&set.metadata)?, Packed::new(&set.into())))
            }),
            pods,
            claims: runtime.watch(&selector, |Lean(claim): &Lean<PersistentVolumeClaim>| {
                Some((owner_of(&claim.metadata)?, claim.into()))
            }),
            cordoned,
            usable,
            crowded,
        }
    }

    /// It has no name and no dependents.
    pub fn state(&self, database: &Key) -> ClusterState {
        let pods: Vec<_> = self.pods.owned_by(database).iter().map(|pod| Arc::new(pod.view.unpack())).collect();
        let nodes = pods.iter().filter_map(|pod| pod.node.clone());
        ClusterState {
            cordoned: nodes.filter(|node| self.cordoned.get(&Key::new("", node)).is_some()).collect(),
            sets: self.sets.owned_by(database).iter().map(|set| Arc::new(set.unpack())).collect(),
            pods,
            claims: self.claims.owned_by(database),
            nodes: self.nodes_for(database),
            ..ClusterState::default()
        }
    }

    fn nodes_for(&self, database: &Key) -> Vec<NodeView> {
        let (pods, mut taken) = (self.pods.owned_by(database), BTreeSet::new());
        if pods.iter().filter_map(|pod| pod.node.as_deref()).all(|node| taken.insert(node)) {
            return Vec::new();
        }
        lock(&self.crowded).insert(database.clone());
        let names = self.usable.owners_where(|_| true);
        names.iter().filter_map(|name| Some(self.usable.get(name)?.unpack())).collect()
    }
}
