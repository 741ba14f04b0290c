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

use super::{Absence, KUBECONFIG_KEY, KUBECONFIG_SECRET, MEMBER_LIST, Reach, Site};
use crate::secrets::value_of;

const PROBE_EVERY: Duration = Duration::from_secs(2);
const PROBE_DEADLINE: Duration = Duration::from_secs(4);
const PROBES_PER_READING: u32 = 5;
const LISTING_DEADLINE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(3);

pub(super) struct Keeper {
    pub own: Arc<Site>,
    pub cluster: String,
    pub namespace: String,
    pub owners: Arc<Mutex<BTreeSet<Key>>>,
    pub sender: watch::Sender<Reach>,
}

impl Keeper {
    pub async fn run(self) {
        loop {
            let held = AssertUnwindSafe(self.hold()).catch_unwind().await.unwrap_or_else(|_| Err(broken()));
            let absence = held.err().unwrap_or(Absence::Connecting);
            let pause = if absence == Absence::Connecting { Duration::ZERO } else { RETRY };
            if self.sender.borrow().as_ref().err() != Some(&absence) {
                tracing::warn!(
                    cluster = self.cluster,
                    namespace = self.namespace,
                    ?absence,
                    "a member cluster cannot be used"
                );
                self.publish(Err(absence));
            }
            sleep(pause).await;
        }
    }

    fn publish(&self, reach: Reach) {
        drop(self.sender.send_replace(reach));
        lock(&self.owners).iter().for_each(|owner| self.own.runtime.wake(owner));
    }

    /// Serves the site for as long as it answers. Returns without an error when its credentials change.
    async fn hold(&self) -> Result<(), Absence> {
        let kubeconfig = self.kubeconfig().await?;
        let credentials = digest(&kubeconfig);
        let options = KubeConfigOptions { context: Some(self.cluster.clone()), ..Default::default() };
        let config = Config::from_custom_kubeconfig(kubeconfig, &options).await.ok();
        let client = config.and_then(|config| Client::try_from(config).ok()).ok_or_else(unusable)?;
        // The operator's own cluster may be a member too. Copies there would overwrite their originals.
        let is_own = self.probe(&client).await? == self.own_mark().await?;
        let (site, mut watching) = if is_own {
            (self.own.clone(), JoinSet::new())
        } else {
            let runtime = self.own.runtime.elsewhere(client.clone(), &self.namespace);
            let site = Site { is_own, ..Site::new(&runtime).with_appliers() };
            let watching = timeout(LISTING_DEADLINE, runtime.fill()).await.map_err(|_| self.unauthorized())?;
            (Arc::new(site), watching)
        };
        self.publish(Ok(site));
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
                Err(Absence::Unknown) => return Err(Absence::Unknown),
                _ => {}
            }
        }
    }

    /// The kubeconfig, cut down to this cluster, so that adding another disturbs nothing.
    async fn kubeconfig(&self) -> Result<Kubeconfig, Absence> {
        let client = self.own.runtime.client();
        let unread = |error: Error| Absence::Silent(format!("the operator cannot read its list of clusters: {error}"));
        let list = Api::<ConfigMap>::default_namespaced(client.clone()).get_opt(MEMBER_LIST).deadline().await;
        let secret = Api::<Secret>::default_namespaced(client).get_opt(KUBECONFIG_SECRET).deadline().await;
        let (list, secret) = (list.map_err(unread)?, secret.map_err(unread)?.ok_or(Absence::Unknown)?);
        if list.is_some_and(|list| !list.data.unwrap_or_default().contains_key(&self.cluster)) {
            return Err(Absence::Unknown);
        }
        let text = value_of(&secret, KUBECONFIG_KEY).and_then(|bytes| str::from_utf8(bytes).ok());
        // The parser's own message could quote a token.
        let parsed = text.and_then(|text| Kubeconfig::from_yaml(text.trim_start_matches('\u{feff}')).ok());
        let mut kubeconfig = parsed.ok_or_else(unusable)?;
        kubeconfig.contexts.retain(|context| context.name == self.cluster);
        let context = kubeconfig.contexts.first().and_then(|named| named.context.clone()).ok_or(Absence::Unknown)?;
        kubeconfig.clusters.retain(|cluster| cluster.name == context.cluster);
        kubeconfig.auth_infos.retain(|user| Some(&user.name) == context.user.as_ref());
        kubeconfig.current_context = None;
        Ok(kubeconfig)
    }

    /// Returns a uid that tells this cluster from any other. Messages are fixed, as each change is a write of status.
    async fn probe(&self, client: &Client) -> Result<Option<String>, Absence> {
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &self.namespace);
        match timeout(PROBE_DEADLINE, accounts.get_metadata("default").deadline()).await {
            Ok(Ok(account)) => Ok(account.metadata.uid),
            Ok(Err(error)) if matches!(error.code(), Some(401 | 403 | 404)) => Err(self.unauthorized()),
            _ => Err(Absence::Silent("its API server does not answer".into())),
        }
    }

    /// What a probe of the operator's own cluster gives. Absent once the namespace there is being emptied.
    async fn own_mark(&self) -> Result<Option<String>, Absence> {
        match Api::<ServiceAccount>::namespaced(self.own.runtime.client(), &self.namespace)
            .get_metadata("default")
            .deadline()
            .await
        {
            Ok(account) => Ok(account.metadata.uid),
            Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
            Err(_) => Err(Absence::Silent("the operator's own API server does not answer".into())),
        }
    }

    fn unauthorized(&self) -> Absence {
        let Self { cluster, namespace, .. } = self;
        Absence::Silent(format!(
            "the operator cannot read the namespace {namespace} there; run: kubectl holdfast clusters add {cluster} \
             --namespaces {namespace}"
        ))
    }
}

fn broken() -> Absence {
    Absence::Silent("the link to it failed, and is being made again; see the operator's log".into())
}

fn unusable() -> Absence {
    Absence::Silent(format!(
        "the Secret {KUBECONFIG_SECRET} has no usable kubeconfig for it; run: kubectl holdfast clusters add"
    ))
}
