//! What the last records of a WAL say about how its primary stopped.

use std::path::Path;

use anyhow::Result;
use holdfast_protocol::Sensitive;

use super::{end, reader};
use crate::peers;
use crate::postgres::control::Control;
use crate::postgres::paths;

/// How the name of a [`halt_mark`] begins. Standby clusters read it, so it is a stored format.
const HALT_MARK: &str = "holdfast: halted ";
/// A shutdown may switch to a new segment after the mark, and clients may fill another meanwhile.
const EARLIER_SEGMENTS: u64 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tail {
    pub end: u64,
    /// Where the last record starts, if it is a shutdown checkpoint.
    pub shutdown: Option<u64>,
    /// Whose [`halt_mark`] that shutdown was the first to follow.
    pub halted: Option<Halted>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halted {
    Itself,
    Source,
}

/// The restore point that a primary makes just before its database is halted. It is signed, as a database's own halt
/// says nothing about a source that it follows later.
pub fn halt_mark(peer_key: &Sensitive) -> String {
    format!("{HALT_MARK}{:.16}", peers::derive(peer_key, "halt").expose())
}

/// Of the data directory's own WAL.
pub async fn read_tail(control: Control, peer_key: &Sensitive) -> Result<Tail> {
    let own_mark = halt_mark(peer_key);
    tokio::task::spawn_blocking(move || tail(Path::new(paths::WAL), &control, &own_mark)).await?
}

pub(super) fn tail(wal: &Path, control: &Control, own_mark: &str) -> Result<Tail> {
    let ((position, lineage), size) = (end(wal, control)?, control.segment_bytes);
    let (mut log, last) = (reader(wal, control, &lineage), (position.offset - 1) / size);
    let first = (last.saturating_sub(EARLIER_SEGMENTS)..last).find(|number| log.has_page(number * size));
    let (mut tail, mut marked) = (Tail::default(), None);
    log.scan(first.unwrap_or(last) * size, |record| {
        let shutdown = record.is_shutdown_checkpoint().then_some(record.start);
        tail = Tail { end: record.end, shutdown, halted: shutdown.and(marked) };
        marked = match record.restore_point() {
            Some(name) if name == own_mark.as_bytes() => Some(Halted::Itself),
            Some(name) if name.starts_with(HALT_MARK.as_bytes()) => Some(Halted::Source),
            _ => marked.filter(|_| shutdown.is_none() && !record.ends_recovery()),
        };
        record.end < position.offset
    });
    Ok(if tail.end == position.offset { tail } else { Tail { end: position.offset, ..Tail::default() } })
}
