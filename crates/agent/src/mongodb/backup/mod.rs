//! MongoDB's side of backups. A base copy is the files of a locked server, and the log is the oplog as far as a
//! majority has it. A restore lets the server replay the one onto the other.

pub mod adoption;
mod copy;
mod descent;
mod filling;
mod lock;
mod oplog;
mod progress;
mod renewal;
mod replay;
pub mod restore;
mod scratch;
mod source;

use std::sync::Arc;

use anyhow::{Context, Result};
use holdfast_archive::Branch;
use holdfast_protocol::Problem;
use tokio::sync::{Mutex, watch};

use super::Mounts;
use super::session::Session;
pub use descent::Descent;
pub use filling::Filling;

/// No failover undoes what is shipped, so the log never forks.
const BRANCH: Branch = Branch { id: 0, start: 0 };

/// The member's server, as backups see it from their own thread.
#[derive(Clone)]
pub struct Link {
    mounts: Mounts,
    sessions: watch::Receiver<Option<Session>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Present while the server is locked.
    burden: watch::Sender<Option<Burden>>,
    is_stopping: watch::Sender<bool>,
    /// A copy that was called off may still be unlocking.
    turn: Mutex<()>,
}

/// What a lock on this member costs the set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Burden {
    Lag,
    MajorityWrites,
    AllWrites,
}

impl Link {
    pub fn new(mounts: Mounts, sessions: watch::Receiver<Option<Session>>) -> Self {
        Self { mounts, sessions, shared: Arc::default() }
    }

    fn session(&self) -> Result<Session> {
        self.sessions.borrow().clone().context("the server is not running")
    }

    /// A locked primary cannot step down.
    pub fn set_stopping(&self, is_stopping: bool) {
        self.shared.is_stopping.send_replace(is_stopping);
    }

    pub fn activity(&self) -> Option<Problem> {
        let cost = match (*self.shared.burden.borrow())? {
            Burden::Lag => "it falls behind the primary",
            Burden::MajorityWrites => "majority writes wait, as no other secondary can stand in",
            Burden::AllWrites => "all writes wait, as it is the primary",
        };
        Some(Problem::new("Locked", format!("its files are being copied for a backup, and meanwhile {cost}")))
    }
}
