//! MongoDB's side of backups. A base backup is the files of a locked server, and the oplog is archived as far as a
//! majority has it. A restore lets the server replay the one onto the other.

mod base_backup;
mod cleanup;
mod cut;
pub mod install;
mod lock;
mod oplog;
mod progress;
mod replay;
pub mod restore;
mod restore_origin;
mod restorer;
mod scratch;
mod sharded;
mod source;

use std::sync::Arc;

use anyhow::{Context, Result};
use holdfast_archive::Branch;
use holdfast_protocol::Problem;
use tokio::sync::{Mutex, watch};

use super::Mounts;
use super::session::Session;
pub use restore_origin::RestoreOrigin;
pub use restorer::Restorer;

/// No failover undoes what is archived, so the oplog never forks.
const BRANCH: Branch = Branch { id: 0, start: 0 };

/// The member's server, as backups see it from their own thread.
#[derive(Clone)]
pub struct BackupSource {
    mounts: Mounts,
    sessions: watch::Receiver<Option<Session>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Present while the server is locked.
    lock_cost: watch::Sender<Option<LockCost>>,
    is_stopping: watch::Sender<bool>,
    /// A base backup that was cancelled may still be unlocking.
    turn: Mutex<()>,
}

/// What a lock on this member costs the set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum LockCost {
    Lag,
    MajorityWrites,
    AllWrites,
}

impl BackupSource {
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
        let cost = match (*self.shared.lock_cost.borrow())? {
            LockCost::Lag => "it falls behind the primary",
            LockCost::MajorityWrites => "majority writes wait, as no other secondary can stand in",
            LockCost::AllWrites => "all writes wait, as it is the primary",
        };
        Some(Problem::new("Locked", format!("its files are being copied for a backup, and meanwhile {cost}")))
    }
}
