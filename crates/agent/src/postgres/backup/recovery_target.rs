//! Finds the last transaction that a restore should have.
//!
//! Given a time, the server replays up to the first commit after it. That includes the removal of a database's files,
//! which `DROP DATABASE` logs before it commits, and it fails if no commit follows at all.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tokio::runtime::Handle;

use super::segments::Reader;
use crate::backup::restore::Restoration;
use crate::postgres::control::{Control, lsn_text};
use crate::postgres::wal::WalReader;

const MICROSECONDS_TO_2000: i64 = 946_684_800_000_000;

/// Where its record ends, or zero if the base backup has it. Blocks.
pub fn last_transaction(restoration: &Restoration, control: &Control) -> Result<u64> {
    let (plan, size) = (&restoration.plan, control.segment_bytes);
    // It is usually near the end, so the search starts there and goes back in growing strides.
    let (mut start, mut stride) = (plan.end.saturating_sub(1) / size * size, size);
    loop {
        let found = search(restoration, control, start)?;
        if found > 0 || start <= plan.copy.extent.end {
            return Ok(found);
        }
        (start, stride) = (start.saturating_sub(stride).max(plan.copy.extent.start), stride * 2);
    }
}

fn search(restoration: &Restoration, control: &Control, start: u64) -> Result<u64> {
    let (end, target) = (restoration.plan.end, restoration.plan.target.unwrap_or(Timestamp::MAX));
    let (mut reader, mut failure) = (Reader::new(restoration), None);
    let mut log = WalReader::new(control, |address, page: &mut [u8]| {
        page.fill(0);
        let reading = reader.read(address, end.min(address + page.len() as u64), |at, bytes| {
            page[at as usize..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        });
        failure = failure.take().or(Handle::current().block_on(reading).err());
        failure.is_none()
    });
    let (mut found, mut is_past) = (0, false);
    log.scan(start, |record| {
        match record.transaction_time() {
            Some(time) if time > target.as_microsecond() - MICROSECONDS_TO_2000 => is_past = true,
            Some(_) => found = record.end,
            None => {}
        }
        !is_past
    });
    let reached = log.position().max(start);
    failure.map_or(Ok(()), Err)?;
    ensure!(is_past || reached >= end, "the WAL has a bad record at {}; restore to an earlier time", lsn_text(reached));
    Ok(found)
}
