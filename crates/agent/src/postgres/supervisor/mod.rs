//! Brings the server in line with the member's duty, one step at a time.
//!
//! A step may be dropped at any `await` when the duty changes, so each leaves a state that the next can start from.

mod bootstrap;
mod checkpoints;
mod halt;
mod instance;
mod leadership;
mod primary;
mod resync;
mod roles;
mod running;
mod standby;
mod standby_leader;
mod unlogged;
mod upgrade;

use std::time::Duration;

use anyhow::Result;
use holdfast_plan::election::{Duty, Mode, Settled};
use holdfast_protocol::{Problem, reason};
use tokio::sync::watch;

use super::data::{self, Data};
use super::messages::{DesiredState, ObservedState};
use super::{Mounts, survey, wal};
use crate::backup::restore::Pause;
use crate::pod::Pod;
use crate::watchdog::Fence;
use crate::{backup, clock};
use instance::{Instance, Progress};
use standby::Standby;
use standby_leader::StandbyLeader;
use upgrade::Upgrade;

const AT_REST: Duration = Duration::from_secs(1);
const SURVEY_EVERY: Duration = Duration::from_secs(3);
const UNDER_WAY: Duration = Duration::from_millis(10);

pub struct Supervisor {
    instance: Instance,
    standby: Standby,
    standby_leader: StandbyLeader,
    restore_pause: Pause,
    upgrade: Upgrade,
    surveyed_at: Duration,
}

impl Supervisor {
    pub async fn new(pod: Pod, fence: Fence, mounts: Mounts) -> (Self, watch::Receiver<ObservedState>) {
        let (instance, observed) = Instance::new(pod, fence, mounts);
        let mut supervisor = Self {
            instance,
            standby: Standby::default(),
            standby_leader: StandbyLeader::default(),
            restore_pause: Pause::default(),
            upgrade: Upgrade::default(),
            surveyed_at: Duration::ZERO,
        };
        supervisor.observe(&DesiredState::default()).await;
        supervisor.instance.publish();
        (supervisor, observed)
    }

    pub async fn run(mut self, mut receiver: watch::Receiver<DesiredState>, backups: backup::Handle) {
        loop {
            let desired = receiver.borrow_and_update().clone();
            if desired.exit {
                // The pod's grace period is the limit.
                return self.instance.stop_within(Duration::MAX).await;
            }
            let mut later = receiver.clone();
            tokio::select! {
                () = self.step(&desired, &backups) => {}
                _ = later.wait_for(|later| later.supersedes(&desired)) => continue,
            }
            self.instance.publish();
            // Looks often at first, as most changes take milliseconds, and then ever less.
            let pause =
                self.instance.under_way.map_or(AT_REST, |since| (clock::since(since) / 20).clamp(UNDER_WAY, AT_REST));
            let server_ended = async {
                match &mut self.instance.running {
                    Some(running) => running.server.ended().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = server_ended => {}
                _ = receiver.changed() => {}
                _ = self.instance.mounts.changed() => {}
            }
        }
    }

    async fn step(&mut self, desired: &DesiredState, backups: &backup::Handle) {
        let outcome = self.pursue(desired, backups).await;
        let step_error = outcome.as_ref().err().map(|error| Problem::new(reason::SERVER_FAILED, format!("{error:#}")));
        if let Some(new) = step_error.as_ref().filter(|_| step_error != self.instance.step_error) {
            tracing::warn!("{}", new.message);
        }
        self.instance.step_error = step_error;
        match outcome {
            Ok(Progress::Done) => (self.instance.under_way, self.instance.observed.activity) = (None, None),
            Ok(Progress::UnderWay) | Err(_) => _ = self.instance.under_way.get_or_insert_with(clock::now),
        }
        if self.instance.under_way.is_none() && clock::since(self.surveyed_at) > SURVEY_EVERY {
            self.surveyed_at = clock::now();
            self.instance.observed.survey = async { survey::read(self.instance.session()?).await }.await.ok();
        }
    }

    async fn pursue(&mut self, desired: &DesiredState, backups: &backup::Handle) -> Result<Progress> {
        self.upgrade.prepare(&mut self.instance, desired).await?;
        if !matches!((&desired.duty, desired.mode), (Duty::Lead { .. }, Mode::Standby { .. })) {
            let is_handing_over = matches!(desired.duty, Duty::Hold { gracefully: true, .. });
            self.standby_leader.leave(&mut self.instance, is_handing_over).await;
        }
        self.observe(desired).await;
        self.instance.observed.halt.take_if(|_| !desired.halt);
        self.instance.observed.crashed_at.take_if(|_| !matches!(desired.duty, Duty::Lead { .. }));
        if !matches!(desired.duty, Duty::Hold { .. }) {
            self.instance.observed.local.settled = None;
        }
        if matches!(desired.duty, Duty::Lead { .. } | Duty::Hold { .. }) {
            self.standby.leave(&mut self.instance);
            self.instance.observed.local.streaming = None;
        }
        if let Some(epoch) = desired.upgrade.stage {
            return Ok(self.upgrade.stage(&mut self.instance, epoch, backups).await);
        }
        self.upgrade.rehearse(&mut self.instance, desired, backups).await?;
        match desired.duty {
            Duty::Follow { .. } if let Some(offer) = desired.upgrade.offer => {
                Ok(upgrade::follow(&mut self.instance, offer).await)
            }
            Duty::Lead { term } => self.lead(term, desired).await,
            Duty::Follow { term, identity, .. } => {
                self.standby.follow(&mut self.instance, term, identity, desired).await
            }
            Duty::Hold { refused, gracefully } => self.hold(refused, gracefully, desired).await,
            Duty::Initialize => bootstrap::run(&mut self.instance, &mut self.restore_pause).await,
        }
    }

    async fn observe(&mut self, desired: &DesiredState) {
        let on_failure = || {
            self.standby.server_failed();
            self.standby_leader.server_failed();
        };
        self.instance.observe(desired, on_failure).await;
    }

    async fn lead(&mut self, term: u64, desired: &DesiredState) -> Result<Progress> {
        match desired.mode {
            Mode::Primary if desired.halt => halt::run(&mut self.instance, term, desired).await,
            Mode::Primary => primary::lead(&mut self.instance, term, desired).await,
            Mode::Demoting => {
                self.instance.begin("Demoting", "it is to follow a source");
                self.instance.stop(true).await;
                Ok(Progress::UnderWay)
            }
            Mode::Standby { has_joined } => {
                self.standby_leader.lead(&mut self.instance, term, has_joined, desired).await
            }
        }
    }

    async fn hold(&mut self, refused: u64, gracefully: bool, desired: &DesiredState) -> Result<Progress> {
        if self.instance.is_writable() {
            self.instance.begin("Stopping", "it is no longer the primary");
            self.instance.stop(gracefully).await;
            self.observe(desired).await;
        }
        self.instance.detach(desired).await?;
        if self.instance.observed.local.settled.is_none_or(|settled| settled.refused != refused)
            && let Data::Whole { control, .. } = self.instance.data
        {
            let (position, lineage) = wal::read_end(control).await?;
            self.instance.observed.local.fork = data::last_fork(&lineage);
            // After a rewind the data is not whole until more of the WAL has come.
            if position.offset >= control.consistent_at {
                tracing::info!("detached at {position:?}");
                self.instance.observed.position = Some(position);
                self.instance.observed.local.settled = Some(Settled { refused, position });
            }
            self.instance.publish();
        }
        self.instance.watch_standby().await
    }
}
