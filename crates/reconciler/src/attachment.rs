//! Objects of other kinds that name a database in their own namespace, and that it has to provide for.

use std::sync::Arc;

use holdfast_runtime::{Cache, Key, Runtime};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::Value;

use crate::object_ref::ObjectRef;
use crate::status::condition::{READY, RECONCILING};

/// A kind that need not be installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attachment {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    /// JSON pointers to the database's name and, if the kind has such a field, to its namespace.
    pub name: &'static str,
    pub namespace: Option<&'static str>,
    /// It has no controller of its own: the database acts on its spec, and writes its status.
    pub is_served: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attached {
    pub name: String,
    /// Its controller has yet to see it, or is at work on it.
    pub is_pending: bool,
    pub is_ready: bool,
    pub is_halted: bool,
    /// Of a kind that the database [serves](Attachment::is_served).
    pub content: Option<Arc<Content>>,
}

#[derive(Debug, PartialEq)]
pub struct Content {
    pub uid: String,
    pub generation: i64,
    pub created: Timestamp,
    pub spec: Value,
    pub status: Value,
}

/// A new status for an attached object, and never for a later one of its name.
#[derive(Clone, Debug)]
pub struct StatusUpdate {
    pub object: ObjectRef,
    pub uid: String,
    pub status: Value,
}

impl Attachment {
    pub fn resource(&self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(self.group, self.version, self.kind))
    }

    /// The database that the object is attached to.
    pub fn read(&self, object: &DynamicObject) -> Option<(Key, Attached)> {
        let (key, text) = (Key::of(&object.metadata), |pointer| object.data.pointer(pointer)?.as_str());
        if self.namespace.and_then(text).is_some_and(|it| !it.is_empty() && it != key.namespace()) {
            return None;
        }
        let conditions = object.data["status"]["conditions"].as_array();
        let is_true =
            |kind: &str| conditions.into_iter().flatten().any(|it| it["type"] == kind && it["status"] == "True");
        let attached = Attached {
            name: key.name().into(),
            is_pending: conditions.is_none() || is_true(RECONCILING),
            is_ready: is_true(READY),
            is_halted: object.data["spec"]["halted"] == true,
            content: self.is_served.then(|| {
                Arc::new(Content {
                    uid: object.uid().unwrap_or_default(),
                    generation: object.metadata.generation.unwrap_or_default(),
                    created: object.creation_timestamp().map(|time| time.0).unwrap_or_default(),
                    spec: object.data["spec"].clone(),
                    status: object.data["status"].clone(),
                })
            }),
        };
        object.metadata.deletion_timestamp.is_none().then_some((key.sibling(text(self.name)?), attached))
    }
}

pub(crate) struct Attachments(Vec<(Attachment, Cache<DynamicObject, Attached>)>);

impl Attachments {
    pub fn watch(runtime: &Runtime, kinds: &'static [Attachment]) -> Self {
        let watch = |kind: &'static Attachment| (*kind, runtime.watch_referrers(&kind.resource(), |it| kind.read(it)));
        Self(kinds.iter().map(watch).collect())
    }

    pub fn of(&self, kind: Attachment, database: &Key) -> Vec<Attached> {
        let caches = self.0.iter().filter(|(watched, _)| *watched == kind);
        caches.flat_map(|(_, cache)| cache.owned_by(database)).map(|attached| (*attached).clone()).collect()
    }
}
