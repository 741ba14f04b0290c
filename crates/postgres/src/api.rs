//! The `Postgres` resource of `kubedb.com/v1`.

mod crd;
mod enums;
pub mod spec;

use std::borrow::Cow;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::status::PostgresStatus;
pub use crd::definitions;
pub use spec::{DeletionPolicy, MonitorAgent, ServiceAlias, SslMode};

pub const GROUP: &str = "kubedb.com";
pub const VERSION: &str = "v1";
pub const API_VERSION: &str = "kubedb.com/v1";
pub const KIND: &str = "Postgres";
pub const PLURAL: &str = "postgreses";

/// A database as the API server holds it. Any spec and status decode, so that one bad object cannot break a watch;
/// [`validate`](crate::validate::validate) gives the spec its meaning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Manifest")]
pub struct Postgres {
    #[serde(default)]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: RawSpec,
    #[serde(default, deserialize_with = "lenient")]
    pub status: Option<PostgresStatus>,
}

impl Postgres {
    pub fn new(namespace: &str, name: &str, spec: Value) -> Self {
        let metadata = ObjectMeta { namespace: Some(namespace.into()), name: Some(name.into()), ..Default::default() };
        Self { metadata, spec: spec.into(), status: None }
    }

    /// What a deletion removes. It holds for an invalid spec too, and keeps the data where the policy is unreadable.
    pub fn deletion_policy(&self) -> DeletionPolicy {
        let spec = self.spec.to_value();
        let policy = match &spec["deletionPolicy"] {
            Value::Null => DeletionPolicy::default(),
            policy => DeletionPolicy::deserialize(policy).unwrap_or(DeletionPolicy::Halt),
        };
        if spec["halted"] == true && policy != DeletionPolicy::DoNotTerminate { DeletionPolicy::Halt } else { policy }
    }
}

impl kube::Resource for Postgres {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        KIND.into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        GROUP.into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        VERSION.into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    api_version: &'static str,
    kind: &'static str,
    metadata: ObjectMeta,
    spec: RawSpec,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<PostgresStatus>,
}

impl From<Postgres> for Manifest {
    fn from(Postgres { metadata, spec, status }: Postgres) -> Self {
        Self { api_version: API_VERSION, kind: KIND, metadata, spec, status }
    }
}

fn lenient<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PostgresStatus>, D::Error> {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_nonsensical_object_does_not_spoil_its_list() {
        let items = json!([
            {"metadata": {"name": "odd"}, "spec": {"replicas": "many"}, "status": {"conditions": 7}},
            {"metadata": {"name": "bare"}},
            {"metadata": {"name": "fine"}, "spec": {"version": "17.4"}},
        ]);
        let list: Vec<Postgres> = serde_json::from_value(items).unwrap();
        let want = json!({
            "apiVersion": "kubedb.com/v1", "kind": "Postgres", "metadata": {"name": "fine"}, "spec": {"version": "17.4"},
        });
        assert_eq!(serde_json::to_value(&list[2]).unwrap(), want);
    }

    #[test]
    fn the_deletion_policy_errs_towards_keeping_data() {
        use DeletionPolicy::*;
        for (spec, want) in [
            (json!({}), Delete),
            (json!({"deletionPolicy": "WipeOut", "replicas": "broken"}), WipeOut),
            (json!({"deletionPolicy": "WipeOut", "halted": true}), Halt),
            (json!({"deletionPolicy": "DoNotTerminate", "halted": true}), DoNotTerminate),
            (json!({"deletionPolicy": "Shred"}), Halt),
        ] {
            assert_eq!(Postgres::new("demo", "pg", spec.clone()).deletion_policy(), want, "{spec}");
        }
    }
}
