//! Decoding an object without `metadata.managedFields`, which is half of its text and most of its allocations.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use kube::Resource;
use kube::core::ObjectMeta;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, IgnoredAny, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// Stands in for `K` in an `Api` or a watch.
#[derive(Clone, Debug)]
pub struct Lean<K>(pub K);

impl<K: Resource> Resource for Lean<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(resource: &K::DynamicType) -> Cow<'_, str> {
        K::kind(resource)
    }

    fn group(resource: &K::DynamicType) -> Cow<'_, str> {
        K::group(resource)
    }

    fn version(resource: &K::DynamicType) -> Cow<'_, str> {
        K::version(resource)
    }

    fn plural(resource: &K::DynamicType) -> Cow<'_, str> {
        K::plural(resource)
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}

impl<'de, K: Resource + Deserialize<'de>> Deserialize<'de> for Lean<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor(PhantomData))
    }
}

struct ObjectVisitor<K>(PhantomData<K>);

impl<'de, K: Resource + Deserialize<'de>> Visitor<'de> for ObjectVisitor<K> {
    type Value = Lean<K>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Lean<K>, A::Error> {
        let mut metadata = ObjectMeta::default();
        let mut object = K::deserialize(MapAccessDeserializer::new(OtherFields { fields, metadata: &mut metadata }))?;
        *object.meta_mut() = metadata;
        Ok(Lean(object))
    }
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default, rename = "managedFields")]
    _managed_fields: IgnoredAny,
    #[serde(flatten)]
    rest: ObjectMeta,
}

/// Passes on an object's fields, but for its metadata, which it sets aside.
struct OtherFields<'a, A> {
    fields: A,
    metadata: &'a mut ObjectMeta,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for OtherFields<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        while let Some(key) = self.fields.next_key::<String>()? {
            if key != "metadata" {
                return seed.deserialize(key.into_deserializer()).map(Some);
            }
            *self.metadata = self.fields.next_value::<Metadata>()?.rest;
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.fields.next_value_seed(seed)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::core::PartialObjectMeta;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_managed_fields_are_lost() {
        let metadata = json!({
            "name": "db-0", "resourceVersion": "7", "generation": 2, "deletionTimestamp": "2026-01-01T00:00:00Z",
            "annotations": {"managedFields": "kept"}, "finalizers": ["a"], "later": true,
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "u"}],
            "managedFields": [{"manager": "kubelet", "fieldsV1": {"f:status": {}}}],
        });
        let (spec, status) = (json!({"containers": [{"name": "server"}]}), json!({"podIP": "10.0.0.1"}));
        let text = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status});
        let text = text.to_string();
        let mut whole: Pod = serde_json::from_str(&text).unwrap();
        assert!(whole.metadata.managed_fields.take().is_some());
        assert_eq!(serde_json::from_str::<Lean<Pod>>(&text).unwrap().0, whole);
        assert_eq!(serde_json::from_str::<Lean<PartialObjectMeta<Pod>>>(&text).unwrap().0.metadata, whole.metadata);
        assert!(Lean::<PartialObjectMeta<Pod>>::metadata_api() && !Lean::<Pod>::metadata_api());
    }
}
