//! A manager's process. Its progress is read from the audit log, which puts no load on the API server.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use holdfast_testkit::Lab;

use super::Stage;
use super::fleet::Fleet;

/// A stage has ended when no object has been written for this long.
const QUIET: Duration = Duration::from_secs(5);
const STUCK: Duration = Duration::from_secs(240);
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Manager {
    process: Child,
    user: String,
    audit: BufReader<File>,
    began: Instant,
}

impl Manager {
    pub async fn start(fleet: &Fleet, binary: &str) -> Self {
        let mut command = Command::new(binary);
        command.arg("run").env("KUBECONFIG", fleet.lab.kubeconfig_of("default").await);
        if binary == Lab::holdfast_binary() {
            command.args(["--apis", "sharding"]);
        }
        command.stderr(File::create(Lab::dir().join("log/manager.log")).unwrap());
        let mut audit = BufReader::new(File::open(Lab::dir().join("log/audit.log")).unwrap());
        audit.seek(SeekFrom::End(0)).unwrap();
        let process = command.spawn().unwrap_or_else(|error| panic!("cannot run {binary}: {error}"));
        let user = format!(r#""username":"system:serviceaccount:{}:default""#, fleet.lab.namespace);
        Self { process, user, audit, began: Instant::now() }
    }

    pub fn begin_stage(&mut self) {
        self.began = Instant::now();
    }

    /// Waits for at least this many writes, and then for the last one.
    pub async fn stage(&mut self, least: usize) -> Stage {
        let (mut requests, mut writes, mut last, mut line) = (0, 0, self.began, String::new());
        while writes < least || last.elapsed() < QUIET {
            assert!(
                last.elapsed() < STUCK && self.process.try_wait().unwrap().is_none(),
                "it stopped after {writes} writes"
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
            while self.audit.read_line(&mut line).unwrap() > 0 && line.ends_with('\n') {
                if line.contains(&self.user) {
                    requests += 1;
                    let is_read =
                        ["get", "list", "watch"].iter().any(|verb| line.contains(&format!(r#""verb":"{verb}""#)));
                    if !is_read && line.contains(r#""resource":"widgets""#) {
                        (writes, last) = (writes + 1, Instant::now());
                    }
                }
                line.clear();
            }
        }
        Stage { seconds: (last - self.began).as_secs_f64(), requests, writes }
    }

    /// Seconds of CPU, and the peak of resident memory in MiB.
    pub fn usage(&self) -> (f64, f64) {
        let [stat, status] =
            ["stat", "status"].map(|file| fs::read_to_string(format!("/proc/{}/{file}", self.process.id())).unwrap());
        let number = |text: &str| text.parse::<f64>().unwrap();
        let ticks: f64 = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2).map(number).sum();
        let kib = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).map(number).unwrap();
        (ticks / TICKS_PER_SECOND, kib / 1024.0)
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).expect("the manager can be killed");
    }
}
