//! PgBouncer's admin console. Its own user needs no password on the Unix socket.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_protocol::pooler::PORT;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

/// Its user, and the name of its database.
const CONSOLE: &str = "pgbouncer";
const DEADLINE: Duration = Duration::from_secs(5);

pub struct Console {
    client: Client,
    connection: JoinHandle<()>,
}

pub struct Row(BTreeMap<String, String>);

impl Row {
    pub fn text(&self, column: &str) -> &str {
        self.0.get(column).map_or("", String::as_str)
    }

    pub fn number(&self, column: &str) -> u64 {
        self.text(column).parse().unwrap_or(0)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

impl Console {
    pub async fn open(directory: &str) -> Result<Self> {
        let mut config = tokio_postgres::Config::new();
        config.host_path(directory).port(PORT).user(CONSOLE).dbname(CONSOLE);
        let (client, connection) = timeout(DEADLINE, config.connect(NoTls)).await??;
        Ok(Self { client, connection: tokio::spawn(async { drop(connection.await) }) })
    }

    pub async fn run(&self, command: &str) -> Result<Vec<Row>> {
        let messages =
            timeout(DEADLINE, self.client.simple_query(command)).await.context("PgBouncer does not answer")??;
        let rows = messages.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                let cells = row.columns().iter().enumerate();
                Some(Row(cells.map(|(at, column)| (column.name().into(), row.get(at).unwrap_or("").into())).collect()))
            }
            _ => None,
        });
        Ok(rows.collect())
    }

    /// The rows of a `SHOW` command, without the console's own.
    pub async fn show(&self, what: &str) -> Result<Vec<Row>> {
        let mut rows = self.run(&format!("SHOW {what}")).await?;
        rows.retain(|row| row.text("database") != CONSOLE);
        Ok(rows)
    }

    /// How many connections to the server are in one of these states, as `SHOW POOLS` names them.
    pub async fn servers_in(&self, states: &[&str]) -> Result<u64> {
        Ok(self.show("POOLS").await?.iter().flat_map(|pool| states.iter().map(|state| pool.number(state))).sum())
    }

    pub async fn is_paused(&self) -> Result<bool> {
        Ok(self.show("STATE").await?.iter().any(|row| row.text("key") == "paused" && row.text("value") == "yes"))
    }
}
