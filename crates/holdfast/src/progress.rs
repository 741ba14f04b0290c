//! Printing the progress of something that runs in the cluster.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::output::say;

const POLL: Duration = Duration::from_millis(500);

pub enum Progress {
    Running(String),
    Done(String),
}

/// Prints each new line of progress until the last. The work goes on after a timeout, and `hint` says where to see it.
pub async fn follow(
    timeout: Option<Duration>,
    hint: &str,
    mut poll: impl AsyncFnMut() -> holdfast_runtime::Result<Result<Progress>>,
) -> Result<()> {
    let watch = async {
        let mut shown = String::new();
        loop {
            tokio::time::sleep(POLL).await;
            let progress = match poll().await {
                Err(error) if !error.is_lasting() && !error.is_not_found() => continue,
                polled => polled.context("cannot follow it")??,
            };
            match progress {
                Progress::Running(line) if line == shown => {}
                Progress::Running(line) => {
                    say(&line);
                    shown = line;
                }
                Progress::Done(line) => {
                    say(line);
                    return anyhow::Ok(());
                }
            }
        }
    };
    let unfinished = |what: &str| Err(anyhow!("{what}; it goes on: see `{hint}`"));
    tokio::select! {
        outcome = watch => outcome,
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => unfinished("not done in time"),
        _ = tokio::signal::ctrl_c() => unfinished("interrupted"),
    }
}
