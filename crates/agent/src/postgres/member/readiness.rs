//! Whether a standby is fit to serve reads and to count as redundancy.

use std::time::Duration;

use holdfast_plan::election::MAX_LAG;
use holdfast_protocol::{Problem, reason};

use super::inputs::Inputs;
use crate::postgres::messages::PrimaryState;

/// Longer than replay waits for a conflicting query by default.
const MAX_REPLAY_LAG: Duration = Duration::from_secs(45);
/// A standby that fell behind is ready again below this.
const RECOVERED: Duration = Duration::from_secs(10);
const PRIMARY_STATE_LAPSES: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Readiness {
    /// It stays so while a primary is being elected.
    pub is_ready: bool,
    /// Its replay is too far behind.
    pub lags: bool,
    /// For how long it has not replayed something that the primary had. Absent with no primary.
    pub replay_lag: Option<Duration>,
    /// A position of the primary's that it has yet to replay, and when it heard of that.
    awaited: Option<(u64, Duration)>,
}

impl Readiness {
    /// `primary` is the latest from a primary, and when it came.
    pub fn update(&mut self, inputs: &Inputs, primary: Option<&(PrimaryState, Duration)>) {
        let Inputs { now, pod, elector, observed, is_adaptive, .. } = *inputs;
        let (state, id) = (elector.status().state, pod.ordinal);
        let fresh = primary
            .filter(|(_, at)| observed.is_standby && now < *at + PRIMARY_STATE_LAPSES)
            .map(|(primary, _)| primary);
        // A busy server may be slow to answer its own agent.
        let replayed = observed.replayed.max(fresh.and_then(|primary| primary.replayed.get(&id).copied()).unwrap_or(0));
        self.measure(now, fresh.map(|primary| primary.offset), replayed, observed.apply_delay);

        let record = elector.record().filter(|record| observed.is_standby && !record.lagging.contains(&id));
        let is_close = primary.is_some_and(|(primary, _)| {
            let lag = primary.flushed.get(&id).map(|flushed| primary.offset.saturating_sub(*flushed));
            !primary.replaying.contains(&id) && lag.is_some_and(|lag| lag <= MAX_LAG)
        });
        let could_take_over = record.is_some_and(|record| {
            record.roster.volumes.get(&id) == Some(&state.volume) && !(is_adaptive && record.is_alone())
        });
        let has_caught_up = could_take_over && state.streaming && is_close && observed.has_slots;
        self.is_ready = record.is_some() && !self.lags && (self.is_ready || has_caught_up);
    }

    fn measure(&mut self, now: Duration, primary: Option<u64>, replayed: u64, allowed: Duration) {
        self.awaited = primary.and_then(|primary| {
            [self.awaited, Some((primary, now))].into_iter().flatten().find(|(position, _)| replayed < *position)
        });
        let lag = primary.map(|_| self.awaited.map_or(Duration::ZERO, |(_, since)| now - since));
        // Each wait is measured from its start, so a standby that is far behind passes through short ones.
        let has_recovered = lag.is_some() && self.awaited.is_none_or(|(_, since)| since == now);
        let last = std::mem::replace(&mut self.replay_lag, lag).unwrap_or_default();
        self.lags =
            lag > Some(MAX_REPLAY_LAG + allowed) || (self.lags && !(has_recovered && last < RECOVERED + allowed));
    }

    pub fn problem(&self) -> Option<Problem> {
        let message = format!(
            "its replay has fallen over {} s behind the primary, so it serves no reads; look for a long query on it, or \
             a slow disk",
            MAX_REPLAY_LAG.as_secs()
        );
        self.lags.then(|| Problem::new(reason::REPLAY_LAGGING, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The primary writes 10 bytes a second. Says after each phase whether the standby lags.
    fn lags_after(allowed: u64, phases: &[(u64, u64)]) -> Vec<bool> {
        let (mut readiness, mut now, mut replayed) = (Readiness::default(), 0, 0);
        let phase = |&(seconds, pace): &(u64, u64)| {
            for _ in 0..seconds {
                (now, replayed) = (now + 1, (replayed + pace).min(now * 10));
                readiness.measure(Duration::from_secs(now), Some(now * 10), replayed, Duration::from_secs(allowed));
            }
            readiness.lags
        };
        phases.iter().map(phase).collect()
    }

    #[test]
    fn a_standby_lags_from_when_replay_is_long_behind_until_it_is_close_again() {
        assert_eq!(
            lags_after(0, &[(100, 10), (40, 0), (10, 0), (200, 10), (10, 200)]),
            [false, false, true, true, false]
        );
    }

    #[test]
    fn a_delay_that_the_user_set_is_no_lag() {
        assert_eq!(lags_after(3600, &[(3600, 0), (9000, 10)]), [false, false]);
    }
}
