//! Plays Ops Manager, its Backup Daemon and MongoDB's agent, as far as the public API's documentation describes them.
//!
//! Like the image that it replaces, it is several programs, and goes by the name under which it was started.

mod access;
mod agent;
mod api;
mod configs;
mod daemon;
mod environment;
mod jobs;
mod projects;
mod server;
mod state;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result, bail};
use tokio::signal::unix::{SignalKind, signal};

use self::environment::{HOME, property};

const ENTRY_POINT: &str = "docker-entry-point.sh";
const READINESS: &str = "backup-daemon-readiness-probe";
const LIVENESS: &str = "backup-daemon-liveness-probe.sh";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let program = arguments[0].rsplit('/').next().unwrap_or_default();
    match (program, arguments.get(1).map(String::as_str)) {
        (ENTRY_POINT, None) => start().await,
        ("mongodb-agent", Some("-f")) => agent::run(&arguments[2..]).await,
        (READINESS, None) => daemon::probe(true).await,
        (LIVENESS, None) => daemon::probe(false).await,
        // The signal that follows does the stopping.
        ("mongodb-mms", Some("stop_mms" | "stop_backup_daemon")) => Ok(()),
        (_, Some("install")) => install(),
        _ => bail!("usage: ops-manager install, and then /opt/scripts/{ENTRY_POINT}"),
    }
}

/// The init image's work.
fn install() -> Result<()> {
    for script in [ENTRY_POINT, READINESS, LIVENESS] {
        let link = Path::new("/opt/scripts").join(script);
        if !link.is_symlink() {
            std::os::unix::fs::symlink(std::env::current_exe()?, link)?;
        }
    }
    Ok(())
}

async fn start() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let version = std::env::var("OPS_MANAGER_VERSION").context("the image sets OPS_MANAGER_VERSION")?;
    for folder in ["conf", "logs", "tmp"] {
        std::fs::write(format!("{HOME}/{folder}/stand-in"), "").with_context(|| format!("writing to {folder}"))?;
    }
    for name in ["backup.kmip.server.ca.file", "brs.queryable.pem"] {
        property(name).map(std::fs::read).transpose().with_context(|| format!("reading {name}"))?;
    }
    let is_daemon = std::env::var_os("BACKUP_DAEMON").is_some();
    tokio::select! {
        ended = daemon::run(&version), if is_daemon => ended,
        ended = api::run(&version), if !is_daemon => ended,
        _ = terminate.recv() => Ok(()),
    }
}
