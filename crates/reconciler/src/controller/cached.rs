//! All that is cached of a database's own object.

use holdfast_runtime::object::{Kind, Object, RawSpec};
use holdfast_runtime::{Cache, Key, Packed};
use kube::ResourceExt;
use kube::api::ObjectMeta;

use crate::annotations::{MAINTENANCE_POLICY, POLICY_ANNOTATION};
use crate::catalog::Catalog;

pub(crate) type DatabaseCache<K> = Cache<Object<K>, Cached<K>>;

#[derive(PartialEq)]
pub(crate) struct Cached<K: Kind> {
    version: Option<String>,
    metadata: Packed<ObjectMeta>,
    /// Revisions are made of it, so it stays the very text that was read.
    spec: RawSpec,
    status: Option<Packed<K::Status>>,
    /// The BackupPolicy that it names.
    pub policy: Option<Key>,
    pub maintenance_policy: Option<Key>,
    /// The name under which the catalog may have an entry for it.
    pub catalog_entry: Option<Box<str>>,
}

impl<K: Kind> Cached<K> {
    pub fn new(object: &Object<K>) -> Self {
        let mut metadata = ObjectMeta { managed_fields: None, ..object.metadata.clone() };
        metadata.annotations = metadata.annotations.and_then(|mut annotations| {
            annotations.retain(|key, _| key.starts_with("holdfast.dev/"));
            (!annotations.is_empty()).then_some(annotations)
        });
        let named =
            |annotation| object.annotations().get(annotation).map(|name| Key::of(&object.metadata).sibling(name));
        Self {
            version: metadata.resource_version.take(),
            metadata: Packed::new(&metadata),
            spec: object.spec.clone(),
            status: object.status.as_ref().map(Packed::new),
            policy: named(POLICY_ANNOTATION),
            maintenance_policy: named(MAINTENANCE_POLICY),
            catalog_entry: Catalog::name_in(&object.spec.to_value()).map(Box::from),
        }
    }

    pub fn object(&self) -> Object<K> {
        Object {
            metadata: ObjectMeta { resource_version: self.version.clone(), ..self.metadata.unpack() },
            spec: self.spec.clone(),
            status: self.status.as_ref().and_then(Packed::try_unpack),
        }
    }

    /// Not our own writes of status: one that quotes a changing error would otherwise defeat the backoff. We never
    /// remove a status, so one that has gone is news.
    pub fn is_news(before: &Self, after: &Self) -> bool {
        before.metadata != after.metadata || before.status.is_some() && after.status.is_none()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::status::Summary;

    #[derive(Clone, Debug, Default, PartialEq)]
    struct Any;

    impl Kind for Any {
        const GROUP: &'static str = "example.com";
        const VERSION: &'static str = "v1";
        const KIND: &'static str = "Any";
        const PLURAL: &'static str = "anys";
        type Status = Summary;
    }

    fn object(version: &str, generation: i64, status: Value) -> Object<Any> {
        let metadata = json!({
            "namespace": "shop", "name": "db", "resourceVersion": version, "generation": generation,
            "annotations": {POLICY_ANNOTATION: "nightly"},
        });
        serde_json::from_value(json!({"metadata": metadata, "spec": {"size": 0.1}, "status": status})).unwrap()
    }

    fn ready_since(time: &str) -> Value {
        let ready =
            json!({"type": "Ready", "status": "True", "reason": "R", "message": "", "lastTransitionTime": time});
        json!({"conditions": [ready]})
    }

    #[test]
    fn an_object_comes_back_whole_or_without_a_status_that_cannot() {
        let whole = object("7", 1, ready_since("2026-01-01T00:00:00Z"));
        assert_eq!(Cached::new(&whole).object(), whole);
        assert_eq!(Cached::new(&whole).policy, Some(Key::new("shop", "nightly")));
        let ancient = object("7", 1, ready_since("0000-01-01T00:00:00+01:00"));
        assert!(ancient.status.is_some());
        assert_eq!(Cached::new(&ancient).object(), Object { status: None, ..ancient });
    }

    #[test]
    fn an_edit_and_a_removed_status_are_news_and_a_changed_status_is_not() {
        let before = Cached::new(&object("7", 1, json!({})));
        let after = [object("8", 2, json!({})), object("8", 1, Value::Null), object("8", 1, json!({"primary": "a"}))];
        assert_eq!(after.map(|after| Cached::is_news(&before, &Cached::new(&after))), [true, true, false]);
    }
}
