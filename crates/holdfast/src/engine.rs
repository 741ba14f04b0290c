//! The table of engines, and an engine with its type erased.

use std::fmt::Debug;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use holdfast_reconciler::commands::{Commands, Profile, Redundancy, Replication, SetInfo, SetInputs, SetSource};
use holdfast_reconciler::takeover::{self, Assessment, Original};
use holdfast_reconciler::{BackupSupport, Catalog, Clients, Images, Issue, Preview, Settings, Traits, validate_in};
use holdfast_runtime::findings::Findings;
use holdfast_runtime::object::Object;
use holdfast_runtime::{Metrics, Term};
use k8s_openapi::api::core::v1::{PodTemplateSpec, Secret};
use kube::Client;
use kube::api::{ApiResource, DynamicObject};
use serde::Deserialize;
use serde_json::Value;

/// Hints name the first one's databases without their kind.
pub const ENGINES: &[Engine] = &[
    &holdfast_postgres::api::PostgresKind,
    &holdfast_mongodb::community::api::Community,
    &holdfast_ops_manager::OpsManager,
    &holdfast_deployment::api::MongoDbKind,
    &holdfast_aerospike::api::ClusterKind,
    &holdfast_pgbouncer::api::PgBouncerKind,
];

pub type Engine = &'static dyn DynEngine;

/// [`Commands`] and its supertrait, on untyped objects. What needs a valid manifest is empty for an invalid one.
pub trait DynEngine: Debug + Sync {
    fn traits(&self) -> Traits;
    fn profile(&self) -> Profile;
    fn resource(&self) -> ApiResource;
    fn definitions(&self) -> Vec<Value>;
    fn catalog_kind(&self) -> Option<&'static str>;
    fn validate(&self, object: &DynamicObject, catalog: &Catalog) -> Findings;
    fn secrets(&self, object: &DynamicObject, catalog: &Catalog) -> Vec<String>;
    fn pod_templates(&self, object: &DynamicObject, catalog: &Catalog, images: &Images) -> Vec<PodTemplateSpec>;
    fn config_files(&self, object: &DynamicObject) -> Vec<(u32, String)>;
    fn redundancy(&self, object: &DynamicObject) -> Option<Redundancy>;
    fn member_clusters(&self, object: &DynamicObject) -> Vec<String>;
    fn databases_of_set<'a>(&self, set: &'a str) -> Vec<&'a str>;
    fn set_source(&self, database: &str) -> SetSource;
    fn sets(&self, object: &DynamicObject, inputs: &SetInputs) -> Result<Vec<SetInfo>, Issue>;
    fn preview<'a>(
        &self,
        clients: &'a Clients,
        object: &DynamicObject,
        catalog: &'a Catalog,
        secrets: &'a [Secret],
    ) -> PreviewFuture<'a>;
    fn run(&self, client: Client, settings: Settings, metrics: Metrics, term: Option<Term>) -> RunFuture;
    fn original(&self) -> Option<Original>;
    fn assess_takeover<'a>(
        &self,
        clients: &'a Clients,
        object: &DynamicObject,
        catalog: &'a Catalog,
    ) -> AssessFuture<'a>;
}

type PreviewFuture<'a> = LocalBoxFuture<'a, holdfast_runtime::Result<Result<Preview, Issue>>>;
type AssessFuture<'a> = LocalBoxFuture<'a, holdfast_runtime::Result<Assessment>>;
type RunFuture = LocalBoxFuture<'static, ()>;

impl<E: Commands> DynEngine for E {
    fn traits(&self) -> Traits {
        E::TRAITS
    }

    fn profile(&self) -> Profile {
        E::PROFILE
    }

    fn resource(&self) -> ApiResource {
        ApiResource::erase::<Object<E>>(&())
    }

    fn definitions(&self) -> Vec<Value> {
        <E as Commands>::definitions()
    }

    fn catalog_kind(&self) -> Option<&'static str> {
        E::CATALOG
    }

    fn validate(&self, object: &DynamicObject, catalog: &Catalog) -> Findings {
        validate_in(&typed::<E>(object), catalog).1
    }

    fn secrets(&self, object: &DynamicObject, catalog: &Catalog) -> Vec<String> {
        let secrets =
            valid(object, catalog).map(|(object, model)| <E as holdfast_reconciler::Engine>::secrets(&object, &model));
        secrets.into_iter().flatten().map(|secret| secret.name).collect()
    }

    fn pod_templates(&self, object: &DynamicObject, catalog: &Catalog, images: &Images) -> Vec<PodTemplateSpec> {
        valid(object, catalog)
            .map(|(object, model)| <E as Commands>::pod_templates(&object, &model, images))
            .unwrap_or_default()
    }

    fn config_files(&self, object: &DynamicObject) -> Vec<(u32, String)> {
        valid::<E>(object, &Catalog::default())
            .map(|(_, model)| <E as Commands>::config_files(&model))
            .unwrap_or_default()
    }

    fn redundancy(&self, object: &DynamicObject) -> Option<Redundancy> {
        valid::<E>(object, &Catalog::default()).map(|(_, model)| <E as Commands>::redundancy(&model))
    }

    fn member_clusters(&self, object: &DynamicObject) -> Vec<String> {
        <E as Commands>::member_clusters(&object.data["spec"])
    }

    fn databases_of_set<'a>(&self, set: &'a str) -> Vec<&'a str> {
        <E as Commands>::databases_of_set(set)
    }

    fn set_source(&self, database: &str) -> SetSource {
        <E as Commands>::set_source(database)
    }

    fn sets(&self, object: &DynamicObject, inputs: &SetInputs) -> Result<Vec<SetInfo>, Issue> {
        <E as Commands>::sets(&typed(object), inputs)
    }

    fn preview<'a>(
        &self,
        clients: &'a Clients,
        object: &DynamicObject,
        catalog: &'a Catalog,
        secrets: &'a [Secret],
    ) -> PreviewFuture<'a> {
        let object = typed::<E>(object);
        async move { holdfast_reconciler::preview(clients, &object, catalog, secrets).await }.boxed_local()
    }

    fn run(&self, client: Client, settings: Settings, metrics: Metrics, term: Option<Term>) -> RunFuture {
        holdfast_reconciler::run::<E>(client, settings, metrics, term).boxed_local()
    }

    fn original(&self) -> Option<Original> {
        E::TAKEOVER.map(|takeover| takeover.original)
    }

    fn assess_takeover<'a>(
        &self,
        clients: &'a Clients,
        object: &DynamicObject,
        catalog: &'a Catalog,
    ) -> AssessFuture<'a> {
        let object = typed::<E>(object);
        async move { takeover::assess(clients, &object, catalog).await }.boxed_local()
    }
}

fn typed<E: Commands>(object: &DynamicObject) -> Object<E> {
    Object {
        metadata: object.metadata.clone(),
        spec: object.data["spec"].clone().into(),
        status: E::Status::deserialize(&object.data["status"]).ok(),
    }
}

fn valid<E: Commands>(object: &DynamicObject, catalog: &Catalog) -> Option<(Object<E>, E::Model)> {
    let object = typed(object);
    let model = validate_in(&object, catalog).0.ok()?;
    Some((object, model))
}

impl dyn DynEngine {
    /// Its name in `run --apis`, and in the engine label of its children.
    pub fn name(&self) -> &'static str {
        self.traits().name
    }

    pub fn has_backups(&self) -> bool {
        self.traits().backups != BackupSupport::None
    }

    pub fn has_primary(&self) -> bool {
        matches!(self.profile().replication, Replication::Streaming | Replication::ReplicaSet)
    }

    pub fn holds_data(&self) -> bool {
        self.profile().replication != Replication::None
    }

    pub fn is_replica_set(&self) -> bool {
        self.profile().replication == Replication::ReplicaSet
    }
}

impl PartialEq for dyn DynEngine {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

/// The engine whose kind `word` names, as it would for kubectl or for `run --apis`.
pub fn named(word: &str) -> Option<Engine> {
    ENGINES.iter().copied().find(|engine| {
        let ApiResource { group, kind, plural, .. } = engine.resource();
        let (word, given_group) = word.split_once('.').unwrap_or((word, &group));
        let names = [engine.name(), engine.profile().short_name, &kind, &plural];
        given_group == group && names.iter().any(|name| name.eq_ignore_ascii_case(word))
    })
}

#[cfg(test)]
mod tests {
    use holdfast_reconciler::backups::api::DATABASE_KINDS;
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    #[test]
    fn a_sets_name_leads_back_to_its_database() {
        let state = [("state".into(), r#"{"clusterMapping": {"east": 12}}"#.into())];
        let multi_cluster = ConfigMap { data: Some(state.into()), ..ConfigMap::default() };
        for config_map in [None, Some(multi_cluster)] {
            let inputs = SetInputs { config_map, ..SetInputs::default() };
            for engine in ENGINES {
                for name in ["a", "a-db", "a-arb", "a-db-1"] {
                    let sets = engine.sets(&DynamicObject::new(name, &engine.resource()), &inputs).unwrap();
                    assert!(!sets.is_empty(), "{engine:?}");
                    for set in sets {
                        assert!(engine.databases_of_set(&set.name).contains(&name), "{} of {name}", set.name);
                    }
                }
            }
        }
    }

    #[test]
    fn the_short_names_are_the_crds() {
        let short_name = |engine: &Engine| engine.definitions()[0]["spec"]["names"]["shortNames"][0].clone();
        let with_one: Vec<_> = ENGINES.iter().filter(|engine| !short_name(engine).is_null()).collect();
        assert!(with_one.len() >= 3);
        for engine in with_one {
            assert_eq!(short_name(engine), engine.profile().short_name);
        }
    }

    #[test]
    fn a_backup_can_name_each_kind_that_has_backups() {
        let kinds = ENGINES.iter().filter(|engine| engine.has_backups()).map(|engine| engine.resource().kind);
        assert_eq!(kinds.collect::<Vec<_>>(), DATABASE_KINDS);
    }
}
