//! One run of the server, from its start to its end.

use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::time::error::Elapsed;

use super::leadership::Leadership;
use crate::postgres::control::Limits;
use crate::postgres::server::{Phase, Server};
use crate::postgres::settings::Managed;
use crate::postgres::sql::{Probe, Session};
use crate::{clock, processes};

/// A server that has run for this long is not in a crash loop.
const STABLE: Duration = Duration::from_secs(20);

pub struct Running {
    pub server: Server,
    /// Present once the server has been told to accept writes.
    pub leadership: Option<Leadership>,
    pub session: Option<Session>,
    /// Since when its queries have timed out.
    pub silent_since: Option<Duration>,
    /// The limits that a standby runs with.
    pub limits: Limits,
    pub managed: Managed,
    /// Of the files as they were last written.
    pub stamp: String,
    /// Since when it has been past its recovery from a crash.
    up_since: Option<Duration>,
}

pub fn session(running: &Option<Running>) -> Result<&Session> {
    running.as_ref().and_then(|running| running.session.as_ref()).context("the agent has no session")
}

impl Running {
    pub fn new(
        server: Server,
        leadership: Option<Leadership>,
        limits: Limits,
        managed: Managed,
        stamp: String,
    ) -> Self {
        Self { server, leadership, session: None, silent_since: None, limits, managed, stamp, up_since: None }
    }

    pub fn is_stable(&mut self) -> bool {
        self.server.phase() != Phase::Starting && clock::since(*self.up_since.get_or_insert_with(clock::now)) > STABLE
    }

    /// Returns once the server has no WAL receiver.
    pub async fn stop_receivers(&self) {
        loop {
            let receivers = self.server.receivers();
            if receivers.is_empty() {
                return;
            }
            receivers.into_iter().for_each(|pid| processes::send(pid, Signal::TERM));
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub async fn probe(&mut self, username: &str) -> Result<Probe> {
        let asked = clock::now();
        let outcome = async {
            // A slow session is kept, as a busy server may have no room for another.
            let session = match self.session.take().filter(Session::is_open) {
                Some(session) => session,
                None => Session::open(username).await?,
            };
            self.session.insert(session).probe().await
        }
        .await;
        let timed_out = outcome.as_ref().is_err_and(|error| error.is::<Elapsed>());
        self.silent_since = timed_out.then(|| self.silent_since.unwrap_or(asked));
        outcome.context("the server does not answer the agent")
    }
}
