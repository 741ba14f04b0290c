//! Poolers, databases and roles, as an application's team declares and uses them.

use std::collections::BTreeMap;
use std::ops::Deref;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Secret, Service};
use serde_json::{Value, json};

use super::Database;
use super::clients::program;
use crate::resource::{ensure_observed, true_condition};
use crate::{Lab, Member, Resource, member, wait_for};

pub struct Pooler<'a>(Resource<'a>);

impl<'a> Deref for Pooler<'a> {
    type Target = Resource<'a>;

    fn deref(&self) -> &Resource<'a> {
        &self.0
    }
}

impl<'a> Pooler<'a> {
    /// Two pods in transaction mode before the Postgres `db`, with `spec` laid over that.
    pub fn manifest(name: &str, spec: Value) -> Value {
        let mut base = json!({
            "version": "1.24.0", "replicas": 2,
            "database": {"databaseRef": {"name": "db"}},
            "connectionPool": {"poolMode": "transaction"},
            "podTemplate": {"spec": {"containers": [{"name": "pgbouncer", "resources": {"requests": {"cpu": "10m"}}}]}},
        });
        json_patch::merge(&mut base, &spec);
        json!({"apiVersion": "kubedb.com/v1", "kind": "PgBouncer", "metadata": {"name": name}, "spec": base})
    }

    /// It does not wait.
    pub async fn apply(lab: &'a Lab, name: &str, spec: Value) -> Self {
        lab.apply(&Self::manifest(name, spec).to_string()).await;
        Self(Resource::new(lab, "kubedb.com/v1", "PgBouncer", "pgbouncers", name))
    }

    pub async fn wait_ready(&self) {
        wait_for(&format!("{} to be ready", self.name), async || {
            let object = self.get().await?;
            ensure_observed(&object)?;
            let is_busy = ["Reconciling", "Stalled"].iter().any(|kind| true_condition(&object, kind).is_some());
            ensure!(object["status"]["phase"] == "Ready" && !is_busy, "the status is {}", object["status"]);
            Ok(())
        })
        .await;
    }

    pub async fn pods(&self) -> Vec<Member> {
        member::list(&self.lab.api(), &format!("app.kubernetes.io/instance={}", self.name)).await.expect("the pods")
    }
}

/// A `PostgresDatabase` or a `PostgresRole` on the Postgres `db`, unless `spec` names another.
pub fn declaration(kind: &str, name: &str, mut spec: Value) -> Value {
    spec.as_object_mut().expect("a spec").entry("postgres").or_insert("db".into());
    json!({"apiVersion": "holdfast.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Applies a [`declaration`], and does not wait.
pub async fn declare<'a>(lab: &'a Lab, kind: &str, name: &str, spec: Value) -> Resource<'a> {
    lab.apply(&declaration(kind, name, spec).to_string()).await;
    Resource::new(lab, "holdfast.dev/v1alpha1", kind, &format!("{}s", kind.to_lowercase()), name)
}

/// The keys of a connection Secret. The lab's clients have no DNS, so each Service's name is replaced by its address.
#[derive(Clone, Debug)]
pub struct Login(pub BTreeMap<String, String>);

impl Login {
    /// Waits until the object is ready and its Secret works.
    pub async fn of(object: &Resource<'_>) -> Self {
        object.wait_condition("Ready", "True").await;
        wait_for(&format!("the Secret of {} to work", object.name), async || {
            let login = Self::read(object).await?;
            login.sql("select").await.map(|_| login)
        })
        .await
    }

    pub async fn read(Resource { lab, name, .. }: &Resource<'_>) -> Result<Self> {
        let secret = lab.api::<Secret>().get(&format!("{name}-connection")).await?;
        let data = secret.data.into_iter().flatten();
        let mut keys: BTreeMap<_, _> =
            data.map(|(key, value)| (key, String::from_utf8_lossy(&value.0).into_owned())).collect();
        for service in lab.api::<Service>().list(&Default::default()).await? {
            let host = format!("{}.{}.svc:", service.metadata.name.unwrap_or_default(), lab.namespace);
            let address = service.spec.and_then(|spec| spec.cluster_ip).context("a Service has an address")?;
            for before in ["@", "//"] {
                keys.values_mut().for_each(|value| {
                    *value = value.replace(&format!("{before}{host}"), &format!("{before}{address}:"))
                });
            }
        }
        Ok(Self(keys))
    }

    /// The same login at one pod of its pooler.
    pub fn at(&self, pod: &Member) -> Self {
        let (user, rest) = self.0["uri"].split_once('@').expect("a URI with a user");
        let path = rest.split_once('/').expect("a URI with a database").1;
        Self([("uri".into(), format!("{user}@{}:5432/{path}", pod.ip))].into())
    }

    /// Runs psql from node1.
    pub async fn sql(&self, sql: &str) -> Result<String> {
        let mut psql = Lab::command_at("node1", program("psql"));
        let output = psql.args([&self.0["uri"], "-XqtAw", "-c", sql]).env("PGCONNECT_TIMEOUT", "20").output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }
}

/// The Postgres `db`, its pooler `pool`, and the login of the application `shop`.
pub struct Stack<'a> {
    pub db: Database<'a>,
    pub pooler: Pooler<'a>,
    pub login: Login,
}

impl<'a> Stack<'a> {
    /// Applies all three at once, as a sync from git would.
    pub async fn create(lab: &'a Lab, postgres: Value, pooler: Value) -> Self {
        Self::around(Database::apply(lab, "db", postgres).await, pooler).await
    }

    pub async fn around(db: Database<'a>, pooler: Value) -> Self {
        let lab = db.lab;
        let pooler = Pooler::apply(lab, "pool", pooler).await;
        let shop = declare(lab, "PostgresDatabase", "shop", json!({})).await;
        db.wait_ready().await;
        pooler.wait_ready().await;
        Self { db, pooler, login: Login::of(&shop).await }
    }
}
