//! What backups need of an engine.

use anyhow::Result;
use holdfast_archive::{BaseBackupWriter, Branch, Extent};
use jiff::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// It survives a restore.
    pub lineage: String,
    /// The lineages that it had before major upgrades.
    pub ancestors: Vec<String>,
    /// The same on all members of one database, and on no other. A restore changes it.
    pub incarnation: String,
}

/// The end of a primary's WAL or oplog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tip {
    /// Oldest first. The first starts at zero.
    pub branches: Vec<Branch>,
    pub position: u64,
    /// Every write that was acknowledged before this is before `position`.
    pub time: Timestamp,
}

pub struct Piece {
    pub end: u64,
    pub bytes: Vec<u8>,
}

/// Any call may be dropped at any `await`.
pub trait Source: Send + 'static {
    const ENGINE: &str;

    fn is_shard(&self) -> bool {
        false
    }

    /// `None` until the server can say.
    async fn identity(&mut self) -> Result<Option<Identity>>;

    /// `None` unless this member is the primary. It is asked every second.
    async fn tip(&mut self) -> Result<Option<Tip>>;

    /// Where an archive that starts now begins. No later base backup may need an earlier position.
    async fn begin(&mut self) -> Result<u64>;

    /// Whether so much WAL or oplog is waiting that it should be archived now, and not with the next ten seconds'.
    fn is_much(&self, _from: u64, _to: u64) -> bool {
        false
    }

    /// The WAL or oplog after `from`, up to `to` at most and of about `limit` bytes. `None` if the server no longer has
    /// it.
    async fn read(&mut self, from: u64, to: u64, limit: usize) -> Result<Option<Piece>>;

    /// The bucket has the WAL or oplog up to here.
    async fn release(&mut self, _position: u64) -> Result<()> {
        Ok(())
    }

    /// Writes the data as a tar stream of folders and plain files.
    async fn copy(&mut self, sink: &mut BaseBackupWriter) -> Result<Extent>;
}
