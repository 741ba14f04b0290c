//! A database object of any engine.

use std::fmt;

use anyhow::{Context, Result, ensure};
use holdfast_reconciler::RolloutAnnotations;
use holdfast_runtime::{DATABASE_LABEL, Deadline, ENGINE_LABEL};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use crate::cluster::Clusters;
use crate::engine::{ENGINES, Engine};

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
        let kind = self.engine.profile().short_name;
        if self.engine == ENGINES[0] { self.name() } else { format!("{kind}/{}", self.name()) }
    }

    /// The label selector of its children.
    pub fn selector(&self) -> String {
        format!("{ENGINE_LABEL}={},{DATABASE_LABEL}={}", self.engine.name(), self.name())
    }

    /// The pods of its namespace, in one cluster.
    pub async fn pods(&self, cluster: Option<&str>) -> Result<Api<Pod>> {
        Ok(Api::namespaced(self.clusters.client(cluster).await?, &self.namespace()))
    }

    pub fn ensure_holds_data(&self) -> Result<()> {
        ensure!(self.engine.holds_data(), "{self} is a pooler, and holds no data; name its database instead");
        Ok(())
    }

    pub fn ensure_has_primary(&self) -> Result<()> {
        self.ensure_holds_data()?;
        ensure!(self.engine.has_primary(), "{self} has no primary: every node takes writes, and none needs this");
        Ok(())
    }

    pub fn api(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.clusters.own.clone(), &self.namespace(), &self.engine.resource())
    }

    /// Reads it again. Fails if it has been replaced by another of the same name.
    pub async fn refresh(&mut self) -> Result<()> {
        let object = self.api().get(&self.name()).deadline().await.with_context(|| format!("cannot read {self}"))?;
        ensure!(object.uid() == self.object.uid(), "{self} has been deleted and created again");
        self.object = object;
        Ok(())
    }

    /// Sets or removes an annotation.
    pub async fn annotate(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        self.patch(json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// By the annotation or by the spec.
    pub fn is_paused(&self) -> bool {
        RolloutAnnotations::from(&self.object.metadata).paused || self.pausing_field().is_some()
    }

    /// The field of the spec that pauses it now.
    pub fn pausing_field(&self) -> Option<&'static str> {
        self.engine.profile().pause_field.filter(|field| self.object.data["spec"][field] == true)
    }

    /// Applies a JSON merge patch to this object, and never to a later one of its name.
    pub async fn patch(&mut self, mut patch: serde_json::Value) -> Result<()> {
        patch["metadata"]["uid"] = json!(self.object.uid());
        let patch = Patch::Merge(patch);
        let patched = self.api().patch(&self.name(), &PatchParams::default(), &patch).deadline().await;
        self.object = patched.with_context(|| format!("cannot change {self}"))?;
        Ok(())
    }

    /// Whether the operator has seen its latest spec.
    pub fn is_observed(&self) -> bool {
        self.object.data["status"]["observedGeneration"].as_i64() == self.object.metadata.generation
    }

    /// The condition of this type, if it is true.
    pub fn true_condition(&self, type_: &str) -> Option<Condition> {
        self.conditions().into_iter().find(|condition| condition.type_ == type_ && condition.status == "True")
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
