//! The collation versions that a database's catalog records, beside those that the image's libraries give.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_protocol::Bundle;
use holdfast_protocol::layout::{BUNDLE_DIR, BUNDLE_KEY};
use holdfast_protocol::postgres::{Config, PORT, SOCKET_DIR};
use postgres_protocol::escape::escape_literal;
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::postgres::control::{Control, LIMITS};
use crate::postgres::server::Server;
use crate::postgres::sql::Session;
use crate::postgres::{SERVER, image, paths, psql};
use crate::{files, program};

const HBA: &str = "/opt/holdfast/collation-hba.conf";
/// Long enough for recovery from a crash.
const TO_OPEN: Duration = Duration::from_mins(15);
const TO_STOP: Duration = Duration::from_secs(20);
/// These sort by code point under every library.
const UNVERSIONED: &str = "'^(C|POSIX)([.]|$)'";

/// A database's default collation, or one that an index or a partition key uses.
#[derive(Debug, Deserialize)]
pub struct Collation {
    database: String,
    name: String,
    pub is_icu: bool,
    /// musl gives no version.
    pub recorded: Option<String>,
    pub actual: Option<String>,
}

impl fmt::Display for Collation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { database, name, recorded, actual, .. } = self;
        let [recorded, actual] = [recorded, actual].map(|version| version.as_deref().unwrap_or("none (musl)"));
        write!(
            formatter,
            "the database {database:?} has version {recorded} of the collation {name:?}, and the image {actual}"
        )
    }
}

/// From the running server.
pub async fn read(username: &str) -> Result<Vec<Collation>> {
    let session = Session::open(username).await?;
    let [user, version] = session.row("SELECT current_user, current_setting('server_version_num')").await?;
    let query = query(version.parse::<u32>()? / 10_000, image::libraries().await.glibc_version.as_deref());
    let mut collations = Vec::new();
    // A limit of -2 marks a database that is half dropped.
    for row in session.rows("SELECT datname FROM pg_database WHERE datallowconn AND datconnlimit <> -2").await? {
        let mut psql = psql::command(&psql::local(), &query);
        psql.envs([("PGUSER", &user), ("PGDATABASE", &row[0])]).env("PGCLIENTENCODING", "UTF8");
        psql.env("PGOPTIONS", "-c search_path=pg_catalog -c statement_timeout=0");
        collations.extend(serde_json::from_str::<Vec<Collation>>(&program::run(&mut psql).await?)?);
    }
    Ok(collations)
}

/// From the member's data, which is opened as a standby, so that it gets no WAL of its own. That happens once, as
/// neither the image nor refused data changes while the agent lives.
pub async fn read_stopped(control: Control) -> Result<&'static [Collation]> {
    static FOUND: OnceCell<Vec<Collation>> = OnceCell::const_new();
    let opening = async || {
        let bundle: Bundle<Config> = serde_json::from_slice(&std::fs::read(Path::new(BUNDLE_DIR).join(BUNDLE_KEY))?)
            .ok()
            .context("the bundle cannot be read")?;
        let signal = Path::new(paths::STANDBY_SIGNAL);
        let was_standby = signal.exists();
        files::update(Path::new(HBA), "local all all trust\n")?;
        files::update(signal, "")?;
        let mut server = Server::start_with(SERVER, &settings(control)).await?;
        let outcome = async {
            timeout(TO_OPEN, server.until_ready()).await.context("the server does not open as a standby")??;
            read(&bundle.username).await
        }
        .await;
        server.stop(TO_STOP).await;
        if !was_standby {
            files::remove(signal)?;
        }
        outcome
    };
    Ok(FOUND.get_or_try_init(opening).await?)
}

/// On the command line, where they outrank what `ALTER SYSTEM` left.
fn settings(control: Control) -> Vec<String> {
    let fixed = [
        "config_file=/dev/null",
        "archive_cleanup_command=",
        "archive_mode=off",
        "hot_standby=on",
        "lc_messages=C",
        "listen_addresses=",
        "log_destination=stderr",
        "logging_collector=off",
        "max_replication_slots=1000",
        "primary_conninfo=",
        "restore_command=",
        "ssl=off",
        "wal_keep_size=1TB",
        // The server refuses to start with a logical slot otherwise.
        "wal_level=logical",
    ];
    let places = [format!("hba_file={HBA}"), format!("port={PORT}"), format!("unix_socket_directories={SOCKET_DIR}")];
    let limits = LIMITS.iter().zip(control.limits).map(|((name, _), value)| format!("{name}={value}"));
    fixed.map(String::from).into_iter().chain(places).chain(limits).collect()
}

fn query(major: u32, glibc_version: Option<&str>) -> String {
    let default = if major >= 15 {
        "datlocprovider = 'i', datcollversion, pg_database_collation_actual_version(oid) FROM pg_database \
         WHERE datname = current_database()"
            .into()
    } else {
        // A database has no version of its own yet, but the collations that initdb imported have.
        format!(
            "false, (SELECT max(collversion) FROM pg_collation WHERE collprovider = 'c' AND collcollate !~* {UNVERSIONED}), \
             {}::text FROM pg_database WHERE datname = current_database() AND datcollate !~* {UNVERSIONED}",
            glibc_version.map_or("NULL".into(), escape_literal)
        )
    };
    format!(
        "SELECT coalesce(json_agg(found), '[]') FROM (SELECT current_database(), 'default'::text, {default} \
         UNION ALL SELECT current_database(), collname::text, collprovider = 'i', collversion, \
         pg_collation_actual_version(oid) FROM pg_collation \
         WHERE (collprovider = 'i' OR collprovider = 'c' AND collcollate !~* {UNVERSIONED}) AND oid IN \
         (SELECT unnest(indcollation::oid[]) FROM pg_index \
         UNION SELECT unnest(partcollation::oid[]) FROM pg_partitioned_table)) \
         AS found (database, name, is_icu, recorded, actual)"
    )
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;

    use super::*;

    /// Runs `$2` in a new database of the server in `$1`, and prints what it has copied to `$PWD/found`.
    const ALONE: &str = r#"cd "$(mktemp -d)" && trap 'rm -r "$PWD"' EXIT
        "$1/initdb" --no-sync --locale=C.UTF-8 --username=postgres data >&2
        "$1/postgres" --single -D data -c exit_on_error=on postgres <<<"${2//FOUND/$PWD/found}" >&2 && cat found"#;
    const NOBODY: u32 = 65534;

    fn changed(major: u32, glibc: Option<&str>, statements: &str) -> Vec<String> {
        let root = std::env::var("HOLDFAST_TEST_POSTGRES").expect("run this through `make test`");
        let sql = format!("{statements}\nCOPY (SELECT it::jsonb FROM ({}) AS q (it)) TO 'FOUND'", query(major, glibc));
        let mut command = std::process::Command::new("bash");
        command.args(["-ec", ALONE, "bash", &format!("{root}/{major}/bin"), &sql]).current_dir("/");
        if rustix::process::getuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let found: Vec<Collation> = serde_json::from_slice(&output.stdout).unwrap();
        found.into_iter().filter(|it| it.recorded != it.actual).map(|it| it.name).collect()
    }

    #[test]
    #[ignore = "needs Postgres: make test"]
    fn a_database_without_a_version_of_its_own_goes_by_the_imported_collations() {
        let musl = "UPDATE pg_database SET datcollate = 'en_US.utf8'; UPDATE pg_collation SET collversion = NULL";
        let glibc = format!(
            "{musl}; UPDATE pg_collation SET collcollate = 'de_DE', collversion = '2.31' WHERE collname = 'POSIX'"
        );
        for (case, statements, image, is_changed) in [
            ("code points", "", Some("2.41"), false),
            ("the same glibc", &glibc, Some("2.31"), false),
            ("another glibc", &glibc, Some("2.41"), true),
            ("glibc's data under musl", &glibc, None, true),
            ("musl's data under glibc", musl, Some("2.41"), true),
            ("musl's data under musl", musl, None, false),
        ] {
            assert_eq!(changed(13, image, statements), Vec::from_iter(is_changed.then_some("default")), "{case}");
        }
    }

    #[test]
    #[ignore = "needs Postgres: make test"]
    fn only_the_collations_of_indexes_and_partition_keys_count() {
        let statements = "CREATE COLLATION indexed (provider = icu, locale = de, version = '1'); \
                          CREATE COLLATION keyed (provider = icu, locale = fr, version = '1'); \
                          CREATE COLLATION idle (provider = icu, locale = es, version = '1'); \
                          CREATE TABLE t (a text COLLATE indexed, b text COLLATE keyed, c text COLLATE idle) \
                          PARTITION BY RANGE (b); CREATE INDEX ON t (a)";
        let mut names = changed(18, None, statements);
        names.sort();
        assert_eq!(names, ["indexed", "keyed"]);
    }
}
