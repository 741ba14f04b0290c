//! What the verbs know about each kind of database.

use std::collections::BTreeMap;

use holdfast_members::{Children, Refusal};
use holdfast_postgres::Preview;
use holdfast_postgres::api::{self as postgres, Postgres};
use holdfast_postgres::validate::validate;
use holdfast_runtime::findings::{Finding, Invalid};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, ObjectMeta};
use serde_json::Value;

use crate::database::Database;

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

    /// Its CRD and admission policies.
    pub fn definitions(self) -> Vec<Value> {
        match self {
            Self::Postgres => postgres::definitions(),
        }
    }

    /// Selects a database's StatefulSet, pods and claims.
    pub fn selector(self, database: &str) -> BTreeMap<String, String> {
        match self {
            Self::Postgres => holdfast_postgres::selector(database),
        }
    }

    /// The Secrets whose content decides how a database runs.
    pub fn secrets(self, metadata: ObjectMeta, spec: Value) -> Vec<String> {
        match self {
            Self::Postgres => validate(&Postgres { metadata, spec: spec.into(), status: None })
                .map(|valid| {
                    let tls = valid.tls.into_iter().flat_map(|tls| [tls.server.secret_name, tls.client.secret_name]);
                    tls.chain(valid.configuration.secret_name).chain([valid.auth_secret.name]).collect()
                })
                .unwrap_or_default(),
        }
    }

    /// What the operator would make of a manifest, with `secrets` in place of the live ones.
    pub async fn preview(
        self,
        database: &Database,
        secrets: &[Secret],
        children: &Children,
    ) -> holdfast_runtime::Result<Result<Preview, Refusal>> {
        let (metadata, spec) = (database.object.metadata.clone(), database.object.data["spec"].clone());
        match self {
            Self::Postgres => {
                let proposed = Postgres { metadata, spec: spec.into(), status: None };
                holdfast_postgres::preview(&database.client, &proposed, secrets, children).await
            }
        }
    }

    /// Validates a manifest, and returns the fields that are not acted on.
    pub fn check(self, metadata: ObjectMeta, spec: Value) -> Result<Vec<Finding>, Invalid> {
        match self {
            Self::Postgres => Ok(validate(&Postgres { metadata, spec: spec.into(), status: None })?.ignored),
        }
    }
}
