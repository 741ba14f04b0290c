//! Keeps an event from being published again and again.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

const QUIET_FOR: Duration = Duration::from_secs(60);
const REMEMBERED: usize = 1024;

/// The events that were published lately, oldest first.
#[derive(Default)]
pub(crate) struct Recent(VecDeque<(u64, Instant)>);

impl Recent {
    pub fn admit(&mut self, identity: u64, now: Instant) -> bool {
        while self.0.len() >= REMEMBERED || self.0.front().is_some_and(|(_, at)| now - *at >= QUIET_FOR) {
            self.0.pop_front();
        }
        let new = self.0.iter().all(|(seen, _)| *seen != identity);
        self.0.extend(new.then_some((identity, now)));
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_repeats_only_after_a_quiet_time() {
        let (mut recent, now) = (Recent::default(), Instant::now());
        let admitted = [(1, now), (2, now), (1, now + QUIET_FOR / 2), (1, now + QUIET_FOR)];
        assert_eq!(admitted.map(|(identity, at)| recent.admit(identity, at)), [true, true, false, true]);
    }
}
