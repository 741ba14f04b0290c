use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Time since boot. Unlike `Instant`, it goes on while the machine is suspended, and processes can share it.
pub fn now() -> Duration {
    let time = clock_gettime(ClockId::Boottime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn since(moment: Duration) -> Duration {
    now().saturating_sub(moment)
}

/// For how long `holds` has been true.
pub fn lasted(since: &mut Option<Duration>, holds: bool, now: Duration) -> Option<Duration> {
    *since = holds.then(|| since.unwrap_or(now));
    since.map(|since| now - since)
}
