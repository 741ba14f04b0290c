//! Finding databases of any engine.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use holdfast_members::Children;
use holdfast_runtime::{DATABASE_LABEL, Deadline, ENGINE_LABEL};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use crate::engine::Engine;
use crate::member::Member;
use crate::pages::list_all;
use crate::served::Served;

/// The spec may be one that validation refuses.
const MAX_LISTED_MEMBERS: u64 = 256;

/// The arguments of a verb that takes one database or many.
#[derive(clap::Args)]
pub struct Selection {
    /// The database [default: all in the namespace]
    pub name: Option<String>,
    /// Take the databases of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    pub all_namespaces: bool,
}

impl Selection {
    pub async fn find(&self, client: &Client) -> Result<Vec<Database>> {
        match &self.name {
            Some(name) => Ok(vec![Database::find(client, name).await?]),
            None => Database::list(client, self.all_namespaces).await,
        }
    }
}

/// A database object as it was when read. It displays as `namespace/name`.
#[derive(Clone)]
pub struct Database {
    pub client: Client,
    pub engine: Engine,
    pub object: DynamicObject,
}

impl Database {
    /// The database of this name in the client's default namespace.
    pub async fn find(client: &Client, name: &str) -> Result<Self> {
        if let Some((_, bare)) = name.rsplit_once('/') {
            bail!("{name:?} is no database's name; write {bare} alone, and give its namespace with --namespace");
        }
        let namespace = client.default_namespace();
        for engine in Engine::ALL {
            let api = Api::namespaced_with(client.clone(), namespace, &engine.resource());
            match api.get(name).deadline().await {
                Ok(object) => return Ok(Self { client: client.clone(), engine, object }),
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(error).with_context(|| format!("cannot read {namespace}/{name}")),
            }
        }
        bail!("there is no database {name:?} in the namespace {namespace}; check the name, or pass --namespace")
    }

    /// The databases in the client's default namespace, or in all.
    pub async fn list(client: &Client, all_namespaces: bool) -> Result<Vec<Self>> {
        Self::list_in(client, (!all_namespaces).then(|| client.default_namespace())).await
    }

    pub async fn list_in(client: &Client, namespace: Option<&str>) -> Result<Vec<Self>> {
        let mut databases = Vec::new();
        for engine in Engine::ALL {
            let api = match namespace {
                Some(namespace) => Api::namespaced_with(client.clone(), namespace, &engine.resource()),
                None => Api::all_with(client.clone(), &engine.resource()),
            };
            let objects = match list_all(&api, ListParams::default()).await {
                // The engine's CRD is not installed.
                Err(error) if error.is_not_found() => continue,
                listed => listed.with_context(|| format!("cannot list {}", Served::Database(engine).crd_name()))?,
            };
            databases.extend(objects.into_iter().map(|object| Self { client: client.clone(), engine, object }));
        }
        Ok(databases)
    }

    pub fn name(&self) -> String {
        self.object.name_any()
    }

    pub fn namespace(&self) -> String {
        self.object.namespace().unwrap_or_default()
    }

    pub fn api(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace(), &self.engine.resource())
    }

    pub fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.namespace())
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
        let patch = Patch::Merge(json!({"metadata": {"uid": self.object.uid(), "annotations": {key: value}}}));
        let patched = self.api().patch(&self.name(), &PatchParams::default(), &patch).deadline().await;
        self.object = patched.with_context(|| format!("cannot change {self}"))?;
        Ok(())
    }

    /// Its StatefulSet, pods and claims.
    pub async fn children(&self) -> Result<Children> {
        let children =
            Children::read(&self.client, &self.namespace(), &self.name(), &self.engine.selector(&self.name())).await;
        children.with_context(|| format!("cannot read the members of {self}"))
    }

    pub fn conditions(&self) -> Vec<Condition> {
        let listed = self.object.data["status"]["conditions"].as_array();
        listed.into_iter().flatten().filter_map(|condition| Condition::deserialize(condition).ok()).collect()
    }

    /// The members that have a pod, by ordinal, as their annotations describe them.
    pub async fn members(&self) -> Result<Vec<Member>> {
        let selector = format!("{ENGINE_LABEL}={},{DATABASE_LABEL}={}", self.engine.name(), self.name());
        let pods = list_all(&self.pods(), ListParams::default().labels(&selector)).await;
        let pods = pods.with_context(|| format!("cannot list the pods of {self}"))?;
        let mut members: Vec<Member> = pods.iter().filter_map(Member::from_pod).collect();
        members.sort_by_key(|member| member.ordinal);
        Ok(members)
    }

    /// The names of the members that the spec asks for, and that have no pod.
    pub fn absent(&self, members: &[Member]) -> Vec<String> {
        let wanted = self.object.data["spec"]["replicas"].as_u64().unwrap_or(1).min(MAX_LISTED_MEMBERS);
        let names = (0..wanted).map(|ordinal| format!("{}-{ordinal}", self.name()));
        names.filter(|name| members.iter().all(|member| member.name != *name)).collect()
    }

    /// The members, each brought up to date by its agent if that answers.
    pub async fn live_members(&self) -> Result<Vec<Member>> {
        let mut members = self.members().await?;
        let namespace = self.namespace();
        futures::future::join_all(members.iter_mut().map(|member| member.ask(&self.client, &namespace))).await;
        Ok(members)
    }
}

impl fmt::Display for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace(), self.name())
    }
}
