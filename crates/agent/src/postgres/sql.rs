//! The agent's session with its own server, over the Unix socket.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use holdfast_protocol::Bundle;
use holdfast_protocol::postgres::{Config, PORT, SOCKET_DIR};
use jiff::Timestamp;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::configuration::STAMP_SETTING;
use super::control::{LIMITS, Limits, parse_lsn};
use super::settings::SLOT_PREFIX;
use super::{REPLICATION_ROLE, SUPERUSER, replication_password, verifier};

const DEADLINE: Duration = Duration::from_secs(5);
/// Keeps the session from waiting for standbys, from obeying users' defaults, and from logging password verifiers.
const OPTIONS: &str = "-c role=none -c synchronous_commit=local -c search_path=pg_catalog -c default_transaction_read_only=off \
    -c default_transaction_isolation=read\\ committed -c statement_timeout=0 -c lock_timeout=2s -c log_statement=none \
    -c log_min_error_statement=panic -c log_min_duration_statement=-1 -c log_duration=off";
const REWIND_FUNCTIONS: [&str; 4] = [
    "pg_ls_dir(text, boolean, boolean)",
    "pg_stat_file(text, boolean)",
    "pg_read_binary_file(text)",
    "pg_read_binary_file(text, bigint, bigint, boolean)",
];

pub struct Session {
    client: Client,
    connection: JoinHandle<()>,
}

pub type Row = Vec<String>;

/// What any server says of itself.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    pub in_recovery: bool,
    pub stamp: String,
    pub pending_restart: Vec<String>,
    /// Of a standby: how far it has replayed, whether that is paused, and how long the user has it hold each commit.
    pub replayed: u64,
    pub is_paused: bool,
    pub apply_delay: Duration,
}

/// Each role's name, its privilege and the verifier of its password.
pub struct ManagedRoles(Vec<(String, &'static str, String)>);

/// What only a primary can say.
#[derive(Clone, Debug, Default)]
pub struct Replication {
    pub timeline: u32,
    pub offset: u64,
    pub checkpointed: bool,
    /// Its `wal_level` allows logical slots.
    pub is_logical: bool,
    pub limits: Limits,
    /// How far each streaming standby, by its name, has flushed and replayed.
    pub standbys: BTreeMap<String, (u64, u64)>,
}

/// What the leader of a standby cluster says.
#[derive(Clone, Debug, Default)]
pub struct Recovery {
    pub received: u64,
    /// While it streams: the end of its source's WAL, and when it last heard from that.
    pub receiver: Option<(u64, Timestamp)>,
    /// Of its last restartpoint.
    pub checkpoint_timeline: u32,
    pub limits: Limits,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

impl Session {
    /// Data that another operator made may have `username` as its only superuser.
    pub async fn open(username: &str) -> Result<Self> {
        Self::open_first(&[(SUPERUSER, "postgres"), (username, "postgres"), (SUPERUSER, "template1")]).await
    }

    /// The OIDs of those that take connections.
    pub async fn databases(&self) -> Result<Vec<u32>> {
        let rows = self.rows("SELECT oid FROM pg_database WHERE datallowconn AND datconnlimit <> -2").await?;
        Ok(rows.concat().iter().map(|oid| oid.parse()).collect::<Result<_, _>>()?)
    }

    /// Another session, in the database with this OID.
    pub async fn in_database(&self, oid: u32, username: &str) -> Result<Self> {
        let [name] = self.row(&format!("SELECT datname FROM pg_database WHERE oid = {oid}")).await?;
        Self::open_first(&[(SUPERUSER, &name), (username, &name)]).await
    }

    /// A session with no more than this role's rights, for statements that may run the role's own code.
    pub async fn as_role(role: &str, database: &str) -> Result<Self> {
        let options = "-c synchronous_commit=local -c default_transaction_read_only=off -c lock_timeout=2s";
        Self::open_with(&[(role, database)], options).await
    }

    async fn open_first(logins: &[(&str, &str)]) -> Result<Self> {
        Self::open_with(logins, OPTIONS).await
    }

    async fn open_with(logins: &[(&str, &str)], options: &str) -> Result<Self> {
        let mut refusal = None;
        for &(user, database) in logins {
            let mut config = tokio_postgres::Config::new();
            config.host_path(SOCKET_DIR).port(PORT).user(user).dbname(database).options(options);
            match timeout(DEADLINE, config.application_name("holdfast-agent").connect(NoTls)).await? {
                Ok((client, connection)) => {
                    return Ok(Self { client, connection: tokio::spawn(async { drop(connection.await) }) });
                }
                Err(error) => {
                    let missing = [SqlState::INVALID_AUTHORIZATION_SPECIFICATION, SqlState::INVALID_CATALOG_NAME];
                    let try_another = error.code().is_some_and(|code| missing.contains(code));
                    refusal.get_or_insert(explain(error));
                    if !try_another {
                        break;
                    }
                }
            }
        }
        Err(refusal.unwrap_or_else(|| anyhow!("no session")))
    }

    pub fn is_open(&self) -> bool {
        !self.client.is_closed()
    }

    pub async fn rows(&self, query: &str) -> Result<Vec<Row>> {
        let messages = timeout(DEADLINE, self.client.simple_query(query)).await?.map_err(explain)?;
        let rows = messages.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| row.get(at).unwrap_or("").into()).collect()),
            _ => None,
        });
        Ok(rows.collect())
    }

    pub async fn row<const WIDTH: usize>(&self, query: &str) -> Result<[String; WIDTH]> {
        self.rows(query).await?.pop().and_then(|row| row.try_into().ok()).context("the server gave no row")
    }

    /// For statements that may take any time.
    pub async fn execute(&self, statement: &str) -> Result<()> {
        self.client.batch_execute(statement).await.map_err(explain)
    }

    pub async fn probe(&self) -> Result<Probe> {
        let [in_recovery, stamp, pending, replayed, paused, delay] = self
            .row(&format!(
                "SELECT pg_is_in_recovery(), current_setting('{STAMP_SETTING}', true), \
                 (SELECT string_agg(name, ' ' ORDER BY name) FROM pg_settings WHERE pending_restart), \
                 pg_last_wal_replay_lsn(), CASE WHEN pg_is_in_recovery() THEN pg_is_wal_replay_paused() END, \
                 extract(epoch FROM current_setting('recovery_min_apply_delay')::interval)::bigint"
            ))
            .await?;
        Ok(Probe {
            in_recovery: in_recovery == "t",
            stamp,
            pending_restart: pending.split_whitespace().map(Into::into).collect(),
            replayed: parse_lsn(&replayed).unwrap_or(0),
            is_paused: paused == "t",
            apply_delay: Duration::from_secs(delay.parse().unwrap_or(0)),
        })
    }

    pub async fn replication(&self) -> Result<Replication> {
        let [segment, offset, checkpoint_timeline, wal_level, limits] = self
            .row(&format!(
                "SELECT pg_walfile_name(pg_current_wal_lsn()), pg_current_wal_flush_lsn(), timeline_id, \
                 current_setting('wal_level'), {} FROM pg_control_checkpoint()",
                limits_column()
            ))
            .await?;
        let timeline = u32::from_str_radix(segment.get(..8).unwrap_or_default(), 16)?;
        Ok(Replication {
            timeline,
            offset: parse_lsn(&offset).context("unreadable LSN")?,
            checkpointed: checkpoint_timeline == timeline.to_string(),
            is_logical: wal_level == "logical",
            limits: parse_limits(&limits)?,
            standbys: self.standbys().await?,
        })
    }

    pub async fn recovery(&self) -> Result<Recovery> {
        let [received, end, heard_at, timeline, limits] = self
            .row(&format!(
                "SELECT pg_last_wal_receive_lsn(), greatest(latest_end_lsn, flushed_lsn), \
                 floor(extract(epoch FROM last_msg_receipt_time))::bigint, timeline_id, {} \
                 FROM pg_control_checkpoint() LEFT JOIN pg_stat_wal_receiver ON status = 'streaming'",
                limits_column()
            ))
            .await?;
        let heard_at = heard_at.parse().ok().and_then(|second| Timestamp::from_second(second).ok());
        Ok(Recovery {
            received: parse_lsn(&received).unwrap_or(0),
            receiver: parse_lsn(&end).zip(heard_at),
            checkpoint_timeline: timeline.parse()?,
            limits: parse_limits(&limits)?,
        })
    }

    /// How far each streaming member, by its name, has flushed and replayed.
    pub async fn standbys(&self) -> Result<BTreeMap<String, (u64, u64)>> {
        let standbys = self
            .rows(&format!(
                "SELECT application_name, flush_lsn, replay_lsn FROM pg_stat_replication JOIN pg_replication_slots \
                 ON pid = active_pid WHERE state = 'streaming' AND starts_with(slot_name, '{SLOT_PREFIX}')"
            ))
            .await?;
        let progress = |row: &Row| Some((row[0].clone(), (parse_lsn(&row[1])?, parse_lsn(&row[2]).unwrap_or(0))));
        Ok(standbys.iter().filter_map(progress).collect())
    }

    pub async fn drop_slot(&self, name: &str) -> Result<()> {
        self.rows(&format!("SELECT pg_drop_replication_slot({})", escape_literal(name))).await.map(drop)
    }

    /// Whether the roles are still as [`Self::set_roles`] left them.
    pub async fn has_roles(&self, roles: &ManagedRoles) -> Result<bool> {
        let may_rewind = REWIND_FUNCTIONS.map(|it| format!("has_function_privilege(oid, '{it}', 'EXECUTE')"));
        for (name, privilege, verifier) in &roles.0 {
            // Any monitoring role can read the text of a query, so the verifier is compared here.
            let query = format!(
                "SELECT rolpassword FROM pg_authid WHERE rolname = {} AND {} AND rolcanlogin AND rolconnlimit = -1 \
                 AND coalesce(rolvaliduntil, 'infinity') = 'infinity' AND {} \
                 AND has_database_privilege(oid, current_database(), 'CONNECT')",
                escape_literal(name),
                if *privilege == "SUPERUSER" { "rolsuper" } else { "rolreplication" },
                may_rewind.join(" AND ")
            );
            if self.rows(&query).await?.concat() != [verifier.as_str()] {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes the superuser and the replication role match the bundle. The server sees verifiers, never passwords.
    pub async fn set_roles(&self, bundle: &Bundle<Config>) -> Result<ManagedRoles> {
        let (replication, mut roles) = (replication_password(bundle), Vec::new());
        for (name, privilege, password) in
            [(REPLICATION_ROLE, "REPLICATION", &replication), (bundle.username.as_str(), "SUPERUSER", &bundle.password)]
        {
            let found = self
                .rows(&format!("SELECT rolpassword FROM pg_authid WHERE rolname = {}", escape_literal(name)))
                .await?;
            let (password, current) = (password.clone(), found.concat().concat());
            let verifier = tokio::task::spawn_blocking(move || verifier::for_password(&password, &current)).await?;
            let command = if found.is_empty() { "CREATE" } else { "ALTER" };
            let (role, password) = (escape_identifier(name), escape_literal(&verifier));
            let unlimited = "CONNECTION LIMIT -1 VALID UNTIL 'infinity'";
            self.rows(&format!("{command} ROLE {role} LOGIN {privilege} {unlimited} PASSWORD {password}")).await?;
            roles.push((name.to_owned(), privilege, verifier));
        }
        let [database] = self.row("SELECT quote_ident(current_database())").await?;
        self.rows(&format!("GRANT CONNECT ON DATABASE {database} TO {REPLICATION_ROLE}")).await?;
        self.rows(&format!("GRANT EXECUTE ON FUNCTION {} TO {REPLICATION_ROLE}", REWIND_FUNCTIONS.join(", "))).await?;
        Ok(ManagedRoles(roles))
    }
}

fn limits_column() -> String {
    format!("concat_ws(' ', {})", LIMITS.map(|(name, _)| format!("current_setting('{name}')")).join(", "))
}

fn parse_limits(column: &str) -> Result<Limits> {
    let limits: Vec<u32> = column.split(' ').filter_map(|value| value.parse().ok()).collect();
    limits.try_into().ok().context("unreadable limits")
}

fn explain(error: tokio_postgres::Error) -> anyhow::Error {
    match error.as_db_error() {
        Some(refusal) => anyhow!("{}", refusal.message()),
        None => error.into(),
    }
}
