//! Makes a new database in the scratch directory, as the official image's entry point would.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_protocol::Bundle;
use holdfast_protocol::layout::TOOLS_DIR;
use holdfast_protocol::postgres::{Config, INIT_SCRIPTS_DIR, SOCKET_DIR};
use postgres_protocol::escape::escape_identifier;
use tokio::process::Command;

use super::server::Server;
use super::sql::Session;
use super::{SCRATCH_SERVER, SUPERUSER, data, paths};
use crate::{files, program};

const PSQL: &str = "psql --no-psqlrc --no-password --quiet --output=/dev/null --set=ON_ERROR_STOP=1";

/// The configuration files must already point at the scratch directory.
pub async fn run(bundle: &Bundle<Config>) -> Result<()> {
    let arguments = shlex::split(&std::env::var("POSTGRES_INITDB_ARGS").unwrap_or_default());
    let arguments = arguments.context("POSTGRES_INITDB_ARGS has a quote that is not closed")?;
    let mut initdb = Command::new("initdb");
    initdb.args(["--auth=trust", "--data-checksums"]).args(arguments).args(["-U", SUPERUSER, "-D", paths::SCRATCH]);
    program::run(initdb.envs(name_for_own_user()?)).await?;

    data::note_library(paths::SCRATCH)?;

    let mut server = Server::start(SCRATCH_SERVER).await?;
    server.until_ready().await?;
    let outcome = fill(bundle).await;
    server.stop(Duration::MAX).await;
    outcome
}

async fn fill(bundle: &Bundle<Config>) -> Result<()> {
    let database = std::env::var("POSTGRES_DB").ok().filter(|name| !name.is_empty()).unwrap_or("postgres".into());
    let session = Session::open(&bundle.username).await?;
    session.set_roles(bundle).await?;
    if database != "postgres" {
        let (name, owner) = (escape_identifier(&database), escape_identifier(&bundle.username));
        session.execute(&format!("CREATE DATABASE {name} OWNER {owner}")).await.context("creating POSTGRES_DB")?;
    }
    for name in files::names(Path::new(INIT_SCRIPTS_DIR))?.iter().filter(|name| !name.starts_with('.')) {
        let path = Path::new(INIT_SCRIPTS_DIR).join(name);
        let is_executable = std::fs::metadata(&path).is_ok_and(|it| it.permissions().mode() & 0o111 != 0);
        let Some(script) = shell_for(name, is_executable) else {
            tracing::warn!("ignoring the init script {name:?}: only .sh, .sql and .sql.gz files are run");
            continue;
        };
        tracing::info!("running the init script {name:?}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, "sh"]).arg(&path).env("PGDATA", paths::SCRATCH).env("PGHOST", SOCKET_DIR);
        shell.envs(["POSTGRES_USER", "PGUSER"].map(|name| (name, &bundle.username)));
        shell.envs(["POSTGRES_DB", "PGDATABASE"].map(|name| (name, &database)));
        let outcome = program::run(shell.env("POSTGRES_PASSWORD", bundle.password.expose())).await;
        // A script's complaint may quote its environment.
        let hide = |error: anyhow::Error| error.to_string().replace(bundle.password.expose(), "<hidden>");
        outcome.map_err(|error| anyhow::anyhow!("init script {name}: {}", hide(error).trim_start_matches("sh: ")))?;
    }
    Ok(())
}

/// The shell text that runs the script, whose path is its first argument.
fn shell_for(name: &str, is_executable: bool) -> Option<String> {
    match name.rsplit_once('.')?.1 {
        "sh" if is_executable => Some(r#""$1""#.into()),
        "sh" => Some(r#"exec "$(command -v bash || echo sh)" -e "$1""#.into()),
        "sql" => Some(format!(r#"exec {PSQL} --file="$1""#)),
        "gz" if name.ends_with(".sql.gz") => Some(format!(r#"gunzip -t <"$1" && gunzip -c <"$1" | {PSQL}"#)),
        _ => None,
    }
}

/// initdb insists on a name for its user. The official images carry nss_wrapper for pods with a user of their own.
fn name_for_own_user() -> Result<Vec<(&'static str, PathBuf)>> {
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let users = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
    let has_name = users.lines().any(|line| line.split(':').nth(2) == Some(&user.to_string()));
    let folders = files::names(Path::new("/usr/lib"))?.into_iter().chain([String::new()]);
    let wrapper =
        folders.map(|folder| Path::new("/usr/lib").join(folder).join("libnss_wrapper.so")).find(|it| it.exists());
    let Some(wrapper) = wrapper.filter(|_| !has_name) else { return Ok(Vec::new()) };
    let (users, groups) = (Path::new(TOOLS_DIR).join("passwd"), Path::new(TOOLS_DIR).join("group"));
    files::update(&users, &format!("{SUPERUSER}:x:{user}:{group}::{}:/bin/false\n", paths::VOLUME))?;
    files::update(&groups, &format!("{SUPERUSER}:x:{group}:\n"))?;
    Ok(vec![("LD_PRELOAD", wrapper), ("NSS_WRAPPER_PASSWD", users), ("NSS_WRAPPER_GROUP", groups)])
}
