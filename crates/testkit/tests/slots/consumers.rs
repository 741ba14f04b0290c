//! A real subscriber and `pg_recvlogical`, which run outside the nodes so that no fault reaches them.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Result, ensure};
use holdfast_testkit::postgres::{CREATE_TABLE, Database, connect_tcp, query};
use holdfast_testkit::{Lab, wait_for};
use tokio::process::{Child, Command};
use tokio_postgres::Client;

const NOBODY: u32 = 65534;
const PORT: u16 = 15440;
const IDS: &str = "select id from recorded_writes";

pub struct Consumers {
    dir: PathBuf,
    subscriber: Client,
    _processes: [Child; 2],
}

/// In a PID namespace of its own, so that its children end with it.
fn as_nobody(dir: &PathBuf, program: &str) -> Command {
    let tools = std::env::var("LAB_TOOLS").expect("the lab sets LAB_TOOLS");
    let mut command = Command::new("unshare");
    command.args([
        "--pid",
        "--fork",
        "--kill-child",
        "sh",
        "-c",
        r#""$@" & wait $!"#,
        "sh",
        "setpriv",
        "--clear-groups",
    ]);
    command.args([
        format!("--reuid={NOBODY}"),
        format!("--regid={NOBODY}"),
        format!("{tools}/postgres/18/bin/{program}"),
    ]);
    let log = fs::File::options().create(true).append(true).open(Lab::dir().join("log/consumers.log")).unwrap();
    command.current_dir(dir).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).kill_on_drop(true);
    command
}

impl Consumers {
    /// They make the slots `orders` and `tail` with no option, and read from `host`.
    pub async fn start(db: &Database<'_>, host: &str) -> Self {
        let dir = Lab::dir().join(format!("consumers-{}", db.lab.namespace));
        fs::create_dir(&dir).unwrap();
        chown(&dir, Some(NOBODY), Some(NOBODY)).unwrap();
        db.sql(&format!("{CREATE_TABLE}; create publication orders for table recorded_writes")).await;
        let password = db.password().await.unwrap();
        let source = format!(
            "host={host} user=postgres dbname=postgres password={password} connect_timeout=2 tcp_user_timeout=3000 \
             keepalives_idle=1 keepalives_interval=1"
        );

        let initdb = as_nobody(&dir, "initdb").args(["--auth=trust", "--no-sync", "-U", "postgres", "data"]).status();
        assert!(initdb.await.unwrap().success(), "initdb failed; run `lab/lab install postgres`");
        let settings = ["--unix_socket_directories=", "--wal_retrieve_retry_interval=500ms", "--fsync=off"];
        let server = as_nobody(&dir, "postgres").args(["-D", "data", "-p", &PORT.to_string()]).args(settings).spawn();
        let subscriber = wait_for("the subscriber", async || connect_tcp("127.0.0.1", PORT, "").await).await;
        query(&subscriber, CREATE_TABLE).await.unwrap();
        let subscribe = format!("create subscription orders connection '{source}' publication orders");
        wait_for("the subscription", async || query(&subscriber, &subscribe).await).await;

        let mut tail = as_nobody(&dir, "pg_recvlogical");
        tail.args(["--create-slot", "--start", "--slot=tail", "--plugin=test_decoding", "--file=changes"]);
        let tail = tail.args(["--status-interval=1", "--fsync-interval=1", "--dbname", &source]).spawn();
        Self { dir, subscriber, _processes: [server.unwrap(), tail.unwrap()] }
    }

    /// Waits until both have every row of the primary. Returns the ids that either has and the primary lacks.
    pub async fn wait_complete(&self, db: &Database<'_>) -> BTreeSet<String> {
        let ids = |rows: String| rows.lines().map(String::from).collect::<BTreeSet<_>>();
        let stored = ids(db.sql(IDS).await);
        assert!(!stored.is_empty());
        let compare = async || -> Result<_> {
            let changes = fs::read_to_string(self.dir.join("changes"))?;
            let inserted = changes.lines().filter_map(|line| Some(line.split_once("INSERT: id[bigint]:")?.1.into()));
            let seen = [("the subscriber", ids(query(&self.subscriber, IDS).await?)), ("the file", inserted.collect())];
            for (who, has) in &seen {
                ensure!(stored.is_subset(has), "{who} lacks {} of {}", stored.difference(has).count(), stored.len());
            }
            Ok(seen.into_iter().flat_map(|(_, has)| has).collect::<BTreeSet<_>>())
        };
        let seen = wait_for("the consumers to have every row", compare).await;
        &seen - &ids(db.sql(IDS).await)
    }
}
