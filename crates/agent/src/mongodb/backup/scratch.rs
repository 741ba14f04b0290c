//! A server outside any replica set, on data that is being restored. Only the agent can reach it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use holdfast_protocol::mongodb::Config;
use mongodb::bson::doc;
use mongodb::options::{ClientOptions, ServerAddress};
use mongodb::{Client, Database};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::child::Child;
use crate::files::{self, write_private};
use crate::mongodb::Environment;
use crate::mongodb::server;

const POLL: Duration = Duration::from_millis(100);
/// It writes all that it has replayed before it ends.
const TO_STOP: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// It takes writes, and applies nothing of its oplog.
    Edit,
    /// It applies its oplog to the end before it answers, and keeps the result when it stops.
    Replay,
}

pub struct Scratch {
    child: Child,
    log: PathBuf,
    pub client: Client,
}

impl Scratch {
    pub async fn start(env: &Environment, config: &Config, data: &Path, mode: Mode) -> Result<Self> {
        let [settings_file, socket, log] = ["conf", "sock", "log"].map(|it| env.files.join(format!("restore.{it}")));
        [&socket, &log].into_iter().try_for_each(|path| files::remove(path))?;
        fs::create_dir_all(&env.files).with_context(|| format!("making {}", env.files.display()))?;
        write_private(&settings_file, &format!("{:#}", settings(config, data, &socket, &log, mode)))?;
        let mut command = Command::new(&env.program);
        command.arg("--config").arg(settings_file);

        let mut options = ClientOptions::default();
        options.hosts = vec![ServerAddress::Unix { path: socket.clone() }];
        options.direct_connection = Some(true);
        options.server_selection_timeout = Some(Duration::from_secs(5));
        let mut child = Child::start(command, server::error_message, &[])?;
        loop {
            if let Some(failure) = child.failure().await {
                bail!("mongod failed: {}", server::error_in_file(&log, 0).unwrap_or(failure.to_string()));
            }
            if tokio::net::UnixStream::connect(&socket).await.is_ok() {
                let client = Client::with_options(options.clone())?;
                if client.database("admin").run_command(doc! { "ping": 1 }).await.is_ok() {
                    return Ok(Self { child, log, client });
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub fn local(&self) -> Database {
        self.client.database("local")
    }

    pub async fn stop(mut self) -> Result<()> {
        self.child.stop(TO_STOP).await;
        let error_message = || server::error_in_file(&self.log, 0).unwrap_or("it gave no reason".into());
        ensure!(self.child.has_succeeded(), "mongod did not stop cleanly: {}", error_message());
        Ok(())
    }
}

/// Of the user's settings, only those for storage count.
fn settings(config: &Config, data: &Path, socket: &Path, log: &Path, mode: Mode) -> Value {
    let mut storage = config.settings.get("storage").and_then(Value::as_object).cloned().unwrap_or_default();
    storage.remove("oplogMinRetentionHours");
    storage.insert("dbPath".into(), data.to_string_lossy().into());
    let mut settings = json!({
        "storage": storage,
        "net": { "bindIp": socket.to_string_lossy(), "unixDomainSocket": { "enabled": false } },
        "systemLog": { "destination": "file", "path": log.to_string_lossy(), "quiet": true },
        // A slow write is logged with the user's data.
        "operationProfiling": { "slowOpThresholdMs": i32::MAX },
        // Nothing but the oplog may change the data.
        "setParameter": {
            "ttlMonitorEnabled": false,
            "disableLogicalSessionCacheRefresh": true,
            "diagnosticDataCollectionEnabled": false,
        },
    });
    if mode == Mode::Replay {
        for name in ["recoverFromOplogAsStandalone", "startupRecoveryForRestore", "takeUnstableCheckpointOnShutdown"] {
            settings["setParameter"][name] = true.into();
        }
    }
    settings
}
