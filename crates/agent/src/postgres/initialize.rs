//! Makes a new database in the scratch directory, as the official image's entry point would, or by an import.

mod arguments;
mod import;
mod scripts;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use holdfast_protocol::import::Import;
use holdfast_protocol::postgres::Config;
use holdfast_protocol::{Bundle, Problem};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use tokio::process::Command;

use self::arguments::Arguments;
use super::server::Server;
use super::sql::Session;
use super::{SCRATCH_SERVER, SUPERUSER, collation, paths};
use crate::{files, program};

/// The configuration files must already point at the scratch directory.
pub async fn run(bundle: &Bundle<Config>) -> Result<()> {
    scripts::ensure_present()?;
    let fill = async |initdb_arguments: &str| {
        let database = set_up(bundle).await?;
        scripts::run(bundle, &database, initdb_arguments).await
    };
    with_new_server(bundle, &[], fill).await
}

/// The same, with another server's data in place of the init scripts. It may return a warning.
pub async fn import(
    bundle: &Bundle<Config>,
    wanted: &Import,
    mut progress: impl FnMut(String),
) -> Result<Option<Problem>> {
    let survey = import::Survey::read(&wanted.source).await?;
    let fill = async |_: &str| {
        // The source's databases may grant to these roles.
        Session::open(&bundle.username).await?.set_roles(bundle).await?;
        let warning = import::run(bundle, wanted, &survey, &mut progress).await?;
        set_up(bundle).await.map(|_| warning)
    };
    // Nothing is kept of an import that a crash interrupts.
    with_new_server(bundle, &["fsync=off".into(), "full_page_writes=off".into()], fill).await
}

/// `fill` gets the arguments that initdb was given. What it has done is on disk when this returns.
async fn with_new_server<T>(
    bundle: &Bundle<Config>,
    settings: &[String],
    fill: impl AsyncFnOnce(&str) -> Result<T>,
) -> Result<T> {
    let scratch = Path::new(paths::SCRATCH);
    let arguments = variable("POSTGRES_INITDB_ARGS")?.unwrap_or_default();
    let words = shell_words(&arguments).await.context("POSTGRES_INITDB_ARGS is not a list of shell words")?;
    initdb(scratch, &Arguments::from(words)).await?;

    let mut server = Server::start_with(SCRATCH_SERVER, settings).await?;
    server.until_ready().await?;
    let outcome = async {
        let filled = fill(&arguments).await?;
        collation::note_from_catalog(paths::SCRATCH, &bundle.username).await.map(|()| filled)
    }
    .await;
    // A script may have restarted the server, which is then no child of ours.
    let stopped = program::run(Command::new("pg_ctl").args(["stop", "--timeout=3600", "-D", paths::SCRATCH])).await;
    server.stop(Duration::ZERO).await;
    let filled = outcome?;
    stopped?;
    // `--no-sync` and the scripts' own files leave that to us.
    rustix::fs::syncfs(std::fs::File::open(scratch)?)?;
    Ok(filled)
}

async fn initdb(directory: &Path, arguments: &Arguments) -> Result<()> {
    let mut initdb = Command::new("initdb");
    // The last word wins. The agent writes the pg_hba.conf that counts, and sets the password.
    initdb.arg("--data-checksums").args(&arguments.words).args(["--auth=trust", "-U", SUPERUSER, "-D"]).arg(directory);
    program::run(&mut initdb).await?;
    ensure!(!directory.join("pg_wal").is_symlink(), "POSTGRES_INITDB_ARGS: the WAL must stay with the data; remove -X");

    let chosen = arguments.chosen_settings(&std::fs::read_to_string(directory.join("postgresql.conf"))?);
    if !chosen.is_empty() {
        files::store(&directory.join(paths::INITDB_SETTINGS_FILE), &chosen)?;
    }
    if std::fs::metadata(directory)?.permissions().mode() & 0o040 != 0 {
        files::store(&directory.join(paths::GROUP_ACCESS_FILE), "")?;
    }
    Ok(())
}

/// Sets the managed roles, and makes the container's database. Returns its name.
async fn set_up(bundle: &Bundle<Config>) -> Result<String> {
    let database = variable("POSTGRES_DB")?.unwrap_or_else(|| bundle.username.clone());
    let session = Session::open(&bundle.username).await?;
    session.set_roles(bundle).await?;
    let found =
        session.rows(&format!("SELECT 1 FROM pg_database WHERE datname = {}", escape_literal(&database))).await?;
    if found.is_empty() {
        let (name, owner) = (escape_identifier(&database), escape_identifier(&bundle.username));
        session.execute(&format!("CREATE DATABASE {name} OWNER {owner}")).await.context("creating POSTGRES_DB")?;
    }
    Ok(database)
}

/// A variable of the container that is not empty, or else the content of the file that `NAME_FILE` names.
fn variable(name: &str) -> Result<Option<String>> {
    let given = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let Some(file) = given(&format!("{name}_FILE")) else { return Ok(given(name)) };
    ensure!(given(name).is_none(), "both {name} and {name}_FILE are set; remove one");
    let text = std::fs::read_to_string(&file).with_context(|| format!("{name}_FILE: reading {file}"))?;
    Ok(Some(text.trim_end_matches('\n').to_owned()).filter(|value| !value.is_empty()))
}

/// What bash makes of a text, with its quotes, variables and patterns.
async fn shell_words(text: &str) -> Result<Vec<String>> {
    const PRINT: &str = r#"eval "words=($1
        )" && for word in "${words[@]}"; do printf '%s\0' "$word"; done"#;
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let words = program::run(Command::new("bash").args(["-c", PRINT, "bash", text])).await?;
    Ok(words.split_terminator('\0').map(Into::into).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn arguments_are_read_as_a_shell_reads_them() {
        let words = shell_words("--locale=${ABSENT:-C}\n -c 'work_mem = 8MB' '' # why").await.unwrap();
        assert_eq!(words, ["--locale=C", "-c", "work_mem = 8MB", ""]);
        assert!(shell_words("--locale='C").await.is_err());
    }
}
