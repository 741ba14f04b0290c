//! What the audit log says of the requests in the tenants' namespaces.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use holdfast_testkit::bench::audit::{QUIET, Tail};

use crate::cluster::TENANTS;

/// Longer than the operator's slowest poll of a database that has not settled.
const REST: Duration = Duration::from_secs(35);

pub struct Traffic {
    tail: Tail,
    /// The namespace of the operator's account.
    home: String,
}

/// The requests of the operator's account, by verb and resource.
pub struct Stage {
    reads: BTreeMap<String, usize>,
    writes: BTreeMap<String, usize>,
    /// The last write, by anybody.
    pub last: Instant,
}

impl Traffic {
    pub fn from_now(home: &str) -> Self {
        Self { tail: Tail::from_now(), home: home.into() }
    }

    pub async fn until_quiet(&mut self) -> Stage {
        self.until_quiet_again(Stage::new()).await
    }

    /// Adds to a stage that had only paused.
    pub async fn until_quiet_again(&mut self, stage: Stage) -> Stage {
        self.follow(stage, |stage, start| stage.last.max(start).elapsed() > 2 * QUIET).await
    }

    /// Since the last stage, and for a while longer.
    pub async fn at_rest(&mut self) -> Stage {
        self.follow(Stage::new(), |_, start| start.elapsed() > REST).await
    }

    /// Since the last stage.
    pub async fn so_far(&mut self) -> Stage {
        self.follow(Stage::new(), |_, _| true).await
    }

    async fn follow(&mut self, mut stage: Stage, has_ended: impl Fn(&Stage, Instant) -> bool) -> Stage {
        let start = Instant::now();
        loop {
            let poll = self.tail.poll(|request| {
                if !request.starts("namespace", TENANTS) {
                    return;
                }
                let is_write = request.is_write();
                if is_write {
                    stage.last = Instant::now();
                }
                if request.is_from(&self.home) {
                    let what = ["verb", "resource", "subresource"].map(|field| request.text(field)).join(" ");
                    let counts = if is_write { &mut stage.writes } else { &mut stage.reads };
                    *counts.entry(what.trim().into()).or_default() += 1;
                }
            });
            poll.await;
            if has_ended(&stage, start) {
                return stage;
            }
        }
    }
}

impl Stage {
    fn new() -> Self {
        Self { reads: BTreeMap::new(), writes: BTreeMap::new(), last: Instant::now() }
    }

    pub fn requests(&self) -> usize {
        self.writes() + self.reads.values().sum::<usize>()
    }

    pub fn writes(&self) -> usize {
        self.writes.values().sum()
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reads: usize = self.reads.values().sum();
        write!(formatter, "{} writes and {reads} reads\n  {:?}\n  {:?}", self.writes(), self.writes, self.reads)
    }
}
