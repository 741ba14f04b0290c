//! Gathers the planner's statistics after an upgrade, while the database serves.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::postgres::{PORT, SOCKET_DIR};
use tokio::task::JoinHandle;

use crate::postgres::{paths, programs};
use crate::program;

/// From this version `pg_upgrade` brings most of them along.
const KEEPS_STATISTICS: u32 = 18;
const RETRY: Duration = Duration::from_secs(60);

/// It stops when this is dropped.
#[derive(Default)]
pub struct Statistics(Option<JoinHandle<()>>);

impl Statistics {
    pub fn are_owed() -> bool {
        Path::new(paths::ANALYZE).exists()
    }

    pub fn ensure(&mut self, major: u32, username: &str) {
        if self.0.is_none() && Self::are_owed() {
            let username = username.to_owned();
            self.0 = Some(tokio::spawn(async move {
                while let Err(error) = gather(major, &username).await {
                    tracing::warn!("cannot gather statistics: {error:#}");
                    tokio::time::sleep(RETRY).await;
                }
            }));
        }
    }
}

impl Drop for Statistics {
    fn drop(&mut self) {
        self.0.iter().for_each(JoinHandle::abort);
    }
}

async fn gather(major: u32, username: &str) -> Result<()> {
    // Rough ones first, unless there are better ones. The second pass also gives autovacuum its counts back.
    let passes: &[&[&str]] = match major >= KEEPS_STATISTICS {
        true => &[&["--analyze-in-stages", "--missing-stats-only"], &["--analyze-only"]],
        false => &[&["--analyze-in-stages"]],
    };
    for pass in passes {
        let mut vacuumdb = programs::command("vacuumdb");
        vacuumdb.args(["--host", SOCKET_DIR, "--port", &PORT.to_string(), "--username", username, "--all"]).args(*pass);
        vacuumdb.env(
            "PGOPTIONS",
            "-c statement_timeout=0 -c synchronous_commit=local -c default_transaction_read_only=off",
        );
        program::run(&mut vacuumdb).await?;
    }
    tracing::info!("the statistics are gathered");
    Ok(tokio::fs::remove_file(paths::ANALYZE).await?)
}
