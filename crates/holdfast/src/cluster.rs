//! kubectl's flags for reaching a cluster, and the clients that follow from them.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use holdfast_reconciler::clusters::proxy;
use holdfast_runtime::lock;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

/// A pod on a lost node never answers, nor does a lost cluster, and whoever asks is probably in a hurry.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME")]
    namespace: Option<String>,
}

impl Connection {
    /// A client whose default namespace is the chosen one.
    pub async fn connect(&self) -> Result<Client> {
        let mut config = self.config().await.context("cannot find a cluster; set KUBECONFIG or pass --kubeconfig")?;
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        Client::try_from(config).context("cannot use the kubeconfig")
    }

    pub async fn clusters(&self) -> Result<Clusters> {
        Ok(Clusters { own: self.connect().await?, kubeconfig: self.kubeconfig.clone(), members: Arc::default() })
    }

    /// The namespace, if the user named one.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(proxy::as_kubectl(match &self.kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None if self.context.is_some() => Config::from_kubeconfig(&options).await?,
            // Outside a pod, only the kubeconfig's part of the error is of use.
            None => Config::infer().await.map_err(|error| match std::env::var_os("KUBERNETES_SERVICE_HOST") {
                None => anyhow!("{}", error.source().unwrap_or(&error)),
                Some(_) => error.into(),
            })?,
        }))
    }

    /// The flags that take kubectl to the same cluster.
    pub fn kubectl_flags(&self) -> Vec<OsString> {
        let kubeconfig = self.kubeconfig.iter().flat_map(|path| ["--kubeconfig".into(), path.into()]);
        kubeconfig.chain(self.context.iter().flat_map(|context| ["--context".into(), context.into()])).collect()
    }
}

/// The cluster that holds the database objects, and member clusters by the contexts that are named like them.
#[derive(Clone)]
pub struct Clusters {
    pub own: Client,
    kubeconfig: Option<PathBuf>,
    members: Arc<Mutex<BTreeMap<String, Client>>>,
}

impl Clusters {
    /// A member cluster by name, or with `None` the one that holds the database objects.
    pub async fn client(&self, cluster: Option<&str>) -> Result<Client> {
        let Some(name) = cluster else { return Ok(self.own.clone()) };
        if let Some(client) = lock(&self.members).get(name) {
            return Ok(client.clone());
        }
        let client = Client::try_from(self.config(name).await?).context("cannot use its context")?;
        lock(&self.members).insert(name.into(), client.clone());
        Ok(client)
    }

    /// Reads from one cluster. A member cluster may be gone, so it gets little time.
    pub async fn read<T>(
        &self,
        cluster: Option<&str>,
        read: impl AsyncFnOnce(Client) -> holdfast_runtime::Result<T>,
    ) -> Result<T> {
        let read = async { anyhow::Ok(read(self.client(cluster).await?).await?) };
        if cluster.is_some() { with_timeout(read).await } else { read.await }
    }

    pub async fn config(&self, context: &str) -> Result<Config> {
        let kubeconfig = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).ok();
        let kubeconfig = kubeconfig.filter(|kubeconfig| kubeconfig.contexts.iter().any(|it| it.name == context));
        let kubeconfig = kubeconfig.with_context(|| format!("your kubeconfig has no context named {context}"))?;
        let options = KubeConfigOptions { context: Some(context.into()), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(kubeconfig, &options)
            .await
            .map(proxy::as_kubectl)
            .with_context(|| format!("cannot use the context {context}"))
    }
}

pub async fn with_timeout<T>(answer: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(MEMBER_TIMEOUT, answer)
        .await
        .map_err(|_| anyhow!("no answer within {} s", MEMBER_TIMEOUT.as_secs()))?
}
