//! Keeps the databases and roles that manifests ask for, and the poolers' logins, while this member is the primary.
//!
//! It runs apart from the supervisor, so that no statement here can delay a failover.

mod catalog;
mod contents;
mod passes;
mod plan;
mod poolers;
mod secret;

use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::access::SECRET_SUFFIX;
use tokio::sync::watch;
use tokio::time::sleep;

use self::passes::Passes;
use self::secret::AccessSecret;
use super::Mounts;
use super::messages::ObservedState;
use super::sql::Session;
use crate::agent::Agent;
use crate::api_client::ApiClient;

/// How often the server's roles and databases are compared with what is wanted.
const COMPARE_EVERY: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);

struct Keeper {
    api: ApiClient,
    namespace: String,
    mounts: Mounts,
    admits_poolers: watch::Sender<bool>,
}

/// The result says whether the server has the poolers' logins.
pub fn start(agent: &Agent, mounts: Mounts, mut observed: watch::Receiver<ObservedState>) -> watch::Receiver<bool> {
    let (admits_poolers, receiver) = watch::channel(false);
    let mut keeper = Keeper { api: agent.api.clone(), namespace: agent.pod.namespace.clone(), mounts, admits_poolers };
    let writes = |state: &ObservedState| state.primary_state.as_ref().is_some_and(|it| it.cascade.is_none());
    let runtime = tokio::runtime::Handle::current();
    let work = async move {
        while observed.wait_for(writes).await.is_ok() {
            tokio::select! {
                () = keeper.lead() => {}
                _ = observed.wait_for(|state| !writes(state)) => {}
            }
        }
    };
    // Hashing passwords on the election's thread would delay heartbeats.
    tokio::task::spawn_blocking(move || runtime.block_on(work));
    receiver
}

impl Keeper {
    async fn lead(&mut self) {
        let (mut passes, mut last_error) = (Passes::default(), String::new());
        loop {
            if let Err(error) = self.keep(&mut passes).await {
                let error = format!("{error:#}");
                if std::mem::replace(&mut last_error, error) != last_error {
                    tracing::warn!("cannot update the declared databases and roles: {last_error}");
                }
                sleep(RETRY).await;
            }
        }
    }

    /// Returns when the bundle changes.
    async fn keep(&mut self, passes: &mut Passes) -> Result<()> {
        let mounted = self.mounts.borrow_and_update().clone();
        let bundle = &mounted.bundle;
        let session = Session::open(&bundle.username).await?;
        let mut secret = match &bundle.access {
            Some(_) => {
                let name = format!("{}-{SECRET_SUFFIX}", bundle.database);
                Some(AccessSecret::watch(&self.api, &self.namespace, &name).await?)
            }
            None => None,
        };
        loop {
            let admitted = poolers::ensure(&session, bundle.poolers.as_ref(), &mut passes.verifiers).await;
            self.admits_poolers.send_replace(admitted.is_ok() && bundle.poolers.is_some());
            if let Some((secret, settings)) = secret.as_mut().zip(bundle.access.as_ref())
                && let Some(declaration) = secret.declaration()
            {
                let outcome = passes.run(&session, &bundle.username, settings, declaration).await?;
                secret.report(&self.api, &outcome).await?;
            }
            admitted?;
            if secret.is_none() && bundle.poolers.is_none() {
                drop(session);
                return Ok(self.mounts.changed().await?);
            }
            let declared = async {
                match &mut secret {
                    Some(secret) => secret.changed().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                changed = self.mounts.changed() => return Ok(changed?),
                () = declared => {}
                () = sleep(COMPARE_EVERY) => {}
            }
        }
    }
}
