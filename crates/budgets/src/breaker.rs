//! A circuit breaker: pauses writes while the API server is overloaded.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use holdfast_runtime::Error;
use tokio::time::Instant;

/// It opens when, among this many calls in a row, that many different objects have failed.
const CALLS: usize = 8;
const OBJECTS: usize = 5;
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(2))
    .with_max_delay(Duration::from_secs(30))
    .without_max_times();

#[derive(Default)]
pub(crate) struct Breaker {
    /// The latest calls, each with its object if it failed.
    recent: VecDeque<Option<u64>>,
    /// While open: the end of the pause, after which calls are tried again, and the pauses to come.
    pause: Option<(Instant, ExponentialBackoff)>,
}

/// Whether an error speaks of the API server's health, and not of the request or of a webhook.
pub(crate) fn is_overload(error: &Error) -> bool {
    match error {
        Error::Api(status) => (status.code == 429 || status.code >= 500) && !status.message.contains("webhook"),
        other => matches!(other, Error::Deadline | Error::Client(_)),
    }
}

impl Breaker {
    pub fn is_open(&self) -> bool {
        self.pause.is_some()
    }

    /// How much longer calls must wait.
    pub fn wait(&self, now: Instant) -> Option<Duration> {
        self.pause.as_ref().map(|(end, _)| end.saturating_duration_since(now)).filter(|wait| !wait.is_zero())
    }

    pub fn record(&mut self, object: u64, overloaded: bool, now: Instant) {
        // Calls that were under way when it opened say nothing new.
        if self.wait(now).is_some() {
            return;
        }
        self.recent.push_front(overloaded.then_some(object));
        self.recent.truncate(CALLS);
        if !overloaded {
            self.pause = None;
        } else if self.recent.iter().flatten().collect::<HashSet<_>>().len() >= OBJECTS {
            let (end, pauses) = self.pause.get_or_insert_with(|| (now, PAUSES.build()));
            *end = now + pauses.next().expect("the back-off never ends");
            self.recent.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_backs_off_and_closes() {
        let (mut breaker, mut now) = (Breaker::default(), Instant::now());
        let mut pauses = Vec::new();
        for _ in 0..6 {
            (0..20).for_each(|object| breaker.record(object, true, now));
            pauses.push(breaker.wait(now).unwrap().as_secs());
            now += breaker.wait(now).unwrap();
        }
        assert_eq!((pauses, breaker.is_open(), breaker.wait(now)), (vec![2, 4, 8, 16, 30, 30], true, None));
        breaker.record(0, false, now);
        assert!(!breaker.is_open());
    }

    #[test]
    fn a_few_bad_objects_never_open_it() {
        let (mut breaker, now) = (Breaker::default(), Instant::now());
        (0..100).for_each(|call| breaker.record(call % 4, true, now));
        assert!(!breaker.is_open());
    }

    #[test]
    fn a_refusal_is_not_an_overload() {
        let overload =
            |code, message| is_overload(&Error::Api(kube::core::Status::failure(message, "").with_code(code).boxed()));
        assert!(overload(500, "etcdserver: request timed out") && overload(429, "") && is_overload(&Error::Deadline));
        assert!(
            ![403, 404, 409, 422].iter().any(|&code| overload(code, "")) && !overload(500, "failed calling webhook")
        );
    }
}
