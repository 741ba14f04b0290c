//! Reads and writes of the database's own object.

use holdfast_runtime::{Deadline, Result, patching};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Api;
use kube::api::{DynamicObject, ObjectMeta, Patch};
use serde_json::{Map, Value, json};

use super::caches::Shared;
use crate::database::Database;
use crate::deletion::FINALIZER;

/// The garbage collector is removing the children, and would remove new ones too.
pub(super) const FOREGROUND: &str = "foregroundDeletion";

pub(super) struct DatabaseObject<'a> {
    pub database: &'a mut dyn Database,
    api: Api<DynamicObject>,
    /// A write in this reconcile has shown that the cache was not behind.
    is_confirmed: bool,
}

impl<'a> DatabaseObject<'a> {
    pub fn new(shared: &Shared, database: &'a mut dyn Database) -> Self {
        let namespace = database.metadata().namespace.as_deref().unwrap_or_default();
        let api = Api::namespaced_with(shared.runtime.client(), namespace, &shared.resource);
        Self { database, api, is_confirmed: false }
    }

    pub fn reference(&self) -> ObjectReference {
        let owner = self.database.as_owner();
        ObjectReference {
            api_version: Some(owner.api_version),
            kind: Some(owner.kind),
            name: Some(owner.name),
            namespace: self.database.metadata().namespace.clone(),
            uid: Some(owner.uid),
            ..ObjectReference::default()
        }
    }

    /// Whether the live object is still the one that this reconcile read.
    pub async fn is_current(&self) -> Result<bool> {
        Ok(self.live().await?.is_some_and(|live| live.resource_version == self.database.metadata().resource_version))
    }

    /// Whether children may be made for it.
    pub async fn is_alive(&self) -> Result<bool> {
        let cached = self.database.metadata();
        if self.is_confirmed {
            return Ok(is_alive(cached, cached));
        }
        Ok(self.live().await?.is_some_and(|live| is_alive(cached, &live)))
    }

    /// Sets or removes our finalizer and annotations in one write, unless they are so already.
    pub async fn edit(&mut self, finalizer: Option<bool>, annotations: &[(&str, Option<String>)]) -> Result<()> {
        let metadata = self.database.metadata();
        let mut changes = Map::new();
        if let Some(present) = finalizer.filter(|present| *present != self.database.has_finalizer(FINALIZER)) {
            let others = metadata.finalizers.iter().flatten().map(String::as_str).filter(|it| *it != FINALIZER);
            changes.insert("finalizers".into(), others.chain(present.then_some(FINALIZER)).collect());
        }
        let stored = |key: &str| metadata.annotations.as_ref().and_then(|annotations| annotations.get(key));
        for (key, value) in annotations.iter().filter(|(key, value)| stored(key) != value.as_ref()) {
            changes.entry("annotations").or_insert(Value::Null)[key] = json!(value);
        }
        if changes.is_empty() {
            return Ok(());
        }
        changes.insert("resourceVersion".into(), json!(metadata.resource_version));
        let patch = Patch::Merge(json!({"metadata": changes}));
        let written = self.api.patch(self.name(), &patching(), &patch).deadline().await?;
        self.is_confirmed = true;
        self.database.written(serde_json::to_value(written)?)
    }

    pub async fn write_status(&mut self, status: Value) -> Result<()> {
        // The version guards against a stale previous status, and against another object of the same name.
        let patch = serde_json::from_value(json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.database.metadata().resource_version},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        let written = self.api.patch_status(self.name(), &patching(), &Patch::<()>::Json(patch)).deadline().await?;
        self.database.written(serde_json::to_value(written)?)
    }

    async fn live(&self) -> Result<Option<ObjectMeta>> {
        Ok(self.api.get_metadata_opt(self.name()).deadline().await?.map(|live| live.metadata))
    }

    fn name(&self) -> &str {
        self.database.metadata().name.as_deref().unwrap_or_default()
    }
}

/// A database that is being deleted gets this far only if its spec refuses the deletion. It then lives on.
fn is_alive(cached: &ObjectMeta, live: &ObjectMeta) -> bool {
    let is_held = cached.deletion_timestamp.is_some()
        && cached.generation == live.generation
        && !live.finalizers.iter().flatten().any(|finalizer| finalizer == FOREGROUND);
    live.uid == cached.uid && (live.deletion_timestamp.is_none() || is_held)
}
