//! What the verbs know about each kind of database.

use holdfast_postgres::api::{self as postgres, Postgres};
use holdfast_postgres::validate::validate;
use holdfast_runtime::findings::{Finding, Invalid};
use kube::api::{ApiResource, ObjectMeta};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
}

impl Engine {
    pub const ALL: [Self; 1] = [Self::Postgres];

    /// Its name in `run --apis`, and in the engine label of its pods.
    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres => holdfast_protocol::postgres::ENGINE,
        }
    }

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Postgres => ApiResource::erase::<Postgres>(&()),
        }
    }

    pub fn crd_name(self) -> String {
        let resource = self.resource();
        format!("{}.{}", resource.plural, resource.group)
    }

    /// Its CRD and admission policies.
    pub fn definitions(self) -> Vec<Value> {
        match self {
            Self::Postgres => postgres::definitions(),
        }
    }

    /// Validates a manifest, and returns the fields that are not acted on.
    pub fn check(self, metadata: ObjectMeta, spec: Value) -> Result<Vec<Finding>, Invalid> {
        match self {
            Self::Postgres => Ok(validate(&Postgres { metadata, spec: spec.into(), status: None })?.ignored),
        }
    }
}
