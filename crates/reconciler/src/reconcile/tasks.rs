//! Runs [`Task`](crate::Task)s in the background, so that a server which hangs holds up no reconcile.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use holdfast_runtime::{Key, lock};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::desired::TaskResult;
use crate::inputs::TaskValue;

/// A task wakes its database when it ends, unless it panics.
const WHILE_RUNNING: Duration = Duration::from_secs(30);

/// For each database and name, one task at a time and the last one's result. Losing them costs only another run.
#[derive(Default)]
pub(crate) struct Tasks(Arc<Mutex<HashMap<Key, HashMap<&'static str, Slot>>>>);

#[derive(Default)]
struct Slot {
    /// Dropping it lets the task finish, which may be about to receive the only copy of a key.
    running: Option<JoinHandle<()>>,
    done: Option<Done>,
}

struct Done {
    inputs: String,
    value: TaskValue,
    expires: Instant,
}

impl Tasks {
    pub fn result(&self, database: &Key, name: &str, inputs: &str) -> Option<TaskValue> {
        let slots = lock(&self.0);
        let done = slots.get(database)?.get(name)?.done.as_ref()?;
        (done.inputs == inputs).then(|| done.value.clone())
    }

    /// Starts `work` unless its last result still holds, and calls `wake` when it ends. Returns when to ask again.
    pub fn ensure(
        &self,
        database: &Key,
        name: &'static str,
        inputs: String,
        work: BoxFuture<'static, TaskResult>,
        wake: impl FnOnce() + Send + 'static,
    ) -> Duration {
        let mut slots = lock(&self.0);
        let slot = slots.entry(database.clone()).or_default().entry(name).or_default();
        let done = slot.done.as_ref().filter(|done| done.inputs == inputs);
        if let Some(left) = done.and_then(|done| done.expires.checked_duration_since(Instant::now())) {
            return left;
        }
        if slot.running.as_ref().is_none_or(JoinHandle::is_finished) {
            let (slots, database) = (self.0.clone(), database.clone());
            slot.running = Some(tokio::spawn(async move {
                let TaskResult { value, holds_for } = work.await;
                if let Some(slot) = lock(&slots).get_mut(&database).and_then(|slots| slots.get_mut(name)) {
                    let done = Done { inputs, value, expires: Instant::now() + holds_for };
                    *slot = Slot { running: None, done: Some(done) };
                }
                wake();
            }));
        }
        WHILE_RUNNING
    }

    pub fn forget(&self, database: &Key) {
        lock(&self.0).remove(database);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_task_that_never_ends_holds_up_no_other_and_is_not_repeated() {
        let tasks = Tasks::default();
        let giving = |value: u8| async move { TaskResult { value: Arc::new(value), holds_for: 120 * WHILE_RUNNING } };
        let (dead, live) = (Key::new("a", "dead"), Key::new("a", "live"));
        tasks.ensure(&dead, "task", "x".into(), std::future::pending().boxed(), || {});
        tasks.ensure(&dead, "task", "y".into(), giving(1).boxed(), || {});
        let (done, woken) = tokio::sync::oneshot::channel();
        tasks.ensure(&live, "task", "x".into(), giving(2).boxed(), || done.send(()).unwrap());
        woken.await.unwrap();
        let seen = |key, inputs| tasks.result(key, "task", inputs).map(|value| *value.downcast::<u8>().unwrap());
        assert_eq!([seen(&dead, "y"), seen(&live, "x"), seen(&live, "other")], [None, Some(2), None]);
    }
}
