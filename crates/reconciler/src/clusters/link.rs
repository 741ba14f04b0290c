//! Keeps one member cluster connected, for one namespace.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use holdfast_runtime::{Deadline, Error, Key, digest, lock};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{Connection, KUBECONFIG_KEY, KUBECONFIG_SECRET, MEMBER_LIST, MemberCluster, Unavailable, proxy};
use crate::secrets::value_of;

const PROBE_EVERY: Duration = Duration::from_secs(2);
const PROBE_DEADLINE: Duration = Duration::from_secs(4);
const PROBES_PER_READING: u32 = 5;
const LISTING_DEADLINE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(3);

pub(super) struct Connector {
    pub own: Arc<MemberCluster>,
    pub cluster: String,
    pub namespace: String,
    pub owners: Arc<Mutex<BTreeSet<Key>>>,
    pub sender: watch::Sender<Connection>,
}

impl Connector {
    pub async fn run(self) {
        loop {
            let held = AssertUnwindSafe(self.hold()).catch_unwind().await.unwrap_or_else(|_| Err(broken()));
            let why = held.err().unwrap_or(Unavailable::Connecting);
            let pause = if why == Unavailable::Connecting { Duration::ZERO } else { RETRY };
            if self.sender.borrow().as_ref().err() != Some(&why) {
                tracing::warn!(
                    cluster = self.cluster,
                    namespace = self.namespace,
                    ?why,
                    "a member cluster cannot be used"
                );
                self.publish(Err(why));
            }
            sleep(pause).await;
        }
    }

    fn publish(&self, connection: Connection) {
        drop(self.sender.send_replace(connection));
        lock(&self.owners).iter().for_each(|owner| self.own.runtime.wake(owner));
    }

    /// Serves the cluster for as long as it answers. Returns without an error when its credentials change.
    async fn hold(&self) -> Result<(), Unavailable> {
        let kubeconfig = self.kubeconfig().await?;
        let credentials = digest(&kubeconfig);
        let options = KubeConfigOptions { context: Some(self.cluster.clone()), ..Default::default() };
        let config = Config::from_custom_kubeconfig(kubeconfig, &options).await.ok().map(proxy::as_kubectl);
        let client = config.and_then(|config| Client::try_from(config).ok()).ok_or_else(unusable)?;
        // The operator's own cluster may be a member too. Copies there would overwrite their originals.
        let is_own = self.probe(&client).await? == self.own_mark().await?;
        let (cluster, mut watching) = if is_own {
            (self.own.clone(), JoinSet::new())
        } else {
            let runtime = self.own.runtime.elsewhere(client.clone(), &self.namespace);
            let cluster = MemberCluster::new(&runtime, self.own.traits, false);
            let watching = timeout(LISTING_DEADLINE, runtime.fill()).await.map_err(|_| self.unauthorized())?;
            (Arc::new(cluster), watching)
        };
        self.publish(Ok(cluster));
        loop {
            for _ in 0..PROBES_PER_READING {
                tokio::select! {
                    () = sleep(PROBE_EVERY) => {}
                    // Its cache would be stale from now on.
                    Some(_) = watching.join_next() => return Err(broken()),
                }
                if self.probe(&client).await.is_err() {
                    self.probe(&client).await?;
                }
            }
            match self.kubeconfig().await {
                Ok(current) if digest(&current) != credentials => return Ok(()),
                Err(Unavailable::Unknown) => return Err(Unavailable::Unknown),
                _ => {}
            }
        }
    }

    /// The kubeconfig, cut down to this cluster, so that adding another disturbs nothing.
    async fn kubeconfig(&self) -> Result<Kubeconfig, Unavailable> {
        let client = self.own.runtime.client();
        let unread =
            |error: Error| Unavailable::Unreachable(format!("the operator cannot read its list of clusters: {error}"));
        let list = Api::<ConfigMap>::default_namespaced(client.clone()).get_opt(MEMBER_LIST).deadline().await;
        let secret = Api::<Secret>::default_namespaced(client).get_opt(KUBECONFIG_SECRET).deadline().await;
        let (list, secret) = (list.map_err(unread)?, secret.map_err(unread)?.ok_or(Unavailable::Unknown)?);
        if list.is_some_and(|list| !list.data.unwrap_or_default().contains_key(&self.cluster)) {
            return Err(Unavailable::Unknown);
        }
        let text = value_of(&secret, KUBECONFIG_KEY).and_then(|bytes| str::from_utf8(bytes).ok());
        // The parser's own message could quote a token.
        let parsed = text.and_then(|text| Kubeconfig::from_yaml(text.trim_start_matches('\u{feff}')).ok());
        let mut kubeconfig = parsed.ok_or_else(unusable)?;
        kubeconfig.contexts.retain(|context| context.name == self.cluster);
        let context =
            kubeconfig.contexts.first().and_then(|named| named.context.clone()).ok_or(Unavailable::Unknown)?;
        kubeconfig.clusters.retain(|cluster| cluster.name == context.cluster);
        kubeconfig.auth_infos.retain(|user| Some(&user.name) == context.user.as_ref());
        kubeconfig.current_context = None;
        Ok(kubeconfig)
    }

    /// Returns a uid that tells this cluster from any other. Messages are fixed, as each change is a write of status.
    async fn probe(&self, client: &Client) -> Result<Option<String>, Unavailable> {
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &self.namespace);
        match timeout(PROBE_DEADLINE, accounts.get_metadata("default").deadline()).await {
            Ok(Ok(account)) => Ok(account.metadata.uid),
            Ok(Err(error)) if matches!(error.code(), Some(401 | 403 | 404)) => Err(self.unauthorized()),
            _ => Err(Unavailable::Unreachable("its API server does not answer".into())),
        }
    }

    /// What a probe of the operator's own cluster gives. Absent once the namespace there is being emptied.
    async fn own_mark(&self) -> Result<Option<String>, Unavailable> {
        match Api::<ServiceAccount>::namespaced(self.own.runtime.client(), &self.namespace)
            .get_metadata("default")
            .deadline()
            .await
        {
            Ok(account) => Ok(account.metadata.uid),
            Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
            Err(_) => Err(Unavailable::Unreachable("the operator's own API server does not answer".into())),
        }
    }

    fn unauthorized(&self) -> Unavailable {
        let Self { cluster, namespace, .. } = self;
        Unavailable::Unreachable(format!(
            "the operator cannot read the namespace {namespace} there; run: kubectl holdfast clusters add {cluster} \
             --namespaces {namespace}"
        ))
    }
}

fn broken() -> Unavailable {
    Unavailable::Unreachable("the link to it failed, and is being made again; see the operator's log".into())
}

fn unusable() -> Unavailable {
    Unavailable::Unreachable(format!(
        "the Secret {KUBECONFIG_SECRET} has no usable kubeconfig for it; run: kubectl holdfast clusters add"
    ))
}
