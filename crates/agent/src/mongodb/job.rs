//! Slow work that the member's loop starts, and checks in a later step.

use std::time::Duration;

use futures::FutureExt;
use tokio::task::JoinHandle;

use super::session::Failure;
use crate::clock;

const RECHECK: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(400);

/// Cancelled when dropped.
pub struct Job<T>(JoinHandle<T>);

impl<T: Send + 'static> Job<T> {
    pub fn start(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }

    /// Gives the job back if it has not ended.
    pub fn outcome(mut self) -> Result<T, Self> {
        let ended = self.0.is_finished().then(|| tokio::task::unconstrained(&mut self.0).now_or_never()?.ok());
        ended.flatten().ok_or(self)
    }

    /// Empties the slot if its job has ended.
    pub fn collect(slot: &mut Option<Self>) -> Option<T> {
        slot.take_if(|job| job.0.is_finished())?.outcome().ok()
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A job that is done for each new `K`, soon again after a passing failure, and otherwise now and then.
pub struct RecurringJob<K> {
    job: Option<Job<Result<Vec<String>, Failure>>>,
    key: Option<K>,
    is_done: bool,
    due: Duration,
    /// What the server refused in the last whole run.
    pub refusals: Vec<String>,
    /// Why the last run did not get to its end.
    pub last_failure: Option<Failure>,
}

impl<K> Default for RecurringJob<K> {
    fn default() -> Self {
        Self { job: None, key: None, is_done: false, due: Duration::ZERO, refusals: Vec::new(), last_failure: None }
    }
}

impl<K: PartialEq> RecurringJob<K> {
    pub fn ensure<F>(&mut self, key: K, work: impl FnOnce() -> F)
    where
        F: Future<Output = Result<Vec<String>, Failure>> + Send + 'static,
    {
        self.collect();
        let is_new = self.key.as_ref() != Some(&key);
        if self.job.is_none() && (is_new || clock::now() >= self.due) {
            self.is_done &= !is_new;
            (self.key, self.job) = (Some(key), Some(Job::start(work())));
        }
    }

    pub fn collect(&mut self) {
        let Some(outcome) = Job::collect(&mut self.job) else { return };
        self.due = clock::now() + RECHECK;
        match outcome {
            Ok(refusals) => (self.refusals, self.is_done, self.last_failure) = (refusals, true, None),
            Err(Failure::Refused { message, .. }) => {
                (self.refusals, self.is_done, self.last_failure) = (vec![message], true, None)
            }
            Err(failure) => {
                if self.last_failure.as_ref() != Some(&failure) {
                    tracing::info!("trying again after: {failure}");
                }
                (self.last_failure, self.due) = (Some(failure), clock::now() + RETRY);
            }
        }
    }

    pub fn is_running(&self) -> bool {
        self.job.is_some()
    }

    pub fn has_done(&self, key: &K) -> bool {
        self.is_done && self.key.as_ref() == Some(key)
    }
}
