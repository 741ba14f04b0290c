//! When to start a server again after a failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use holdfast_protocol::Problem;

const LONGEST_DELAY: Duration = Duration::from_secs(15);
const TOLERATED_FAILURES: usize = 2;
/// A stopped server cannot show that it has recovered, so a crash loop is forgotten after this long.
const CRASH_LOOP_LAPSES: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct CrashBackoff {
    delays: ExponentialBuilder,
    /// A failure that comes this long after the last attempt counts as the first.
    resets_after: Duration,
    failures: usize,
    failed_at: Duration,
    delay: Duration,
    /// The last failure. The owner clears it once the server works.
    pub problem: Option<Problem>,
}

impl Default for CrashBackoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(500), 2.0, Duration::from_secs(60))
    }
}

impl CrashBackoff {
    /// For a primary that must be back before its standbys give up on it. Only [`Self::reset`] starts it over.
    pub fn eager() -> Self {
        Self::new(Duration::from_millis(100), 3.0, Duration::MAX)
    }

    fn new(first: Duration, factor: f32, resets_after: Duration) -> Self {
        let delays = ExponentialBuilder::new().with_min_delay(first).with_factor(factor).with_max_delay(LONGEST_DELAY);
        Self {
            delays: delays.with_max_times(8),
            resets_after,
            failures: 0,
            failed_at: Duration::ZERO,
            delay: Duration::ZERO,
            problem: None,
        }
    }

    pub fn fail(&mut self, now: Duration, problem: Problem) {
        tracing::warn!("{}: {}", problem.reason, problem.message);
        if now.saturating_sub(self.failed_at + self.delay) > self.resets_after {
            self.reset();
        }
        self.delay = self.delays.build().nth(self.failures).unwrap_or(LONGEST_DELAY);
        self.failures += 1;
        self.failed_at = now;
        self.problem = Some(problem);
    }

    pub fn is_due(&self, now: Duration) -> bool {
        self.failures == 0 || now >= self.failed_at + self.delay
    }

    pub fn is_crash_looping(&self, now: Duration) -> bool {
        self.failures > TOLERATED_FAILURES && now < self.failed_at + CRASH_LOOP_LAPSES
    }

    /// What failed may work now. The problem is still reported until it has.
    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The delay in milliseconds after a failure at each of these seconds.
    fn delays(mut backoff: CrashBackoff, seconds: &[u64]) -> Vec<u64> {
        let fail = |second: &u64| {
            backoff.fail(Duration::from_secs(*second), Problem::new("Crash", ""));
            (backoff.delay.as_secs_f64() * 1000.0).round() as u64
        };
        seconds.iter().map(fail).collect()
    }

    #[test]
    fn delays_grow_to_a_limit_and_only_the_default_starts_over_by_itself() {
        let seconds = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 99];
        assert_eq!(
            delays(CrashBackoff::default(), &seconds),
            [500, 1000, 2000, 4000, 8000, 15000, 15000, 15000, 15000, 15000, 500]
        );
        assert_eq!(
            delays(CrashBackoff::eager(), &seconds),
            [100, 300, 900, 2700, 8100, 15000, 15000, 15000, 15000, 15000, 15000]
        );
    }

    #[test]
    fn a_crash_is_retried_at_once_and_a_crash_loop_disqualifies_for_a_while() {
        let mut backoff = CrashBackoff::eager();
        let at = Duration::from_secs;
        backoff.fail(at(0), Problem::new("Crash", ""));
        assert!(backoff.is_due(Duration::from_millis(100)) && !backoff.is_crash_looping(at(0)));
        (0..50).for_each(|_| backoff.fail(at(1), Problem::new("Crash", "")));
        assert!(!backoff.is_due(at(15)) && backoff.is_due(at(16)));
        assert!(backoff.is_crash_looping(at(30)) && !backoff.is_crash_looping(at(31)));
        backoff.reset();
        assert!(backoff.is_due(at(1)) && !backoff.is_crash_looping(at(1)) && backoff.problem.is_some());
    }
}
