//! The Kubernetes clusters that a database's members may run in.
//!
//! A member cluster is watched for one namespace at a time, and only while a database there names it. When it stops
//! answering, its caches are thrown away, so that nothing is decided on what they last held.

mod link;
mod member_cluster;
pub mod proxy;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use holdfast_runtime::{Key, lock};
use kube::Client;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(crate) use self::member_cluster::MemberCluster;
use crate::{Cluster, Issue, Reason};

/// In the operator's namespace. Its key `kubeconfig` has a context for each member cluster.
pub const KUBECONFIG_SECRET: &str = "mongodb-enterprise-operator-multi-cluster-kubeconfig";
pub const KUBECONFIG_KEY: &str = "kubeconfig";
/// In the operator's namespace, and optional. Its keys are the contexts that may be used.
pub const MEMBER_LIST: &str = "mongodb-kubernetes-operator-member-list";
/// For each namespace. Every link polls, and the names come from what its tenant writes.
const MAX_LINKS: usize = 64;

/// The clients of the clusters that one database uses.
pub struct Clients {
    pub own: Client,
    /// With why one cannot be read.
    pub members: BTreeMap<String, Result<Client, String>>,
}

impl Clients {
    pub(crate) fn of(&self, cluster: &Cluster) -> Option<&Client> {
        match cluster {
            Cluster::Own => Some(&self.own),
            Cluster::Member(name) => self.members.get(name)?.as_ref().ok(),
            Cluster::Unreachable { .. } => None,
        }
    }
}

/// Why a cluster cannot be used now. Whoever asked for it wakes when that changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// The first attempt has not ended. That takes seconds at most, and is not worth a status.
    Connecting,
    /// It is not among the member clusters.
    Unknown,
    /// Its namespace has named too many, so nobody has looked.
    OverLimit,
    /// With the cause and the remedy.
    Unreachable(String),
}

impl Unavailable {
    /// Of a cluster that is in use.
    pub fn cause(&self) -> String {
        match self {
            Self::Connecting => "it is being connected".into(),
            Self::Unknown => "it is no longer a member cluster".into(),
            Self::OverLimit => format!(
                "this namespace's resources have named over {MAX_LINKS} clusters; delete one that does, or restart the \
                 operator if they name fewer now"
            ),
            Self::Unreachable(cause) => cause.clone(),
        }
    }

    /// Why the list under `field` may not name a cluster for the first time. One that is unreachable may be named.
    pub fn refusal(&self, field: &str, cluster: &str) -> Option<Issue> {
        let (reason, message) = match self {
            Self::Unknown => (
                Reason::UnknownCluster,
                format!("is no member cluster; correct the name, or run: kubectl holdfast clusters add {cluster}"),
            ),
            Self::OverLimit => (Reason::TooManyClusters, format!("cannot be added, as {}", self.cause())),
            Self::Connecting | Self::Unreachable(_) => return None,
        };
        Some(Issue::new(reason, format!("{field}.clusterSpecList: {cluster} {message}")))
    }
}

pub(crate) type Connection = Result<Arc<MemberCluster>, Unavailable>;

pub(crate) struct Clusters {
    pub own: Arc<MemberCluster>,
    /// By cluster and namespace.
    links: Mutex<HashMap<(String, String), Link>>,
}

struct Link {
    connection: watch::Receiver<Connection>,
    owners: Arc<Mutex<BTreeSet<Key>>>,
    _task: JoinSet<()>,
}

impl Clusters {
    pub fn new(own: MemberCluster) -> Self {
        Self { own: Arc::new(own), links: Mutex::default() }
    }

    /// A member cluster by name, or with `None` the operator's own. It never waits.
    pub fn get(&self, owner: &Key, cluster: Option<&str>) -> Connection {
        let Some(cluster) = cluster else { return Ok(self.own.clone()) };
        let mut links = lock(&self.links);
        let key = (cluster.to_owned(), owner.namespace().to_owned());
        if !links.contains_key(&key) && links.keys().filter(|(_, namespace)| *namespace == key.1).count() >= MAX_LINKS {
            return Err(Unavailable::OverLimit);
        }
        let link = links.entry(key).or_insert_with(|| {
            let (sender, connection) = watch::channel(Err(Unavailable::Connecting));
            let (owners, mut task) = (Arc::<Mutex<_>>::default(), JoinSet::new());
            let (own, cluster, namespace) = (self.own.clone(), cluster.into(), owner.namespace().into());
            task.spawn(link::Connector { own, cluster, namespace, owners: Arc::clone(&owners), sender }.run());
            Link { connection, owners, _task: task }
        });
        lock(&link.owners).insert(owner.clone());
        link.connection.borrow().clone()
    }

    /// Runs `work`, but gives it up if one of the owner's clusters stops answering, rather than wait for calls to time out.
    pub async fn unless_lost<T>(&self, owner: &Key, work: impl Future<Output = T>) -> Option<T> {
        let connections: Vec<_> = (lock(&self.links).values())
            .filter(|link| lock(&link.owners).contains(owner) && link.connection.borrow().is_ok())
            .map(|link| link.connection.clone())
            .collect();
        if connections.is_empty() {
            return Some(work.await);
        }
        let losses = connections
            .into_iter()
            .map(|mut connection| Box::pin(async move { drop(connection.wait_for(Result::is_err).await) }));
        tokio::select! {
            done = work => Some(done),
            _ = futures::future::select_all(losses) => None,
        }
    }

    /// Drops what is remembered about a database that is gone, and the links that only it needed.
    pub fn forget(&self, owner: &Key) {
        self.own.forget(owner);
        lock(&self.links).retain(|_, link| {
            let mut owners = lock(&link.owners);
            owners.remove(owner);
            !owners.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use holdfast_runtime::{Metrics, Runtime};

    use super::*;
    use crate::{BackupSupport, Traits};

    #[tokio::test]
    async fn a_namespace_that_names_too_many_clusters_is_refused_alone() {
        // No link gets to run, as nothing is awaited.
        let client = kube::Client::try_from(kube::Config::new("http://127.0.0.1:9".parse().unwrap())).unwrap();
        let runtime = Runtime::new("test", client, &[], Metrics::register(&mut Default::default()), None);
        let traits = Traits {
            name: "test",
            size_field: "",
            backups: BackupSupport::None,
            reads_config_maps: false,
            multi_cluster: true,
            network_policies: false,
            app_bindings: false,
        };
        let clusters = Clusters::new(MemberCluster::new(&runtime, traits, true));
        let ask =
            |namespace, cluster: usize| clusters.get(&Key::new(namespace, "db"), Some(&cluster.to_string())).err();
        assert!((0..MAX_LINKS).all(|cluster| ask("greedy", cluster) == Some(Unavailable::Connecting)));
        let refusal = ask("greedy", MAX_LINKS).and_then(|why| why.refusal("spec", "last")).unwrap();
        assert!(refusal.message.starts_with("spec.clusterSpecList: last cannot be added"), "{}", refusal.message);
        assert_eq!([ask("greedy", 0), ask("other", 0)], [Some(Unavailable::Connecting), Some(Unavailable::Connecting)]);
    }
}
