//! The operator's [`Source`]: what one controller's reconciles share, and how one of them reads and writes through it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use holdfast_runtime::object::RawSpec;
use holdfast_runtime::{
    Cache, ConfigMapReader, ConfigMaps, Deadline, Error, Key, Next, Result, Runtime, SecretReader, Secrets, lock,
    posting, put,
};
use k8s_openapi::api::core::v1::Secret;
use kube::core::ApiResource;

use super::network_policies::ForeignPolicies;
use super::tasks::Tasks;
use crate::attachment::{Attachment, Attachments};
use crate::backups::{BackupCache, PolicyUsers};
use crate::clusters::{Clients, Clusters, Connection, MemberCluster, Unavailable};
use crate::dependents::{DependentKind, lease};
use crate::desired::Record;
use crate::engine::{BackupSupport, Traits};
use crate::inputs::{Inputs, Need};
use crate::issue::Issue;
use crate::maintenance::api::MaintenancePolicy;
use crate::settings::{Images, Rebuilds, Settings};
use crate::source::{self, Abort, Source};

pub(crate) struct Shared {
    pub runtime: Runtime,
    /// The databases' own kind.
    pub resource: ApiResource,
    pub images: Arc<Images>,
    pub rebuilds: Rebuilds,
    pub clusters: Clusters,
    pub backups: Option<BackupCache>,
    pub tasks: Tasks,
    maintenance_policies: Cache<MaintenancePolicy, RawSpec>,
    attachments: Attachments,
    secrets: Secrets,
    config_maps: Option<ConfigMaps>,
    network_policies: Option<ForeignPolicies>,
}

impl Shared {
    pub fn new(
        runtime: &Runtime,
        traits: Traits,
        attachments: &'static [Attachment],
        resource: ApiResource,
        settings: Settings,
        [users, maintained]: [PolicyUsers; 2],
    ) -> Self {
        let policy = |policy: &MaintenancePolicy| Some((Key::of(&policy.metadata), policy.spec.clone()));
        Self {
            runtime: runtime.clone(),
            images: Arc::new(settings.images),
            rebuilds: settings.rebuilds,
            clusters: Clusters::new(MemberCluster::new(runtime, traits, true)),
            backups: (traits.backups != BackupSupport::None)
                .then(|| BackupCache::new(runtime, resource.clone(), users)),
            resource,
            tasks: Tasks::default(),
            maintenance_policies: runtime.watch_unlabelled(policy, maintained),
            attachments: Attachments::watch(runtime, attachments),
            secrets: Secrets::new(runtime),
            config_maps: traits.reads_config_maps.then(|| ConfigMaps::new(runtime)),
            network_policies: traits.network_policies.then(|| ForeignPolicies::new(runtime, traits.name)),
        }
    }

    /// Starts a reconcile's reads. When it is dropped, what it read replaces what wakes the database.
    pub fn reader(&self, database: &Key) -> Reader<'_> {
        Reader {
            shared: self,
            database: database.clone(),
            secrets: self.secrets.reader(database),
            config_maps: self.config_maps.as_ref().map(|config_maps| config_maps.reader(database)),
            clusters: Mutex::default(),
            next: Mutex::default(),
        }
    }

    /// The database has nothing left to do, so what is cached of its Secrets makes room for others.
    pub fn rest(&self, database: &Key) {
        self.secrets.rest(database);
        self.config_maps.iter().for_each(|config_maps| config_maps.rest(database));
    }

    /// For a database that is gone, never was, or has moved to another shard.
    pub async fn forget(&self, database: &Key) -> Result<()> {
        drop(self.reader(database));
        self.runtime.count(database, None);
        self.clusters.forget(database);
        self.tasks.forget(database);
        self.network_policies.iter().for_each(|policies| policies.forget(database));
        match &self.backups {
            Some(backups) => backups.abandon(database).await,
            None => Ok(()),
        }
    }
}

pub(crate) struct Reader<'a> {
    shared: &'a Shared,
    database: Key,
    secrets: SecretReader<'a>,
    config_maps: Option<ConfigMapReader<'a>>,
    /// As they were first found, so that a whole reconcile sees the same.
    clusters: Mutex<BTreeMap<String, Connection>>,
    next: Mutex<Next>,
}

impl Reader<'_> {
    pub fn connection(&self, name: Option<&str>) -> Connection {
        let Some(name) = name else { return Ok(self.shared.clusters.own.clone()) };
        let mut known = lock(&self.clusters);
        known.entry(name.into()).or_insert_with(|| self.shared.clusters.get(&self.database, Some(name))).clone()
    }

    pub fn cluster(&self, name: Option<&str>) -> Result<Arc<MemberCluster>> {
        let unreachable =
            |why: Unavailable| Error::Unreachable { cluster: name.unwrap_or_default().into(), cause: why.cause() };
        self.connection(name).map_err(unreachable)
    }

    /// Of the clusters that this reconcile has read.
    pub fn clients(&self) -> Clients {
        let client =
            |connection: &Connection| connection.as_ref().map(|it| it.runtime.client()).map_err(Unavailable::cause);
        let members =
            lock(&self.clusters).iter().map(|(name, connection)| (name.clone(), client(connection))).collect();
        Clients { own: self.shared.runtime.client(), members }
    }

    /// The error policy for every request: a failure becomes an issue and is tried again, so that the reconcile can
    /// go on. One that only shows a stale observation ends the reconcile, which the next one repairs.
    pub fn tolerate<T>(&self, result: Result<T>) -> Result<Result<T, Issue>> {
        match result {
            Err(error) if !error.is_stale() => {
                tracing::warn!(%error, "a request failed");
                self.requeue(Next::Retry);
                Ok(Err(Issue::from(&error)))
            }
            result => result.map(Ok),
        }
    }

    pub fn requeue(&self, next: Next) {
        let mut soonest = lock(&self.next);
        *soonest = soonest.or(next);
    }

    pub fn next(&self) -> Next {
        *lock(&self.next)
    }

    /// Writes a record, which then reads back as it was written.
    pub async fn write(&self, record: &Record, inputs: &mut Inputs) -> Result<()> {
        let need = record.need();
        match record {
            Record::Secret(secret) if self.is_watched(&need) => {
                inputs.provide(need, Some(self.secrets.put(secret).await?))
            }
            Record::Secret(secret) => {
                let api = source::typed::<Secret>(&self.shared.runtime.client(), &Key::of(&secret.metadata));
                inputs.provide(need, Some(put(&api, secret).await?));
            }
            Record::ConfigMap(config_map) => inputs.provide(need, Some(self.config_maps()?.put(config_map).await?)),
            Record::NetworkPolicy(cluster, policy) => {
                let api =
                    source::typed(&self.cluster(cluster.as_deref())?.runtime.client(), &Key::of(&policy.metadata));
                inputs.provide(need, Some(api.create(&posting(), policy).deadline().await?.metadata));
            }
        }
        Ok(())
    }

    fn is_watched(&self, need: &Need) -> bool {
        matches!(need, Need::Secret(key) | Need::ConfigMap(key) if key.namespace() == self.database.namespace())
    }

    fn config_maps(&self) -> Result<&ConfigMapReader<'_>> {
        self.config_maps.as_ref().ok_or_else(|| Error::KindMissing("ConfigMap".into()))
    }

    async fn answer(&self, need: Need, inputs: &mut Inputs) -> Result<()> {
        let Self { shared, database, .. } = self;
        let own = &shared.clusters.own;
        match &need {
            Need::Secret(key) if self.is_watched(&need) => {
                inputs.provide(need.clone(), self.secrets.get(key.name()).await?)
            }
            Need::ConfigMap(key) => inputs.provide(need.clone(), self.config_maps()?.get(key.name()).await?),
            Need::Cluster { name, live } => {
                let state = match self.connection(name.as_deref()) {
                    Ok(cluster) => Ok(cluster.state(name.clone(), database, *live).await?),
                    Err(why) => Err(why),
                };
                inputs.provide(need, state);
            }
            Need::IsInstalled(kind) => inputs.provide(need.clone(), own.applier(*kind)?.is_installed(database)),
            Need::Attached(kind) => inputs.provide(need.clone(), shared.attachments.of(*kind, database)),
            Need::ForeignNetworkPolicies => {
                let selectors = shared.network_policies.as_ref().map(|policies| policies.beside(database));
                inputs.provide(need, selectors.unwrap_or_default());
            }
            Need::BackupPolicy(name) => {
                let policy = shared.backups.as_ref().map(|backups| backups.policy(database, name));
                inputs.provide(need, policy.unwrap_or_default());
            }
            Need::MaintenancePolicy(name) => {
                inputs.provide(need.clone(), shared.maintenance_policies.get(&database.sibling(name)))
            }
            Need::Lease => {
                let applied = own.applier(DependentKind::Lease)?.apply(database, &lease(&inputs.identity)).await?;
                inputs.provide(need, applied.uid.to_string());
            }
            Need::Task { name, inputs: digest } => {
                inputs.provide(need.clone(), shared.tasks.result(database, name, digest))
            }
            _ => source::read(&self.cluster(need.cluster())?.runtime.client(), &need, inputs).await?,
        }
        Ok(())
    }
}

impl Source for Reader<'_> {
    fn fetch<'a>(&'a self, need: Need, inputs: &'a mut Inputs) -> BoxFuture<'a, Result<(), Abort>> {
        Box::pin(async move {
            if let Need::Cluster { name, .. } = &need
                && matches!(self.connection(name.as_deref()), Err(Unavailable::Connecting))
            {
                return Err(Abort::Connecting);
            }
            if let Err(issue) = self.tolerate(self.answer(need.clone(), inputs).await)? {
                inputs.fail(need, issue);
            }
            Ok(())
        })
    }
}
