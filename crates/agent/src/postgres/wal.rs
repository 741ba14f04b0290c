//! Finds the end of the valid WAL on disk.
//!
//! The server cannot be asked: it may be stopped or refuse SQL, and it forgets what it received when it restarts.

mod records;
mod tail;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use holdfast_plan::election::Position;

use super::control::Control;
use super::history::{self, Timeline};
use super::paths;
use crate::files;
pub use records::WalReader;
pub use tail::{Halted, Tail, halt_mark, read_tail};

/// The [`end`] of the data directory's own WAL.
pub async fn read_end(control: Control) -> Result<(Position, Vec<Timeline>)> {
    tokio::task::spawn_blocking(move || end(Path::new(paths::WAL), &control)).await?
}

/// The end of the WAL, and the lineage of its timeline.
pub fn end(wal: &Path, control: &Control) -> Result<(Position, Vec<Timeline>)> {
    let newest = history::known(wal)?.into_iter().fold(control.checkpoint_timeline, u32::max);
    let mut lineage = history::lineage(wal, newest)?;
    let segments = segments(wal, control)?;
    // A standby fetches a timeline's history before it has the WAL up to the switch.
    while let Some(&timeline) = lineage.last() {
        let own = segments.iter().filter(|(id, _)| *id == timeline.id).map(|(_, number)| *number);
        if let Some(offset) = end_of(wal, control, &lineage, own.collect()).filter(|offset| *offset > timeline.start) {
            return Ok((Position { term: timeline.term, timeline: timeline.id, offset }, lineage));
        }
        lineage.pop();
    }
    None.context("the data directory holds no valid WAL")
}

/// The offset at which the oldest segment starts.
pub fn oldest(wal: &Path, control: &Control) -> Result<u64> {
    Ok(segments(wal, control)?.into_iter().map(|(_, number)| number * control.segment_bytes).min().unwrap_or(0))
}

/// Each file's timeline and segment number, in order.
fn segments(wal: &Path, control: &Control) -> Result<Vec<(u32, u64)>> {
    Ok(files::names(wal)?.iter().filter_map(|name| parse_segment(name, control.segment_bytes)).collect())
}

/// A file's timeline and segment number.
pub fn parse_segment(name: &str, size: u64) -> Option<(u32, u64)> {
    let part = |index: usize| u32::from_str_radix(name.get(index * 8..index * 8 + 8)?, 16).ok();
    let number = (u64::from(part(1)?) << 32) / size + u64::from(part(2)?);
    let is_plain = name.len() == 24 && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F'));
    (is_plain && u64::from(part(2)?) < (1 << 32) / size).then_some((part(0)?, number))
}

/// Where timelines share a segment, the latest one's file has all of it.
pub fn segment_name(lineage: &[Timeline], number: u64, size: u64) -> Option<String> {
    let (timeline, address) = (lineage.iter().rfind(|timeline| timeline.start / size <= number)?, number * size);
    Some(format!("{:08X}{:08X}{:08X}", timeline.id, address >> 32, (address & 0xFFFF_FFFF) / size))
}

fn reader<'a>(
    wal: &'a Path,
    control: &'a Control,
    lineage: &'a [Timeline],
) -> WalReader<'a, impl FnMut(u64, &mut [u8]) -> bool> {
    let (size, mut open) = (control.segment_bytes, None::<(u64, File)>);
    WalReader::new(control, move |address: u64, page: &mut [u8]| {
        let number = address / size;
        if open.as_ref().is_none_or(|(open, _)| *open != number) {
            open =
                segment_name(lineage, number, size).and_then(|name| Some((number, File::open(wal.join(name)).ok()?)));
        }
        open.as_ref().is_some_and(|(_, file)| file.read_exact_at(page, address % size).is_ok())
    })
}

/// `segments` are those of the lineage's last timeline.
fn end_of(wal: &Path, control: &Control, lineage: &[Timeline], segments: Vec<u64>) -> Option<u64> {
    let (size, mut log) = (control.segment_bytes, reader(wal, control, lineage));
    // Recycled files have later names, but their pages still carry their old addresses.
    let mut number = segments.into_iter().rev().find(|number| log.has_page(number * size))?;
    let mut found = None;
    // A record is proved by its link to the one before, as the rest of a page can hold a recycled file's records.
    while log.has_page(number * size) {
        let mut count = 0;
        log.scan(number * size, |record| {
            (count, found) = (count + 1, Some(record.end));
            true
        });
        if count > 1 || number == 0 {
            break;
        }
        number -= 1;
    }
    found
}

#[cfg(test)]
mod tests;
