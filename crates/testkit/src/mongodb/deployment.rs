//! A `MongoDB`, sharded or not.

use std::cell::Cell;
use std::ops::Deref;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mongodb::Client;
use mongodb::bson::Document;
use mongodb::options::{ClientOptions, Tls, WriteConcern};
use serde_json::{Value, json};

use super::manifest::{PASSWORD, VERSION, small_server};
use super::run_command;
use crate::resource::{ensure_observed, true_condition};
use crate::{Lab, Member, Resource, member, wait_for};

const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A `MongoDB` of this type with SCRAM and small servers, with `spec` laid over it. A sharded one has two shards.
pub fn deployment(name: &str, kind: &str, spec: Value) -> Value {
    let container =
        json!({"name": "mongodb-enterprise-database", "resources": {"requests": {"cpu": "20m", "memory": "128Mi"}}});
    let routers = json!({"podTemplate": {"spec": {"containers": [container]}}});
    let mut pods = routers.clone();
    pods["persistence"] = json!({"single": {"storage": "2Gi"}});
    let mut base = json!({"type": kind, "version": VERSION, "security": {"authentication": {"enabled": true}}});
    let mut shard = small_server();
    // A chunk could otherwise not return to a shard for a quarter of an hour.
    shard["setParameter.orphanCleanupDelaySecs"] = 1.into();
    let parts = match kind {
        "ShardedCluster" => json!({
            "shardCount": 2, "mongodsPerShardCount": 3, "configServerCount": 3, "mongosCount": 2,
            "shard": {"additionalMongodConfig": shard}, "configSrv": {"additionalMongodConfig": small_server()},
            "shardPodSpec": pods, "configSrvPodSpec": pods, "mongosPodSpec": routers,
        }),
        _ => json!({"additionalMongodConfig": small_server(), "podSpec": pods}),
    };
    [parts, spec].iter().for_each(|patch| json_patch::merge(&mut base, patch));
    json!({"apiVersion": "mongodb.com/v1", "kind": "MongoDB", "metadata": {"name": name}, "spec": base})
}

/// A `MongoDBUser` named `DATABASE-USER`, with one role in `admin`. Its password is in the Secret `USER-password`.
pub fn database_user(database: &str, user: &str, role: &str) -> Value {
    let spec = json!({
        "username": user, "db": "admin", "roles": [{"name": role, "db": "admin"}],
        "mongodbResourceRef": {"name": database}, "passwordSecretKeyRef": {"name": format!("{user}-password")},
    });
    json!({"apiVersion": "mongodb.com/v1", "kind": "MongoDBUser", "metadata": {"name": format!("{database}-{user}")}, "spec": spec})
}

pub struct Deployment<'a>(Resource<'a>);

impl<'a> Deref for Deployment<'a> {
    type Target = Resource<'a>;

    fn deref(&self) -> &Resource<'a> {
        &self.0
    }
}

impl<'a> Deployment<'a> {
    /// Applies a manifest and the user `root`, and does not wait.
    pub async fn apply(lab: &'a Lab, name: &str, manifest: &str) -> Self {
        lab.put_secret("root-password", json!({"password": PASSWORD})).await;
        lab.apply(&database_user(name, "root", "root").to_string()).await;
        lab.apply(manifest).await;
        Self(Resource::new(lab, "mongodb.com/v1", "MongoDB", "mongodb", name))
    }

    /// Applies [`deployment`], and waits until it is running.
    pub async fn create(lab: &'a Lab, name: &str, kind: &str, spec: Value) -> Self {
        let database = Self::apply(lab, name, &deployment(name, kind, spec).to_string()).await;
        database.wait_running().await;
        database
    }

    pub async fn change(&self, patch: Value) {
        println!("{} {} changes: {patch}", jiff::Timestamp::now().strftime("%T%.3f"), self.name);
        self.edit(patch).await;
        self.wait_running().await;
    }

    /// It waits for as long as the status goes on changing, and gives up early on a stall.
    pub async fn wait_running(&self) {
        let stalled_since = Cell::new(None);
        let mut shown = Value::Null;
        loop {
            let status = wait_for(&format!("{} to get on from {shown}", self.name), async || {
                let object = self.get().await?;
                ensure_observed(&object)?;
                let stall = true_condition(&object, "Stalled");
                stalled_since.set(stall.as_ref().map(|_| stalled_since.get().unwrap_or_else(Instant::now)));
                assert!(stalled_since.get().is_none_or(|since| since.elapsed() < STALL_TIMEOUT), "{stall:?}");
                let status = json!([object["status"]["phase"], object["status"]["message"]]);
                ensure!(status != shown, "the status is {}", object["status"]);
                ensure!(status[0] != "Running" || self.members().await?.iter().all(|it| it.ready), "a pod is unready");
                Ok(status)
            })
            .await;
            println!("{} {}: {status}", jiff::Timestamp::now().strftime("%T%.3f"), self.name);
            if status[0] == "Running" {
                return;
            }
            shown = status;
        }
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        Ok(member::list(&self.lab.api(), &format!("holdfast.dev/database={}", self.name)).await?)
    }

    /// Of one replica set.
    pub async fn primary(&self, set: &str) -> Member {
        wait_for(&format!("{set} to have a primary"), async || {
            member::only_primary(member::list(&self.lab.api(), &format!("pod-anti-affinity={set}")).await?)
        })
        .await
    }

    pub fn user(&self, user: &str) -> Resource<'a> {
        Resource::new(self.lab, "mongodb.com/v1", "MongoDBUser", "mongodbusers", &format!("{}-{user}", self.name))
    }

    /// Waits for a user's phase, and returns its message.
    pub async fn wait_user(&self, user: &str, phase: &str) -> String {
        wait_for(&format!("{user} to be {phase}"), async || {
            let object = self.user(user).get().await?;
            ensure!(object["status"]["phase"] == phase, "the status is {}", object["status"]);
            Ok(object["status"]["message"].as_str().unwrap_or_default().into())
        })
        .await
    }

    pub async fn connection_string(&self, user: &str) -> Result<String> {
        self.lab.secret_text(&format!("{0}-{0}-{user}-admin", self.name), "connectionString.standard").await
    }

    /// At majority. TLS trusts the ConfigMap `NAME-ca`.
    pub async fn connect_with(&self, connection_string: &str) -> Result<Client> {
        let mut options = ClientOptions::parse(connection_string).await?;
        options.write_concern = Some(WriteConcern::majority());
        if let Some(Tls::Enabled(tls)) = &mut options.tls {
            let maps = self.lab.api::<k8s_openapi::api::core::v1::ConfigMap>();
            let ca = maps.get(&format!("{}-ca", self.name)).await?.data.context("no CA")?;
            let file = Lab::dir().join(format!("{}-{}-ca.crt", self.lab.namespace, self.name));
            std::fs::write(&file, &ca["ca-pem"])?;
            tls.ca_file_path = Some(file);
        }
        Ok(Client::with_options(options)?)
    }

    /// As `root`, through the published connection string, once that works.
    pub async fn connect(&self) -> Client {
        wait_for("a login as root", async || {
            let client = self.connect_with(&self.connection_string("root").await?).await?;
            client.list_database_names().await?;
            Ok(client)
        })
        .await
    }

    /// Runs a command in `admin`, again and again until it succeeds.
    pub async fn command(&self, command: Document) -> Value {
        let (what, client) = (format!("an answer to {command}"), self.connect().await);
        wait_for(&what, async || run_command(&client, "admin", command.clone()).await).await
    }
}
