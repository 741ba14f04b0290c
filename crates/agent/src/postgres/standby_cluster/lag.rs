//! How far a standby leader is behind its source. No I/O.

use jiff::Timestamp;

#[derive(Default)]
pub struct Lag {
    /// The end of the source's WAL as last heard, and when that was so.
    pub latest: Option<(u64, Timestamp)>,
    /// An earlier one that has yet to be replayed. Without it, a standby that never quite catches up would never advance.
    awaited: Option<(u64, Timestamp)>,
    /// All that the source had at this time has been replayed.
    pub current_at: Option<Timestamp>,
}

impl Lag {
    pub fn hear(&mut self, offset: u64, time: Timestamp) {
        self.latest = Some((offset, time));
    }

    /// Returns the bytes that are left.
    pub fn replay(&mut self, replayed: u64) -> Option<u64> {
        let marks = [self.awaited, self.latest].into_iter().flatten();
        let passed = marks.clone().filter(|(offset, _)| *offset <= replayed).map(|(_, time)| time).max();
        self.current_at = self.current_at.max(passed);
        self.awaited = marks.into_iter().find(|(offset, _)| *offset > replayed);
        self.latest.map(|(offset, _)| offset.saturating_sub(replayed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_current_only_as_of_what_it_has_replayed() {
        let mut lag = Lag::default();
        assert_eq!(lag.replay(5), None);
        let steps = [(10, 1, 10), (20, 2, 15), (30, 3, 15), (40, 4, 25), (40, 5, 40)].map(|(end, second, replayed)| {
            lag.hear(end, Timestamp::from_second(second).unwrap());
            (lag.replay(replayed).unwrap(), lag.current_at.unwrap().as_second())
        });
        assert_eq!(steps, [(0, 1), (5, 1), (15, 1), (15, 2), (0, 5)]);
    }
}
