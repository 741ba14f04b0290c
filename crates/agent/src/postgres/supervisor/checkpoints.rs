//! Checkpoints that run beside the primary's other tasks.

use std::time::Duration;

use tokio::task::JoinHandle;

use crate::clock;
use crate::postgres::sql::Session;

#[derive(Default)]
pub struct Checkpoints {
    /// Ends with when it began, if it worked.
    running: Option<JoinHandle<Option<Duration>>>,
    /// When the last one that worked began.
    latest: Option<Duration>,
}

impl Checkpoints {
    /// Whether a whole checkpoint has run since `moment`. Starts one if not.
    pub async fn since(&mut self, moment: Duration, username: &str) -> bool {
        if let Some(task) = self.running.take_if(|task| task.is_finished()) {
            self.latest = task.await.ok().flatten().or(self.latest);
        }
        let is_done = self.latest >= Some(moment);
        if !is_done && self.running.is_none() {
            self.running = Some(tokio::spawn(run(username.to_owned())));
        }
        is_done
    }
}

async fn run(username: String) -> Option<Duration> {
    let began = clock::now();
    let outcome = async { Session::open(&username).await?.execute("CHECKPOINT").await }.await;
    outcome.inspect_err(|error| tracing::warn!("a checkpoint failed: {error:#}")).ok().map(|()| began)
}
