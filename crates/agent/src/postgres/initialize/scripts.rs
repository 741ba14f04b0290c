//! Init scripts: the image's own, and then the manifest's.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use holdfast_protocol::Bundle;
use holdfast_protocol::postgres::{Config, INIT_SCRIPTS_DIR, REQUIRED_SCRIPTS_VARIABLE, RequiredScripts, SOCKET_DIR};
use tokio::process::Command;

use super::shell_words;
use crate::postgres::paths;
use crate::{files, program};

const IMAGE_SCRIPTS_DIR: &str = "/docker-entrypoint-initdb.d";
const KINDS: [&str; 5] = [".sh", ".sql", ".sql.gz", ".sql.xz", ".sql.zst"];
/// A file, because under `-c` bash 5.2 follows a sourced script's error with one of its own.
const RUNNER: &str = "/opt/holdfast/init.sh";
/// The runner keeps the position of the current script here.
const PROGRESS: &str = "/opt/holdfast/init.progress";
const ERRORS: &str = "/opt/holdfast/init.errors";

/// The kubelet does not wait for the scripts of a database that might have been restored instead.
pub fn ensure_present() -> Result<()> {
    let Ok(required) = std::env::var(REQUIRED_SCRIPTS_VARIABLE) else { return Ok(()) };
    let (RequiredScripts { source, files }, directory) =
        (serde_json::from_str(&required)?, Path::new(INIT_SCRIPTS_DIR));
    // The kubelet's own entries begin with two dots.
    let has_any = files::names(directory)?.iter().any(|name| !name.starts_with(".."));
    ensure!(
        has_any && files.iter().all(|file| directory.join(file).exists()),
        "spec.init.script: {source} is missing or lacks the scripts, and there is no backup to restore; \
         create it, or mark it `optional: true`"
    );
    Ok(())
}

pub async fn run(bundle: &Bundle<Config>, database: &str, initdb_arguments: &str) -> Result<()> {
    let scripts = list().await?;
    files::update(Path::new(RUNNER), include_str!("scripts.sh"))?;
    let mut left = &scripts[..];
    // A sourced script that exits with success ends the shell, and another takes up the rest.
    while !left.is_empty() {
        tracing::info!("running the init scripts {left:?}");
        let mut shell = Command::new("bash");
        shell.args([RUNNER, PROGRESS, paths::CONFIG]).args(left);
        shell.envs([("PGDATA", paths::SCRATCH), ("PGHOST", SOCKET_DIR), ("POSTGRES_DB", database)]);
        shell.envs(["POSTGRES_USER", "PGUSER"].map(|name| (name, &bundle.username)));
        shell.envs(["POSTGRES_PASSWORD", "PGPASSWORD"].map(|name| (name, bundle.password.expose())));
        shell.env("POSTGRES_INITDB_ARGS", initdb_arguments);
        for name in ["POSTGRES_USER", "POSTGRES_PASSWORD", "POSTGRES_DB", "POSTGRES_INITDB_ARGS"] {
            shell.env_remove(format!("{name}_FILE"));
        }
        files::remove(Path::new(PROGRESS))?;
        let outcome = program::run_with_daemons(&mut shell, Path::new(ERRORS)).await;
        let reached = std::fs::read_to_string(PROGRESS).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
        let reached = usize::min(reached, left.len() - 1);
        outcome.map_err(|error| {
            // A script's error message may quote its environment.
            let said = error.to_string().replace(bundle.password.expose(), "<hidden>");
            anyhow!("init script {}: {}", name_of(&left[reached]), said.trim_start_matches("bash: "))
        })?;
        left = &left[reached + 1..];
    }
    Ok(())
}

/// One of the manifest's scripts replaces the image's of the same name.
async fn list() -> Result<Vec<String>> {
    let (mut scripts, manifests) = (list_in(IMAGE_SCRIPTS_DIR).await?, list_in(INIT_SCRIPTS_DIR).await?);
    scripts.retain(|script| manifests.iter().all(|other| name_of(other) != name_of(script)));
    scripts.extend(manifests);
    scripts.retain(|script| {
        let is_known = KINDS.iter().any(|kind| script.ends_with(kind));
        if !is_known {
            tracing::warn!("ignoring {script}: an init script's name ends in one of {}", KINDS.join(" "));
        }
        is_known
    });
    Ok(scripts)
}

/// In the order of the image's locale.
async fn list_in(directory: &str) -> Result<Vec<String>> {
    if files::names(Path::new(directory))?.iter().all(|name| name.starts_with('.')) {
        return Ok(Vec::new());
    }
    shell_words(&format!("{directory}/*")).await
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
