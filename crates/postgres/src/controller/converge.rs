//! Bringing a database that should run one step nearer to its manifest.
//!
//! A refusal withholds the rollout's target and nothing else: rights, the Lease, the password and the certificates are
//! still looked after as far as the manifest can be read, and a primary still leaves a cordoned node.

use holdfast_members::backups::Sources;
use holdfast_members::certificates::unattended;
use holdfast_members::secrets::{BundleSecret, Credentials, bundle_name};
use holdfast_members::{Part, Published, Refusal, observe, unmanaged_claims};
use holdfast_protocol::postgres::Config;
use holdfast_protocol::{Bundle, TlsFiles};
use holdfast_runtime::Result;

use super::{Controller, Pass};
use crate::render::{self, BundleParts, Wanted};
use crate::validate::Database;

impl Pass<'_> {
    pub(super) async fn converge(&mut self) -> Result<()> {
        let database = self.turn.accept(render::validated(&self.turn.object));
        let mut wanted = None;
        if let Some(database) = &database {
            self.turn.outcome.ignored.clone_from(&database.ignored);
            self.turn.outcome.features = render::features(database);
            self.auth_secret = Some(database.auth_secret.name.clone());
            if !database.halted {
                wanted = self.wanted(database).await?;
            } else if !self.turn.outcome.paused || self.is_stopped() {
                return self.halt().await;
            }
        }
        if wanted.is_none() && !self.turn.has_finalizer() {
            return Ok(());
        }
        // The finalizer lets a deletion remove claims. Where an earlier database left some, it waits until nothing is
        // refused, so that deleting a mistaken manifest is harmless. Otherwise it precedes the Secrets that it cleans up.
        if self.children.claims.is_empty() {
            self.turn.set_finalizer(true).await?;
        }

        let found = self.turn.secrets.get(&bundle_name(&self.identity)).await?;
        let stored = BundleSecret::<Bundle<Config>>::new(&self.identity, found.as_deref())?;
        let Some(credentials) = self.credentials(database.as_ref(), stored.credentials()).await? else { return Ok(()) };
        let tls = self.certificates(database.as_ref(), &credentials).await?;
        let wanted = wanted.filter(|_| self.turn.outcome.refusal.is_none());
        let accepted = database.as_ref().zip(wanted.as_ref());
        if accepted.is_none() {
            let Some(bundle) = stored.bundle.as_ref().filter(|_| self.turn.has_finalizer() && !self.is_stopped())
            else {
                return Ok(());
            };
            if let (None, Some(in_use)) = (&tls, &bundle.tls) {
                let (warning, recheck) = unattended(in_use, self.turn.now);
                self.turn.outcome.warnings.extend(warning);
                self.turn.look_again(recheck);
            }
        }
        self.turn.set_finalizer(true).await?;

        let Controller { support, settings, .. } = self.controller;
        let target = wanted.as_ref().map(|wanted| wanted.target.clone());
        let desired = render::desired(&self.turn.object, &self.identity, &settings.images, target);
        let members = vec![Part::new(desired, self.children.clone())];
        let observed = observe(&members, self.turn.now);
        let span = observed.extents[0].span;
        let accounts = self.children.pods.iter().map(|pod| pod.service_account.clone()).filter(|name| !name.is_empty());
        let accounts =
            accounts.chain(database.iter().filter_map(|database| database.pod.spec.service_account_name.clone()));
        let lease_uid = support.admit_agents(&self.identity, span, accounts.collect()).await?;
        support.keep_budget(&self.identity, span).await?;
        if let Some((database, _)) = accepted {
            self.expose(database, span).await?;
            self.turn.outcome.warnings.extend(unmanaged_claims(&self.identity, &members[0].desired, &observed));
            self.turn.outcome.warnings.extend(render::larger_claims(database, &self.children));
        }

        let backups = self.turn.backup_settings(stored.bundle.as_ref().and_then(|it| it.backups.as_ref())).await?;
        let parts = BundleParts {
            previous: stored.bundle.as_ref(),
            accepted,
            credentials: &credentials,
            tls,
            lease_uid,
            backups,
        };
        let mut bundle = parts.assemble(&self.identity, &self.children, &observed);
        if bundle.tls.is_none() && accepted.is_some() {
            support.drop_certificates(&self.identity.key).await?;
        }
        // A warm standby under an older agent takes no connections.
        if bundle.configs.values().any(|config| config.warm_standby) {
            self.sources = Sources::Primary;
        }
        let replicas = vec![bundle.replicas];
        let digest = stored.publish(&self.turn.secrets, &mut bundle, credentials.users_secret).await?;
        self.turn.outcome.observed = Some(observed);
        self.turn.step(members, Published { digest, replicas }, &settings.rebuilds).await?;
        self.record_formats().await
    }

    async fn wanted(&mut self, database: &Database) -> Result<Option<Wanted>> {
        let secret = match &database.configuration.secret_name {
            Some(name) => self.turn.secrets.get(name).await?,
            None => None,
        };
        let wanted = render::wanted(
            &self.identity,
            database,
            secret.as_deref(),
            &self.children,
            &self.controller.settings.images,
        );
        let mut wanted = self.turn.accept(wanted);
        self.turn.outcome.ignored.extend(wanted.iter_mut().flat_map(|wanted| wanted.ignored.drain(..)));
        Ok(wanted)
    }

    /// The Secret's credentials or, if they are refused, those in use.
    async fn credentials(
        &mut self,
        database: Option<&Database>,
        in_use: Option<Credentials>,
    ) -> Result<Option<Credentials>> {
        let Some(database) = database else { return Ok(in_use) };
        let read =
            render::credential_source(database).ensure(&self.turn.secrets, &self.identity, in_use.as_ref()).await?;
        let checked = read.and_then(|read| render::check_username(read, in_use.as_ref(), &self.children));
        Ok(self.turn.accept(checked).or(in_use))
    }

    async fn certificates(
        &mut self,
        database: Option<&Database>,
        credentials: &Credentials,
    ) -> Result<Option<TlsFiles>> {
        let requests =
            database.and_then(|database| render::certificate_requests(&self.identity, database, &credentials.username));
        let Some(requests) = requests else { return Ok(None) };
        let support = &self.controller.support;
        let is_required = database.is_some_and(Database::requires_tls);
        let refusal =
            match support.keep_certificates(&self.turn.secrets, &self.identity, &requests, self.turn.now).await {
                Ok(certificates) => {
                    self.turn.look_again(certificates.recheck);
                    self.turn.outcome.warnings.extend(certificates.warning);
                    match certificates.files {
                        Err(refusal) if !is_required => refusal,
                        files => return Ok(self.turn.accept(files)),
                    }
                }
                Err(error) if error.is_lasting() && !is_required => Refusal::from(&error),
                Err(error) => return self.turn.tolerate(Err(error)).map(|()| None),
            };
        // TLS that the manifest did not ask for holds nothing up, as when a quota leaves no room for its Secrets.
        let message = format!("{refusal}; or set spec.sslMode to disable, to do without TLS");
        self.turn.outcome.warnings.push(Refusal::new(refusal.reason, message));
        Ok(None)
    }

    /// A Service that the API server refuses is reported, and holds up no rollout.
    async fn expose(&mut self, database: &Database, members: u32) -> Result<()> {
        let (support, key) = (&self.controller.support, self.identity.key.clone());
        let result = support.keep_services(&key, &render::services(&self.identity, database, members)).await;
        self.turn.tolerate(result)?;
        let result = support.keep_monitor(&key, render::service_monitor(&self.identity, database)).await;
        let result = result.map(|warning| self.turn.outcome.warnings.extend(warning));
        self.turn.tolerate(result)
    }

    pub(super) async fn record_formats(&self) -> Result<()> {
        self.controller.watches.record_formats(self.turn.client(), &self.identity.key, &self.children).await
    }
}
