//! Bringing a database that should run one step nearer to its manifest.
//!
//! A refusal withholds the rollout's target and nothing else: rights, the Lease, the password and the certificates are
//! still looked after as far as the manifest can be read, and a primary still leaves a cordoned node.

use holdfast_members::certificates::unattended;
use holdfast_members::secrets::{BundleSecret, Credentials, bundle_name};
use holdfast_members::{Desired, Published, advance, observe};
use holdfast_protocol::TlsFiles;
use holdfast_protocol::postgres::Config;
use holdfast_runtime::{Event, Result};
use kube::Resource;

use super::{Controller, Pass};
use crate::render::{self, BundleParts, Wanted};
use crate::status::Activity;
use crate::validate::Database;

impl Pass<'_> {
    pub(super) async fn converge(&mut self) -> Result<()> {
        let database = self.accept(render::validated(&self.postgres));
        let mut wanted = None;
        if let Some(database) = &database {
            self.outcome.ignored.clone_from(&database.ignored);
            self.outcome.auth_secret = Some(database.auth_secret.name.clone());
            if !database.halted {
                wanted = self.wanted(database).await?;
            } else if !self.outcome.paused || self.is_stopped() {
                return self.halt().await;
            }
        }
        if wanted.is_none() && !self.is_adopted() {
            return Ok(());
        }
        // The finalizer lets a deletion remove claims. Where an earlier database left some, it waits until nothing is
        // refused, so that deleting a mistaken manifest is harmless. Otherwise it precedes the Secrets that it cleans up.
        if self.children.claims.is_empty() {
            self.set_finalizer(true).await?;
        }

        let found = self.secrets.get(&bundle_name(&self.identity)).await?;
        let stored = BundleSecret::<Config>::new(&self.identity, found.as_deref())?;
        let Some(credentials) = self.credentials(database.as_ref(), stored.credentials()).await? else { return Ok(()) };
        let tls = self.certificates(database.as_ref(), &credentials).await?;
        let wanted = wanted.filter(|_| self.outcome.refusal.is_none());
        let accepted = database.as_ref().zip(wanted.as_ref());
        if accepted.is_none() {
            let Some(bundle) = stored.bundle.as_ref().filter(|_| self.is_adopted() && !self.is_stopped()) else {
                return Ok(());
            };
            if let (None, Some(in_use)) = (&tls, &bundle.tls) {
                let (warning, recheck) = unattended(in_use, self.now);
                self.outcome.warnings.extend(warning);
                self.look_again(recheck);
            }
        }
        self.set_finalizer(true).await?;

        let Controller { support, images, .. } = self.controller;
        let target = wanted.as_ref().map(|wanted| wanted.target.clone());
        let desired = render::desired(&self.postgres, &self.identity, images, target);
        let observed = observe(&desired, &self.children, self.now);
        let accounts = self.children.pods.iter().map(|pod| pod.service_account.clone()).filter(|name| !name.is_empty());
        let accounts =
            accounts.chain(database.iter().filter_map(|database| database.pod.spec.service_account_name.clone()));
        let lease_uid = support.admit_agents(&self.identity, observed.span, accounts.collect()).await?;
        support.keep_budget(&self.identity, observed.span).await?;
        if let Some((database, _)) = accepted {
            self.expose(database, observed.span).await?;
            self.outcome.warnings.extend(render::unmanaged_claims(&self.identity, database, &observed));
            self.outcome.warnings.extend(render::larger_claims(database, &self.children));
        }

        let parts =
            BundleParts { previous: stored.bundle.as_ref(), accepted, credentials: &credentials, tls, lease_uid };
        let bundle = parts.assemble(&self.identity, &self.children, &observed);
        if bundle.tls.is_none() && accepted.is_some() {
            support.drop_certificates(&self.identity.key).await?;
        }
        let replicas = bundle.replicas;
        let digest = stored.publish(&self.secrets, bundle, credentials.users_secret).await?;
        self.outcome.observed = Some(observed);
        self.step(&desired, Published { digest, replicas }).await?;
        self.record_formats().await
    }

    async fn wanted(&mut self, database: &Database) -> Result<Option<Wanted>> {
        let secret = match &database.configuration.secret_name {
            Some(name) => self.secrets.get(name).await?,
            None => None,
        };
        let wanted =
            render::wanted(&self.identity, database, secret.as_deref(), &self.children, &self.controller.images);
        let mut wanted = self.accept(wanted);
        self.outcome.ignored.extend(wanted.iter_mut().flat_map(|wanted| wanted.ignored.drain(..)));
        Ok(wanted)
    }

    /// The Secret's credentials or, if they are refused, those in use.
    async fn credentials(
        &mut self,
        database: Option<&Database>,
        in_use: Option<Credentials>,
    ) -> Result<Option<Credentials>> {
        let Some(database) = database else { return Ok(in_use) };
        let read = render::credential_source(database).ensure(&self.secrets, &self.identity, in_use.as_ref()).await?;
        let checked = read.and_then(|read| render::check_username(read, in_use.as_ref(), &self.children));
        Ok(self.accept(checked).or(in_use))
    }

    async fn certificates(
        &mut self,
        database: Option<&Database>,
        credentials: &Credentials,
    ) -> Result<Option<TlsFiles>> {
        let requests =
            database.and_then(|database| render::certificate_requests(&self.identity, database, &credentials.username));
        let Some(requests) = requests else { return Ok(None) };
        match self.controller.support.keep_certificates(&self.secrets, &self.identity, &requests, self.now).await {
            Ok(certificates) => {
                self.look_again(certificates.recheck);
                self.outcome.warnings.extend(certificates.warning);
                Ok(self.accept(certificates.files))
            }
            Err(error) => self.tolerate(Err(error)).map(|()| None),
        }
    }

    /// A Service that the API server refuses is reported, and holds up no rollout.
    async fn expose(&mut self, database: &Database, members: u32) -> Result<()> {
        let (support, key) = (&self.controller.support, self.identity.key.clone());
        let result = support.keep_services(&key, &render::services(&self.identity, database, members)).await;
        self.tolerate(result)?;
        let result = support.keep_monitor(&key, render::service_monitor(&self.identity, database)).await;
        let result = result.map(|warning| self.outcome.warnings.extend(warning));
        self.tolerate(result)
    }

    async fn step(&mut self, desired: &Desired, published: Published) -> Result<()> {
        let mut progress =
            advance(&self.client(), desired, &self.children, published, &self.controller.rebuilds).await?;
        if let Some((reason, note)) = progress.event.take() {
            self.controller.runtime.announce(&self.postgres.object_ref(&()), Event::normal(reason, note)).await;
        }
        if let Some(delay) = progress.requeue {
            self.look_again(delay);
        }
        self.outcome.activity = Activity::Running(progress);
        Ok(())
    }

    pub(super) async fn record_formats(&self) -> Result<()> {
        self.controller.watches.record_formats(self.client(), &self.identity.key, &self.children).await
    }
}
