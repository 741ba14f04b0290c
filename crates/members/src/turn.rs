//! One reconcile of one database object, of any engine: what it has found, its finalizer and its status.

use std::sync::Arc;
use std::time::Duration;

use holdfast_runtime::object::{Kind, Object};
use holdfast_runtime::{
    Cache, ConfigMapReader, ConfigMaps, Deadline, Event, Key, Next, Result, Runtime, SecretReader, Secrets, Standing,
    patching,
};
use jiff::Timestamp;
use kube::api::{ObjectMeta, Patch};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use crate::backups::{self, Arrangement, Cargo, Catalog};
use crate::status::{self, Activity, Outcome, Summary, condition};
use crate::{Marks, Part, Published, Rebuilds, Refusal, advance};

/// On a database whose deletion takes more than the garbage collector.
pub const FINALIZER: &str = "holdfast.dev/database";

/// The objects of one kind, and what they refer to.
pub struct Databases<K: Kind> {
    runtime: Runtime,
    cache: Cache<Object<K>, Object<K>>,
    secrets: Secrets,
    config_maps: Option<ConfigMaps>,
    catalog: Option<Catalog<K>>,
}

impl<K: Kind> Databases<K> {
    pub fn new(runtime: &Runtime) -> Self {
        let cache = runtime.watch_databases(trimmed).waking_on(is_news);
        Self { runtime: runtime.clone(), cache, secrets: Secrets::new(runtime), config_maps: None, catalog: None }
    }

    /// For an engine whose manifests refer to ConfigMaps.
    pub fn with_config_maps(self) -> Self {
        Self { config_maps: Some(ConfigMaps::new(&self.runtime)), ..self }
    }

    /// For an engine that has backups.
    pub fn with_backups(self, summary: fn(&K::Status) -> &Summary) -> Self {
        Self { catalog: Some(Catalog::new(&self.runtime, self.cache.clone(), summary)), ..self }
    }

    /// For an object that is gone, or never was: its Backups can wait no longer.
    pub async fn abandon_backups(&self, key: &Key) -> Result<Next> {
        if let Some(catalog) = &self.catalog {
            catalog.abandon(key).await?;
        }
        Ok(Next::Rest)
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object<K>>> {
        self.cache.get(key)
    }

    /// Absent for an object that is gone, which then stops being counted and referring to anything.
    pub fn turn(&self, key: &Key, object: Option<Arc<Object<K>>>) -> Option<Turn<'_, K>> {
        let (secrets, config_maps) = (self.secrets.reader(key), self.config_maps.as_ref().map(|it| it.reader(key)));
        let Some(object) = object else {
            self.runtime.count(key, None);
            return None;
        };
        let unsupported = self.catalog.is_none().then(|| backups::unsupported(K::KIND, &object.metadata));
        let warnings = unsupported.into_iter().flatten().map(|finding| Refusal::new("NoBackups", finding)).collect();
        Some(Turn {
            runtime: &self.runtime,
            cache: &self.cache,
            key: key.clone(),
            outcome: Outcome { paused: Marks::from(&object.metadata).paused, warnings, ..Outcome::default() },
            object: Arc::unwrap_or_clone(object),
            secrets,
            config_maps,
            catalog: self.catalog.as_ref(),
            arrangement: None,
            cargo: None,
            now: Timestamp::now(),
            next: Next::Rest,
        })
    }
}

fn trimmed<K: Kind>(object: &Object<K>) -> Object<K> {
    let mut object = object.clone();
    object.metadata.managed_fields = None;
    object.metadata.annotations = object.metadata.annotations.and_then(|mut annotations| {
        annotations.retain(|key, _| key.starts_with("holdfast.dev/"));
        (!annotations.is_empty()).then_some(annotations)
    });
    object
}

/// Not our own writes of status: one that quotes a changing error would otherwise defeat the backoff. We never
/// remove a status, so one that has gone is news.
fn is_news<K: Kind>(before: &Object<K>, after: &Object<K>) -> bool {
    let unversioned = |object: &Object<K>| ObjectMeta { resource_version: None, ..object.metadata.clone() };
    unversioned(before) != unversioned(after) || before.status.is_some() && after.status.is_none()
}

pub struct Turn<'a, K: Kind> {
    pub runtime: &'a Runtime,
    cache: &'a Cache<Object<K>, Object<K>>,
    pub key: Key,
    pub object: Object<K>,
    pub secrets: SecretReader<'a>,
    config_maps: Option<ConfigMapReader<'a>>,
    pub(crate) catalog: Option<&'a Catalog<K>>,
    pub(crate) arrangement: Option<Arrangement>,
    /// For a database whose backups need secrets beside the data.
    pub cargo: Option<Cargo>,
    pub now: Timestamp,
    pub outcome: Outcome,
    pub next: Next,
}

impl<'a, K: Kind> Turn<'a, K> {
    pub fn config_maps(&self) -> &ConfigMapReader<'a> {
        self.config_maps.as_ref().expect("the controller watches ConfigMaps")
    }

    /// Puts a failed call in the status, and has it tried again, so that the turn can go on.
    pub fn tolerate(&mut self, result: Result<()>) -> Result<()> {
        let Err(error) = result else { return Ok(()) };
        if error.is_stale() {
            return Err(error);
        }
        tracing::warn!(%error, "a request failed");
        self.refuse(Refusal::from(&error));
        self.next = Next::Retry;
        Ok(())
    }

    /// The first refusal stands, unless it is a mere wait.
    pub fn refuse(&mut self, refusal: Refusal) {
        if self.outcome.refusal.as_ref().is_none_or(|first| first.temporary && !refusal.temporary) {
            self.outcome.refusal = Some(refusal);
        }
    }

    pub fn accept<T>(&mut self, verdict: Result<T, Refusal>) -> Option<T> {
        verdict.map_err(|refusal| self.refuse(refusal)).ok()
    }

    pub fn look_again(&mut self, delay: Duration) {
        self.next = self.next.or(Next::After(delay));
    }

    /// Takes at most one step of the rollout.
    pub async fn step(&mut self, parts: Vec<Part>, published: Published, rebuilds: &Rebuilds) -> Result<()> {
        let mut progress = advance(&self.client(), parts, published, rebuilds).await?;
        if let Some((reason, note)) = progress.event.take() {
            self.runtime.announce(&self.object.object_ref(&()), Event::normal(reason, note)).await;
        }
        if let Some(delay) = progress.requeue {
            self.look_again(delay);
        }
        self.outcome.activity = Activity::Running(progress);
        Ok(())
    }

    /// Counts the database and, if its status has changed, writes that and publishes the events that follow from it.
    pub async fn report(
        &self,
        status: K::Status,
        summary: fn(&K::Status) -> &Summary,
        phase: &'static str,
    ) -> Result<()> {
        let stalled = summary(&status).holds(condition::STALLED).is_some();
        let backups = summary(&status).condition(condition::BACKED_UP).map(backups::state);
        self.runtime.count(&self.key, Some(Standing { phase, stalled, backups }));
        let previous = self.object.status.clone().unwrap_or_default();
        if status == previous {
            return Ok(());
        }
        // The version guards against a stale previous status, and against another object of the same name.
        let patch = serde_json::from_value(json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.object.metadata.resource_version},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        self.cache.record(
            &self.api().patch_status(self.key.name(), &patching(), &Patch::<()>::Json(patch)).deadline().await?,
        );
        for event in status::events(summary(&previous), summary(&status)) {
            self.runtime.publish(&self.object.object_ref(&()), event).await;
        }
        Ok(())
    }

    /// For a database that another operator runs: an event, and no status.
    pub async fn leave_alone(&self, refusal: Refusal) -> Result<()> {
        self.runtime.count(&self.key, None);
        self.runtime.publish_once(&self.object.object_ref(&()), Event::warning(refusal.reason, refusal.message)).await
    }

    /// Whether the live object is still the one that this pass read.
    pub async fn is_current(&mut self) -> Result<bool> {
        let live = self.api().get_metadata_opt(self.key.name()).deadline().await?;
        let current = live.is_some_and(|live| live.metadata.resource_version == self.object.metadata.resource_version);
        if !current {
            self.next = Next::Retry;
        }
        Ok(current)
    }

    pub async fn set_finalizer(&mut self, present: bool) -> Result<()> {
        if self.has_finalizer() == present {
            return Ok(());
        }
        let others = self.object.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(FINALIZER)).collect();
        let patch =
            json!({"metadata": {"resourceVersion": self.object.metadata.resource_version, "finalizers": finalizers}});
        self.object = self.api().patch(self.key.name(), &patching(), &Patch::Merge(patch)).deadline().await?;
        if present || !self.is_deleted() {
            self.cache.record(&self.object);
        }
        Ok(())
    }

    /// Sets or removes an annotation of ours, unless it is so already.
    pub async fn annotate(&mut self, key: &str, value: Option<String>) -> Result<()> {
        if self.object.annotations().get(key) == value.as_ref() {
            return Ok(());
        }
        let patch = json!({"metadata": {"resourceVersion": self.object.metadata.resource_version, "annotations": {key: value}}});
        self.object = self.api().patch(self.key.name(), &patching(), &Patch::Merge(patch)).deadline().await?;
        self.cache.record(&self.object);
        Ok(())
    }

    pub fn has_finalizer(&self) -> bool {
        self.object.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
    }

    pub fn is_deleted(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    pub fn client(&self) -> Client {
        self.runtime.client()
    }

    pub fn api(&self) -> Api<Object<K>> {
        Api::namespaced(self.client(), self.key.namespace())
    }
}
