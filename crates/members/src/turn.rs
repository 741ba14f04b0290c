//! One reconcile of one database object, of any engine: what it has found, its finalizer and its status.

use std::time::Duration;

use holdfast_runtime::object::{Kind, Object};
use holdfast_runtime::{
    ConfigMapReader, Deadline, Event, Key, Next, Result, Runtime, SecretReader, Standing, patching,
};
use jiff::Timestamp;
use kube::api::{ObjectMeta, Patch};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use crate::advance::advance_while;
use crate::backups::{self, Arrangement, Cargo, Catalog};
use crate::databases::DatabaseCache;
use crate::status::{self, Activity, Outcome, Summary, condition};
use crate::{Part, Published, Rebuilds, Refusal};

/// On a database whose deletion takes more than the garbage collector.
pub const FINALIZER: &str = "holdfast.dev/database";

pub struct Turn<'a, K: Kind> {
    pub runtime: &'a Runtime,
    pub(crate) cache: &'a DatabaseCache<K>,
    pub key: Key,
    pub object: Object<K>,
    pub secrets: SecretReader<'a>,
    pub(crate) config_maps: Option<ConfigMapReader<'a>>,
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
        let mut progress = advance_while(&self.client(), parts, published, rebuilds, || self.is_alive()).await?;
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
        let live = self.live_metadata().await?;
        let current = live.is_some_and(|live| live.resource_version == self.object.metadata.resource_version);
        if !current {
            self.next = Next::Retry;
        }
        Ok(current)
    }

    /// Whether the live object is this one, edited or not, and is not being deleted.
    pub async fn is_alive(&self) -> Result<bool> {
        let live = self.live_metadata().await?;
        Ok(live.is_some_and(|live| live.uid == self.object.metadata.uid && live.deletion_timestamp.is_none()))
    }

    async fn live_metadata(&self) -> Result<Option<ObjectMeta>> {
        Ok(self.api().get_metadata_opt(self.key.name()).deadline().await?.map(|live| live.metadata))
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

    /// It is being deleted, and nothing of ours holds that up any more.
    pub fn is_released(&self) -> bool {
        self.is_deleted() && !self.has_finalizer()
    }

    pub fn client(&self) -> Client {
        self.runtime.client()
    }

    pub fn api(&self) -> Api<Object<K>> {
        Api::namespaced(self.client(), self.key.namespace())
    }
}
