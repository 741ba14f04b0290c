//! The local server and its data: starting, configuring, watching and stopping it, in either role.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_plan::election::{Duty, Mode};
use holdfast_protocol::{Problem, VolumeState, reason};
use tokio::sync::watch;

use super::leadership::Leadership;
use super::running::{Running, session};
use super::unlogged;
use crate::backoff::CrashBackoff;
use crate::pod::Pod;
use crate::postgres::configuration::{self, Accepted};
use crate::postgres::control::{self, Control, Limits};
use crate::postgres::data::{self, Data};
use crate::postgres::messages::{DesiredState, ObservedState};
use crate::postgres::server::{FOR_STANDBYS, Phase, Server};
use crate::postgres::settings::overrides::Overrides;
use crate::postgres::settings::{Environment, Managed, Upstream};
use crate::postgres::slots::{self, KnownSlots, PrimarySlots, RecentWarnings, StandbySlots};
use crate::postgres::sql::{Probe, Session};
use crate::postgres::{Mounted, Mounts, SERVER, paths, upgrade};
use crate::watchdog::Fence;
use crate::{clock, volume};

/// Past this, crash recovery is likely the quicker way back.
const CLEAN_STOP: Duration = Duration::from_secs(20);
/// A server or a disk that has not answered for this long is as good as dead.
const HUNG: Duration = Duration::from_secs(30);

pub enum Progress {
    Done,
    UnderWay,
}

pub struct Instance {
    pub pod: Pod,
    pub fence: Fence,
    pub mounts: Mounts,
    pub mounted: Arc<Mounted>,
    pub observed: ObservedState,
    publisher: watch::Sender<ObservedState>,
    disk_answered: watch::Receiver<Duration>,
    accepted: Option<Accepted>,
    /// The revision that the server refused, when, and why.
    refused: Option<(String, Duration, Problem)>,
    pub data: Data,
    /// The data has changed since it was inspected.
    pub data_is_stale: bool,
    /// The identity of the data that a standby leader is replacing from its source. It leads on meanwhile.
    pub replacing: Option<u64>,
    pub running: Option<Running>,
    /// What `ALTER SYSTEM` has set on this member.
    pub overrides: Overrides,
    pub known_slots: KnownSlots,
    pub slots: PrimarySlots,
    pub copies: StandbySlots,
    pub slot_warnings: Vec<Problem>,
    pub recent_warnings: RecentWarnings,
    /// This agent has run a server on the data, so it knows where the data comes from.
    pub has_run: bool,
    /// Why a standby does not stream.
    pub replication_problem: Option<Problem>,
    /// How a standby's settings differ from the primary's.
    pub settings_warning: Option<Problem>,
    pub backoff: CrashBackoff,
    /// What went wrong in the last step, if that did not count towards the back-off.
    pub step_error: Option<Problem>,
    /// Since when the server has been on its way to another state.
    pub under_way: Option<Duration>,
}

impl Instance {
    pub fn new(pod: Pod, fence: Fence, mounts: Mounts) -> (Self, watch::Receiver<ObservedState>) {
        let (publisher, observed) = watch::channel(ObservedState::default());
        let mounted = mounts.borrow().clone();
        let mut instance = Self {
            pod,
            fence,
            mounts,
            mounted,
            observed: ObservedState::default(),
            publisher,
            disk_answered: volume::probe(paths::PROBE.into()),
            accepted: None,
            refused: None,
            data: Data::Absent,
            data_is_stale: true,
            replacing: None,
            running: None,
            overrides: Overrides::new(),
            known_slots: KnownSlots::open(),
            slots: PrimarySlots::default(),
            copies: StandbySlots::default(),
            slot_warnings: Vec::new(),
            recent_warnings: RecentWarnings::default(),
            has_run: false,
            replication_problem: None,
            settings_warning: None,
            backoff: CrashBackoff::eager(),
            step_error: None,
            under_way: None,
        };
        instance.observed.local.staged = upgrade::staged();
        (instance, observed)
    }

    /// `on_failure` is called if the server has ended by itself.
    pub async fn observe(&mut self, desired: &DesiredState, on_failure: impl FnOnce()) {
        self.mounted = self.mounts.borrow_and_update().clone();
        let was_full = self.observed.usage.state == VolumeState::Full;
        self.observed.usage.measure(paths::VOLUME);
        if was_full && self.observed.usage.state != VolumeState::Full {
            self.backoff.reset();
        }
        self.notice_exit(desired, on_failure).await;
        if self.data_is_stale || matches!(self.data, Data::Unreadable(_)) {
            self.data = Data::inspect().await;
            self.data_is_stale = false;
            self.observed.local.is_copy = Path::new(paths::STANDBY_SIGNAL).exists();
            self.observed.imported = Path::new(paths::DATA).join(paths::IMPORTED_FILE).exists();
        }
        self.consider_revision().await;
        if self.running.as_ref().is_none_or(|running| running.leadership.is_none()) {
            self.observed.bundle.clone_from(&self.mounted.bundle.digest);
        }
    }

    async fn consider_revision(&mut self) {
        let Mounted { revision, config, .. } = &*self.mounted;
        if self.accepted.as_ref().is_some_and(|accepted| accepted.revision == *revision) {
            self.refused = None;
        } else if self.refused.as_ref().is_none_or(|(refused, at, _)| refused != revision || clock::since(*at) > HUNG) {
            match Accepted::validate(&self.pod, revision, config, self.environment()).await {
                Ok(accepted) => {
                    (self.accepted, self.refused) = (Some(accepted), None);
                    self.backoff.reset();
                }
                Err(error) => {
                    tracing::warn!("configuration {revision} is refused: {error:#}");
                    let problem = Problem::new(reason::CONFIG_REFUSED, format!("{error:#}"));
                    self.refused = Some((revision.clone(), clock::now(), problem));
                }
            }
        }
    }

    /// Keeps what was built in the scratch directory, or notes why it could not be built.
    pub fn finish_scratch(&mut self, outcome: Result<()>, failure: &str) -> Result<Progress> {
        match outcome {
            Ok(()) => {
                self.data_is_stale = true;
                data::adopt(paths::SCRATCH)?;
                self.backoff = CrashBackoff::eager();
            }
            Err(error) => self.backoff.fail(clock::now(), Problem::new(failure, format!("{error:#}"))),
        }
        self.under_way = None;
        Ok(Progress::UnderWay)
    }

    pub fn write_files(&self, managed: &Managed) -> Result<String> {
        let accepted = self.accepted.as_ref().context("there is no usable configuration")?;
        accepted.write(&self.pod, &self.mounted.bundle, managed, self.environment())
    }

    pub fn environment(&self) -> Environment {
        // A claim can be smaller than the file system that it is on.
        let claimed = Some(self.mounted.bundle.volume_bytes).filter(|bytes| *bytes > 0);
        Environment {
            volume_bytes: claimed.unwrap_or(u64::MAX).min(self.observed.usage.size()),
            segment_bytes: if let Data::Whole { control, .. } = self.data { control.segment_bytes } else { 0 },
            major: self.data.major(),
            has_certificate: self.mounted.bundle.tls.is_some(),
            has_initdb_settings: Path::new(paths::DATA).join(paths::INITDB_SETTINGS_FILE).exists(),
        }
    }

    pub fn begin(&mut self, reason: &str, message: &str) {
        let activity = Some(Problem::new(reason, message));
        if self.observed.activity != activity && self.backoff.problem.is_none() {
            tracing::info!("{reason}: {message}");
            (self.observed.activity, self.under_way) = (activity, None);
        }
        self.publish();
    }

    pub fn publish(&mut self) {
        let now = clock::now();
        let hangs = now > *self.disk_answered.borrow() + HUNG
            || self.running.as_ref().is_some_and(|running| running.silent_since.is_some_and(|at| now > at + HUNG));
        let unreadable = match &self.data {
            Data::Unreadable(cause) => Some(Problem::new(reason::SERVER_FAILED, cause)),
            _ => None,
        };
        let refusal = self.refused.as_ref().map(|(_, _, problem)| problem);
        let problems = [refusal, unreadable.as_ref(), self.replication_problem.as_ref(), self.backoff.problem.as_ref()];
        let warnings = self.recent_warnings.current().chain(&self.slot_warnings).chain(&self.settings_warning);
        self.observed.warnings = warnings.cloned().collect();
        self.observed.problem = problems.into_iter().flatten().next().or(self.step_error.as_ref()).cloned();
        self.observed.local.identity = self.data.identity().or(self.replacing);
        self.observed.local.fit = self.accepted.is_some() && !hangs && !self.backoff.is_crash_looping(now);
        self.publisher.send_if_modified(|known| std::mem::replace(known, self.observed.clone()) != *known);
    }

    pub fn has_backups(&self) -> bool {
        self.mounted.bundle.backups.as_ref().is_some_and(|backups| backups.storage.is_some())
    }

    /// `needed` are the limits of the primary whose WAL the standby will replay.
    pub async fn start_standby(&mut self, control: Control, needed: Limits, mut managed: Managed) -> Result<()> {
        unlogged::reveal()?;
        if managed.leads
            && !managed.is_standby_cluster
            && control.is_shut_down
            && !Path::new(paths::STANDBY_SIGNAL).exists()
        {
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

    pub async fn start(&mut self, managed: Managed, leadership: Option<Leadership>, limits: Limits) -> Result<()> {
        data::abandon(paths::SCRATCH)?;
        // What was staged would lack whatever this server writes or replays.
        upgrade::discard()?;
        self.observed.local.staged = None;
        if leadership.is_some() {
            unlogged::reveal()?;
        }
        self.drop_managed_overrides()?;
        let stamp = self.write_files(&managed)?;
        self.fence.set_writable(leadership.is_some());
        let server = Server::start_with(SERVER, &managed.raised_settings()).await?;
        self.has_run = true;
        self.running = Some(Running::new(server, leadership, limits, managed, stamp));
        Ok(())
    }

    /// The server has been told to accept writes.
    pub fn is_writable(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.leadership.is_some())
    }

    pub fn may_start(&self) -> bool {
        self.accepted.is_some() && self.backoff.is_due(clock::now())
    }

    pub async fn stop(&mut self, cleanly: bool) {
        self.stop_within(if cleanly { CLEAN_STOP } else { Duration::ZERO }).await;
    }

    pub async fn stop_within(&mut self, time_limit: Duration) {
        self.stop_waiting(time_limit, FOR_STANDBYS, Duration::ZERO).await;
    }

    /// Logical consumers get `for_consumers` to confirm the last of the WAL.
    pub async fn stop_waiting(&mut self, time_limit: Duration, for_standbys: Duration, for_consumers: Duration) {
        self.forget_server();
        let senders = match self.session() {
            Ok(session) if !time_limit.is_zero() => slots::logical_senders(session).await,
            _ => Vec::new(),
        };
        if let Some(running) = &mut self.running {
            running.session = None;
            if !senders.is_empty() {
                running.server.dismiss(&senders, for_consumers).await;
            }
            running.server.stop_waiting(time_limit, for_standbys).await;
            (self.running, self.data_is_stale) = (None, true);
        }
        self.fence.set_writable(false);
    }

    async fn notice_exit(&mut self, desired: &DesiredState, on_failure: impl FnOnce()) {
        let Some(running) = &mut self.running else { return };
        if running.is_stable() {
            self.backoff.reset();
        }
        let was_fenced = running.leadership.is_some() && !matches!(desired.duty, Duty::Lead { .. });
        let Some(cause) = running.server.failure().await else { return };
        if !was_fenced {
            if self.observed.local.leading.is_some() && desired.mode == Mode::Primary {
                self.observed.crashed_at = Some(clock::now());
            }
            self.backoff.fail(clock::now(), Problem::new(reason::SERVER_FAILED, cause));
            on_failure();
            self.copies.server_failed();
        }
        self.under_way = None;
        self.stop(false).await;
    }

    pub fn forget_copies(&mut self) {
        self.copies.interrupt(&mut self.observed);
        self.slot_warnings.clear();
    }

    fn forget_server(&mut self) {
        self.forget_copies();
        self.slots = PrimarySlots::default();
        let observed = &mut self.observed;
        (observed.replayed, observed.slots, observed.survey) = (0, Vec::new(), None);
        (observed.local.leading, observed.local.streaming, observed.primary_state) = (None, None, None);
        (observed.is_standby, observed.checkpointed) = (false, false);
        observed.pending_restart.clear();
        self.publish();
    }

    /// Reloads the server if any of its files has to change.
    pub fn configure(&mut self, desired: &DesiredState, upstream: Option<Upstream>) -> Result<()> {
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

    pub fn managed(&self, desired: &DesiredState, upstream: Option<Upstream>) -> Managed {
        let leads = matches!(desired.duty, Duty::Lead { .. });
        Managed {
            data: paths::DATA,
            leads,
            rule: desired.rule.clone(),
            upstream,
            hold_behind: self.slots.hold_behind.clone(),
            has_copies: !leads && !self.known_slots.names.is_empty(),
            is_standby_cluster: desired.mode != Mode::Primary,
            source_user: self.mounted.bundle.source().map(|source| source.username.clone()),
            ..Managed::default()
        }
    }

    pub fn session(&self) -> Result<&Session> {
        session(&self.running)
    }

    fn drop_managed_overrides(&mut self) -> Result<bool> {
        let Some(accepted) = &self.accepted else { return Ok(false) };
        let (dropped, left) = accepted.drop_managed_overrides(&self.mounted.bundle)?;
        self.overrides = left;
        Ok(dropped)
    }

    /// Returns once nothing more can reach the local WAL.
    pub async fn detach(&mut self, desired: &DesiredState) -> Result<()> {
        configuration::forbid_replication()?;
        self.configure(desired, None)?;
        if let Some(running) = &self.running {
            running.stop_receivers().await;
        }
        Ok(())
    }

    pub async fn watch_standby(&mut self) -> Result<Progress> {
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
    pub async fn probe(&mut self) -> Result<(Probe, bool)> {
        let running = self.running.as_mut().context("the server is not running")?;
        let probe = running.probe(&self.mounted.bundle.username).await?;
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
