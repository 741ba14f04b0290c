//! Talks with Ops Manager happen beside the reconciles, so a slow or dead one holds up nothing but its own answer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use holdfast_runtime::{Key, lock};
use tokio::task::JoinHandle;
use tokio::time::Instant;

/// For each resource, one talk at a time, and the last one's result. Losing them costs only another talk.
pub struct Errands<T>(Arc<Mutex<HashMap<Key, Errand<T>>>>);

struct Errand<T> {
    /// Dropping it lets the talk finish, which may be about to receive the only copy of a key.
    task: Option<JoinHandle<()>>,
    done: Option<Done<T>>,
}

struct Done<T> {
    inputs: String,
    result: T,
    due: Instant,
}

impl<T> Default for Errands<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone + Send + 'static> Errands<T> {
    /// The last result for these `inputs`, and when to ask again. It starts `work` unless that result is fresh.
    /// `work` says how long its result holds, and `wake` is called when it ends.
    pub fn poll(
        &self,
        key: &Key,
        inputs: String,
        work: impl Future<Output = (T, Duration)> + Send + 'static,
        wake: impl FnOnce() + Send + 'static,
    ) -> (Option<T>, Duration) {
        let mut errands = lock(&self.0);
        let errand = errands.entry(key.clone()).or_insert(Errand { task: None, done: None });
        let done = errand.done.as_ref().filter(|done| done.inputs == inputs);
        let result = done.map(|done| done.result.clone());
        if let Some(left) = done.and_then(|done| done.due.checked_duration_since(Instant::now())) {
            return (result, left);
        }
        if errand.task.as_ref().is_none_or(JoinHandle::is_finished) {
            let (errands, key) = (self.0.clone(), key.clone());
            errand.task = Some(tokio::spawn(async move {
                let (result, lasts) = work.await;
                if let Some(errand) = lock(&errands).get_mut(&key) {
                    *errand = Errand { task: None, done: Some(Done { inputs, result, due: Instant::now() + lasts }) };
                }
                wake();
            }));
        }
        (result, super::POLL)
    }

    pub fn forget(&self, key: &Key) {
        lock(&self.0).remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_talk_that_never_ends_holds_up_no_other_and_is_not_repeated() {
        let (errands, long) = (Errands::<u8>::default(), Duration::from_secs(3600));
        let (dead, live) = (Key::new("a", "dead"), Key::new("a", "live"));
        errands.poll(&dead, "x".into(), std::future::pending(), || {});
        errands.poll(&dead, "y".into(), async move { (1, long) }, || {});
        let (done, woken) = tokio::sync::oneshot::channel();
        errands.poll(&live, "x".into(), async move { (2, long) }, || done.send(()).unwrap());
        woken.await.unwrap();
        let seen = |key, inputs: &str| errands.poll(key, inputs.into(), std::future::pending(), || {}).0;
        assert_eq!([seen(&dead, "y"), seen(&live, "x"), seen(&live, "other")], [None, Some(2), None]);
    }
}
