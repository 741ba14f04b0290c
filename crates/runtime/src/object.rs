//! A database's custom resource, as the API server holds it.

use std::borrow::Cow;
use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::de::DeserializeOwned;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Implemented by a unit struct, which names one kind.
pub trait Kind: Clone + Debug + Default + PartialEq + Send + Sync + 'static {
    const GROUP: &'static str;
    const VERSION: &'static str;
    const KIND: &'static str;
    const PLURAL: &'static str;
    type Status: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static;
}

/// Any spec and status decode, so that one bad object cannot break a watch. Validation gives the spec its meaning.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(bound = "")]
pub struct Object<K: Kind> {
    #[serde(default)]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: RawSpec,
    #[serde(default, deserialize_with = "lenient")]
    pub status: Option<K::Status>,
}

impl<K: Kind> Object<K> {
    pub fn new(namespace: &str, name: &str, spec: Value) -> Self {
        let metadata = ObjectMeta { namespace: Some(namespace.into()), name: Some(name.into()), ..Default::default() };
        Self { metadata, spec: spec.into(), status: None }
    }

    /// It does not block the owner's deletion: a finalizer does that where the order matters.
    pub fn as_owner(&self) -> OwnerReference {
        OwnerReference {
            api_version: format!("{}/{}", K::GROUP, K::VERSION),
            kind: K::KIND.into(),
            name: self.metadata.name.clone().unwrap_or_default(),
            uid: self.metadata.uid.clone().unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: None,
        }
    }
}

impl<K: Kind> kube::Resource for Object<K> {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        K::KIND.into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        K::GROUP.into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        K::VERSION.into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        K::PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl<K: Kind> Serialize for Object<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("apiVersion", &format!("{}/{}", K::GROUP, K::VERSION))?;
        fields.serialize_entry("kind", K::KIND)?;
        fields.serialize_entry("metadata", &self.metadata)?;
        fields.serialize_entry("spec", &self.spec)?;
        if let Some(status) = &self.status {
            fields.serialize_entry("status", status)?;
        }
        fields.end()
    }
}

fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).ok())
}

/// An unchecked spec, held as JSON text: a cache of thousands costs a fraction of what the trees would.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawSpec(Box<str>);

impl RawSpec {
    pub fn to_value(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

impl From<Value> for RawSpec {
    fn from(value: Value) -> Self {
        Self(value.to_string().into())
    }
}

impl Serialize for RawSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}
