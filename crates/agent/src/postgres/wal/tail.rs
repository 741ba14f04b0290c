//! What the last records of a WAL say about how its primary stopped.

use std::path::Path;

use anyhow::Result;

use super::{end, reader};
use crate::postgres::control::Control;
use crate::postgres::paths;

/// The restore point that a primary makes just before its database is halted. Standby clusters read it, so it is a
/// stored format.
pub const HALT_MARK: &str = "holdfast: halted";
/// A shutdown may switch to a new segment after the mark, and clients may fill another meanwhile.
const EARLIER_SEGMENTS: u64 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tail {
    pub end: u64,
    /// Where the last record starts, if it is a shutdown checkpoint.
    pub shutdown: Option<u64>,
    /// That shutdown was the first after a [`HALT_MARK`].
    pub is_halted: bool,
}

/// Of the data directory's own WAL.
pub async fn read_tail(control: Control) -> Result<Tail> {
    tokio::task::spawn_blocking(move || tail(Path::new(paths::WAL), &control)).await?
}

pub(super) fn tail(wal: &Path, control: &Control) -> Result<Tail> {
    let ((position, lineage), size) = (end(wal, control)?, control.segment_bytes);
    let (mut log, last) = (reader(wal, control, &lineage), (position.offset - 1) / size);
    let first = (last.saturating_sub(EARLIER_SEGMENTS)..last).find(|number| log.has_page(number * size));
    let (mut tail, mut is_marked) = (Tail::default(), false);
    log.scan(first.unwrap_or(last) * size, |record| {
        let shutdown = record.is_shutdown_checkpoint().then_some(record.start);
        tail = Tail { end: record.end, shutdown, is_halted: is_marked && shutdown.is_some() };
        is_marked = record.is_restore_point(HALT_MARK) || (is_marked && shutdown.is_none() && !record.ends_recovery());
        record.end < position.offset
    });
    Ok(if tail.end == position.offset { tail } else { Tail { end: position.offset, ..Tail::default() } })
}
