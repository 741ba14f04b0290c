use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::connect::connect_socket;
use super::{Database, Member};
use crate::{Output, wait_for};

const CLIENT_POD: &str = "client";

/// Runs SQL, and returns its rows as `psql --no-align --tuples-only` prints them.
pub async fn query(client: &Client, sql: &str) -> Result<String> {
    let messages = client.simple_query(sql).await?;
    let rows = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => {
            Some((0..row.len()).map(|column| row.get(column).unwrap_or_default()).collect::<Vec<_>>().join("|"))
        }
        _ => None,
    });
    Ok(rows.collect::<Vec<_>>().join("\n"))
}

impl Member {
    /// A superuser's session, through the pod's Unix socket.
    pub async fn connect(&self) -> Result<Client> {
        connect_socket(self).await
    }

    pub async fn sql(&self, sql: &str) -> Result<String> {
        query(&self.connect().await?, sql).await.with_context(|| format!("`{sql}` on {}", self.name))
    }
}

impl Database<'_> {
    /// Runs SQL once on the primary, as soon as there is one that takes a connection.
    pub async fn sql(&self, sql: &str) -> String {
        let client = wait_for("a session on the primary", async || self.try_primary().await?.connect().await).await;
        query(&client, sql).await.unwrap_or_else(|error| panic!("`{sql}` failed: {error:#}"))
    }

    /// Waits until every member streams from the primary and gives the primary's answer to a query.
    pub async fn wait_alike(&self, sql: &str) {
        wait_for("all members to hold the same rows", async || {
            let primary = self.try_primary().await?;
            let (wanted, members) = (primary.sql(sql).await?, self.members().await?);
            let connected =
                primary.sql("select count(*) + 1 from pg_stat_replication where state = 'streaming' and pid in (select pid from pg_stat_activity where datid is null)").await?;
            ensure!(connected == members.len().to_string(), "{connected} members are connected");
            for member in members {
                let found = member.sql(sql).await?;
                ensure!(found == wanted, "{} has {found}, and the primary {wanted}", member.name);
            }
            Ok(())
        })
        .await;
    }

    /// Runs SQL through a Service from another pod, as the superuser with the current password.
    ///
    /// A Service lags behind its pods, so put this in a [`wait_for`].
    pub async fn sql_via(&self, service: &str, sql: &str) -> Result<String> {
        self.psql(&format!("host={service} user=postgres"), &self.password().await?, sql).await.result()
    }

    /// Runs psql in the client pod with a libpq connection string.
    pub async fn psql(&self, connection: &str, password: &str, sql: &str) -> Output {
        let password = format!("PGPASSWORD={password}");
        self.in_client(&["env", &password, "PGCONNECT_TIMEOUT=3", "psql", connection, "-XqtAw", "-c", sql]).await
    }

    /// Runs a command in a pod that has Postgres's client programs and a writable `/tmp`.
    pub async fn in_client(&self, command: &[&str]) -> Output {
        self.start_client().await;
        self.lab.kubectl(&[&["exec", CLIENT_POD, "--"], command].concat()).await
    }

    async fn start_client(&self) {
        let pods = self.lab.api::<Pod>();
        let running = async || {
            let phase = pods.get(CLIENT_POD).await?.status.and_then(|status| status.phase);
            ensure!(phase.as_deref() == Some("Running"), "it is {phase:?}");
            Ok(())
        };
        if running().await.is_ok() {
            return;
        }
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": CLIENT_POD}, "spec": {
            "terminationGracePeriodSeconds": 0,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 70, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "psql",
                "image": "docker.io/library/postgres:18.3-alpine",
                "command": ["sleep", "86400"],
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        }});
        self.lab.apply(&pod.to_string()).await;
        wait_for("the client pod", running).await;
    }
}
