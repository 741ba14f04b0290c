//! Reads the Secrets that a replica set's manifest names, and writes those that its users get.

use holdfast_members::secrets::value_of;
use holdfast_protocol::mongodb::{Metrics, TlsMode, User};
use holdfast_protocol::{Sensitive, TlsFiles};
use holdfast_runtime::Result;
use holdfast_runtime::object::Kind;

use super::{POLL, Pass, hosts};
use crate::model::{Prometheus, ReplicaSet, Tls};
use crate::replica_set::bundle::{Gathered, Stored};
use crate::replica_set::connection::{Address, Exporter};
use crate::replica_set::place::Place;
use crate::replica_set::{credentials, keys, tls};

/// One for each of the manifest's users.
type Passwords = Vec<Option<Sensitive>>;

impl<K: Kind> Pass<'_, '_, K> {
    pub(super) async fn gather(&mut self, wanted: &ReplicaSet, places: &[Place]) -> Result<(Gathered, Passwords)> {
        let (mut gathered, mut passwords) = (Gathered::default(), Vec::new());
        let key = keys::wanted(
            &self.turn.secrets,
            &self.whole,
            &self.previous.bundle.keys,
            places.iter().any(Place::is_inhabited),
        )
        .await?;
        gathered.key = self.turn.accept(key);
        if let Some(tls) = &wanted.tls {
            gathered.tls = self.certificate(wanted, tls, places).await?;
        }
        // A user or a scraper that lacks its Secret holds up nothing else.
        for user in &wanted.users {
            let mut found = credentials::Found { credentials: Some(Default::default()), ..Default::default() };
            if let Some(login) = &user.login {
                let in_use =
                    self.previous.bundle.users.iter().find(|it| it.name == user.name).map(|it| &it.credentials);
                found = credentials::ensure(&self.turn.secrets, &self.whole, &user.name.name, login, in_use).await?;
            }
            let (name, roles) = (user.name.clone(), user.roles.clone());
            gathered.users.extend(found.credentials.map(|credentials| User { name, roles, credentials }));
            passwords.push(found.password);
            self.turn.outcome.unfinished = self.turn.outcome.unfinished.take().or(found.problem);
            self.turn.outcome.warnings.extend(found.warning);
        }
        if let Some(prometheus) = &wanted.prometheus {
            gathered.metrics = self.metrics(wanted, prometheus).await?;
        }
        Ok((gathered, passwords))
    }

    async fn certificate(&mut self, wanted: &ReplicaSet, tls: &Tls, places: &[Place]) -> Result<Option<TlsFiles>> {
        let (name, key) = (&tls.authority.name, &tls.authority.key);
        let authority = if tls.authority_in_secret {
            self.turn.secrets.get(name).await?.and_then(|secret| value_of(&secret, key).map(Vec::from))
        } else {
            self.turn
                .config_maps()
                .get(name)
                .await?
                .and_then(|found| Some(found.data.as_ref()?.get(key)?.clone().into_bytes()))
        };
        let secret = self.turn.secrets.get(&tls.secret).await?;
        let read = tls::members_files(
            wanted,
            tls,
            places,
            &self.previous.bundle,
            secret.as_deref(),
            authority.as_deref(),
            self.turn.now,
        );
        let Some(provided) = self.turn.accept(read) else { return Ok(None) };
        self.turn.outcome.warnings.extend(provided.warning);
        self.turn.look_again(provided.recheck);
        Ok(Some(provided.files))
    }

    async fn metrics(&mut self, wanted: &ReplicaSet, prometheus: &Prometheus) -> Result<Option<Metrics>> {
        let password = credentials::password(
            &prometheus.password,
            self.turn.secrets.get(&prometheus.password.name).await?.as_deref(),
        );
        let mut files = Ok(None);
        if let Some(name) = &prometheus.tls_secret {
            let (field, secret) =
                (format!("{}.prometheus.tlsSecretKeyRef", wanted.flavour.field()), self.turn.secrets.get(name).await?);
            files = tls::files(&field, name, secret.as_deref(), None, &[], self.turn.now)
                .map(|provided| Some(provided.files));
        }
        let (path, username) = (prometheus.path.clone(), prometheus.username.clone());
        let metrics = password.and_then(|password| Ok(Metrics { path, username, password, tls: files? }));
        self.turn.outcome.unfinished = self.turn.outcome.unfinished.take().or(metrics.as_ref().err().cloned());
        Ok(metrics.ok())
    }

    pub(super) fn exporter(&self) -> Exporter<'_> {
        Exporter { client: self.turn.client(), secrets: &self.turn.secrets, identity: &self.whole }
    }

    /// Writes the connection Secrets that the published bundle announces.
    pub(super) async fn export(&mut self, wanted: &ReplicaSet, stored: &Stored, passwords: &Passwords) -> Result<()> {
        let namespace = self.whole.key.namespace().to_owned();
        let hosts = hosts(&stored.bundle);
        let address = Address {
            set: wanted.name.clone(),
            service: hosts
                .first()
                .and_then(|host| Some(host.split_once('.')?.1.rsplit_once(':')?.0.into()))
                .unwrap_or_default(),
            hosts,
            tls: stored.bundle.tls.is_some() && stored.bundle.tls_mode > TlsMode::Allow,
        };
        for (user, password) in wanted.users.iter().zip(passwords) {
            let Some(connection) = &user.connection else { continue };
            let key = connection.key(&self.whole.key);
            if key.namespace() != namespace {
                self.turn.look_again(POLL);
            }
            let exists = stored.bundle.users.iter().any(|listed| listed.name == user.name);
            if exists && stored.exported.contains(&(key.namespace().into(), key.name().into())) {
                let exported = self.exporter().export(&address, user, connection, password.as_ref()).await;
                let exported = exported.map(|warning| self.turn.outcome.warnings.extend(warning));
                self.turn.tolerate(exported)?;
            }
        }
        Ok(())
    }
}
