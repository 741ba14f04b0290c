//! How long the members wait for a silent primary, and what follows from that.

use std::time::Duration;

/// What a member promises when it is told no other timeout. The first release's agents know no other.
pub(super) const BASE_TIMEOUT: Duration = Duration::from_secs(6);
/// The least time between the end of a primary's authority and an election. It covers clock drift and the time that a
/// server takes to stop. A candidate counts no answer that is older, or it could count a volume that was since replaced.
pub(super) const MARGIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    timeout: Duration,
    heartbeat: Duration,
}

impl Timing {
    pub const SHORTEST_TIMEOUT: Duration = MARGIN.saturating_mul(3);
    pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(60);
    const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(100);

    /// The nearest that is safe. The primary must get several heartbeats through before it has to fence itself.
    pub fn new(timeout: Duration, heartbeat: Duration) -> Self {
        let timeout = timeout.clamp(Self::SHORTEST_TIMEOUT, Self::LONGEST_TIMEOUT);
        Self { timeout, heartbeat: heartbeat.clamp(Self::SHORTEST_HEARTBEAT, timeout.min(BASE_TIMEOUT) / 6) }
    }

    /// For how long the standbys leave a silent primary in place.
    pub fn timeout(self) -> Duration {
        self.timeout
    }

    pub fn heartbeat(self) -> Duration {
        self.heartbeat
    }
}

impl Default for Timing {
    fn default() -> Self {
        Self::new(Self::SHORTEST_TIMEOUT, Duration::MAX)
    }
}

/// For how long a promise of this length lets the primary serve.
pub(super) fn fence(promise: Duration) -> Duration {
    promise * 2 / 3
}

/// As messages and the record have it.
pub(super) fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}

pub(super) fn timeout_from(millis: Option<u32>) -> Duration {
    let given = millis.map_or(BASE_TIMEOUT, |millis| Duration::from_millis(millis.into()));
    given.clamp(Timing::SHORTEST_TIMEOUT, Timing::LONGEST_TIMEOUT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_timing_leaves_the_margin_and_four_heartbeats() {
        for timeout in [0, 1000, 3000, 4500, 6000, 15_000, u64::MAX] {
            for heartbeat in [0, 300, 5000] {
                let timing = Timing::new(Duration::from_millis(timeout), Duration::from_millis(heartbeat));
                assert!(timing.timeout - fence(timing.timeout) >= MARGIN, "{timing:?}");
                assert!(fence(timing.timeout) >= 4 * timing.heartbeat, "{timing:?}");
            }
        }
    }
}
