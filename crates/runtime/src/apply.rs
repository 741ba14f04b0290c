use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use kube::Api;
use kube::api::{Patch, PatchParams};
use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use serde_json::Value;

use crate::{
    Cache, Deadline, ENGINE_LABEL, Error, FIELD_MANAGER, Key, Result, Runtime, delete_exactly, fields, lock, owner_of,
};

/// Keeps a database's objects of one kind as they are wanted, with no write while they are.
pub struct Applier {
    runtime: Runtime,
    resource: ApiResource,
    cache: Cache<DynamicObject, Applied>,
    /// Where a webhook or a default alters our own fields: what was wanted, and what applying it gave.
    altered: Mutex<HashMap<Key, (u64, u64)>>,
}

/// All that is cached of an applied object.
#[derive(Debug, PartialEq)]
pub struct Applied {
    pub name: Box<str>,
    pub uid: Box<str>,
    terminating: bool,
    fields: u64,
}

impl Applier {
    /// An `optional` kind need not be installed. Applying one that is not costs no call: it fails with
    /// [`Error::KindMissing`], and the owner wakes once the kind is there.
    pub fn new(runtime: &Runtime, resource: ApiResource, optional: bool) -> Self {
        let engine = runtime.0.name;
        let cache = runtime.watch_untyped(&resource, &runtime.selector(), optional, move |object| {
            Some((owner_in(engine, &object.metadata)?, Applied::of(object)))
        });
        Self { runtime: runtime.clone(), resource, cache, altered: Mutex::default() }
    }

    fn kind(&self) -> &str {
        &self.resource.kind
    }

    /// Applies the object unless it is as wanted. It never takes over one that lacks the owner's labels.
    pub async fn apply(&self, owner: &Key, desired: &Value) -> Result<Arc<Applied>> {
        if self.cache.await_kind(owner) {
            return Err(Error::KindMissing(self.kind().into()));
        }
        let name = desired["metadata"]["name"].as_str().unwrap_or_default();
        let (key, wanted) = (owner.sibling(name), fields::wanted(desired));
        let apply_if = async |precondition: &str, value: &str| {
            let mut body = desired.clone();
            fields::prune(&mut body);
            body["metadata"][precondition] = value.into();
            self.api(owner)
                .patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(body))
                .deadline()
                .await
        };
        let current = if let Some(cached) = self.cached(owner, name) {
            cached
        } else {
            // The API server ignores the version when it creates, and no object that exists has this one. So this
            // creates the object, and fails on a name that is taken, with no read before it.
            match apply_if("resourceVersion", "1").await {
                Ok(live) => return Ok(self.record(key, wanted, &live)),
                Err(error) if !error.is_conflict() && !error.is_lasting() => return Err(error),
                Err(error) => {
                    let live = self.api(owner).get_opt(name).deadline().await?.ok_or(error)?;
                    self.runtime.ensure_ours(owner, self.kind(), &live.metadata)?;
                    Arc::new(Applied::of(&live))
                }
            }
        };
        // The end of a terminating object wakes its owner, which then makes a new one.
        if self.is_settled(&key, wanted, &current) || current.terminating {
            return Ok(current);
        }
        // A request that lands late then brings back nothing that has been deleted since.
        let live = apply_if("uid", &current.uid).await?;
        Ok(self.record(key, wanted, &live))
    }

    fn record(&self, key: Key, wanted: u64, live: &DynamicObject) -> Arc<Applied> {
        tracing::debug!(kind = self.kind(), name = key.name(), "applied");
        let applied = Applied::of(live);
        if applied.fields == wanted {
            lock(&self.altered).remove(&key);
        } else {
            lock(&self.altered).insert(key, (wanted, applied.fields));
        }
        self.cache.record(live);
        Arc::new(applied)
    }

    /// Whether the cache has the object as it is wanted.
    pub fn is_applied(&self, owner: &Key, desired: &Value) -> bool {
        let name = desired["metadata"]["name"].as_str().unwrap_or_default();
        self.cached(owner, name).is_some_and(|it| self.is_settled(&owner.sibling(name), fields::wanted(desired), &it))
    }

    fn is_settled(&self, key: &Key, wanted: u64, current: &Applied) -> bool {
        current.fields == wanted || lock(&self.altered).get(key) == Some(&(wanted, current.fields))
    }

    /// If an optional kind is not, `owner` wakes when it is.
    pub fn is_installed(&self, owner: &Key) -> bool {
        !self.cache.await_kind(owner)
    }

    /// Of the owner's objects that we have applied.
    pub fn names(&self, owner: &Key) -> Vec<String> {
        let owned = self.cache.owned_by(owner);
        owned.iter().filter(|applied| applied.fields != fields::NONE).map(|applied| applied.name.to_string()).collect()
    }

    fn cached(&self, owner: &Key, name: &str) -> Option<Arc<Applied>> {
        self.cache.owned_under(owner, name).into_iter().find(|applied| *applied.name == *name)
    }

    /// Applies these, and deletes what we applied earlier under the names that `in_scope` picks. One that is refused
    /// does not hold up the others.
    pub async fn sync(
        &self,
        owner: &Key,
        desired: &[Value],
        in_scope: &(dyn Fn(&str) -> bool + Send + Sync),
    ) -> Result<()> {
        let names: Vec<_> = desired.iter().filter_map(|object| object["metadata"]["name"].as_str()).collect();
        let mut result = self.prune(owner, |name| in_scope(name) && !names.contains(&name)).await;
        for object in desired {
            result = result.and(self.apply(owner, object).await.map(drop));
        }
        result
    }

    async fn prune(&self, owner: &Key, goes: impl Fn(&str) -> bool) -> Result<()> {
        for applied in self.cache.owned_by(owner) {
            // Labels alone prove nothing: `kubectl expose` copies them.
            if applied.fields != fields::NONE && !applied.terminating && goes(&applied.name) {
                delete_exactly(&self.api(owner), &applied.name, &applied.uid).await?;
                lock(&self.altered).remove(&owner.sibling(&applied.name));
            }
        }
        Ok(())
    }

    /// Drops what is remembered about an owner that is gone.
    pub fn forget(&self, owner: &Key) {
        for applied in self.cache.owned_by(owner) {
            lock(&self.altered).remove(&owner.sibling(&applied.name));
        }
    }

    fn api(&self, owner: &Key) -> Api<DynamicObject> {
        Api::namespaced_with(self.runtime.client(), owner.namespace(), &self.resource)
    }
}

impl Applied {
    fn of(live: &DynamicObject) -> Self {
        Self {
            name: live.metadata.name.as_deref().unwrap_or_default().into(),
            uid: live.metadata.uid.as_deref().unwrap_or_default().into(),
            terminating: live.metadata.deletion_timestamp.is_some(),
            fields: fields::applied(live),
        }
    }
}

impl Runtime {
    /// Selects everything that belongs to this controller's databases.
    pub fn selector(&self) -> String {
        format!("{ENGINE_LABEL}={}", self.0.name)
    }

    fn ensure_ours(&self, owner: &Key, kind: &str, metadata: &ObjectMeta) -> Result<()> {
        if owner_in(self.0.name, metadata).as_ref() == Some(owner) {
            return Ok(());
        }
        Err(Error::NotOurs { kind: kind.into(), name: metadata.name.clone().unwrap_or_default() })
    }
}

fn owner_in(engine: &str, metadata: &ObjectMeta) -> Option<Key> {
    owner_of(metadata).filter(|_| {
        metadata.labels.as_ref().and_then(|labels| labels.get(ENGINE_LABEL)).is_some_and(|label| label == engine)
    })
}
