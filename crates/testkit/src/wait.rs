use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout};

const PAUSE: Duration = Duration::from_millis(250);
const ATTEMPT: Duration = Duration::from_secs(30);

/// Generous, since tests share two cores. `LAB_PATIENCE` (seconds) shortens it while debugging.
fn patience() -> Duration {
    let seconds = std::env::var("LAB_PATIENCE").map(|text| text.parse().expect("LAB_PATIENCE is a number of seconds"));
    Duration::from_secs(seconds.unwrap_or(240))
}

async fn attempt<T>(check: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(ATTEMPT, check).await.unwrap_or_else(|_| Err(anyhow!("no answer within {ATTEMPT:?}")))
}

/// Repeats `check` until it succeeds. Panics with its last error if it never does.
pub async fn wait_for<T>(what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> T {
    let start = Instant::now();
    loop {
        match attempt(check()).await {
            Ok(value) => {
                println!("{} {what} (after {:.1?})", jiff::Timestamp::now().strftime("%T%.3f"), start.elapsed());
                return value;
            }
            Err(error) if start.elapsed() > patience() => panic!("timed out waiting for {what}: {error:#}"),
            Err(_) => sleep(PAUSE).await,
        }
    }
}

/// Repeats `check` for a while, and panics the first time that it fails.
pub async fn holds_for(duration: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<()>) {
    let start = Instant::now();
    loop {
        if let Err(error) = attempt(check()).await {
            panic!("after {:.1?} it no longer held that {what}: {error:#}", start.elapsed());
        }
        if start.elapsed() > duration {
            return;
        }
        sleep(PAUSE * 2).await;
    }
}
