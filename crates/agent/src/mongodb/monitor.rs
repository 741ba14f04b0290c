//! Runs MongoDB's own agent in its image, only while the operator allows it. The container outlives whatever that agent
//! does, so that Ops Manager's troubles never make a member unready.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_protocol::mongodb::{MONITOR, MONITOR_CONFIG, MONITOR_HOST_VARIABLE, PROJECT_DIR};
use holdfast_protocol::{Problem, reason};
use tokio::process::Command;

use crate::agent::Engine;
use crate::backoff::CrashBackoff;
use crate::child::Child;
use crate::clock;
use crate::shutdown::Shutdown;

pub const AGENT: Engine = Engine { name: MONITOR, fenced: None, hidden_variables: &[], run: || Box::pin(run()) };
const PROGRAM: &str = "/agent/mongodb-agent";
const POLL: Duration = Duration::from_secs(1);
const TO_STOP: Duration = Duration::from_secs(5);

async fn run() -> Result<()> {
    let mut shutdown = Shutdown::listen()?;
    let host = std::env::var(MONITOR_HOST_VARIABLE).context(MONITOR_HOST_VARIABLE)?;
    let file = Path::new(PROJECT_DIR).join(MONITOR_CONFIG);
    let (mut running, mut backoff) = (None::<(Vec<u8>, Child)>, CrashBackoff::default());
    while shutdown.or_complete(tokio::time::sleep(POLL)).await.is_some() {
        let allowed = std::fs::read(&file).ok();
        if let Some((_, mut child)) = running.take_if(|(started_with, _)| Some(&*started_with) != allowed.as_ref()) {
            child.stop(TO_STOP).await;
        }
        let failure = match (&mut running, allowed) {
            (Some((_, child)), _) => child.failure().await.map(|exit| exit.to_string()),
            (None, Some(config)) if backoff.is_due(clock::now()) => {
                let mut command = Command::new(PROGRAM);
                command.arg("-f").arg(&file).args(["-noDaemonize", &format!("-overrideLocalHost={host}")]);
                let started = Child::start(command, |_| None, &[]);
                started.map(|child| running = Some((config, child))).err().map(|error| format!("{error:#}"))
            }
            _ => None,
        };
        if let Some(failure) = failure {
            running = None;
            backoff.fail(clock::now(), Problem::new(reason::SERVER_FAILED, failure));
        }
    }
    if let Some((_, mut child)) = running {
        child.stop(TO_STOP).await;
    }
    Ok(())
}
