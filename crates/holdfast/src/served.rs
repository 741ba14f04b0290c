//! The APIs that Holdfast serves.

use holdfast_sharding::api::{self as sharding, ShardConfiguration};
use kube::api::ApiResource;
use serde_json::Value;

use crate::engine::Engine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Served {
    Database(Engine),
    Sharding,
}

impl Served {
    pub fn all() -> impl Iterator<Item = Self> {
        Engine::ALL.into_iter().map(Self::Database).chain([Self::Sharding])
    }

    /// Its name in `run --apis`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Database(engine) => engine.name(),
            Self::Sharding => sharding::API,
        }
    }

    pub fn engine(self) -> Option<Engine> {
        if let Self::Database(engine) = self { Some(engine) } else { None }
    }

    pub fn resource(self) -> ApiResource {
        self.engine().map_or_else(|| ApiResource::erase::<ShardConfiguration>(&()), Engine::resource)
    }

    pub fn crd_name(self) -> String {
        let resource = self.resource();
        format!("{}.{}", resource.plural, resource.group)
    }

    /// Its CRD and admission policies.
    pub fn definitions(self) -> Vec<Value> {
        self.engine().map_or_else(sharding::definitions, Engine::definitions)
    }
}
