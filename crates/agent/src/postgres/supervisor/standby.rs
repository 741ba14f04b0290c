//! Following the primary: as the data is, after a rewind, or from a fresh copy.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use holdfast_plan::election::Position;
use holdfast_protocol::{Problem, reason};
use tokio::process::Command;

use super::lifecycle::session;
use super::{Progress, Supervisor, unlogged};
use crate::postgres::control::{self, Control};
use crate::postgres::data::{self, Data};
use crate::postgres::history::{self, Rejoin};
use crate::postgres::messages::{DesiredState, LogicalSlot, PrimaryState};
use crate::postgres::settings::{Upstream, overrides, slot_name};
use crate::postgres::{configuration, paths, psql, slots, wal};
use crate::{clock, files, program};

/// A standby that has not streamed for this long compares its WAL with the primary's again.
const RECHECK_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Rejoining {
    /// The term whose WAL is known to continue the local one, and when that was last seen.
    joined: Option<(u64, Duration)>,
    /// The data was rewound, and no server has streamed on it yet.
    unproved: bool,
    needs_copy: bool,
    connecting_since: Option<Duration>,
    /// Why it does not follow.
    pub problem: Option<Problem>,
    /// How its settings differ from the primary's.
    pub difference: Option<Problem>,
}

impl Rejoining {
    pub fn leave(&mut self) {
        *self = Self { unproved: self.unproved, ..Self::default() };
    }

    pub fn server_failed(&mut self) {
        self.needs_copy |= std::mem::take(&mut self.unproved);
    }
}

impl Supervisor {
    pub(super) async fn follow(&mut self, term: u64, identity: u64, desired: &DesiredState) -> Result<Progress> {
        if self.running.as_ref().is_some_and(|running| running.leadership.is_some()) || unlogged::are_hidden() {
            self.stop(false).await;
            return unlogged::reveal().map(|()| Progress::UnderWay);
        }
        let Some(primary_state) = desired.primary_state.as_ref().filter(|primary_state| primary_state.term == term)
        else {
            return Ok(Progress::UnderWay);
        };
        primary_state
            .slots
            .iter()
            .try_for_each(|originals| slots::note_orphans(originals, &mut self.recent_warnings))?;
        let upstream = Upstream { address: primary_state.address, tls: primary_state.tls };
        let is_rebuilding = desired.rebuild.is_some() && desired.rebuild != self.observed.rebuilt;
        self.rejoining.problem = None;
        let control = match self.data {
            _ if is_rebuilding => return self.copy(upstream, desired).await,
            Data::Absent => return self.copy(upstream, desired).await,
            Data::Whole { control, .. } if control.identity == identity => control,
            _ => return Ok(self.refuse_foreign_data().await),
        };
        if self.rejoining.needs_copy {
            return self.copy(upstream, desired).await;
        }
        if self.rejoining.joined.is_none_or(|(joined, at)| joined != term || clock::since(at) > RECHECK_AFTER) {
            if self.rejoining.joined.is_none_or(|(joined, _)| joined != term) {
                self.detach(desired).await?;
            }
            if !self.join(control, primary_state, upstream, desired).await? {
                return Ok(Progress::UnderWay);
            }
        }
        self.stream(control, primary_state, upstream, desired).await
    }

    /// Says whether the data can follow as it is.
    async fn join(
        &mut self,
        control: Control,
        primary_state: &PrimaryState,
        upstream: Upstream,
        desired: &DesiredState,
    ) -> Result<bool> {
        let (position, lineage) = wal::read_end(control).await?;
        self.observed.position = Some(position);
        match history::rejoin(&lineage, position, &primary_state.lineage, primary_state.oldest) {
            Rejoin::Follow => {
                let strays = data::stray_timelines(position.timeline, &primary_state.lineage)?;
                if !strays.is_empty() {
                    self.stop(true).await;
                    data::forget_timelines(&strays)?;
                    return Ok(false);
                }
                self.rejoining.joined = Some((primary_state.term, clock::now()));
                return Ok(true);
            }
            Rejoin::Rewind(_) if !primary_state.checkpointed => {
                self.begin("Rewinding", "waiting for the primary's checkpoint")
            }
            // pg_rewind goes by what was replayed, and does nothing about WAL that was only received.
            Rejoin::Rewind(_) if self.rejoining.unproved => self.rejoining.needs_copy = true,
            Rejoin::Rewind(_) if !self.backoff.is_due(clock::now()) => {}
            Rejoin::Rewind(fork) => {
                self.note_loss(position, fork, desired);
                self.rewind(upstream).await?;
            }
            Rejoin::Copy(fork) => {
                fork.into_iter().for_each(|fork| self.note_loss(position, fork, desired));
                self.rejoining.needs_copy = true;
            }
        }
        Ok(false)
    }

    async fn stream(
        &mut self,
        control: Control,
        primary_state: &PrimaryState,
        upstream: Upstream,
        desired: &DesiredState,
    ) -> Result<Progress> {
        configuration::allow_replication(&self.mounted.bundle)?;
        let Some(running) = &self.running else {
            if self.may_start() {
                self.begin("Starting", "starting as a standby");
                primary_state.slots.iter().try_for_each(|originals| self.known_slots.prune(originals))?;
                self.start_standby(control, primary_state.limits, self.managed(desired, Some(upstream))).await?;
            }
            return Ok(Progress::UnderWay);
        };
        if control::highest(running.limits, primary_state.limits) != running.limits {
            self.begin("Restarting", "raising its limits to the primary's");
            self.stop(true).await;
            return Ok(Progress::UnderWay);
        }
        let raised = running.managed.raised;
        let flushed = primary_state.flushed.get(&self.pod.ordinal).filter(|_| !running.server.receivers().is_empty());
        if clock::lasted(&mut self.rejoining.connecting_since, flushed.is_none(), clock::now()) > Some(RECHECK_AFTER) {
            let failed = |cause| Problem::new(reason::REPLICATION_FAILED, format!("it does not stream: {cause}"));
            self.rejoining.problem = running.server.receiver_error().map(failed);
        }
        self.observed.local.streaming = flushed.map(|_| primary_state.term);
        self.configure(desired, Some(upstream))?;
        let Some(&offset) = flushed else {
            self.begin("Connecting", "waiting to stream from the primary");
            return self.watch_standby().await.map(|_| Progress::UnderWay);
        };
        (self.rejoining.joined, self.rejoining.unproved) = (Some((primary_state.term, clock::now())), false);
        let timeline = primary_state.lineage.iter().rfind(|timeline| timeline.start < offset);
        self.observed.position = timeline.map(|it| Position { term: it.term, timeline: it.id, offset });
        let progress = self.watch_standby().await?;
        // Limits that it kept for an earlier primary's sake fall only at a restart, which the operator has to time.
        for (at, (name, _)) in control::LIMITS.into_iter().enumerate() {
            if raised[at] > primary_state.limits[at] && !self.observed.pending_restart.iter().any(|it| it == name) {
                self.observed.pending_restart.push(name.into());
            }
        }
        self.rejoining.difference =
            primary_state.overrides.as_ref().and_then(|theirs| overrides::difference(&self.overrides, theirs));
        if self.observed.is_standby {
            self.ensure_slot_copies(control, primary_state, upstream).await?;
        }
        Ok(if self.running.is_some() { progress } else { Progress::UnderWay })
    }

    /// Keeps copies of the primary's logical slots. It may stop the server.
    async fn ensure_slot_copies(
        &mut self,
        control: Control,
        primary_state: &PrimaryState,
        upstream: Upstream,
    ) -> Result<()> {
        let local = slots::list(self.session()?).await?;
        let username = &self.mounted.bundle.username;
        let needed = self.copies.ensure(
            &local,
            primary_state,
            self.data.major(),
            username,
            &mut self.known_slots,
            &mut self.observed,
        );
        self.slot_warnings = self.copies.warnings(&local, self.observed.replayed);
        let Some(needed) = needed?.filter(|_| primary_state.restart_turn == Some(self.pod.ordinal)) else {
            self.copies.cancel_restart();
            return Ok(());
        };
        if let Err(error) = self.restart_with(&needed, control, primary_state, upstream).await {
            self.copies.finish_restart(Some(error));
            data::abandon_scratch()?;
        }
        Ok(())
    }

    async fn restart_with(
        &mut self,
        slots: &[LogicalSlot],
        control: Control,
        primary_state: &PrimaryState,
        from: Upstream,
    ) -> Result<()> {
        let primary = from.for_copying(&self.pod);
        let preparing = self.copies.prepare_restart(
            session(&self.running)?,
            slots,
            &primary,
            control,
            primary_state,
            self.observed.replayed,
        );
        let Some(files) = preparing.await? else { return Ok(()) };
        self.begin("Restarting", "taking copies of the primary's logical slots");
        self.stop(true).await;
        // The last restartpoint may have removed more.
        files.install(&files.download_wal(&primary, control, &primary_state.lineage).await?)?;
        self.copies.finish_restart(None);
        Ok(())
    }

    async fn rewind(&mut self, upstream: Upstream) -> Result<()> {
        self.begin("Rewinding", "undoing what the new primary does not have");
        self.stop(true).await;
        configuration::allow_replication(&self.mounted.bundle)?;
        self.write_files(&self.managed(&DesiredState::default(), None))?;
        // Once a rewind has begun the data counts as lost, so it must not fail for want of a connection.
        let mut trial = psql::command(&upstream.for_copying(&self.pod), "SELECT pg_stat_file('PG_VERSION', false)");
        if let Err(error) = program::run(&mut trial).await {
            self.backoff.fail(clock::now(), Problem::new(reason::COPY_FAILED, format!("cannot rewind: {error:#}")));
            self.rejoining.needs_copy = self.backoff.is_crash_looping(clock::now());
            return Ok(());
        }
        let mut rewind = Command::new("pg_rewind");
        rewind.args(["--target-pgdata", paths::DATA, "--source-server", &upstream.for_copying(&self.pod)]);
        // It may first run crash recovery, which with our settings keeps the WAL that the rewind then reads.
        if program::run(Command::new("pg_rewind").arg("--help")).await?.contains("--config-file") {
            rewind.args(["--config-file", paths::CONFIG]);
        }
        files::store(Path::new(paths::REWINDING), "")?;
        (self.data, self.data_is_stale) = (Data::Absent, true);
        self.publish();
        files::remove(Path::new(paths::STANDBY_SIGNAL))?;
        match program::run(&mut rewind).await {
            Ok(_) => {
                data::mark_standby(false)?;
                files::remove(Path::new(paths::REWINDING))?;
                self.rejoining.unproved = true;
            }
            Err(error) => tracing::warn!("taking a fresh copy, as the rewind failed: {error:#}"),
        }
        Ok(())
    }

    async fn copy(&mut self, upstream: Upstream, desired: &DesiredState) -> Result<Progress> {
        if !self.backoff.is_due(clock::now()) {
            return Ok(Progress::UnderWay);
        }
        self.begin("Copying", "taking a copy of the primary's data");
        self.stop(true).await;
        data::clear_scratch().await?;
        self.observed.usage.measure(paths::VOLUME);
        // The old data may yet be all that is left, so it stays until the copy is whole if there is room for both.
        if self.data == Data::Absent || self.observed.usage.available < self.observed.usage.used * 2 {
            (self.data, self.data_is_stale) = (Data::Absent, true);
            self.publish();
            data::discard().await?;
        }
        configuration::allow_replication(&self.mounted.bundle)?;
        let mut copy = Command::new("pg_basebackup");
        copy.args(["--pgdata", paths::SCRATCH, "--dbname", &upstream.for_copying(&self.pod), "--no-password"]);
        copy.args([
            "--checkpoint=fast",
            "--wal-method=stream",
            "--no-manifest",
            "--slot",
            &slot_name(self.pod.ordinal),
        ]);
        let outcome = program::run(&mut copy).await.map(drop);
        if outcome.is_ok() {
            self.rejoining = Rejoining::default();
            self.observed.rebuilt.clone_from(&desired.rebuild);
        }
        self.finish_scratch(outcome, reason::COPY_FAILED)
    }

    async fn refuse_foreign_data(&mut self) -> Progress {
        self.stop(true).await;
        let message = format!(
            "its volume holds another database's data, which is kept; to replace it, run: kubectl holdfast rebuild {}",
            self.pod.name()
        );
        self.rejoining.problem = Some(Problem::new(reason::FOREIGN_DATA, message));
        Progress::Done
    }

    fn note_loss(&mut self, position: Position, fork: u64, desired: &DesiredState) {
        let bytes = position.offset - fork;
        tracing::warn!("discarding {bytes} bytes of WAL that the new primary does not have");
        self.observed.discarded_bytes = Some(bytes);
        self.recent_warnings.add(slots::suspect_consumers(self.data.major(), &desired.rule, &self.known_slots));
    }
}
