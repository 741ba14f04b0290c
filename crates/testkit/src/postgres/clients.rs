//! Real client programs, which commit rows to the table `writes` and say what became of each.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::ensure;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::task::JoinSet;

use super::application::Login;
use crate::{Lab, wait_for};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../lab/clients");
/// pgbench's rows, which it cannot tell apart.
const PGBENCH_SCRIPT: &str = "begin;\ninsert into writes values (-1);\nselect 1;\ncommit;\n";

pub fn program(name: &str) -> PathBuf {
    Path::new(&std::env::var("LAB_TOOLS").expect("the lab sets LAB_TOOLS")).join("clients/bin").join(name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Psycopg,
    Jdbc,
    /// Two connections with prepared statements. It logs in afresh every few seconds.
    Pgbench,
}

/// An error, as a client saw it.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Its place among the drivers that were started.
    pub client: usize,
    /// An earlier statement of its transaction had worked.
    pub is_inside: bool,
    pub message: String,
}

#[derive(Default)]
struct Log {
    /// The client, the row, and when it was acknowledged.
    rows: Vec<(usize, i64, Instant)>,
    failures: Vec<Failure>,
}

pub struct Clients {
    count: usize,
    log: Arc<Mutex<Log>>,
    tasks: JoinSet<()>,
}

impl Clients {
    /// Returns once each has committed a row.
    pub async fn start(login: &Login, node: &str, drivers: &[Driver]) -> Self {
        login
            .sql("create table if not exists writes (id bigint); create index if not exists by_id on writes (id)")
            .await
            .unwrap();
        login.sql("truncate writes").await.unwrap();
        let mut clients = Self { count: drivers.len(), log: Arc::default(), tasks: JoinSet::new() };
        for (client, driver) in drivers.iter().enumerate() {
            let (log, first) = (clients.log.clone(), (client * 1_000_000_000).to_string());
            let mut command =
                Lab::command_at(node, if *driver == Driver::Jdbc { "java".into() } else { program("python") });
            match driver {
                Driver::Psycopg => command.env("URI", &login.0["uri"]).arg(format!("{SOURCES}/writer.py")),
                Driver::Jdbc => command.env("URI", &login.0["jdbc-url"]).args([
                    "-XX:TieredStopAtLevel=1",
                    "-cp",
                    "/usr/share/java/postgresql.jar",
                    &format!("{SOURCES}/Writer.java"),
                ]),
                Driver::Pgbench => {
                    clients.tasks.spawn(repeat_pgbench(client, node.to_owned(), login.0["uri"].clone(), log));
                    continue;
                }
            };
            command.arg(first);
            clients.tasks.spawn(follow(client, command, log));
        }
        clients.wait_for_writes().await;
        clients
    }

    /// Waits until each client has had a commit acknowledged from now on.
    pub async fn wait_for_writes(&self) {
        let since = Instant::now();
        wait_for("a commit by each client", async || {
            let log = self.log.lock().unwrap();
            let recent: HashSet<_> =
                log.rows.iter().rev().take_while(|(.., at)| *at > since).map(|(client, ..)| client).collect();
            ensure!(recent.len() == self.count, "only {recent:?} write; the last error is {:?}", log.failures.last());
            Ok(())
        })
        .await;
    }

    /// Those since the last call, once each client has written again.
    pub async fn take_failures(&self) -> Vec<Failure> {
        self.wait_for_writes().await;
        std::mem::take(&mut self.log.lock().unwrap().failures)
    }

    /// The longest time in which no commit was acknowledged.
    pub fn longest_gap(&self, since: Instant) -> Duration {
        let times: Vec<_> = self.log.lock().unwrap().rows.iter().map(|(.., at)| *at).collect();
        times
            .windows(2)
            .filter(|pair| pair[1] > since)
            .map(|pair| pair[1].duration_since(pair[0]))
            .max()
            .unwrap_or_default()
    }

    /// Stops the clients, and checks that each acknowledged row is stored, and none twice.
    pub async fn finish(mut self, login: &Login) {
        self.tasks.shutdown().await;
        let stored = wait_for("the stored rows", async || login.sql("select id from writes").await).await;
        let (named, unnamed): (Vec<i64>, Vec<i64>) =
            stored.lines().map(|id| id.parse::<i64>().unwrap()).partition(|id| *id >= 0);
        let distinct: HashSet<_> = named.iter().collect();
        assert_eq!(distinct.len(), named.len(), "a commit was sent twice");
        let rows = std::mem::take(&mut self.log.lock().unwrap().rows);
        let lost: Vec<_> = rows.iter().filter(|(_, id, _)| *id >= 0 && !distinct.contains(id)).collect();
        assert!(lost.is_empty(), "lost commits: {lost:?}");
        assert!(unnamed.len() >= rows.iter().filter(|(_, id, _)| *id < 0).count(), "pgbench lost commits");
        println!("{} commits, none lost", rows.len());
    }
}

async fn follow(client: usize, mut command: Command, log: Arc<Mutex<Log>>) {
    let mut child = command.stdout(Stdio::piped()).spawn().expect("the client starts");
    let mut lines = BufReader::new(child.stdout.take().expect("piped")).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let mut log = log.lock().unwrap();
        match line.strip_prefix("ok ") {
            Some(id) => log.rows.push((client, id.parse().expect("an id"), Instant::now())),
            None => log.failures.push(Failure { client, is_inside: line.starts_with("inside"), message: line }),
        }
    }
}

async fn repeat_pgbench(client: usize, node: String, uri: String, log: Arc<Mutex<Log>>) {
    let script = Lab::dir().join(format!("pgbench-{}.sql", fastrand::u64(..)));
    std::fs::write(&script, PGBENCH_SCRIPT).unwrap();
    loop {
        let mut pgbench = Lab::command_at(&node, program("pgbench"));
        pgbench.args([
            "--no-vacuum",
            "--protocol=prepared",
            "--client=2",
            "--jobs=2",
            "--rate=40",
            "--time=4",
            "--file",
        ]);
        let output = pgbench.arg(&script).arg(&uri).output().await.expect("pgbench runs");
        let report = String::from_utf8_lossy(&output.stdout);
        let done = report
            .lines()
            .find_map(|line| line.strip_prefix("number of transactions actually processed: ")?.parse().ok());
        let mut log = log.lock().unwrap();
        log.rows.extend(std::iter::repeat_n((client, -1, Instant::now()), done.unwrap_or(0)));
        for line in String::from_utf8_lossy(&output.stderr)
            .lines()
            .filter(|it| it.contains("error:") && !it.contains("Run was aborted"))
        {
            let is_inside = line.contains(" command ") && !line.contains(" command 0 ");
            log.failures.push(Failure { client, is_inside, message: line.into() });
        }
    }
}
