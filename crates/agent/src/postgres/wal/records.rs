//! Reads the WAL's records from its pages.
//!
//! The layout is that of `access/xlog_internal.h`, `access/xlogrecord.h` and `access/xact.h` on a little-endian, 64-bit
//! machine.

use crate::postgres::control::Control;

const SHORT_PAGE_HEADER: u64 = 24;
const LONG_PAGE_HEADER: u64 = 40;
const RECORD_HEADER: usize = 24;
const CHECKSUM_AT: usize = 20;
const CONTINUES_RECORD: u16 = 0x1;
/// The server crashed while writing a record, and wrote this page in place of the rest.
const ABANDONS_RECORD: u16 = 0x8;
const SHUTDOWN_CHECKPOINT: u8 = 0x00;
const SWITCH_RECORD: u8 = 0x40;
const RESTORE_POINT: u8 = 0x70;
const END_OF_RECOVERY: u8 = 0x90;
/// Enough of a record for the time of a commit, or the start of a restore point's name.
const OPENING: usize = 80;
const TRANSACTIONS: u8 = 1;

/// `pages` fills in the page at an address, and says whether it could.
pub struct WalReader<'a, P> {
    control: &'a Control,
    pages: P,
    page: Vec<u8>,
    at: u64,
    /// The unread bytes of `page`.
    left: usize,
    /// Of the last record.
    opening: Vec<u8>,
}

pub struct Record<'a> {
    pub start: u64,
    pub end: u64,
    opening: &'a [u8],
}

impl Record<'_> {
    pub fn is_shutdown_checkpoint(&self) -> bool {
        self.is_about_wal(SHUTDOWN_CHECKPOINT)
    }

    /// A promotion writes this in place of a checkpoint.
    pub fn ends_recovery(&self) -> bool {
        self.is_about_wal(END_OF_RECOVERY)
    }

    /// The name of a restore point, which follows its time.
    pub fn restore_point(&self) -> Option<&[u8]> {
        let data = self.data().filter(|_| self.is_about_wal(RESTORE_POINT))?;
        data.get(8..)?.split(|byte| *byte == 0).next()
    }

    fn is_about_wal(&self, kind: u8) -> bool {
        (self.opening[17], self.opening[16] & 0xF0) == (0, kind)
    }

    /// When it committed, prepared or aborted a transaction, in microseconds since 2000.
    pub fn transaction_time(&self) -> Option<i64> {
        let offset = match (self.opening[17], self.opening[16] & 0x70) {
            (TRANSACTIONS, 0x00 | 0x20 | 0x30 | 0x40) => 0,
            (TRANSACTIONS, 0x10) => 16,
            _ => return None,
        };
        Some(i64::from_le_bytes(*self.data()?.get(offset..)?.first_chunk()?))
    }

    /// Before it stand an origin, a top-level transaction, and the data's length in one byte or in four.
    fn data(&self) -> Option<&[u8]> {
        let mut rest = &self.opening[RECORD_HEADER..];
        loop {
            match rest {
                [253, _, _, more @ ..] | [252, _, _, _, _, more @ ..] => rest = more,
                [255, _, data @ ..] | [254, _, _, _, _, data @ ..] => return Some(data),
                _ => return None,
            }
        }
    }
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

impl<'a, P: FnMut(u64, &mut [u8]) -> bool> WalReader<'a, P> {
    pub fn new(control: &'a Control, pages: P) -> Self {
        Self { control, pages, page: Vec::new(), at: 0, left: 0, opening: Vec::new() }
    }

    /// How far it has read.
    pub fn position(&self) -> u64 {
        self.at
    }

    pub fn has_page(&mut self, address: u64) -> bool {
        self.enter_page(address).is_some()
    }

    /// Shows `visit` the whole records that start at or after this page, for as long as it says so.
    pub fn scan(&mut self, page: u64, mut visit: impl FnMut(Record) -> bool) {
        let mut previous = None;
        let remainder =
            self.enter_page(page).filter(|it| it.flags & CONTINUES_RECORD != 0).map_or(0, |it| it.remainder);
        if let Err(Stop::End) = self.read(remainder, |_| ()) {
            return;
        }
        loop {
            match self.record(previous) {
                Ok(start) if !visit(Record { start, end: self.at.next_multiple_of(8), opening: &self.opening }) => {
                    return;
                }
                Ok(start) => previous = Some(start),
                Err(Stop::Abandoned) => {}
                Err(Stop::End) => return,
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
        let mut header = Vec::with_capacity(OPENING);
        self.read(RECORD_HEADER as u64, |bytes| header.extend_from_slice(bytes))?;
        let body = number::<4>(&header, 0).checked_sub(RECORD_HEADER as u64).ok_or(Stop::End)?;
        let link = number::<8>(&header, 8);
        if previous.map_or(link >= start, |previous| link != previous) {
            return Err(Stop::End);
        }
        let mut checksum = 0;
        self.read(body, |bytes| {
            checksum = crc32c::crc32c_append(checksum, bytes);
            header.extend(bytes.iter().take(OPENING - header.len()));
        })?;
        if u64::from(crc32c::crc32c_append(checksum, &header[..CHECKSUM_AT])) != number::<4>(&header, CHECKSUM_AT) {
            return Err(Stop::End);
        }
        if header[17] == 0 && header[16] & 0xF0 == SWITCH_RECORD {
            (self.at, self.left) = (self.at.next_multiple_of(self.control.segment_bytes), 0);
        }
        self.opening = header;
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
        self.page.resize(self.control.page_bytes as usize, 0);
        (self.pages)(address, &mut self.page).then_some(())?;
        if number::<2>(&self.page, 0) == 0 || number::<8>(&self.page, 8) != address {
            return None;
        }
        let header =
            if address.is_multiple_of(self.control.segment_bytes) { LONG_PAGE_HEADER } else { SHORT_PAGE_HEADER };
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
mod tests {
    use super::*;

    const PAGE: usize = 128;

    /// A segment of commits that cross its pages, and where each ends.
    fn commits() -> (Vec<u8>, Vec<u64>) {
        let (mut log, mut ends, mut previous) = (Vec::<u8>::new(), Vec::new(), 0u64);
        for length in [8, 150, 16, 40] {
            let body = [vec![255, length], vec![7; length.into()]].concat();
            let mut record =
                [&(24 + body.len() as u64).to_le_bytes()[..], &previous.to_le_bytes(), &[0, 1, 0, 0]].concat();
            record.extend(crc32c::crc32c_append(crc32c::crc32c(&body), &record).to_le_bytes());
            record.extend(body);
            for (index, byte) in record.iter().enumerate() {
                if log.len().is_multiple_of(PAGE) {
                    let (address, remainder) = (log.len() as u64, (record.len() - index) as u64);
                    log.extend([1, 1, u8::from(index > 0), 0, 0, 0, 0, 0]);
                    log.extend([address, remainder].map(u64::to_le_bytes).concat());
                    log.resize(log.len().max(LONG_PAGE_HEADER as usize), 0);
                }
                if index == 0 {
                    previous = log.len() as u64;
                }
                log.push(*byte);
            }
            log.resize(log.len().next_multiple_of(8), 0);
            ends.push(log.len() as u64);
        }
        log.resize(log.len().next_multiple_of(PAGE), 0);
        (log, ends)
    }

    #[test]
    fn a_fuzzed_log_yields_only_records_that_were_written() {
        let ((sample, ends), limits) = (commits(), Default::default());
        let (segment_bytes, page_bytes) = (1 << 20, PAGE as u64);
        let control = Control {
            checkpoint: 0,
            has_checksums: false,
            identity: 0,
            is_shut_down: true,
            checkpoint_timeline: 1,
            consistent_at: 0,
            segment_bytes,
            page_bytes,
            limits,
        };
        holdfast_test_support::fuzz(&[sample], |bytes| {
            let pages = |address: u64, page: &mut [u8]| {
                let found = bytes.get(address as usize..).and_then(|rest| rest.get(..PAGE));
                found.map(|found| page.copy_from_slice(found)).is_some()
            };
            let mut found = Vec::new();
            WalReader::new(&control, pages).scan(0, |record| {
                assert_eq!(record.transaction_time(), Some(i64::from_le_bytes([7; 8])));
                found.push(record.end);
                true
            });
            assert!(found.iter().all(|end| ends.contains(end)), "{found:?}");
            found == ends
        });
    }

    /// No checksum stands in front of these, as it does in a whole WAL.
    #[test]
    fn a_fuzzed_commit_has_a_time_or_none() {
        let sample =
            [&[0; 16][..], &[0x10, TRANSACTIONS], &[0; 6], &[253, 0, 0, 252, 0, 0, 0, 0, 255, 24], &[7; 24]].concat();
        holdfast_test_support::fuzz(&[sample], |opening| {
            opening.len() >= RECORD_HEADER && Record { start: 0, end: 0, opening }.transaction_time().is_some()
        });
    }
}
