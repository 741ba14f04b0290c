//! A database object of any engine.

mod find;
mod roster;

use std::fmt;

use anyhow::{Context, Result, ensure};
use holdfast_members::Marks;
use holdfast_runtime::Deadline;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::json;

pub use self::find::Selection;
pub use self::roster::{Roster, Set};
use crate::cluster::Clusters;
use crate::engine::Engine;

/// How many databases are asked at a time.
pub const CONCURRENCY: usize = 8;

/// A database object as it was when read. It displays as `namespace/name`.
#[derive(Clone)]
pub struct Database {
    pub clusters: Clusters,
    pub engine: Engine,
    pub object: DynamicObject,
}

impl Database {
    pub fn name(&self) -> String {
        self.object.name_any()
    }

    pub fn namespace(&self) -> String {
        self.object.namespace().unwrap_or_default()
    }

    /// How a hint names it, so that the command works beside another kind of the same name.
    pub fn argument(&self) -> String {
        match self.engine {
            Engine::Postgres => self.name(),
            engine => format!("{}/{}", engine.short_name(), self.name()),
        }
    }

    pub fn api(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.clusters.own.clone(), &self.namespace(), &self.engine.resource())
    }

    /// Reads it again. Fails if it has been replaced by another of the same name.
    pub async fn refresh(&mut self) -> Result<()> {
        let object = self.api().get(&self.name()).deadline().await.with_context(|| format!("cannot read {self}"))?;
        ensure!(object.uid() == self.object.uid(), "{self} has been deleted and made anew");
        self.object = object;
        Ok(())
    }

    /// Sets or removes an annotation.
    pub async fn annotate(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        self.patch(json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// By the annotation, or by the field that an Aerospike cluster has.
    pub fn is_paused(&self) -> bool {
        Marks::from(&self.object.metadata).paused || self.is_paused_by_spec()
    }

    pub fn is_paused_by_spec(&self) -> bool {
        self.engine == Engine::Aerospike && self.object.data["spec"]["paused"] == true
    }

    /// Lays a JSON merge patch over this object, and no later one of its name.
    pub async fn patch(&mut self, mut patch: serde_json::Value) -> Result<()> {
        patch["metadata"]["uid"] = json!(self.object.uid());
        let patch = Patch::Merge(patch);
        let patched = self.api().patch(&self.name(), &PatchParams::default(), &patch).deadline().await;
        self.object = patched.with_context(|| format!("cannot change {self}"))?;
        Ok(())
    }

    pub fn conditions(&self) -> Vec<Condition> {
        let listed = self.object.data["status"]["conditions"].as_array();
        listed.into_iter().flatten().filter_map(|condition| Condition::deserialize(condition).ok()).collect()
    }
}

impl fmt::Display for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace(), self.name())
    }
}
