//! Finds the cluster times at which a sharded cluster can be cut: those at which nothing spans two of its parts. No I/O.

use std::collections::BTreeSet;

use mongodb::bson::{RawBsonRef, RawDocument};

use super::oplog::Entry;

/// Collections in `config` that have a document for as long as a migration or a DDL operation runs.
pub const COORDINATORS: [&str; 8] = [
    "migrationCoordinators",
    "migrationRecipients",
    "system.sharding_ddl_coordinators",
    "system.sharding_configsvr_coordinators",
    "localRenameParticipants",
    "reshardingOperations",
    "localReshardingOperations.donor",
    "localReshardingOperations.recipient",
];

/// When one replica set took part in something that spans the cluster, from its oplog in order.
#[derive(Default)]
pub struct Activity {
    open: BTreeSet<Vec<u8>>,
    /// In order and apart, each from the position that opens it up to the one that closes it.
    spans: Vec<(u64, u64)>,
}

impl Activity {
    /// `open` is from the base backup that the oplog follows.
    pub fn after(open: &[String]) -> Self {
        let mut activity = Self::default();
        open.iter().filter_map(|id| hex::decode(id).ok()).for_each(|id| activity.begin(id, 0));
        activity
    }

    pub fn observe(&mut self, entry: &Entry) {
        let (raw, at) = (entry.raw, entry.optime.position);
        self.observe_write(raw, at);
        let Some((command, id)) = command(raw).zip(transaction_id(raw)) else { return };
        let has = |key: &str| command.get(key).is_ok_and(|value| value.is_some());
        if has("prepare") || has("partialTxn") {
            self.begin(id, at);
        } else if has("commitTransaction") || has("abortTransaction") || self.open.contains(&id) {
            self.end(&id, at);
        }
    }

    fn observe_write(&mut self, raw: &RawDocument, at: u64) {
        let nested = command(raw).and_then(|command| command.get_array("applyOps").ok());
        for write in nested.into_iter().flatten().filter_map(|write| write.ok()?.as_document()) {
            self.observe_write(write, at);
        }
        match (raw.get_str("op"), coordinator_id(raw)) {
            (Ok("i"), Some(id)) => self.begin(id, at),
            (Ok("d"), Some(id)) => self.end(&id, at),
            _ => {}
        }
    }

    fn begin(&mut self, id: Vec<u8>, at: u64) {
        if self.open.is_empty() {
            self.spans.push((at, u64::MAX));
        }
        self.open.insert(id);
    }

    fn end(&mut self, id: &[u8], at: u64) {
        // It began before the oplog that there is.
        if !self.open.remove(id) {
            self.spans = vec![(0, u64::MAX)];
        }
        if let Some((_, end)) = self.spans.last_mut().filter(|_| self.open.is_empty()) {
            *end = at;
        }
    }

    /// The start of the span that a cut after this position would tear.
    fn torn_by(&self, cut: u64) -> Option<u64> {
        let earlier = &self.spans[..self.spans.partition_point(|(start, _)| *start <= cut)];
        earlier.last().filter(|(_, end)| cut < *end).map(|(start, _)| *start)
    }
}

fn command(raw: &RawDocument) -> Option<&RawDocument> {
    raw.get_document("o").ok().filter(|_| raw.get_str("op").is_ok_and(|op| op == "c"))
}

fn transaction_id(raw: &RawDocument) -> Option<Vec<u8>> {
    Some([raw.get_document("lsid").ok()?.as_bytes(), &raw.get_i64("txnNumber").ok()?.to_le_bytes()].concat())
}

fn coordinator_id(raw: &RawDocument) -> Option<Vec<u8>> {
    let collection = raw.get_str("ns").ok()?.strip_prefix("config.").filter(|name| COORDINATORS.contains(name))?;
    operation_id(collection, raw.get_document("o").ok()?)
}

pub fn operation_id(collection: &str, coordinator: &RawDocument) -> Option<Vec<u8>> {
    let id = match coordinator.get("_id").ok()?? {
        RawBsonRef::Document(id) => id.as_bytes(),
        RawBsonRef::Binary(id) => id.bytes,
        id => id.as_str()?.as_bytes(),
    };
    Some([collection.as_bytes(), id].concat())
}

/// The latest position from `floor` to `bound` that tears nothing in any part.
pub fn latest(parts: &[Activity], floor: u64, bound: u64) -> Option<u64> {
    let mut cut = bound;
    while let Some(start) = parts.iter().filter_map(|part| part.torn_by(cut)).min() {
        cut = start.checked_sub(1)?;
    }
    (cut >= floor).then_some(cut)
}

#[cfg(test)]
mod tests {
    use mongodb::bson::{DateTime, Document, doc};

    use super::super::oplog::{entries, timestamp};
    use super::*;

    fn chunk(writes: &[(u64, Document)]) -> Vec<u8> {
        let entry = |(at, fields): &(u64, Document)| {
            let mut entry = doc! { "ts": timestamp(*at), "wall": DateTime::from_millis(0) };
            entry.extend(fields.clone());
            entry.to_vec().unwrap()
        };
        writes.iter().flat_map(entry).collect()
    }

    fn scan(chunk: &[u8]) -> Activity {
        let mut activity = Activity::default();
        entries(chunk).flatten().for_each(|entry| activity.observe(&entry));
        activity
    }

    fn migration(op: &str) -> Document {
        doc! { "op": op, "ns": "config.migrationCoordinators", "o": { "_id": "m" } }
    }

    fn transaction(number: i64, command: Document) -> Document {
        doc! { "op": "c", "ns": "admin.$cmd", "lsid": { "id": 1 }, "txnNumber": number, "o": command }
    }

    #[test]
    fn a_cut_moves_back_until_it_tears_nothing_on_any_shard() {
        let donor = [(10, migration("i")), (20, migration("d")), (40, migration("i"))];
        let participant = [
            (5, transaction(1, doc! { "applyOps": [] })),
            (8, transaction(2, doc! { "applyOps": [], "prepare": true })),
            (12, transaction(2, doc! { "commitTransaction": 1 })),
            (25, transaction(3, doc! { "applyOps": [], "partialTxn": true })),
            (27, transaction(3, doc! { "applyOps": [], "count": 2 })),
        ];
        let parts = [scan(&chunk(&donor)), scan(&chunk(&participant))];
        for (bound, want) in [(6, 6), (8, 7), (19, 7), (20, 20), (26, 24), (27, 27), (99, 39)] {
            assert_eq!(latest(&parts, 0, bound), Some(want), "up to {bound}");
        }
        assert_eq!(latest(&parts, 8, 19), None);
    }

    #[test]
    fn what_ends_and_never_began_was_open_from_the_start() {
        let nested = transaction(1, doc! { "applyOps": [migration("d")] });
        for end in [migration("d"), nested, transaction(1, doc! { "abortTransaction": 1 })] {
            let parts = [scan(&chunk(&[(10, end)]))];
            assert_eq!([9, 10].map(|bound| latest(&parts, 0, bound)), [None, Some(10)]);
        }
    }

    #[test]
    fn a_fuzzed_oplog_gives_no_cut_beyond_the_bound() {
        let seed = chunk(&[(10, migration("i")), (11, transaction(1, doc! { "applyOps": [migration("d")] }))]);
        holdfast_test_support::fuzz(&[seed], |chunk| {
            assert!(latest(&[scan(chunk)], 0, 10).is_none_or(|cut| cut <= 10));
            entries(chunk).all(|entry| entry.is_ok())
        });
    }

    #[test]
    fn an_operation_that_spans_the_base_backup_allows_no_cut_until_it_ends() {
        let mut activity = Activity::after(&[hex::encode("move")]);
        assert_eq!(latest(std::slice::from_ref(&activity), 5, 20), None);
        activity.end(b"move", 12);
        assert_eq!(latest(&[activity], 5, 20), Some(20));
    }
}
