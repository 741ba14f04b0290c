//! Brings the server in line with the member's duty, one step at a time.
//!
//! A step may be dropped at any `await` when the duty changes, so each leaves a state that the next can start from.

mod bootstrap;
mod checkpoints;
mod primary;

mod leadership;
mod lifecycle;
mod roles;
mod standby;
mod unlogged;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_plan::election::{Duty, Settled};
use holdfast_protocol::{Problem, VolumeState, reason};
use tokio::sync::watch;

use super::configuration::Accepted;
use super::data::{self, Data};
use super::messages::{DesiredState, ObservedState};
use super::settings::overrides::Overrides;
use super::settings::{Environment, Managed};
use super::slots::{KnownSlots, PrimarySlots, RecentWarnings, StandbySlots};
use super::{paths, wal};
use crate::backoff::CrashBackoff;
use crate::backup::restore::Pause;
use crate::pod::Pod;
use crate::postgres::{Mounted, Mounts};
use crate::watchdog::Fence;
use crate::{clock, volume};

use lifecycle::Running;
use standby::Rejoining;

const AT_REST: Duration = Duration::from_secs(1);
const UNDER_WAY: Duration = Duration::from_millis(10);
/// A server or a disk that has not answered for this long is as good as dead.
const HUNG: Duration = Duration::from_secs(30);
/// A server that has run for this long is not in a crash loop.
const STABLE: Duration = Duration::from_secs(20);

pub struct Supervisor {
    pod: Pod,
    fence: Fence,
    mounts: Mounts,
    mounted: Arc<Mounted>,
    observed: ObservedState,
    publisher: watch::Sender<ObservedState>,
    disk_answered: watch::Receiver<Duration>,
    accepted: Option<Accepted>,
    /// The revision that the server refused, when, and why.
    refused: Option<(String, Duration, Problem)>,
    data: Data,
    /// The data has changed since it was inspected.
    data_is_stale: bool,
    running: Option<Running>,
    /// What `ALTER SYSTEM` has set on this member.
    overrides: Overrides,
    known_slots: KnownSlots,
    slots: PrimarySlots,
    copies: StandbySlots,
    slot_warnings: Vec<Problem>,
    recent_warnings: RecentWarnings,
    /// This agent has run a server on the data, so it knows where the data comes from.
    has_run: bool,
    rejoining: Rejoining,
    backoff: CrashBackoff,
    restore_pause: Pause,
    /// What went wrong in the last step, if that did not count towards the back-off.
    step_error: Option<Problem>,
    /// Since when the server has been on its way to another state.
    under_way: Option<Duration>,
}

impl Supervisor {
    pub async fn new(pod: Pod, fence: Fence, mounts: Mounts) -> (Self, watch::Receiver<ObservedState>) {
        let (publisher, observed) = watch::channel(ObservedState::default());
        let mounted = mounts.borrow().clone();
        let mut supervisor = Self {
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
            running: None,
            overrides: Overrides::new(),
            known_slots: KnownSlots::open(),
            slots: PrimarySlots::default(),
            copies: StandbySlots::default(),
            slot_warnings: Vec::new(),
            recent_warnings: RecentWarnings::default(),
            has_run: false,
            rejoining: Rejoining::default(),
            backoff: CrashBackoff::eager(),
            restore_pause: Pause::default(),
            step_error: None,
            under_way: None,
        };
        supervisor.observe(&DesiredState::default()).await;
        supervisor.publish();
        (supervisor, observed)
    }

    pub async fn run(mut self, mut receiver: watch::Receiver<DesiredState>) {
        loop {
            let desired = receiver.borrow_and_update().clone();
            if desired.exit {
                // The pod's grace period is the limit.
                return self.stop_within(Duration::MAX).await;
            }
            let mut later = receiver.clone();
            tokio::select! {
                () = self.step(&desired) => {}
                _ = later.wait_for(|later| later.supersedes(&desired)) => continue,
            }
            self.publish();
            // Looks often at first, as most changes take milliseconds, and then ever less.
            let pause = self.under_way.map_or(AT_REST, |since| (clock::since(since) / 20).clamp(UNDER_WAY, AT_REST));
            let server_ended = async {
                match &mut self.running {
                    Some(running) => running.server.ended().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = server_ended => {}
                _ = receiver.changed() => {}
                _ = self.mounts.changed() => {}
            }
        }
    }

    async fn step(&mut self, desired: &DesiredState) {
        self.observe(desired).await;
        if !matches!(desired.duty, Duty::Hold { .. }) {
            self.observed.local.settled = None;
        }
        let outcome = match desired.duty {
            Duty::Lead { term, .. } => self.lead(term, desired).await,
            Duty::Follow { term, identity, .. } => self.follow(term, identity, desired).await,
            Duty::Hold { refused, gracefully } => self.hold(refused, gracefully, desired).await,
            Duty::Initialize => self.bootstrap().await,
        };
        let step_error = outcome.as_ref().err().map(|error| Problem::new(reason::SERVER_FAILED, format!("{error:#}")));
        if let Some(new) = step_error.as_ref().filter(|_| step_error != self.step_error) {
            tracing::warn!("{}", new.message);
        }
        self.step_error = step_error;
        match outcome {
            Ok(Progress::Done) => (self.under_way, self.observed.activity) = (None, None),
            Ok(Progress::UnderWay) | Err(_) => _ = self.under_way.get_or_insert_with(clock::now),
        }
    }

    async fn observe(&mut self, desired: &DesiredState) {
        self.mounted = self.mounts.borrow_and_update().clone();
        let was_full = self.observed.usage.state == VolumeState::Full;
        self.observed.usage.measure(paths::VOLUME);
        if was_full && self.observed.usage.state != VolumeState::Full {
            self.backoff.reset();
        }
        self.notice_exit(desired).await;
        if self.data_is_stale || matches!(self.data, Data::Unreadable(_)) {
            self.data = Data::inspect().await;
            self.data_is_stale = false;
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

    async fn hold(&mut self, refused: u64, gracefully: bool, desired: &DesiredState) -> Result<Progress> {
        self.rejoining.leave();
        self.observed.local.streaming = None;
        if self.running.as_ref().is_some_and(|running| running.leadership.is_some()) {
            self.begin("Stopping", "it is no longer the primary");
            self.stop(gracefully).await;
            self.observe(desired).await;
        }
        self.detach(desired).await?;
        if self.observed.local.settled.is_none_or(|settled| settled.refused != refused)
            && let Data::Whole { control, .. } = self.data
        {
            let (position, lineage) = wal::read_end(control).await?;
            self.observed.local.fork = data::last_fork(&lineage);
            // After a rewind the data is not whole until more of the WAL has come.
            if position.offset >= control.consistent_at {
                tracing::info!("detached at {position:?}");
                self.observed.position = Some(position);
                self.observed.local.settled = Some(Settled { refused, position });
            }
            self.publish();
        }
        self.watch_standby().await
    }

    /// Keeps what was built in the scratch directory, or notes why it could not be built.
    fn finish_scratch(&mut self, outcome: Result<()>, failure: &str) -> Result<Progress> {
        match outcome {
            Ok(()) => {
                self.data_is_stale = true;
                data::adopt_scratch()?;
                self.backoff = CrashBackoff::eager();
            }
            Err(error) => self.backoff.fail(clock::now(), Problem::new(failure, format!("{error:#}"))),
        }
        self.under_way = None;
        Ok(Progress::UnderWay)
    }

    fn write_files(&self, managed: &Managed) -> Result<String> {
        let accepted = self.accepted.as_ref().context("there is no usable configuration")?;
        accepted.write(&self.pod, &self.mounted.bundle, managed, self.environment())
    }

    fn environment(&self) -> Environment {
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

    fn begin(&mut self, reason: &str, message: &str) {
        let activity = Some(Problem::new(reason, message));
        if self.observed.activity != activity && self.backoff.problem.is_none() {
            tracing::info!("{reason}: {message}");
            (self.observed.activity, self.under_way) = (activity, None);
        }
        self.publish();
    }

    fn publish(&mut self) {
        let now = clock::now();
        let hangs = now > *self.disk_answered.borrow() + HUNG
            || self.running.as_ref().is_some_and(|running| running.silent_since.is_some_and(|at| now > at + HUNG));
        let unreadable = match &self.data {
            Data::Unreadable(cause) => Some(Problem::new(reason::SERVER_FAILED, cause)),
            _ => None,
        };
        let refusal = self.refused.as_ref().map(|(_, _, problem)| problem);
        let problems = [refusal, unreadable.as_ref(), self.rejoining.problem.as_ref(), self.backoff.problem.as_ref()];
        let warnings = self.recent_warnings.current().chain(&self.slot_warnings).chain(&self.rejoining.difference);
        self.observed.warnings = warnings.cloned().collect();
        self.observed.problem = problems.into_iter().flatten().next().or(self.step_error.as_ref()).cloned();
        self.observed.local.identity = self.data.identity();
        self.observed.local.fit = self.accepted.is_some() && !hangs && !self.backoff.is_crash_looping(now);
        self.publisher.send_if_modified(|known| std::mem::replace(known, self.observed.clone()) != *known);
    }
}

enum Progress {
    Done,
    UnderWay,
}
