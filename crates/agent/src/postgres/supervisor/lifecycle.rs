//! Starting, configuring, watching and stopping the server, in either role.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_plan::election::Duty;
use holdfast_protocol::{Problem, reason};
use rustix::process::Signal;
use tokio::time::error::Elapsed;

use super::leadership::Leadership;
use super::{Progress, STABLE, Supervisor, unlogged};
use crate::postgres::configuration;
use crate::postgres::control::{self, Control, Limits};
use crate::postgres::messages::DesiredState;
use crate::postgres::server::{Phase, Server};
use crate::postgres::settings::{Managed, Upstream};
use crate::postgres::slots::{self, PrimarySlots};
use crate::postgres::sql::{Probe, Session};
use crate::postgres::{SERVER, data, paths};
use crate::{clock, processes};

/// Past this, crash recovery is likely the quicker way back.
const CLEAN_STOP: Duration = Duration::from_secs(20);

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

impl Supervisor {
    /// `needed` are the limits of the primary whose WAL the standby will replay.
    pub(super) async fn start_standby(&mut self, control: Control, needed: Limits, mut managed: Managed) -> Result<()> {
        unlogged::reveal()?;
        if managed.leads && control.is_shut_down && !Path::new(paths::STANDBY_SIGNAL).exists() {
            unlogged::hide()?;
        }
        data::mark_standby(managed.upstream.is_none())?;
        self.write_files(&managed)?;
        self.drop_managed_overrides()?;
        let configured = configuration::configured_limits().await?;
        let limits = control::highest(configured, control::highest(control.limits, needed));
        managed.raised = std::array::from_fn(|at| if limits[at] > configured[at] { limits[at] } else { 0 });
        self.start(managed, None, limits).await
    }

    pub(super) async fn start(
        &mut self,
        managed: Managed,
        leadership: Option<Leadership>,
        limits: Limits,
    ) -> Result<()> {
        data::abandon_scratch()?;
        if leadership.is_some() {
            unlogged::reveal()?;
        }
        self.drop_managed_overrides()?;
        let stamp = self.write_files(&managed)?;
        self.fence.set_writable(leadership.is_some());
        let server = Server::start_with(SERVER, &managed.raised_settings()).await?;
        self.has_run = true;
        self.running = Some(Running {
            server,
            leadership,
            session: None,
            silent_since: None,
            limits,
            managed,
            stamp,
            up_since: None,
        });
        Ok(())
    }

    pub(super) fn may_start(&self) -> bool {
        self.accepted.is_some() && self.backoff.is_due(clock::now())
    }

    pub(super) async fn stop(&mut self, cleanly: bool) {
        self.stop_within(if cleanly { CLEAN_STOP } else { Duration::ZERO }).await;
    }

    pub(super) async fn stop_within(&mut self, time_limit: Duration) {
        self.forget_server();
        let senders = match self.session() {
            Ok(session) if !time_limit.is_zero() => slots::logical_senders(session).await,
            _ => Vec::new(),
        };
        if let Some(running) = &mut self.running {
            running.session = None;
            if !senders.is_empty() {
                running.server.dismiss(&senders);
            }
            running.server.stop(time_limit).await;
            (self.running, self.data_is_stale) = (None, true);
        }
        self.fence.set_writable(false);
    }

    pub(super) async fn notice_exit(&mut self, desired: &DesiredState) {
        let Some(running) = &mut self.running else { return };
        if running.server.phase() != Phase::Starting
            && clock::since(*running.up_since.get_or_insert_with(clock::now)) > STABLE
        {
            self.backoff.reset();
        }
        let was_fenced = running.leadership.is_some() && !matches!(desired.duty, Duty::Lead { .. });
        let Some(cause) = running.server.failure().await else { return };
        if !was_fenced {
            self.backoff.fail(clock::now(), Problem::new(reason::SERVER_FAILED, cause));
            self.rejoining.server_failed();
            self.copies.server_failed();
        }
        self.under_way = None;
        self.stop(false).await;
    }

    pub(super) fn forget_copies(&mut self) {
        self.copies.interrupt(&mut self.observed);
        self.slot_warnings.clear();
    }

    fn forget_server(&mut self) {
        self.forget_copies();
        self.slots = PrimarySlots::default();
        let observed = &mut self.observed;
        (observed.replayed, observed.slots) = (0, Vec::new());
        (observed.local.leading, observed.local.streaming, observed.primary_state) = (None, None, None);
        (observed.is_standby, observed.checkpointed) = (false, false);
        observed.pending_restart.clear();
        self.publish();
    }

    /// Reloads the server if any of its files has to change.
    pub(super) fn configure(&mut self, desired: &DesiredState, upstream: Option<Upstream>) -> Result<()> {
        let Some(running) = &self.running else { return Ok(()) };
        let managed = Managed { raised: running.managed.raised, ..self.managed(desired, upstream) };
        let stamp = self.write_files(&managed)?;
        let had_overrides = self.drop_managed_overrides().unwrap_or(false);
        if let Some(running) = &mut self.running
            && ((running.stamp == stamp && !had_overrides) || running.server.reload())
        {
            running.leadership.iter_mut().for_each(|leadership| leadership.note_rule(&managed.rule));
            (running.managed, running.stamp) = (managed, stamp);
        }
        Ok(())
    }

    pub(super) fn managed(&self, desired: &DesiredState, upstream: Option<Upstream>) -> Managed {
        let leads = matches!(desired.duty, Duty::Lead { .. });
        Managed {
            data: paths::DATA,
            leads,
            rule: desired.rule.clone(),
            upstream,
            hold_behind: self.slots.hold_behind.clone(),
            has_copies: !leads && !self.known_slots.names.is_empty(),
            ..Managed::default()
        }
    }

    pub(super) fn session(&self) -> Result<&Session> {
        session(&self.running)
    }

    fn drop_managed_overrides(&mut self) -> Result<bool> {
        let Some(accepted) = &self.accepted else { return Ok(false) };
        let (dropped, left) = accepted.drop_managed_overrides(&self.mounted.bundle)?;
        self.overrides = left;
        Ok(dropped)
    }

    /// Returns once nothing more can reach the local WAL.
    pub(super) async fn detach(&mut self, desired: &DesiredState) -> Result<()> {
        configuration::forbid_replication()?;
        self.configure(desired, None)?;
        let Some(running) = &self.running else { return Ok(()) };
        loop {
            let receivers = running.server.receivers();
            if receivers.is_empty() {
                return Ok(());
            }
            receivers.into_iter().for_each(|pid| processes::send(pid, Signal::TERM));
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub(super) async fn watch_standby(&mut self) -> Result<Progress> {
        let Some(running) = &self.running else { return Ok(Progress::Done) };
        self.observed.is_standby = running.server.phase() == Phase::Ready;
        if !self.observed.is_standby {
            return Ok(Progress::UnderWay);
        }
        let (probe, has_files) = self.probe().await?;
        (self.observed.replayed, self.observed.apply_delay) = (probe.replayed, probe.apply_delay);
        if probe.is_paused {
            tracing::warn!("resuming replay, without which this standby would serve stale reads");
            self.session()?.rows("SELECT pg_wal_replay_resume()").await?;
        }
        Ok(if has_files { Progress::Done } else { Progress::UnderWay })
    }

    /// Also says whether the server has loaded its files as they are now.
    pub(super) async fn probe(&mut self) -> Result<(Probe, bool)> {
        let running = self.running.as_mut().context("the server is not running")?;
        let asked = clock::now();
        let outcome = async {
            // A slow session is kept, as a busy server may have no room for another.
            let session = match running.session.take().filter(Session::is_open) {
                Some(session) => session,
                None => Session::open(&self.mounted.bundle.username).await?,
            };
            running.session.insert(session).probe().await
        }
        .await;
        let timed_out = outcome.as_ref().is_err_and(|error| error.is::<Elapsed>());
        running.silent_since = timed_out.then(|| running.silent_since.unwrap_or(asked));
        let probe = outcome.context("the server does not answer the agent")?;
        let has_files = probe.stamp == running.stamp;
        if has_files {
            self.note_loaded(probe.pending_restart.clone());
        }
        Ok((probe, has_files))
    }

    fn note_loaded(&mut self, pending_restart: Vec<String>) {
        self.backoff.problem = None;
        self.observed.pending_restart = pending_restart;
        self.observed.config = self.accepted.as_ref().map(|it| it.revision.clone()).unwrap_or_default();
    }
}
