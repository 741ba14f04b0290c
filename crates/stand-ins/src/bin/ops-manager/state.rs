//! Everything that the stand-in remembers, as JSON documents in the Application Database.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use md5::{Digest, Md5};
use mongodb::bson::{Document, doc};
use mongodb::error::{ErrorKind, WriteFailure};
use mongodb::options::{ClientOptions, Tls, TlsOptions};
use mongodb::{Client, Collection};
use serde_json::Value;

use crate::environment::{HOME, property};

const DUPLICATE_KEY: i32 = 11000;

/// What the refusals depend on, so that they can be tested with no database.
pub trait Records {
    async fn get(&self, kind: &str, id: &str) -> Result<Option<Value>>;
    /// Returns whether the id was free.
    async fn add(&self, kind: &str, id: &str, value: &Value) -> Result<bool>;
    async fn put(&self, kind: &str, id: &str, value: &Value) -> Result<()>;
}

#[derive(Clone)]
pub struct State(Collection<Document>);

async fn client(uri: &str, timeout: Option<Duration>) -> Result<Client> {
    let mut options = ClientOptions::parse(uri).await?;
    options.server_selection_timeout = timeout.or(options.server_selection_timeout);
    if let (Some(Tls::Enabled(_)), Some(file)) = (&options.tls, property("mongodb.ssl.CAFile")) {
        options.tls = Some(Tls::Enabled(TlsOptions::builder().ca_file_path(std::path::PathBuf::from(file)).build()));
    }
    Ok(Client::with_options(options)?)
}

/// Whether a store's database takes this login.
pub async fn check_login(uri: &str) -> Result<()> {
    client(uri, Some(Duration::from_secs(3))).await?.list_database_names().await?;
    Ok(())
}

pub fn md5(text: String) -> String {
    hex::encode(Md5::digest(text))
}

/// Fails unless gen.key is the one that was first used with this database.
pub async fn check_gen_key(state: &impl Records, key: &[u8]) -> Result<()> {
    let fingerprint = Value::from(md5(hex::encode(key)));
    state.add("installation", "genKey", &fingerprint).await?;
    ensure!(state.get("installation", "genKey").await? == Some(fingerprint), "gen.key is not this database's");
    Ok(())
}

impl State {
    pub async fn open() -> Result<Self> {
        let key = std::fs::read(format!("{HOME}/.mongodb-mms/gen.key")).context("reading gen.key")?;
        ensure!(key.len() == 24, "gen.key has {} bytes, not 24", key.len());
        let uri = std::fs::read_to_string(format!("{HOME}/.mongodb-mms-connection-string/connectionString"))?;
        let state = Self(client(&uri, None).await?.database("stand_in").collection("state"));
        check_gen_key(&state, &key).await?;
        Ok(state)
    }

    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        let found: Vec<_> = self.0.find(doc! {"kind": kind}).sort(doc! {"_id": 1}).await?.try_collect().await?;
        found.iter().map(content).collect()
    }

    pub async fn remove(&self, kind: &str, id: &str) -> Result<()> {
        self.0.delete_one(doc! {"_id": format!("{kind}/{id}")}).await?;
        Ok(())
    }
}

impl Records for State {
    async fn get(&self, kind: &str, id: &str) -> Result<Option<Value>> {
        self.0.find_one(doc! {"_id": format!("{kind}/{id}")}).await?.as_ref().map(content).transpose()
    }

    async fn add(&self, kind: &str, id: &str, value: &Value) -> Result<bool> {
        let added =
            self.0.insert_one(doc! {"_id": format!("{kind}/{id}"), "kind": kind, "json": value.to_string()}).await;
        match added.as_ref().map_err(|error| &*error.kind) {
            Err(ErrorKind::Write(WriteFailure::WriteError(error))) if error.code == DUPLICATE_KEY => Ok(false),
            _ => Ok(added.map(|_| true)?),
        }
    }

    async fn put(&self, kind: &str, id: &str, value: &Value) -> Result<()> {
        let document = doc! {"kind": kind, "json": value.to_string()};
        self.0.replace_one(doc! {"_id": format!("{kind}/{id}")}, document).upsert(true).await?;
        Ok(())
    }
}

fn content(document: &Document) -> Result<Value> {
    Ok(serde_json::from_str(document.get_str("json")?)?)
}
