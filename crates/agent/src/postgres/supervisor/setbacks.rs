//! Failed attempts: when to try again, and when to let another member lead.

use std::time::Duration;

use holdfast_protocol::Problem;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const TOLERATED: u32 = 2;
/// A stopped server cannot show that it has got better, so its failures lapse.
const REMEMBERED: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Setbacks {
    count: u32,
    last: Duration,
    pub problem: Option<Problem>,
}

impl Setbacks {
    pub fn add(&mut self, now: Duration, problem: Problem) {
        tracing::warn!("{}: {}", problem.reason, problem.message);
        *self = Self { count: self.count + 1, last: now, problem: Some(problem) };
    }

    pub fn may_retry(&self, now: Duration) -> bool {
        self.count == 0 || now >= self.last + (FIRST_PAUSE * 3u32.pow(self.count.min(8) - 1)).min(LONGEST_PAUSE)
    }

    pub fn are_too_many(&self, now: Duration) -> bool {
        self.count > TOLERATED && now < self.last + REMEMBERED
    }

    /// What failed may work now. The problem stands until it has.
    pub fn forgive(&mut self) {
        self.count = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_is_retried_at_once_and_a_crash_loop_disqualifies_for_a_while() {
        let (mut setbacks, at) = (Setbacks::default(), Duration::from_secs);
        setbacks.add(at(0), Problem::new("Crash", ""));
        assert!(setbacks.may_retry(FIRST_PAUSE) && !setbacks.are_too_many(at(0)));
        (0..50).for_each(|_| setbacks.add(at(1), Problem::new("Crash", "")));
        assert!(!setbacks.may_retry(at(15)) && setbacks.may_retry(at(16)));
        assert!(setbacks.are_too_many(at(30)) && !setbacks.are_too_many(at(31)));
    }
}
