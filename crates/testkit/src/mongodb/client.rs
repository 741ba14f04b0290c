//! Clients of the official driver. They run in the lab's own network, and find the members through its DNS.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_protocol::mongodb::PORT;
use mongodb::Client;
use mongodb::bson::{Document, doc};
use mongodb::options::{ClientOptions, ServerAddress, Tls};
use serde_json::Value;

use super::ReplicaSet;
use crate::{Lab, Member, wait_for};

/// Short, because waits try again.
const SELECTION_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs a command in a database, and returns the answer as JSON.
pub async fn run_command(client: &Client, database: &str, command: Document) -> Result<Value> {
    let name = command.keys().next().cloned().unwrap_or_default();
    Ok(serde_json::to_value(client.database(database).run_command(command).await.context(name)?)?)
}

impl ReplicaSet<'_> {
    fn ca_file(&self) -> PathBuf {
        Lab::dir().join(format!("{}-{}-ca.crt", self.lab.namespace, self.name))
    }

    /// Has later clients trust this CA, in PEM, when their connection string asks for TLS.
    pub fn trust(&self, ca: &str) {
        std::fs::write(self.ca_file(), ca).expect("the lab's folder is writable");
    }

    pub async fn options(&self, connection_string: &str) -> Result<ClientOptions> {
        let mut options = ClientOptions::parse(connection_string).await?;
        options.server_selection_timeout = Some(SELECTION_TIMEOUT);
        if let Some(Tls::Enabled(tls)) = &mut options.tls {
            tls.ca_file_path = Some(self.ca_file());
        }
        Ok(options)
    }

    pub async fn connect_with(&self, connection_string: &str) -> Result<Client> {
        Ok(Client::with_options(self.options(connection_string).await?)?)
    }

    /// Through the published connection string.
    pub async fn connect(&self) -> Result<Client> {
        self.connect_with(&self.connection_string().await?).await
    }

    /// Runs a command in `admin` on the primary, again and again until it succeeds.
    pub async fn command(&self, command: Document) -> Value {
        let what = format!("an answer to {}", command.keys().next().expect("a command"));
        wait_for(&what, async || run_command(&self.connect().await?, "admin", command.clone()).await).await
    }

    /// The replica set's configuration, as the primary has it.
    pub async fn configuration(&self) -> Value {
        self.command(doc! {"replSetGetConfig": 1}).await["config"].take()
    }

    /// The options of a client that talks to one member only, whatever its state.
    pub async fn direct_options(&self, member: &Member) -> Result<ClientOptions> {
        let mut options = self.options(&self.connection_string().await?).await?;
        let service = member.pod.spec.as_ref().and_then(|spec| spec.subdomain.as_deref()).unwrap_or_default();
        let host = match options.tls {
            Some(Tls::Enabled(_)) => format!("{}.{service}.{}.svc.cluster.local", member.name, self.lab.namespace),
            _ => member.ip.clone(),
        };
        options.hosts = vec![ServerAddress::parse(format!("{host}:{PORT}"))?];
        (options.direct_connection, options.repl_set_name) = (Some(true), None);
        Ok(options)
    }

    pub async fn connect_to(&self, member: &Member) -> Result<Client> {
        Ok(Client::with_options(self.direct_options(member).await?)?)
    }

    /// Runs a command in `admin` on one member.
    pub async fn ask(&self, member: &Member, command: Document) -> Result<Value> {
        run_command(&self.connect_to(member).await?, "admin", command).await.with_context(|| member.name.clone())
    }
}
