//! The caches of policies and Backups, for one kind of database. Neither kind need be installed.

use std::sync::Arc;

use holdfast_runtime::object::RawSpec;
use holdfast_runtime::{Cache, Deadline, Key, Result, Runtime, patching};
use jiff::Timestamp;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, Patch};
use serde_json::json;

use super::api::{Backup, BackupPolicy, BackupStatus, database_of};
use super::lifecycle::failed;
use super::view::BackupView;

/// The databases that name a policy.
pub(crate) type PolicyUsers = Box<dyn Fn(&Key) -> Vec<Key> + Send + Sync>;

pub(crate) struct BackupCache {
    pub(super) runtime: Runtime,
    /// The kind of database.
    pub(super) databases: ApiResource,
    policies: Cache<BackupPolicy, RawSpec>,
    pub(super) backups: Cache<Backup, BackupView>,
}

#[derive(Default)]
pub(crate) enum PolicyLookup {
    /// One of the two kinds is missing. The database wakes when it comes.
    #[default]
    NotInstalled,
    Missing,
    Found(Arc<RawSpec>),
}

impl BackupCache {
    pub fn new(runtime: &Runtime, databases: ApiResource, users: PolicyUsers) -> Self {
        let kind = databases.kind.clone();
        let policy = |policy: &BackupPolicy| Some((Key::of(&policy.metadata), policy.spec.clone()));
        let backup = move |backup: &Backup| {
            let database = database_of(backup).filter(|database| database.kind == kind)?;
            Some((Key::of(&backup.metadata).sibling(&database.name), BackupView::from(backup)))
        };
        // Progress is our own write, and every shard sees it.
        let is_news = |before: &BackupView, after: &BackupView| {
            (&before.uid, before.status.phase) != (&after.uid, after.status.phase)
        };
        Self {
            runtime: runtime.clone(),
            policies: runtime.watch_unlabelled(policy, users),
            backups: runtime.watch_unlabelled(backup, |database| vec![database.clone()]).waking_on(is_news),
            databases,
        }
    }

    pub fn policy(&self, database: &Key, name: &str) -> PolicyLookup {
        let key = database.sibling(name);
        if self.policies.await_kind(&key) || self.backups.await_kind(database) {
            return PolicyLookup::NotInstalled;
        }
        self.policies.get(&key).map_or(PolicyLookup::Missing, PolicyLookup::Found)
    }

    /// Oldest first.
    pub(super) fn records(&self, database: &Key) -> Vec<Arc<BackupView>> {
        let mut records = self.backups.owned_by(database);
        records.sort_by_key(|record| {
            (record.created, !record.status.phase.has_ended(), record.status.finish_time.clone())
        });
        records
    }

    pub(super) fn api(&self, database: &Key) -> Api<Backup> {
        Api::namespaced(self.runtime.client(), database.namespace())
    }

    /// It fails if the Backup has changed since `record` was made of it.
    pub(super) async fn write(
        &self,
        database: &Key,
        record: &BackupView,
        status: &BackupStatus,
    ) -> Result<Arc<BackupView>> {
        let patch = serde_json::from_value(json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": record.version},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        let api = self.api(database);
        let written = api.patch_status(&record.name, &patching(), &Patch::<()>::Json(patch)).deadline().await?;
        self.backups.record(&written);
        Ok(Arc::new(BackupView::from(&written)))
    }

    /// Fails the Backups of a database that is not in the cache, unless it exists: it may be another shard's.
    pub async fn abandon(&self, database: &Key) -> Result<()> {
        let mut open = self.records(database);
        open.retain(|record| !record.status.phase.has_ended());
        let databases =
            Api::<DynamicObject>::namespaced_with(self.runtime.client(), database.namespace(), &self.databases);
        if open.is_empty() || databases.get_metadata_opt(database.name()).deadline().await?.is_some() {
            return Ok(());
        }
        let (kind, name) = (&self.databases.kind, database.name());
        let message = format!("spec.database: {kind} {name} does not exist in this namespace; name one that does");
        for record in open {
            self.write(database, &record, &failed(&record.status, &message, Timestamp::now())).await?;
        }
        Ok(())
    }
}
