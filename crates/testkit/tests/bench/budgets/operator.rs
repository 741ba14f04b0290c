//! An operator's process, and its writes as the audit log shows them.

use std::fmt;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use holdfast_testkit::{Lab, wait_for};

use super::fleet::{Fleet, PREFIX};

/// A stage has ended when nobody, Kubernetes included, has written in the fleet's namespaces for this long.
const QUIET: Duration = Duration::from_secs(5);
const STUCK: Duration = Duration::from_secs(240);
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Operator(Child);

pub struct Writes(BufReader<File>, String);

/// The writes of the operator's account.
pub struct Stage {
    pub budgets: usize,
    pub events: usize,
    pub others: usize,
    pub last: Instant,
}

impl Operator {
    /// Returns once its caches are filled.
    pub async fn start(fleet: &Fleet, arguments: &[&str]) -> Self {
        let (mut command, log) = (Command::new(Lab::holdfast_binary()), Lab::dir().join("log/budgets.log"));
        command.arg("run").args(arguments).env("KUBECONFIG", &fleet.kubeconfig).stderr(File::create(&log).unwrap());
        let operator = Self(command.spawn().unwrap());
        wait_for("its caches", async || {
            anyhow::ensure!(fs::read_to_string(&log)?.contains(r#"caches are filled controller="budgets""#));
            Ok(())
        })
        .await;
        operator
    }

    /// A line of `/proc/PID/status`.
    pub fn mib(&self, field: &str) -> f64 {
        let status = self.proc("status");
        status.split_whitespace().skip_while(|word| *word != field).nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn cpu_seconds(&self) -> f64 {
        let stat = self.proc("stat");
        let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
    }

    fn proc(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.0.id())).unwrap()
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).expect("the operator can be killed");
    }
}

impl Writes {
    pub fn from_now() -> Self {
        let mut audit = BufReader::new(File::open(Lab::dir().join("log/audit.log")).unwrap());
        audit.seek(SeekFrom::End(0)).unwrap();
        Self(audit, String::new())
    }

    /// Waits for at least this many writes to budgets, and then for quiet.
    pub async fn until_quiet(&mut self, least: usize) -> Stage {
        let (Self(audit, line), mut busy) = (self, Instant::now());
        let mut stage = Stage { budgets: 0, events: 0, others: 0, last: busy };
        let (user, namespace) =
            (format!(r#""username":"system:serviceaccount:{PREFIX}:"#), format!(r#""namespace":"{PREFIX}"#));
        while stage.budgets < least || busy.elapsed() < QUIET {
            assert!(busy.elapsed() < STUCK, "it stopped after {stage}");
            tokio::time::sleep(Duration::from_millis(100)).await;
            while audit.read_line(line).unwrap() > 0 && line.ends_with('\n') {
                let is_read =
                    [r#""verb":"get""#, r#""verb":"list""#, r#""verb":"watch""#].iter().any(|it| line.contains(it));
                if !is_read && line.contains(&namespace) {
                    busy = Instant::now();
                }
                if !is_read && line.contains(&user) {
                    stage.last = Instant::now();
                    if line.contains(r#""resource":"poddisruptionbudgets""#) {
                        stage.budgets += 1;
                    } else if line.contains(r#""resource":"events""#) {
                        stage.events += 1;
                    } else {
                        stage.others += 1;
                    }
                }
                line.clear();
            }
        }
        stage
    }
}

impl Stage {
    pub fn total(&self) -> usize {
        self.budgets + self.events + self.others
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} writes to budgets, {} events, {} writes to policies",
            self.budgets, self.events, self.others
        )
    }
}
