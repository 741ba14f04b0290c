//! The APIs that Holdfast serves.

use holdfast_access::api as access;
use holdfast_budgets::api as budgets;
use holdfast_sharding::api::{self as sharding, ShardConfiguration};
use kube::api::ApiResource;
use serde_json::Value;

use crate::engine::{ENGINES, Engine};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApiKind {
    Database(Engine),
    /// `PostgresDatabase`, and with it `PostgresRole`.
    Access,
    Sharding,
    Budgets,
}

impl ApiKind {
    pub fn all() -> impl Iterator<Item = Self> {
        ENGINES.iter().copied().map(Self::Database).chain([Self::Access, Self::Sharding, Self::Budgets])
    }

    /// Its name in `run --apis`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Database(engine) => engine.name(),
            Self::Access => access::API,
            Self::Sharding => sharding::API,
            Self::Budgets => budgets::API,
        }
    }

    pub fn engine(self) -> Option<Engine> {
        if let Self::Database(engine) = self { Some(engine) } else { None }
    }

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Database(engine) => engine.resource(),
            Self::Access => access::Kind::Database.resource(),
            Self::Sharding => ApiResource::erase::<ShardConfiguration>(&()),
            Self::Budgets => budgets::resource(),
        }
    }

    /// Whether its CRD has this version, as the newest or as an older one.
    pub fn serves(self, api_version: &str) -> bool {
        let ApiResource { group, api_version: newest, .. } = self.resource();
        let is_listed = |name: &str| {
            let definitions = self.definitions();
            definitions[0]["spec"]["versions"].as_array().into_iter().flatten().any(|version| version["name"] == name)
        };
        api_version == newest || api_version.strip_prefix(&format!("{group}/")).is_some_and(is_listed)
    }

    pub fn crd_name(self) -> String {
        let resource = self.resource();
        format!("{}.{}", resource.plural, resource.group)
    }

    /// Its CRD and admission policies.
    pub fn definitions(self) -> Vec<Value> {
        match self {
            Self::Database(engine) => engine.definitions(),
            Self::Access => access::definitions(),
            Self::Sharding => sharding::definitions(),
            Self::Budgets => budgets::definitions(),
        }
    }
}
