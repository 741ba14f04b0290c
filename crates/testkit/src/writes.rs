//! Checks what recording clients saw. Nothing here knows an engine or does I/O.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// One term of one server process as the primary, in the server's own words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(pub Arc<str>);

/// A write that a server acknowledged.
#[derive(Clone, Debug)]
pub struct Ack {
    pub id: u64,
    /// The member that the client is connected to, or `service@NODE`.
    pub client: Arc<str>,
    pub term: Term,
    pub sent: Instant,
    pub acknowledged: Instant,
}

/// A finished recording.
pub struct Writes {
    /// In the order of acknowledgement.
    pub acks: Vec<Ack>,
    /// The acknowledged writes that the final primary lacks.
    pub lost: Vec<Ack>,
    /// The errors of writes that failed although their client retries by itself.
    pub failed: Vec<String>,
}

impl Writes {
    pub fn new(mut acks: Vec<Ack>, stored: &HashSet<u64>) -> Self {
        acks.sort_by_key(|ack| ack.acknowledged);
        let lost = acks.iter().filter(|ack| !stored.contains(&ack.id)).cloned().collect();
        Self { acks, lost, failed: Vec::new() }
    }

    /// The first acknowledgement of each term, oldest first.
    pub fn terms(&self) -> Vec<&Ack> {
        let mut firsts = BTreeMap::new();
        for ack in &self.acks {
            firsts.entry(&ack.term).or_insert(ack);
        }
        let mut firsts: Vec<_> = firsts.into_values().collect();
        firsts.sort_by_key(|ack| ack.acknowledged);
        firsts
    }

    /// Writes that a primary took after its successor had acknowledged one.
    ///
    /// This goes by when a write was sent, because the answer to an earlier, sound commit can be held up on its way.
    pub fn overlaps(&self) -> Vec<&Ack> {
        let terms = self.terms();
        let succeeded: BTreeMap<_, _> = terms.windows(2).map(|pair| (&pair[0].term, pair[1].acknowledged)).collect();
        self.acks.iter().filter(|ack| succeeded.get(&ack.term).is_some_and(|&since| ack.sent > since)).collect()
    }

    /// The longest time between two acknowledgements to the clients that `counts` picks by name.
    pub fn longest_gap(&self, counts: impl Fn(&str) -> bool) -> Duration {
        let times: Vec<_> = self.acks.iter().filter(|ack| counts(&ack.client)).map(|ack| ack.acknowledged).collect();
        times.windows(2).map(|pair| pair[1] - pair[0]).max().expect("at least two acknowledged writes")
    }

    #[track_caller]
    pub fn assert_one_primary_at_a_time(&self) {
        let overlaps = self.overlaps();
        let (count, first) = (overlaps.len(), overlaps.first());
        assert!(
            count == 0,
            "a deposed primary acknowledged {count} writes, first {first:?}; terms: {:#?}",
            self.terms()
        );
    }

    #[track_caller]
    pub fn assert_none_lost(&self) {
        let (count, all, first) = (self.lost.len(), self.acks.len(), self.lost.first());
        assert!(
            count == 0,
            "{count} of {all} acknowledged writes were lost, first {first:?}; terms: {:#?}",
            self.terms()
        );
    }

    /// Both guarantees of synchronous streaming.
    #[track_caller]
    pub fn assert_safe(&self) {
        self.assert_none_lost();
        self.assert_one_primary_at_a_time();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each write is (term, sent, acknowledged), in seconds; its id is its index.
    fn writes(history: &[(&str, u64, u64)], stored: &[u64]) -> Writes {
        let start = Instant::now();
        let acks = (0..).zip(history).map(|(id, &(term, sent, acknowledged))| Ack {
            id,
            client: term.into(),
            term: Term(term.into()),
            sent: start + Duration::from_secs(sent),
            acknowledged: start + Duration::from_secs(acknowledged),
        });
        Writes::new(acks.collect(), &stored.iter().copied().collect())
    }

    #[test]
    fn only_a_write_sent_after_the_successors_first_is_an_overlap() {
        for (case, history, want) in [
            ("a clean handover", vec![("b", 0, 1), ("a", 5, 6)], vec![]),
            ("a delayed answer", vec![("b", 0, 1), ("b", 2, 9), ("a", 5, 6)], vec![]),
            ("two primaries", vec![("b", 0, 1), ("a", 2, 3), ("b", 4, 5), ("a", 6, 7)], vec![2]),
            ("the first of three returns", vec![("a", 0, 1), ("b", 2, 3), ("c", 4, 5), ("a", 6, 7)], vec![3]),
        ] {
            let found: Vec<_> = writes(&history, &[]).overlaps().iter().map(|ack| ack.id).collect();
            assert_eq!(found, want, "{case}");
        }
    }

    #[test]
    fn an_acknowledged_write_that_is_not_stored_is_lost() {
        let writes = writes(&[("a", 0, 1), ("a", 2, 3), ("b", 8, 9)], &[0, 2, 77]);
        assert_eq!(writes.lost.iter().map(|ack| ack.id).collect::<Vec<_>>(), [1]);
    }

    #[test]
    fn gaps_count_only_the_chosen_clients() {
        let writes = writes(&[("a", 0, 1), ("b", 2, 3), ("a", 7, 8)], &[]);
        assert_eq!(writes.longest_gap(|_| true), Duration::from_secs(5));
        assert_eq!(writes.longest_gap(|client| client == "a"), Duration::from_secs(7));
    }
}
