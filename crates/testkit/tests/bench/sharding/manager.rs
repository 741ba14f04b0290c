//! A manager's process, and its progress.

use std::time::Instant;

use holdfast_testkit::Lab;

use super::Stage;
use super::fleet::Fleet;
use holdfast_testkit::bench::audit::{QUIET, STUCK, Tail};
use holdfast_testkit::bench::process::Process;

pub struct Manager {
    pub process: Process,
    namespace: String,
    audit: Tail,
    began: Instant,
}

impl Manager {
    pub async fn start(fleet: &Fleet, binary: &str) -> Self {
        let arguments: &[&str] = if binary == Lab::holdfast_binary() { &["--apis=sharding"] } else { &[] };
        let (kubeconfig, audit) = (fleet.lab.kubeconfig_of("default").await, Tail::from_now());
        let process = Process::run(binary, arguments, &kubeconfig, &Lab::dir().join("log/manager.log"));
        Self { process, namespace: fleet.lab.namespace.clone(), audit, began: Instant::now() }
    }

    pub fn begin_stage(&mut self) {
        self.began = Instant::now();
    }

    /// Waits for at least this many writes, and then for the last one.
    pub async fn stage(&mut self, least: usize) -> Stage {
        let (mut requests, mut writes, mut last) = (0, 0, self.began);
        while writes < least || last.elapsed() < QUIET {
            assert!(last.elapsed() < STUCK && self.process.is_running(), "it stopped after {writes} writes");
            let poll = self.audit.poll(|request| {
                if request.is_from(&self.namespace) {
                    requests += 1;
                    if request.is_write() && request.starts("resource", "widgets") {
                        (writes, last) = (writes + 1, Instant::now());
                    }
                }
            });
            poll.await;
        }
        Stage { seconds: (last - self.began).as_secs_f64(), requests, writes }
    }
}
