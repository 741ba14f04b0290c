//! What the verbs know about each kind of database.

pub mod aerospike;
mod replica_set;

use anyhow::Result;
use holdfast_aerospike::api::AerospikeCluster;
use holdfast_members::{Images, Part, Refusal, Settings};
use holdfast_mongodb::community::{self, api::MongoDbCommunity};
use holdfast_mongodb::model::Flavour;
use holdfast_mongodb::ops_manager::{self, MongoDbOpsManager};
use holdfast_postgres::api::{self as postgres, Postgres};
use holdfast_postgres::validate::validate;
use holdfast_runtime::findings::{Finding, Findings, Invalid};
use holdfast_runtime::{Metrics, Term};
use k8s_openapi::api::core::v1::{PodTemplateSpec, Secret};
use kube::Client;
use kube::api::{ApiResource, ObjectMeta};
use serde_json::Value;

use crate::database::{Database, Set};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    MongoDb,
    OpsManager,
    Aerospike,
}

/// What the operator would make of a manifest.
pub struct Preview {
    pub parts: Vec<Part>,
    /// Changes that the steps do not show.
    pub notes: Vec<String>,
    pub halted: bool,
}

impl Engine {
    pub const ALL: [Self; 4] = [Self::Postgres, Self::MongoDb, Self::OpsManager, Self::Aerospike];

    /// Its name in `run --apis`, and in the engine label of its pods.
    pub fn name(self) -> &'static str {
        match self {
            Self::Aerospike => holdfast_protocol::aerospike::ENGINE,
            _ => self.flavour().map_or(holdfast_protocol::postgres::ENGINE, Flavour::engine),
        }
    }

    /// The short name of its CRD, where that has one.
    pub fn short_name(self) -> &'static str {
        match self {
            Self::Postgres => "pg",
            Self::Aerospike => "aerospike",
            Self::MongoDb => "mdbc",
            Self::OpsManager => "om",
        }
    }

    /// Whether `word` names its kind, as it would for kubectl or for `run --apis`.
    pub fn is_called(self, word: &str) -> bool {
        let ApiResource { group, kind, plural, .. } = self.resource();
        let (word, given_group) = word.split_once('.').unwrap_or((word, &group));
        let names = [self.name(), self.short_name(), &kind, &plural];
        given_group == group && names.iter().any(|name| name.eq_ignore_ascii_case(word))
    }

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Postgres => ApiResource::erase::<Postgres>(&()),
            Self::Aerospike => ApiResource::erase::<AerospikeCluster>(&()),
            Self::MongoDb => ApiResource::erase::<MongoDbCommunity>(&()),
            Self::OpsManager => ApiResource::erase::<MongoDbOpsManager>(&()),
        }
    }

    /// Its CRD and admission policies.
    pub fn definitions(self) -> Vec<Value> {
        match self {
            Self::Postgres => postgres::definitions(),
            Self::Aerospike => holdfast_aerospike::api::definitions(),
            Self::MongoDb => community::api::definitions(),
            Self::OpsManager => ops_manager::definitions(),
        }
    }

    pub async fn run(self, client: Client, settings: Settings, metrics: Metrics, term: Option<Term>) {
        match self {
            Self::Postgres => holdfast_postgres::controller::run(client, settings, metrics, term).await,
            Self::Aerospike => holdfast_aerospike::controller::run(client, settings, metrics, term).await,
            Self::MongoDb => community::run(client, settings, metrics, term).await,
            Self::OpsManager => ops_manager::run(client, settings, metrics, term).await,
        }
    }

    fn flavour(self) -> Option<Flavour> {
        match self {
            Self::Postgres | Self::Aerospike => None,
            Self::MongoDb => Some(Flavour::Community),
            Self::OpsManager => Some(Flavour::ApplicationDatabase),
        }
    }

    /// Its members are a MongoDB replica set.
    pub fn is_replica_set(self) -> bool {
        self.flavour().is_some()
    }

    /// Those of Holdfast's annotations that only its kind reads.
    pub fn own_annotations(self) -> &'static [&'static str] {
        match self {
            Self::Postgres | Self::MongoDb => &[],
            Self::OpsManager => &[ops_manager::ACCESS_LIST],
            Self::Aerospike => &[holdfast_aerospike::validate::EDITION_ANNOTATION],
        }
    }

    pub fn has_primary(self) -> bool {
        self != Self::Aerospike
    }

    /// The sections of its status that each have a phase, the database's first.
    pub fn parts(self) -> &'static [&'static str] {
        if self == Self::OpsManager { &["applicationDatabase", "opsManager", "backup"] } else { &[] }
    }

    /// The StatefulSets of a database's members. It needs no valid spec.
    pub async fn sets(self, database: &Database) -> Result<Vec<Set>> {
        if let Some(flavour) = self.flavour() {
            return replica_set::sets(flavour, database).await;
        }
        if self == Self::Aerospike {
            return aerospike::sets(database).await;
        }
        let (name, replicas) = (database.name(), count(&database.object.data["spec"]["replicas"]).unwrap_or(1));
        Ok(vec![Set { selector: holdfast_postgres::selector(&name), name, replicas, ..Set::default() }])
    }

    /// The names that a database may have, given that of one of its StatefulSets.
    pub fn names_for_set(self, set: &str) -> Vec<&str> {
        let without_index = set.rsplit_once('-').filter(|(_, index)| index.parse::<u16>().is_ok()).map(|it| it.0);
        match self {
            Self::Postgres => vec![set],
            Self::Aerospike => Vec::from_iter(set.rsplit_once('-').map(|(name, _rack)| name)),
            Self::MongoDb => [set].into_iter().chain(set.strip_suffix("-arb")).collect(),
            Self::OpsManager => Vec::from_iter(without_index.unwrap_or(set).strip_suffix("-db")),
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
            Self::Aerospike => aerospike::validated(metadata, spec).map(|valid| valid.secrets()).unwrap_or_default(),
            Self::MongoDb => replica_set::community(metadata, spec, &mut Findings::default())
                .map(|valid| holdfast_mongodb::replica_set::secrets(&valid))
                .unwrap_or_default(),
            Self::OpsManager => ops_manager::secrets(&MongoDbOpsManager { metadata, spec: spec.into(), status: None }),
        }
    }

    /// `secrets` stand in place of the live ones.
    pub async fn preview(self, database: &Database, secrets: &[Secret]) -> Result<Result<Preview, Refusal>> {
        if let Some(flavour) = self.flavour() {
            return replica_set::preview(flavour, database, secrets).await;
        }
        if self == Self::Aerospike {
            return aerospike::preview(database, secrets).await;
        }
        let (metadata, spec) = (database.object.metadata.clone(), database.object.data["spec"].clone());
        let (proposed, children) = (Postgres { metadata, spec: spec.into(), status: None }, database.children().await?);
        let preview = holdfast_postgres::preview(&database.clusters.own, &proposed, secrets, &children).await?;
        Ok(preview.map(|it| Preview {
            parts: vec![Part::new(it.desired, children)],
            notes: it.notes,
            halted: it.halted,
        }))
    }

    /// Templates that have every image that a manifest's pods would run.
    pub fn pod_templates(
        self,
        metadata: ObjectMeta,
        spec: Value,
        images: &Images,
    ) -> Result<Vec<PodTemplateSpec>, Invalid> {
        match self {
            Self::Postgres => {
                let object = Postgres { metadata, spec: spec.into(), status: None };
                Ok(vec![holdfast_postgres::pod_template(&object, &validate(&object)?, images)])
            }
            Self::Aerospike => {
                let object = AerospikeCluster { metadata, spec: spec.into(), status: None };
                Ok(holdfast_aerospike::pod_templates(
                    &object,
                    &holdfast_aerospike::validate::validate(&object)?,
                    images,
                ))
            }
            Self::MongoDb => {
                let mut findings = Findings::default();
                let valid = replica_set::community(metadata.clone(), spec, &mut findings);
                Ok(holdfast_mongodb::replica_set::pod_templates(
                    &metadata,
                    &valid.ok_or(Invalid(findings.errors))?,
                    images,
                ))
            }
            Self::OpsManager => {
                ops_manager::pod_templates(&MongoDbOpsManager { metadata, spec: spec.into(), status: None }, images)
            }
        }
    }

    /// Validates a manifest, and returns the fields that are not acted on.
    pub fn check(self, metadata: ObjectMeta, spec: Value) -> Result<Vec<Finding>, Invalid> {
        match self {
            Self::Postgres => Ok(validate(&Postgres { metadata, spec: spec.into(), status: None })?.ignored),
            Self::Aerospike => Ok(aerospike::validated(metadata, spec)?.ignored),
            Self::MongoDb => {
                let mut findings = Findings::default();
                let valid = replica_set::community(metadata, spec, &mut findings);
                valid.map(|_| findings.ignored).ok_or(Invalid(findings.errors))
            }
            Self::OpsManager => ops_manager::check(&metadata, spec),
        }
    }
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64().map(|count| count.try_into().unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use holdfast_mongodb::indexes::Indexes;

    use super::*;

    #[test]
    fn a_sets_name_leads_back_to_its_database() {
        let spread = Indexes([("east".into(), 12)].into());
        for (engine, indexes) in [
            (Engine::MongoDb, Indexes::default()),
            (Engine::OpsManager, Indexes::default()),
            (Engine::OpsManager, spread),
        ] {
            for name in ["a", "a-db", "a-arb", "a-db-1"] {
                for set in engine.flavour().unwrap().sets(name, &indexes) {
                    assert!(engine.names_for_set(&set.name).contains(&name), "{} of {name}", set.name);
                }
            }
        }
    }

    #[test]
    fn the_short_names_are_the_crds() {
        for engine in Engine::ALL.into_iter().filter(|engine| *engine != Engine::Aerospike) {
            assert_eq!(engine.definitions()[0]["spec"]["names"]["shortNames"][0], engine.short_name());
        }
    }
}
