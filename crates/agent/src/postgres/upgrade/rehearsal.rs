//! Tries an upgrade on a copy of the schema, while the database serves. It ends with an empty directory for the real one.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use holdfast_protocol::postgres::{PORT, SOCKET_DIR};
use postgres_protocol::escape::escape_literal;
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::new_cluster::Likeness;
use super::pg_upgrade::{PRIVATE_PORT, PgUpgrade, options};
use super::room;
use crate::postgres::control::Control;
use crate::postgres::programs::Carried;
use crate::postgres::settings::SLOT_PREFIX;
use crate::postgres::sql::Session;
use crate::postgres::{SERVER, data, paths};
use crate::processes::Processes;
use crate::{clock, files, program};

const TRIAL: &str = "/var/pv/holdfast.upgrade/trial";
const TRIAL_SERVER: Processes = Processes { directory: TRIAL, ..SERVER };
const TRIAL_LOG: &str = "/var/pv/holdfast.upgrade/trial.out";
const SCHEMA: &str = "/var/pv/holdfast.upgrade/schema.sql";
/// `pg_upgrade` carries logical slots and subscriptions over from this version on.
const KEEPS_REPLICATION: u32 = 17;
/// What an upgrade does besides copying the schema: stopping, starting and staging.
const OVERHEAD: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Passed {
    pub upgrade: PgUpgrade,
    /// For how long writes would wait.
    pub pause: Duration,
}

/// It ends when this is dropped.
pub struct Running {
    task: JoinHandle<Result<Passed>>,
    _cancel: oneshot::Sender<()>,
}

impl Running {
    /// It gets a thread, as it waits for the disk.
    pub fn start(next: &'static Carried, control: Control, old_major: u32, username: String) -> Self {
        let ((_cancel, cancelled), runtime) = (oneshot::channel(), tokio::runtime::Handle::current());
        let work = async move {
            let outcome = tokio::select! {
                outcome = rehearse(next, control, old_major, &username) => outcome,
                error = room::until_short() => Err(error),
                _ = cancelled => Err(anyhow!("it was cancelled")),
            };
            TRIAL_SERVER.kill_all().await;
            data::abandon(TRIAL)?;
            files::remove(Path::new(SCHEMA)).and(outcome)
        };
        Self { task: tokio::task::spawn_blocking(move || runtime.block_on(work)), _cancel }
    }

    pub fn has_ended(&self) -> bool {
        self.task.is_finished()
    }

    pub async fn outcome(self) -> Result<Passed> {
        self.task.await?
    }
}

async fn rehearse(next: &'static Carried, control: Control, old_major: u32, username: &str) -> Result<Passed> {
    let session = Session::open(username).await?;
    check_losses(&session, old_major).await?;
    let likeness = Likeness::read(&session, control, next).await?;
    let upgrade = PgUpgrade { next, old_major, owner: likeness.owner.clone() };
    TRIAL_SERVER.kill_all().await;
    super::discard()?;
    std::fs::create_dir(paths::UPGRADE)?;
    likeness.initdb(next, TRIAL).await?;

    let trial = Trial(&upgrade);
    trial.start().await?;
    trial.check_extensions(&session, username).await?;
    trial.stop().await?;
    upgrade.check(TRIAL).await?;
    trial.start().await?;
    let began = clock::now();
    trial.copy_schema().await?;
    let pause = clock::since(began) + OVERHEAD;
    trial.stop().await?;

    likeness.initdb(next, paths::UPGRADED).await?;
    Ok(Passed { upgrade, pause })
}

/// Refuses to lose silently what `pg_upgrade` leaves behind.
async fn check_losses(session: &Session, old_major: u32) -> Result<()> {
    let slots = format!(
        "SELECT slot_name FROM pg_replication_slots WHERE NOT temporary AND NOT starts_with(slot_name, '{SLOT_PREFIX}')"
    );
    let is_old = old_major < KEEPS_REPLICATION;
    for (query, words) in [
        (
            "SELECT spcname FROM pg_tablespace WHERE oid >= 16384".into(),
            "tablespaces would not come along; move their tables to pg_default, and drop",
        ),
        (
            format!("{slots} AND slot_type = 'physical'"),
            "physical replicas cannot follow an upgrade; copy them anew after it, and first drop the slots",
        ),
        (
            "SELECT application_name FROM pg_stat_replication WHERE starts_with(application_name, 'remote:')".into(),
            "a standby cluster cannot follow an upgrade; create it anew after it, and first delete",
        ),
        (
            format!("{slots} AND {is_old}"),
            "logical slots come along only from Postgres 17 on; let their consumers catch up, and drop",
        ),
        (
            format!("{slots} AND NOT active"),
            "a logical slot comes along only if it is read to its end; start the consumers of, or drop,",
        ),
        (
            format!("SELECT subname FROM pg_subscription WHERE subenabled AND {is_old}"),
            "subscriptions keep their position only from Postgres 17 on; stop their publishers' writes, and disable",
        ),
    ] {
        let names = session.rows(&format!("{query} ORDER BY 1 LIMIT 10")).await?.concat();
        if !names.is_empty() {
            bail!("{words} {}", names.join(", "));
        }
    }
    Ok(())
}

/// A server of the new version, in the mode that `pg_upgrade` runs it in.
struct Trial<'a>(&'a PgUpgrade);

impl Trial<'_> {
    async fn start(&self) -> Result<()> {
        let options =
            format!("-b -p {PRIVATE_PORT} -c listen_addresses= {}", options(TRIAL, self.0.next.major, "new")?);
        let mut start = self.0.next.command("pg_ctl");
        start.args(["start", "--pgdata", TRIAL, "--log", TRIAL_LOG, "--options", &options]);
        program::run(&mut start).await.map(drop).map_err(|error| {
            let log = std::fs::read_to_string(TRIAL_LOG).unwrap_or_default();
            let cause = program::error_message(log.lines()).unwrap_or_else(|| format!("{error:#}"));
            anyhow!("Postgres {} does not start: {}", self.0.next.major, cause.replace(paths::USER_CONFIG, "user.conf"))
        })
    }

    async fn stop(&self) -> Result<()> {
        program::run(self.0.next.command("pg_ctl").args(["stop", "--mode=fast", "--pgdata", TRIAL])).await.map(drop)
    }

    fn client(&self, program: &str, port: &str) -> Command {
        let mut client = self.0.next.command(program);
        client.args(["--host", SOCKET_DIR, "--port", port, "--username", &self.0.owner, "--no-password"]);
        client
    }

    fn psql(&self) -> Command {
        let mut psql = self.client("psql", PRIVATE_PORT);
        psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--output=/dev/null", "--dbname=postgres"]);
        psql
    }

    /// `pg_upgrade` misses one that has no library, which could then be neither updated nor dumped and restored.
    async fn check_extensions(&self, session: &Session, username: &str) -> Result<()> {
        let mut names = std::collections::BTreeSet::new();
        for database in session.databases().await? {
            let session = session.in_database(database, username).await?;
            names.extend(session.rows("SELECT extname FROM pg_extension").await?.concat());
        }
        let lookups =
            names.iter().map(|name| format!("SELECT pg_extension_update_paths({}) LIMIT 1;", escape_literal(name)));
        let lookups: String = lookups.collect();
        program::run(self.psql().args(["--command", &lookups]))
            .await
            .map(drop)
            .context("the new image lacks an extension")
    }

    async fn copy_schema(&self) -> Result<()> {
        let mut dump = self.client("pg_dumpall", &PORT.to_string());
        dump.args(["--schema-only", "--binary-upgrade", "--no-role-passwords", "--no-sync", "--lock-wait-timeout=10s"]);
        program::run(dump.args(["--quote-all-identifiers", "--file", SCHEMA])).await?;
        let outcome = program::run(self.psql().args(["--file", SCHEMA])).await;
        outcome.map(drop).with_context(|| format!("Postgres {} refuses the schema", self.0.next.major))
    }
}
