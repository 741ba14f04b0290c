//! Fills a new database from another server, by dump and restore.
//!
//! It all happens in the scratch directory, so an import that ends early leaves nothing that could be served.

mod roles;
mod survey;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use holdfast_protocol::import::Import;
use holdfast_protocol::postgres::Config;
use holdfast_protocol::source::Source;
use holdfast_protocol::{Bundle, Problem};
use tokio::process::Command;

use self::survey::Database;
pub use self::survey::Survey;
use crate::postgres::sql::Session;
use crate::postgres::{REPLICATION_ROLE, SUPERUSER, paths, psql, source};
use crate::{files, program};

/// Inside the scratch directory, so that it goes with it.
const DUMP: &str = "/var/pv/holdfast.scratch/holdfast.dump";
const RELATIONS: &str = "/var/pv/holdfast.scratch/base";
/// Each step of progress is a write to the API server.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// A source is often made read-only for the occasion, and the dump has that setting too.
const LOCAL_OPTIONS: &str = "-c default_transaction_read_only=off -c statement_timeout=0 -c lock_timeout=0";

/// The new server runs, and has its managed roles. Returns a warning, if some role cannot log in as it did.
pub async fn run(
    bundle: &Bundle<Config>,
    import: &Import,
    survey: &Survey,
    progress: &mut impl FnMut(String),
) -> Result<Option<Problem>> {
    let managed = [SUPERUSER, REPLICATION_ROLE, &bundle.username];
    let databases = survey.select(&import.databases)?;
    let session = Session::open(&bundle.username).await?;
    let [version] = session.row("SELECT current_setting('server_version_num')").await?;
    let [theirs, ours] = [survey.version, version.parse()?].map(|number: u32| number / 10_000);
    ensure!(theirs <= ours, "the source runs Postgres {theirs}; set spec.version to that major version or a later one");
    session.execute(&roles::create(survey, &managed)).await.context("creating the roles")?;
    // It would keep its database from being replaced.
    drop(session);

    for (Database { name, bytes, .. }, number) in databases.iter().zip(1..) {
        let place = format!("{name:?}, database {number} of {}", databases.len());
        let dumped = || format!("dumping {place}: {} MiB written", bytes_in(Path::new(DUMP)) >> 20);
        with_progress(dump(import, name), dumped, progress).await.with_context(|| format!("dumping {name:?}"))?;
        let before = bytes_in(Path::new(RELATIONS));
        let restored = || {
            let [done, all] = [bytes_in(Path::new(RELATIONS)).saturating_sub(before), *bytes].map(|bytes| bytes >> 20);
            format!("restoring {place}: {done} MiB, where the source has {all} MiB")
        };
        with_progress(restore(import, name), restored, progress)
            .await
            .with_context(|| format!("restoring {name:?}"))?;
        files::remove(Path::new(DUMP))?;
    }

    let session = Session::open(&bundle.username).await?;
    session.execute(&roles::reset(&managed)).await?;
    progress("gathering statistics".into());
    let mut analyze = local("vacuumdb", import);
    program::run(analyze.args(["--all", "--analyze-only", "--maintenance-db", &local_connection()])).await?;
    files::store(&Path::new(paths::SCRATCH).join(paths::IMPORTED_FILE), &import.source.name)?;
    Ok(roles::without_password(survey, &managed, bundle.configs.values().map(|config| config.client_auth)))
}

async fn dump(import: &Import, database: &str) -> Result<()> {
    let connection = format!("{} dbname={}", source_connection(&import.source)?, source::quote(database));
    let mut dump = Command::new("pg_dump");
    dump.args(["--format=directory", "--compress=1", "--no-sync", "--no-password", &jobs(import), "--file", DUMP]);
    // pg_restore's flag does not reach the tablespace of the database itself.
    program::run(dump.args(["--no-tablespaces", "--dbname", &connection])).await.map(drop)
}

async fn restore(import: &Import, database: &str) -> Result<()> {
    let mut restore = local("pg_restore", import);
    // A member has one volume.
    restore.args(["--create", "--exit-on-error", "--no-tablespaces", "--dbname", &local_connection()]);
    // initdb has made one of that name, which may have another encoding or locale.
    restore.args((database == "postgres").then_some("--clean"));
    program::run(restore.arg(DUMP)).await.map(drop)
}

fn local(program: &str, import: &Import) -> Command {
    let mut command = Command::new(program);
    command.args(["--no-password", &jobs(import)]).env("PGOPTIONS", LOCAL_OPTIONS);
    command
}

fn source_connection(source: &Source) -> Result<String> {
    Ok(format!("{}{}", source::connection(source)?, source_options(source.servers.len())))
}

/// Of several servers libpq takes the one that accepts writes, and would pass over a primary that was made read-only for
/// the import. A lone server gets no options, as it may be a pooler that refuses them.
fn source_options(servers: usize) -> &'static str {
    if servers > 1 { " options='-c default_transaction_read_only=off'" } else { "" }
}

fn local_connection() -> String {
    format!("{} user={SUPERUSER} dbname=template1", psql::local())
}

fn jobs(import: &Import) -> String {
    format!("--jobs={}", import.jobs.max(1))
}

async fn with_progress(
    work: impl Future<Output = Result<()>>,
    describe: impl Fn() -> String,
    progress: &mut impl FnMut(String),
) -> Result<()> {
    let mut work = std::pin::pin!(work);
    loop {
        progress(describe());
        if let Ok(outcome) = tokio::time::timeout(PROGRESS_EVERY, &mut work).await {
            return outcome;
        }
    }
}

/// What cannot be read, or goes meanwhile, counts as empty.
fn bytes_in(directory: &Path) -> u64 {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let size = |entry: std::fs::DirEntry| {
        entry.metadata().map(|it| if it.is_dir() { bytes_in(&entry.path()) } else { it.len() })
    };
    entries.flat_map(size).sum()
}
