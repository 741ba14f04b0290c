//! Oplog entries, which stay raw BSON from the server to the bucket and back.

use anyhow::{Context, Result};
use mongodb::bson::{Document, RawDocument, Timestamp, doc};

use crate::mongodb::session::integer;

pub const COLLECTION: &str = "oplog.rs";

/// Names one entry. After a rollback, another may have the same position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpTime {
    pub position: u64,
    pub term: i64,
}

impl OpTime {
    pub fn at(document: &Document, key: &str) -> Option<Self> {
        let optime = document.get_document(key).ok()?;
        Some(Self { position: position(optime.get_timestamp("ts").ok()?), term: integer(optime, "t")? })
    }

    pub fn document(self) -> Document {
        doc! { "ts": timestamp(self.position), "t": self.term }
    }
}

pub fn position(timestamp: Timestamp) -> u64 {
    (u64::from(timestamp.time) << 32) | u64::from(timestamp.increment)
}

pub fn timestamp(position: u64) -> Timestamp {
    Timestamp { time: (position >> 32) as u32, increment: position as u32 }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub raw: &'a RawDocument,
    pub optime: OpTime,
    /// By the primary's clock, in milliseconds since 1970.
    pub wall: i64,
}

impl<'a> Entry<'a> {
    pub fn read(raw: &'a RawDocument) -> Result<Self> {
        let fields = || {
            // The very first entry has no term.
            let term = raw.get_i64("t").unwrap_or(-1);
            let optime = OpTime { position: position(raw.get_timestamp("ts").ok()?), term };
            Some(Self { raw, optime, wall: raw.get_datetime("wall").ok()?.timestamp_millis() })
        };
        fields().context("an oplog entry has no time")
    }

    /// A large transaction fills several entries in a row, and the server reads them all again at the last.
    pub fn leaves_transaction_open(&self) -> bool {
        self.raw.get_str("op").is_ok_and(|op| op == "c")
            && self.raw.get_document("o").is_ok_and(|command| command.get_bool("partialTxn").unwrap_or(false))
    }

    /// No server of an earlier series can replay what follows.
    pub fn begins_feature_change(&self) -> bool {
        const FIELD: &[u8] = b"\x02targetVersion\0";
        let holds_field = |change: &RawDocument| change.as_bytes().windows(FIELD.len()).any(|bytes| bytes == FIELD);
        self.raw.get_str("ns").is_ok_and(|namespace| namespace == "admin.system.version")
            && self.raw.get_document("o").is_ok_and(holds_field)
    }
}

/// The entries of a chunk.
pub fn entries(mut bytes: &[u8]) -> impl Iterator<Item = Result<Entry<'_>>> {
    std::iter::from_fn(move || {
        let rest = Some(std::mem::take(&mut bytes)).filter(|rest| !rest.is_empty())?;
        let parts = rest.first_chunk().and_then(|length| rest.split_at_checked(u32::from_le_bytes(*length) as usize));
        Some(parts.context("an oplog entry is cut short").and_then(|(first, rest)| {
            let entry = Entry::read(RawDocument::from_bytes(first)?)?;
            bytes = rest;
            Ok(entry)
        }))
    })
}

/// Picks from overlapping chunks the entries that follow a base backup, up to a time.
pub struct EntrySelector {
    pub last: OpTime,
    /// In milliseconds.
    target: Option<i64>,
    /// A position that takes the target's place.
    until: Option<u64>,
    pub has_arrived: bool,
}

impl EntrySelector {
    pub fn new(last: OpTime, target: Option<jiff::Timestamp>) -> Self {
        Self { last, target: target.map(|time| time.as_millisecond()), until: None, has_arrived: false }
    }

    pub fn until(self, until: Option<u64>) -> Self {
        Self { until, ..self }
    }

    /// The chunk holds what follows the position `start`.
    pub fn pick<'a>(&mut self, start: u64, chunk: &'a [u8]) -> Result<Vec<Entry<'a>>> {
        let (mut picked, mut is_joined) = (Vec::new(), start == self.last.position);
        for entry in entries(chunk) {
            let entry = entry?;
            if entry.optime.position <= self.last.position {
                is_joined = entry.optime == self.last;
                continue;
            }
            anyhow::ensure!(is_joined, "it does not continue the oplog before it");
            // Majority writes are acknowledged in this order, so none after this one was acknowledged in time.
            let is_late = self.target.is_some_and(|target| entry.wall > target);
            self.has_arrived |= self.until.map_or(is_late, |until| entry.optime.position > until);
            if self.has_arrived {
                break;
            }
            self.last = entry.optime;
            picked.push(entry);
        }
        Ok(picked)
    }
}

#[cfg(test)]
mod tests {
    use mongodb::bson::DateTime;

    use super::*;

    /// Each entry is a position, a term and a time.
    fn chunk(entries: &[(u64, i64, i64)]) -> Vec<u8> {
        let entry = |&(at, term, wall): &(u64, i64, i64)| {
            doc! { "ts": timestamp(at), "t": term, "wall": DateTime::from_millis(wall) }.to_vec().unwrap()
        };
        entries.iter().flat_map(entry).collect()
    }

    fn picked(target: Option<i64>, start: u64, chunk: &[u8]) -> Result<Vec<u64>> {
        let target = target.map(|millis| jiff::Timestamp::from_millisecond(millis).unwrap());
        let picked = EntrySelector::new(OpTime { position: 5, term: 1 }, target).pick(start, chunk)?;
        Ok(picked.iter().map(|entry| entry.optime.position).collect())
    }

    #[test]
    fn replay_begins_after_the_base_backup_and_ends_before_the_first_later_write() {
        let log = chunk(&[(4, 1, 10), (5, 1, 10), (6, 1, 11), (7, 2, 13), (8, 2, 12)]);
        assert_eq!(picked(None, 3, &log).unwrap(), [6, 7, 8]);
        assert_eq!(picked(Some(12), 3, &log).unwrap(), [6]);
        assert_eq!(picked(Some(13), 3, &log).unwrap(), [6, 7, 8]);
        assert_eq!(picked(None, 5, &chunk(&[(6, 1, 0)])).unwrap(), [6]);
    }

    #[test]
    fn a_chunk_of_another_past_or_with_a_hole_is_refused() {
        let whole = chunk(&[(6, 1, 0)]);
        for (case, start, chunk) in [
            ("another term", 3, chunk(&[(5, 2, 0), (6, 2, 0)])),
            ("the base backup's last entry was undone", 3, chunk(&[(4, 1, 0), (6, 2, 0)])),
            ("a hole", 6, chunk(&[(7, 1, 0)])),
            ("cut short", 5, whole[..whole.len() - 1].to_vec()),
            ("no length", 5, vec![0; 4]),
        ] {
            assert!(picked(None, start, &chunk).is_err(), "{case}");
        }
    }

    #[test]
    fn a_fuzzed_chunk_is_refused_or_only_moves_forward() {
        holdfast_test_support::fuzz(&[chunk(&[(5, 1, 10), (6, 1, 11), (7, 2, 13)])], |chunk| {
            picked(None, 3, chunk).inspect(|positions| assert!(positions.is_sorted_by(|one, next| one < next))).is_ok()
        });
    }
}
