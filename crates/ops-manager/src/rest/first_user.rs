//! The task that checks the stored API key, or makes the first administrator, with whom Ops Manager hands out a key once only.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use holdfast_reconciler::{ClusterName, Issue, Reason, Task, TaskClients};
use holdfast_runtime::{Deadline, Key, digest, lock, posting};
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, ResourceExt};

use super::client::{self, Administrator, Client, Endpoint};
use super::task::{self, RETRY, request_failed};
use super::tunnel::Tunnel;
use crate::api::ACCESS_LIST;
use crate::api_key::{self, ApiKey};

const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// Giving up on this call could lose the key.
const CREATE_TIMEOUT: Duration = Duration::from_secs(300);

/// Keys that have yet to reach their Secret. One stays when its resource is deleted, for that may be applied again.
static UNSAVED: LazyLock<Mutex<HashMap<Key, ApiKey>>> = LazyLock::new(Mutex::default);

/// Its result is a `Result<ApiKey, Issue>`.
pub struct FirstUser {
    pub owner: Key,
    pub endpoint: Endpoint,
    /// The user is made only through a tunnel to this pod, as the endpoint may be somebody else's Ops Manager.
    pub pod: String,
    pub service_url: String,
    /// Nothing but the tunnel reaches the application.
    pub is_isolated: bool,
    pub administrator: Result<Administrator, Issue>,
    pub access_list: Vec<String>,
    /// The database was found blank, so a stored key may be an earlier database's.
    pub awaits_first_user: bool,
}

/// One resource's Secret in the operator's namespace.
#[derive(Clone)]
struct KeyStore {
    owner: Key,
    secrets: Api<Secret>,
}

impl KeyStore {
    async fn secret(&self) -> Result<Secret, Issue> {
        let mut found = Vec::new();
        for name in api_key::names(&self.owner) {
            found.push(self.secrets.get_opt(&name).deadline().await.map_err(request_failed)?);
        }
        api_key::choose(&self.owner, &found)
    }

    fn unsaved_key(&self) -> Option<ApiKey> {
        lock(&UNSAVED).get(&self.owner).cloned()
    }

    /// Needs no reconcile, as none comes this far once the application is down or the resource is gone.
    async fn save_until_stored(self) {
        loop {
            tokio::time::sleep(RETRY).await;
            let Some(key) = self.unsaved_key() else { return };
            if let Ok(secret) = self.secret().await
                && self.save(secret, key).await.is_ok()
            {
                return;
            }
        }
    }

    async fn save(&self, mut secret: Secret, key: ApiKey) -> Result<ApiKey, Issue> {
        key.put_in(&mut secret);
        if let Err(error) = holdfast_runtime::put(&self.secrets, &secret).await {
            let name = secret.name_any();
            let message =
                format!("the API key is only in the operator's memory, until Secret {name} takes it: {error}");
            return Err(Issue::waiting(Reason::ApiKeyUnsaved, message));
        }
        lock(&UNSAVED).remove(&self.owner);
        Ok(key)
    }

    /// Creates the Secret if it is new, and tries out an update.
    async fn prove_writable(&self, mut secret: Secret) -> holdfast_runtime::Result<Secret> {
        if secret.metadata.resource_version.is_none() {
            secret = self.secrets.create(&posting(), &secret).deadline().await?;
        }
        self.secrets
            .replace(&secret.name_any(), &PostParams { dry_run: true, ..posting() }, &secret)
            .deadline()
            .await?;
        Ok(secret)
    }
}

impl FirstUser {
    /// `uid` is the resource's, and `cluster` the pod's.
    pub fn into_task(self, uid: &str, cluster: ClusterName) -> Task {
        let inputs = digest(&(uid, self.is_isolated, &self.endpoint, self.administrator.as_ref().ok()));
        let run = move |clients: TaskClients| async move {
            let store = KeyStore { owner: self.owner.clone(), secrets: Api::default_namespaced(clients.own) };
            let pods = Api::namespaced(clients.cluster, self.owner.namespace());
            let result = self.run(&store, &Tunnel { pods, pod: self.pod.clone(), url: self.service_url.clone() }).await;
            let may_pass = result.as_ref().is_err_and(|issue| issue.temporary && issue.reason != Reason::SecretMissing);
            task::result(result, may_pass || store.unsaved_key().is_some())
        };
        Task { name: "first-user", inputs, cluster, run: Box::new(|clients| Box::pin(run(clients))) }
    }

    async fn run(&self, store: &KeyStore, tunnel: &Tunnel) -> Result<ApiKey, Issue> {
        // In this order, a key that is being saved is found in one place or the other.
        let unsaved = store.unsaved_key();
        let secret = store.secret().await?;
        let name = secret.name_any();
        if let Some(key) = unsaved {
            return store.save(secret, key).await;
        }
        let stored = ApiKey::read(&secret);
        if let Some(key) = &stored {
            let mut client = match self.is_isolated {
                true => Client::through(tunnel, Some(key.clone()), CHECK_TIMEOUT),
                false => Client::new(&self.endpoint, Some(key.clone()), CHECK_TIMEOUT),
            };
            match client.get("").await {
                Ok(_) => return Ok(key.clone()),
                Err(error) if error.status() == Some(401) => {}
                Err(error) => return Err(self.explain(&error, self.is_isolated)),
            }
        }
        let locked_out = || {
            let cause = if stored.is_some() { "refuses the API key" } else { "has users, and no API key is" };
            let message = format!(
                "Ops Manager {cause} in Secret {name} of the operator's namespace; make a global API key with the role \
                 Global Owner, and store it there as publicKey and privateKey. If spec.opsManagerURL is set, check that it \
                 leads to this Ops Manager"
            );
            Issue::new(Reason::ApiKeyLost, message)
        };
        if stored.is_some() && !self.awaits_first_user {
            return Err(locked_out());
        }
        // A refused key does not show that there is a user, which would open an isolated application.
        let is_lost = stored.is_some() && !self.is_isolated;
        let administrator = self.administrator.clone().map_err(|why| if is_lost { locked_out() } else { why })?;

        // The key is shown once, so first prove that it can be stored.
        let secret = store.prove_writable(secret).await.map_err(request_failed)?;
        match Client::through(tunnel, None, CREATE_TIMEOUT).create_user(&administrator, &self.access_list).await {
            Ok(Some(key)) => {
                lock(&UNSAVED).insert(self.owner.clone(), key.clone());
                tokio::spawn(store.clone().save_until_stored());
                store.save(secret, key).await
            }
            Err(error) if error.status() == Some(400) => {
                let message =
                    format!("spec.adminCredentials: {error}; check the user's name and the password's strength");
                Err(Issue::new(Reason::AdministratorRefused, message))
            }
            // From here a 403 concerns no key, and so does not show that there is a user.
            Err(error) if error.status() == Some(403) => Err(Issue::new(
                Reason::AdministratorRefused,
                format!("the first user cannot be made: {error}; its log says why"),
            )),
            Err(error) if error.status() != Some(409) => Err(self.explain(&error, true)),
            _ => Err(locked_out()),
        }
    }

    fn explain(&self, error: &client::Error, through_tunnel: bool) -> Issue {
        let url = if through_tunnel { &format!("the pod {}", self.pod) } else { &self.endpoint.url };
        if error.status() == Some(403) {
            let remedy = format!("add the operator's address to the key's access list (for a new key: {ACCESS_LIST})");
            return Issue::new(Reason::ApiKeyRefused, format!("at {url}, {error}; {remedy}"));
        }
        let remedy = match through_tunnel {
            true => "if that lasts, check that the operator may port-forward to it",
            false => "if that lasts, check spec.opsManagerURL and spec.security.tls.ca",
        };
        Issue::waiting(Reason::OpsManagerUnreachable, format!("at {url}, {error}; {remedy}"))
    }
}
