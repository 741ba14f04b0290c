//! An operator's process, and its writes.

use std::time::Instant;
use std::{fmt, fs};

use holdfast_testkit::{Lab, wait_for};

use super::fleet::{Fleet, PREFIX};
use holdfast_testkit::bench::audit::{QUIET, STUCK, Tail};
use holdfast_testkit::bench::process::Process;

/// The writes of the operator's account.
pub struct Stage {
    pub budgets: usize,
    pub events: usize,
    pub others: usize,
    pub last: Instant,
}

/// Returns once its caches are filled.
pub async fn start(fleet: &Fleet, arguments: &[&str]) -> Process {
    let log = Lab::dir().join("log/budgets.log");
    let process = Process::run(&Lab::holdfast_binary(), arguments, &fleet.kubeconfig, &log);
    wait_for("its caches", async || {
        anyhow::ensure!(fs::read_to_string(&log)?.contains(r#"caches are filled controller="budgets""#));
        Ok(())
    })
    .await;
    process
}

/// Waits for at least this many writes to budgets, and then until nobody, Kubernetes included, writes in the fleet's
/// namespaces.
pub async fn until_quiet(audit: &mut Tail, least: usize) -> Stage {
    let mut busy = Instant::now();
    let mut stage = Stage { budgets: 0, events: 0, others: 0, last: busy };
    while stage.budgets < least || busy.elapsed() < QUIET {
        assert!(busy.elapsed() < STUCK, "it stopped after {stage}");
        let poll = audit.poll(|request| {
            if request.is_write() && request.starts("namespace", PREFIX) {
                busy = Instant::now();
            }
            if request.is_write() && request.is_from(PREFIX) {
                stage.last = Instant::now();
                if request.starts("resource", "poddisruptionbudgets") {
                    stage.budgets += 1;
                } else if request.starts("resource", "events") {
                    stage.events += 1;
                } else {
                    stage.others += 1;
                }
            }
        });
        poll.await;
    }
    stage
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
