//! Finds the end of the valid log on disk.
//!
//! The server cannot be asked: it may be stopped or refuse SQL, and it forgets what it received when it restarts.
//! The layout is that of `access/xlog_internal.h` and `access/xlogrecord.h` on a little-endian, 64-bit machine.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use holdfast_plan::election::Position;

use super::control::Control;
use super::history::{self, Timeline};
use crate::files;

const SHORT_PAGE_HEADER: u64 = 24;
const LONG_PAGE_HEADER: u64 = 40;
const RECORD_HEADER: usize = 24;
const CHECKSUM_AT: usize = 20;
const CONTINUES_RECORD: u16 = 0x1;
/// The server crashed while writing a record, and wrote this page in place of the rest.
const ABANDONS_RECORD: u16 = 0x8;
const SWITCH_RECORD: u8 = 0x40;

/// The end of the log, and the lineage of its timeline.
pub fn end(wal: &Path, control: &Control) -> Result<(Position, Vec<Timeline>)> {
    let newest = history::known(wal)?.into_iter().fold(control.checkpoint_timeline, u32::max);
    let mut lineage = history::lineage(wal, newest)?;
    let segments = segments(wal, control)?;
    // A standby fetches a timeline's history before it has the log up to the switch.
    while let Some(&timeline) = lineage.last() {
        let mut log = Log { wal, control, lineage: &lineage, file: None, page: Vec::new(), at: 0, left: 0 };
        let own = segments.iter().filter(|(id, _)| *id == timeline.id).map(|(_, number)| *number);
        if let Some(offset) = log.end(own.collect()).filter(|offset| *offset > timeline.start) {
            return Ok((Position { term: timeline.term, timeline: timeline.id, offset }, lineage));
        }
        lineage.pop();
    }
    None.context("the data directory holds no valid write-ahead log")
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
    (name.len() == 24).then_some((part(0)?, number))
}

/// Where timelines share a segment, the latest one's file has all of it.
pub fn segment_name(lineage: &[Timeline], number: u64, size: u64) -> Option<String> {
    let (timeline, address) = (lineage.iter().rfind(|timeline| timeline.start / size <= number)?, number * size);
    Some(format!("{:08X}{:08X}{:08X}", timeline.id, address >> 32, (address & 0xFFFF_FFFF) / size))
}

/// Reads the bytes of records, stepping over page headers.
struct Log<'a> {
    wal: &'a Path,
    control: &'a Control,
    lineage: &'a [Timeline],
    file: Option<(u64, File)>,
    page: Vec<u8>,
    at: u64,
    /// The unread bytes of `page`.
    left: usize,
}

struct PageHeader {
    flags: u16,
    /// How much of the record that it continues is still to come.
    remainder: u64,
}

enum Stop {
    End,
    Abandoned,
}

impl Log<'_> {
    fn end(&mut self, segments: Vec<u64>) -> Option<u64> {
        let size = self.control.segment_bytes;
        // Recycled files have later names, but their pages still carry their old addresses.
        let mut number = segments.into_iter().rev().find(|number| self.enter_page(number * size).is_some())?;
        let mut found = None;
        // A record is proved by its link to the one before, as the rest of a page can hold a recycled file's records.
        while self.enter_page(number * size).is_some() {
            let (count, end) = self.scan(number * size);
            found = (count > 0).then_some(end).or(found);
            if count > 1 || number == 0 {
                break;
            }
            number -= 1;
        }
        found
    }

    /// Counts the whole records that start at or after this page, and gives the end of the last.
    fn scan(&mut self, page: u64) -> (usize, u64) {
        let (mut count, mut end, mut previous) = (0, page, None);
        let remainder =
            self.enter_page(page).filter(|it| it.flags & CONTINUES_RECORD != 0).map_or(0, |it| it.remainder);
        if let Err(Stop::End) = self.read(remainder, |_| ()) {
            return (count, end);
        }
        loop {
            match self.record(previous) {
                Ok(start) => (count, end, previous) = (count + 1, self.at.next_multiple_of(8), Some(start)),
                Err(Stop::Abandoned) => {}
                Err(Stop::End) => return (count, end),
            }
        }
    }

    /// Checks the next record, and gives its start.
    fn record(&mut self, previous: Option<u64>) -> Result<u64, Stop> {
        let padding = self.at.next_multiple_of(8) - self.at;
        (self.at, self.left) = (self.at + padding, self.left.saturating_sub(padding as usize));
        if self.left == 0 {
            self.enter_page(self.at).filter(|header| header.flags & CONTINUES_RECORD == 0).ok_or(Stop::End)?;
        }
        let start = self.at;
        let mut header = Vec::with_capacity(RECORD_HEADER);
        self.read(RECORD_HEADER as u64, |bytes| header.extend_from_slice(bytes))?;
        let body = number::<4>(&header, 0).checked_sub(RECORD_HEADER as u64).ok_or(Stop::End)?;
        let link = number::<8>(&header, 8);
        if previous.map_or(link >= start, |previous| link != previous) {
            return Err(Stop::End);
        }
        let mut checksum = 0;
        self.read(body, |bytes| checksum = crc32c::crc32c_append(checksum, bytes))?;
        if u64::from(crc32c::crc32c_append(checksum, &header[..CHECKSUM_AT])) != number::<4>(&header, CHECKSUM_AT) {
            return Err(Stop::End);
        }
        if header[17] == 0 && header[16] & 0xF0 == SWITCH_RECORD {
            (self.at, self.left) = (self.at.next_multiple_of(self.control.segment_bytes), 0);
        }
        Ok(start)
    }

    fn read(&mut self, mut length: u64, mut take: impl FnMut(&[u8])) -> Result<(), Stop> {
        while length > 0 {
            if self.left == 0 {
                match self.enter_page(self.at) {
                    Some(header) if header.flags & ABANDONS_RECORD != 0 => return Err(Stop::Abandoned),
                    Some(header) if header.flags & CONTINUES_RECORD != 0 => {}
                    _ => return Err(Stop::End),
                }
            }
            let step = length.min(self.left as u64);
            take(&self.page[self.page.len() - self.left..][..step as usize]);
            (self.at, self.left, length) = (self.at + step, self.left - step as usize, length - step);
        }
        Ok(())
    }

    fn enter_page(&mut self, address: u64) -> Option<PageHeader> {
        let size = self.control.segment_bytes;
        let (segment, offset) = (address / size, address % size);
        if self.file.as_ref().is_none_or(|(open, _)| *open != segment) {
            let name = segment_name(self.lineage, segment, size)?;
            self.file = Some((segment, File::open(self.wal.join(name)).ok()?));
        }
        self.page.resize(self.control.page_bytes as usize, 0);
        self.file.as_ref()?.1.read_exact_at(&mut self.page, offset).ok()?;
        if number::<2>(&self.page, 0) == 0 || number::<8>(&self.page, 8) != address {
            return None;
        }
        let header = if offset == 0 { LONG_PAGE_HEADER } else { SHORT_PAGE_HEADER };
        (self.at, self.left) = (address + header, self.page.len() - header as usize);
        Some(PageHeader { flags: number::<2>(&self.page, 2) as u16, remainder: number::<4>(&self.page, 16) })
    }
}

fn number<const BYTES: usize>(bytes: &[u8], at: usize) -> u64 {
    let mut wide = [0; 8];
    wide[..BYTES].copy_from_slice(&bytes[at..at + BYTES]);
    u64::from_le_bytes(wide)
}

#[cfg(test)]
mod tests;
