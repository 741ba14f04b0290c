//! Standby clusters, as their users set them up and promote them.

use anyhow::{Context, ensure};
use holdfast_protocol::standby::ACCEPT_LOSS_ANNOTATION;
use serde_json::{Value, json};

use super::Database;
use crate::{Lab, wait_for};

/// Applies an AppBinding with this `clientConfig`, and a Secret of the same name.
pub async fn bind(lab: &Lab, name: &str, client_config: Value, username: &str, password: &str) {
    let data = json!({"username": username, "password": password});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
    let binding = json!({
        "apiVersion": "appcatalog.appscode.com/v1alpha1", "kind": "AppBinding", "metadata": {"name": name},
        "spec": {"clientConfig": client_config, "secret": {"name": name}},
    });
    lab.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [secret, binding]}).to_string()).await;
}

/// The part of a spec that follows an AppBinding, laid over `spec`.
pub fn following(binding: &str, mut spec: Value) -> Value {
    spec["remoteReplica"] = json!({"sourceRef": {"name": binding}});
    spec
}

impl Database<'_> {
    /// `annotation` is `KEY=VALUE`.
    pub async fn annotate(&self, annotation: &str) {
        self.lab.kubectl(&["annotate", "--overwrite", "postgres", &self.name, annotation]).await.success();
    }

    /// Sets the annotation that a condition's message names.
    pub async fn accept_loss(&self, said: &str) {
        let annotation = said.split_whitespace().find(|word| word.starts_with(ACCEPT_LOSS_ANNOTATION));
        self.annotate(annotation.unwrap_or_else(|| panic!("no override is named in {said:?}"))).await;
    }

    /// Waits until it is ready, and its source's WAL arrives.
    pub async fn wait_following(&self) {
        wait_for(&format!("{} to follow", self.name), async || {
            let status = self.get().await?["status"].take();
            ensure!(status["remoteReplica"]["following"] == true, "the status is {status}");
            Ok(())
        })
        .await;
        self.wait_ready().await;
    }

    /// Waits until it is ready, and no standby cluster.
    pub async fn wait_promoted(&self) {
        wait_for(&format!("{} to be promoted", self.name), async || {
            let status = self.get().await?["status"].take();
            ensure!(status["remoteReplica"].is_null(), "the status is {status}");
            Ok(())
        })
        .await;
        self.wait_ready().await;
    }

    /// Waits until every member gives this answer.
    pub async fn wait_answer(&self, sql: &str, wanted: &str) {
        wait_for(&format!("every member of {} to answer {wanted}", self.name), async || {
            for member in self.members().await? {
                let found = member.sql(sql).await?;
                ensure!(found == wanted, "{} answers {found}", member.name);
            }
            Ok(())
        })
        .await;
    }

    /// What `status` says of its source, once that includes the lag.
    pub async fn source_status(&self) -> Value {
        wait_for("the status to show the lag", async || {
            let status: Value =
                serde_json::from_str(&self.lab.holdfast(&["status", &self.name, "-o", "json"]).await.stdout)?;
            Some(status["source"].clone()).filter(|source| source["seconds"].is_u64()).context(status.to_string())
        })
        .await
    }

    /// Each member's inode of a folder that a rewind keeps, and that a full copy replaces.
    pub async fn data_inodes(&self) -> Vec<String> {
        let mut inodes = Vec::new();
        for member in self.members().await.expect("the pods can be listed") {
            let command = ["exec", &member.name, "-c", "postgres", "--", "ls", "-id", "/var/pv/data/base"];
            inodes.push(self.lab.kubectl(&command).await.success());
        }
        inodes
    }
}
