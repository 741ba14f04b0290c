//! The first administrator, and the API key that Ops Manager hands out with it, once only.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use holdfast_members::Refusal;
use holdfast_protocol::Sensitive;
use holdfast_runtime::{Deadline, Key, digest, lock, posting};
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, ResourceExt};

use super::errands::Errands;
use super::key_secret::{find, key_in, write};
use super::{Attempt, POLL, Pass, SOON};
use crate::ops_manager::client::{self, Administrator, ApiKey, Client, Endpoint};
use crate::ops_manager::history::Access;
use crate::ops_manager::model::Installation;
use crate::ops_manager::tunnel::Tunnel;
use crate::ops_manager::validate::ACCESS_LIST;

const CHECKING: Duration = Duration::from_secs(10);
/// Giving up on this call could lose the key.
const CREATING: Duration = Duration::from_secs(300);
const KEY_LOST: &str = "ApiKeyLost";
const KEY_REFUSED: &str = "ApiKeyRefused";

#[derive(Default)]
pub struct Admissions {
    errands: Errands<Result<ApiKey, Refusal>>,
    /// Keys that have yet to reach their Secret.
    unsaved: Arc<Mutex<HashMap<Key, ApiKey>>>,
}

impl Admissions {
    /// An unsaved key stays, for the resource may be applied again.
    pub fn forget(&self, key: &Key) {
        self.errands.forget(key);
    }
}

#[derive(Clone)]
struct Admission {
    owner: Key,
    /// In the operator's namespace.
    secrets: Api<Secret>,
    endpoint: Endpoint,
    /// The first user is made only through this, as the endpoint may be somebody else's Ops Manager.
    tunnel: Tunnel,
    /// Nothing but the tunnel reaches the application.
    is_closed: bool,
    administrator: Result<Administrator, Refusal>,
    access_list: Vec<String>,
    /// The database was found blank, so a stored key may be an earlier database's.
    awaits_first_user: bool,
    unsaved: Arc<Mutex<HashMap<Key, ApiKey>>>,
}

impl Pass<'_> {
    /// A key that Ops Manager has lately accepted. Absent until the first talk has ended.
    pub(super) async fn admit(
        &mut self,
        wanted: &Installation,
        endpoint: &Endpoint,
        tunnel: Tunnel,
    ) -> Attempt<Option<ApiKey>> {
        let administrator = self.administrator(wanted).await;
        let administrator = self.settle(administrator)?;
        let is_closed = self.history.value.access == Access::Closed;
        let inputs = digest(&(&self.life, is_closed, endpoint, administrator.as_ref().ok()));
        let admissions = &self.controller.admissions;
        let admission = Admission {
            owner: self.turn.key.clone(),
            secrets: Api::default_namespaced(self.turn.client()),
            endpoint: endpoint.clone(),
            tunnel,
            is_closed,
            administrator,
            access_list: wanted.access_list.clone(),
            awaits_first_user: self.history.value.awaits_first_user,
            unsaved: admissions.unsaved.clone(),
        };
        let work = async move {
            let result = admission.run().await.map_err(Refusal::from);
            let is_urgent = lock(&admission.unsaved).contains_key(&admission.owner);
            let is_passing = result.as_ref().is_err_and(|it| it.temporary && it.reason != "SecretMissing");
            let lasts = if is_urgent || is_passing { SOON } else { POLL };
            (result, lasts)
        };
        let (result, again) = admissions.errands.poll(&self.turn.key, inputs, work, self.waker());
        self.turn.look_again(again);
        let has_user = |result: &Result<_, Refusal>| {
            result.as_ref().err().is_none_or(|it| [KEY_LOST, KEY_REFUSED].contains(&it.reason))
        };
        if is_closed && result.as_ref().is_some_and(has_user) {
            self.history.value.access = Access::Opening;
            self.save_history().await?;
            self.turn.look_again(Duration::ZERO);
            return Ok(None);
        }
        Ok(result.transpose()?)
    }

    async fn administrator(&self, wanted: &Installation) -> Attempt<Administrator> {
        const FIELD: &str = "spec.adminCredentials";
        let Some(name) = &wanted.admin_secret else {
            let remedy = "name a Secret with Username, Password, FirstName and LastName";
            return Err(
                Refusal::new("InvalidSpec", format!("{FIELD}: is needed to make the first user; {remedy}")).into()
            );
        };
        Ok(Administrator {
            username: self.secret_text(FIELD, name, "Username").await?.trim().into(),
            password: Sensitive::new(self.secret_text(FIELD, name, "Password").await?),
            first_name: self.secret_text(FIELD, name, "FirstName").await?.trim().into(),
            last_name: self.secret_text(FIELD, name, "LastName").await?.trim().into(),
        })
    }
}

impl Admission {
    async fn secret(&self) -> Attempt<Secret> {
        find(&self.secrets, &self.owner).await
    }

    fn unsaved_key(&self) -> Option<ApiKey> {
        lock(&self.unsaved).get(&self.owner).cloned()
    }

    /// Needs no reconcile, as none comes this far once the application is down or the resource is gone.
    async fn keep_saving(self) {
        loop {
            tokio::time::sleep(SOON).await;
            let Some(key) = self.unsaved_key() else { return };
            if let Ok(secret) = self.secret().await
                && self.save(secret, key).await.is_ok()
            {
                return;
            }
        }
    }

    async fn run(&self) -> Attempt<ApiKey> {
        // In this order, a key that is being saved is found in one place or the other.
        let unsaved = self.unsaved_key();
        let secret = self.secret().await?;
        let name = secret.name_any();
        if let Some(key) = unsaved {
            return self.save(secret, key).await;
        }
        let stored = key_in(&secret);
        if let Some(key) = &stored {
            let mut client = match self.is_closed {
                true => Client::through(&self.tunnel, Some(key.clone()), CHECKING),
                false => Client::new(&self.endpoint, Some(key.clone()), CHECKING),
            };
            match client.get("").await {
                Ok(_) => return Ok(key.clone()),
                Err(error) if error.status() == Some(401) => {}
                Err(error) => return Err(self.explain(&error, self.is_closed).into()),
            }
        }
        let locked_out = || {
            let cause = if stored.is_some() { "refuses the API key" } else { "has users, and no API key is" };
            let message = format!(
                "Ops Manager {cause} in Secret {name} of the operator's namespace; make a global API key with the role \
                 Global Owner, and store it there as publicKey and privateKey. If spec.opsManagerURL is set, check that it \
                 leads to this Ops Manager"
            );
            Refusal::new(KEY_LOST, message)
        };
        if stored.is_some() && !self.awaits_first_user {
            return Err(locked_out().into());
        }
        // A refused key does not show that there is a user, which would open a closed application.
        let is_lost = stored.is_some() && !self.is_closed;
        let administrator = self.administrator.clone().map_err(|why| if is_lost { locked_out() } else { why })?;

        // The key is shown once, so first prove that it can be stored.
        let secret = match secret.metadata.resource_version {
            Some(_) => secret,
            None => self.secrets.create(&posting(), &secret).deadline().await?,
        };
        self.secrets.replace(&name, &PostParams { dry_run: true, ..posting() }, &secret).deadline().await?;
        match Client::through(&self.tunnel, None, CREATING).create_user(&administrator, &self.access_list).await {
            Ok(Some(key)) => {
                lock(&self.unsaved).insert(self.owner.clone(), key.clone());
                tokio::spawn(self.clone().keep_saving());
                self.save(secret, key).await
            }
            Err(error) if error.status() == Some(400) => {
                let message =
                    format!("spec.adminCredentials: {error}; check the user's name and the password's strength");
                Err(Refusal::new("AdministratorRefused", message).into())
            }
            // From here a 403 concerns no key, and so does not show that there is a user.
            Err(error) if error.status() == Some(403) => Err(Refusal::new(
                "AdministratorRefused",
                format!("the first user cannot be made: {error}; its log says why"),
            )
            .into()),
            Err(error) if error.status() != Some(409) => Err(self.explain(&error, true).into()),
            _ => Err(locked_out().into()),
        }
    }

    async fn save(&self, secret: Secret, key: ApiKey) -> Attempt<ApiKey> {
        let name = secret.name_any();
        if let Err(error) = write(&self.secrets, secret, &key).await {
            let message =
                format!("the API key is only in the operator's memory, until Secret {name} takes it: {error}");
            return Err(Refusal::waiting("ApiKeyUnsaved", message).into());
        }
        lock(&self.unsaved).remove(&self.owner);
        Ok(key)
    }

    fn explain(&self, error: &client::Error, through_tunnel: bool) -> Refusal {
        let url = if through_tunnel { &format!("the pod {}", self.tunnel.pod) } else { &self.endpoint.url };
        if error.status() == Some(403) {
            let remedy = format!("add the operator's address to the key's access list (for a new key: {ACCESS_LIST})");
            return Refusal::new(KEY_REFUSED, format!("at {url}, {error}; {remedy}"));
        }
        let remedy = match through_tunnel {
            true => "if that lasts, check that the operator may port-forward to it",
            false => "if that lasts, check spec.opsManagerURL and spec.security.tls.ca",
        };
        Refusal::waiting("OpsManagerUnreachable", format!("at {url}, {error}; {remedy}"))
    }
}
