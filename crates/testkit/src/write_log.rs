//! Where recording clients put what they see, while they run.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Context;

use crate::{Ack, Writes, wait_for};

/// Unique among all recordings of a run, so that several can share a table.
pub(crate) fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Clone, Default)]
pub(crate) struct WriteLog(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    acks: Vec<Ack>,
    failed: Vec<String>,
    last_errors: HashMap<Arc<str>, String>,
}

impl WriteLog {
    pub fn acknowledge(&self, ack: Ack) {
        self.0.lock().unwrap().acks.push(ack);
    }

    /// Keeps a client's latest error, to explain a wait that ends in vain.
    pub fn note_error(&self, client: &Arc<str>, error: &anyhow::Error) {
        self.0.lock().unwrap().last_errors.insert(client.clone(), format!("{error:#}"));
    }

    /// Counts a write as failed.
    pub fn fail(&self, client: &Arc<str>, error: &anyhow::Error) {
        self.note_error(client, error);
        self.0.lock().unwrap().failed.push(format!("{error:#}"));
    }

    pub async fn wait_for_write(&self, what: &str, wanted: impl Fn(&Ack) -> bool) -> Ack {
        let since = Instant::now();
        wait_for(what, async || {
            let log = self.0.lock().unwrap();
            let mut recent = log.acks.iter().rev().take_while(|ack| ack.acknowledged > since);
            let found = recent.find(|ack| ack.sent > since && wanted(ack)).cloned();
            found.with_context(|| format!("the clients' last errors are {:#?}", log.last_errors))
        })
        .await
    }

    /// Stop the clients first.
    pub fn check_against(&self, stored: &HashSet<u64>) -> Writes {
        let Entries { acks, failed, .. } = std::mem::take(&mut *self.0.lock().unwrap());
        Writes { failed, ..Writes::new(acks, stored) }
    }
}
