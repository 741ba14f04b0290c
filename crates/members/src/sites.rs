//! The Kubernetes clusters that a database's members may run in.
//!
//! A member cluster is watched for one namespace at a time, and only while a database there names it. When it stops
//! answering, its caches are thrown away, so that nothing is decided on what they last held.

mod link;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use holdfast_runtime::{Applier, Key, Runtime, lock};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::ApiResource;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::{Cluster, Refusal, Support, Watches};

/// In the operator's namespace. Its key `kubeconfig` has a context for each member cluster.
pub const KUBECONFIG_SECRET: &str = "mongodb-enterprise-operator-multi-cluster-kubeconfig";
pub const KUBECONFIG_KEY: &str = "kubeconfig";
/// In the operator's namespace, and optional. Its keys are the contexts that may be used.
pub const MEMBER_LIST: &str = "mongodb-kubernetes-operator-member-list";
/// For each namespace. Every link polls, and the names come from what its tenant writes.
const MAX_LINKS: usize = 64;

/// One cluster's client and caches.
pub struct Site {
    pub runtime: Runtime,
    pub watches: Watches,
    pub support: Support,
    appliers: Option<Appliers>,
    /// It holds the database objects, so it needs no copies of their Secrets.
    pub is_own: bool,
}

/// For StatefulSets that need no planner, and for copies.
pub struct Appliers {
    pub sets: Applier,
    pub secrets: Applier,
    pub config_maps: Applier,
}

impl Site {
    pub fn new(runtime: &Runtime) -> Self {
        let (watches, support) = (Watches::new(runtime), Support::new(runtime));
        Self { runtime: runtime.clone(), watches, support, appliers: None, is_own: true }
    }

    pub fn with_appliers(self) -> Self {
        let applier = |resource| Applier::new(&self.runtime, resource, false);
        let appliers = Appliers {
            sets: applier(ApiResource::erase::<StatefulSet>(&())),
            secrets: applier(ApiResource::erase::<Secret>(&())),
            config_maps: applier(ApiResource::erase::<ConfigMap>(&())),
        };
        Self { appliers: Some(appliers), ..self }
    }

    pub fn appliers(&self) -> &Appliers {
        self.appliers.as_ref().expect("the site was made with appliers, as every member cluster's is")
    }

    pub fn cluster(&self) -> Cluster {
        if self.is_own { Cluster::Own } else { Cluster::Member(self.runtime.client()) }
    }
}

/// Why a cluster cannot be used now. Whoever asked for it wakes when that changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Absence {
    /// The first attempt has not ended. That takes seconds at most, and is not worth a status.
    Connecting,
    /// It is not among the member clusters.
    Unknown,
    /// Its namespace has named too many, so nobody has looked.
    OverLimit,
    /// With the cause and the remedy.
    Silent(String),
}

impl Absence {
    /// Of a cluster that is in use.
    pub fn cause(&self) -> String {
        match self {
            Self::Connecting => "it is being connected".into(),
            Self::Unknown => "it is no longer a member cluster".into(),
            Self::OverLimit => format!(
                "this namespace's resources have named over {MAX_LINKS} clusters; delete one that does, or restart the \
                 operator if they name fewer now"
            ),
            Self::Silent(cause) => cause.clone(),
        }
    }

    /// Why the list under `field` may not name a cluster for the first time. A silent one may be named.
    pub fn refusal(&self, field: &str, cluster: &str) -> Option<Refusal> {
        let (reason, message) = match self {
            Self::Unknown => (
                "UnknownCluster",
                format!("is no member cluster; correct the name, or run: kubectl holdfast clusters add {cluster}"),
            ),
            Self::OverLimit => ("TooManyClusters", format!("cannot be added, as {}", self.cause())),
            Self::Connecting | Self::Silent(_) => return None,
        };
        Some(Refusal::new(reason, format!("{field}.clusterSpecList: {cluster} {message}")))
    }
}

type Reach = Result<Arc<Site>, Absence>;

pub struct Sites {
    pub own: Arc<Site>,
    /// By cluster and namespace.
    links: Mutex<HashMap<(String, String), Link>>,
}

struct Link {
    reach: watch::Receiver<Reach>,
    owners: Arc<Mutex<BTreeSet<Key>>>,
    _task: JoinSet<()>,
}

impl Sites {
    pub fn new(own: Site) -> Self {
        Self { own: Arc::new(own), links: Mutex::default() }
    }

    /// A member cluster by name, or with `None` the operator's own. It never waits.
    pub fn get(&self, owner: &Key, cluster: Option<&str>) -> Reach {
        let Some(cluster) = cluster else { return Ok(self.own.clone()) };
        let mut links = lock(&self.links);
        let key = (cluster.to_owned(), owner.namespace().to_owned());
        if !links.contains_key(&key) && links.keys().filter(|(_, namespace)| *namespace == key.1).count() >= MAX_LINKS {
            return Err(Absence::OverLimit);
        }
        let link = links.entry(key).or_insert_with(|| {
            let (sender, reach) = watch::channel(Err(Absence::Connecting));
            let (owners, mut task) = (Arc::<Mutex<_>>::default(), JoinSet::new());
            let (own, cluster, namespace) = (self.own.clone(), cluster.into(), owner.namespace().into());
            task.spawn(link::Keeper { own, cluster, namespace, owners: Arc::clone(&owners), sender }.run());
            Link { reach, owners, _task: task }
        });
        lock(&link.owners).insert(owner.clone());
        link.reach.borrow().clone()
    }

    /// Runs `work`, but gives it up if one of the owner's clusters falls silent, rather than wait for calls to time out.
    pub async fn unless_lost<T>(&self, owner: &Key, work: impl Future<Output = T>) -> Option<T> {
        let reaches: Vec<_> = (lock(&self.links).values())
            .filter(|link| lock(&link.owners).contains(owner) && link.reach.borrow().is_ok())
            .map(|link| link.reach.clone())
            .collect();
        if reaches.is_empty() {
            return Some(work.await);
        }
        let losses =
            reaches.into_iter().map(|mut reach| Box::pin(async move { drop(reach.wait_for(Result::is_err).await) }));
        tokio::select! {
            done = work => Some(done),
            _ = futures::future::select_all(losses) => None,
        }
    }

    /// Drops what is remembered about a database that is gone, and the links that only it needed.
    pub fn forget(&self, owner: &Key) {
        self.own.support.forget(owner);
        lock(&self.links).retain(|_, link| {
            let mut owners = lock(&link.owners);
            owners.remove(owner);
            !owners.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use holdfast_runtime::Metrics;

    use super::*;

    #[tokio::test]
    async fn a_namespace_that_names_too_many_clusters_is_refused_alone() {
        // No link gets to run, as nothing is awaited.
        let client = kube::Client::try_from(kube::Config::new("http://127.0.0.1:9".parse().unwrap())).unwrap();
        let runtime = Runtime::new("test", client, &[], Metrics::register(&mut Default::default()), None);
        let sites = Sites::new(Site::new(&runtime));
        let ask = |namespace, cluster: usize| sites.get(&Key::new(namespace, "db"), Some(&cluster.to_string())).err();
        assert!((0..MAX_LINKS).all(|cluster| ask("greedy", cluster) == Some(Absence::Connecting)));
        let refusal = ask("greedy", MAX_LINKS).and_then(|absence| absence.refusal("spec", "last")).unwrap();
        assert!(refusal.message.starts_with("spec.clusterSpecList: last cannot be added"), "{}", refusal.message);
        assert_eq!([ask("greedy", 0), ask("other", 0)], [Some(Absence::Connecting), Some(Absence::Connecting)]);
    }
}
