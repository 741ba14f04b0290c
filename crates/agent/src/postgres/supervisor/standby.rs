//! Following the primary: as the data is, after a rewind, or from a fresh copy.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use holdfast_plan::election::{Mode, Position};
use holdfast_protocol::{Problem, reason};

use super::instance::{Instance, Progress};
use super::running::session;
use super::{resync, unlogged};
use crate::postgres::comparison::{self, Divergence, Relation};
use crate::postgres::control::{self, Control};
use crate::postgres::data::{self, Data};
use crate::postgres::history::{self, Rejoin};
use crate::postgres::messages::{DesiredState, LogicalSlot, PrimaryState};
use crate::postgres::settings::{Upstream, overrides, slot_name};
use crate::postgres::{configuration, paths, programs, psql, slots, wal};
use crate::{clock, files, program};

/// A standby that has not streamed for this long compares its WAL with the primary's again.
const RECHECK_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Standby {
    /// The term whose WAL is known to continue the local one, and when that was last seen.
    joined: Option<(u64, Duration)>,
    /// The data was rewound, and no server has streamed on it yet.
    unproved: bool,
    needs_copy: bool,
    connecting_since: Option<Duration>,
}

impl Standby {
    pub fn leave(&mut self, instance: &mut Instance) {
        instance.replication_problem = None;
        instance.settings_warning = None;
        *self = Self { unproved: self.unproved, ..Self::default() };
    }

    pub fn server_failed(&mut self) {
        self.needs_copy |= std::mem::take(&mut self.unproved);
    }

    pub async fn follow(
        &mut self,
        instance: &mut Instance,
        term: u64,
        identity: u64,
        desired: &DesiredState,
    ) -> Result<Progress> {
        if instance.is_writable() || unlogged::are_hidden() {
            instance.stop(false).await;
            return unlogged::reveal().map(|()| Progress::UnderWay);
        }
        let Some(primary) = desired.primary_state.as_ref().filter(|primary| primary.term == term) else {
            if instance.observed.standby.leaders_timeline.is_some() {
                self.joined = None;
                instance.detach(desired).await?;
            }
            return Ok(Progress::UnderWay);
        };
        primary.slots.iter().try_for_each(|originals| slots::note_orphans(originals, &mut instance.recent_warnings))?;
        let Some(upstream) = &self.admission(instance, primary, desired).await? else { return Ok(Progress::UnderWay) };
        let is_rebuilding = desired.rebuild.is_some() && desired.rebuild != instance.observed.rebuilt;
        instance.replication_problem = None;
        let control = match instance.data {
            _ if is_rebuilding => return self.copy(instance, upstream, desired).await,
            Data::Absent => return self.copy(instance, upstream, desired).await,
            Data::Whole { control, .. } if control.identity == identity => control,
            Data::Whole { control, .. } if desired.upgraded.is_some_and(|it| it.from == control.identity) => {
                return self.copy(instance, upstream, desired).await;
            }
            _ => return Ok(refuse_foreign_data(instance).await),
        };
        if self.needs_copy {
            return self.copy(instance, upstream, desired).await;
        }
        if self.joined.is_none_or(|(joined, at)| joined != term || clock::since(at) > RECHECK_AFTER) {
            if self.joined.is_none_or(|(joined, _)| joined != term) {
                instance.detach(desired).await?;
            }
            if !self.join(instance, control, primary, upstream, desired).await? {
                return Ok(Progress::UnderWay);
            }
        }
        self.stream(instance, control, primary, upstream, desired).await
    }

    /// The way to the primary, once it may be taken. A standby leader's timeline changes within its term.
    async fn admission(
        &mut self,
        instance: &mut Instance,
        primary: &PrimaryState,
        desired: &DesiredState,
    ) -> Result<Option<Upstream>> {
        let upstream = |source_user| Upstream::Member { address: primary.address, tls: primary.tls, source_user };
        let Some(admitted) = &primary.cascade else {
            instance.observed.standby.leaders_timeline = None;
            return Ok(Some(upstream(None)));
        };
        if instance.observed.standby.leaders_timeline.as_ref() != primary.lineage.last() {
            self.joined = None;
            instance.detach(desired).await?;
            instance.observed.standby.leaders_timeline = primary.lineage.last().copied();
        }
        Ok(match desired.mode {
            _ if !admitted.contains(&instance.pod.ordinal) => None,
            Mode::Standby { has_joined: true } => {
                instance.mounted.bundle.source().map(|source| upstream(Some(source.username.clone())))
            }
            // The leader still has its own roles.
            _ => Some(upstream(None)),
        })
    }

    /// Says whether the data can follow as it is.
    async fn join(
        &mut self,
        instance: &mut Instance,
        control: Control,
        primary: &PrimaryState,
        upstream: &Upstream,
        desired: &DesiredState,
    ) -> Result<bool> {
        let (position, lineage) = wal::read_end(control).await?;
        instance.observed.position = Some(position);
        let relation = primary
            .cascade
            .as_ref()
            .map(|_| comparison::compare((&lineage, position.offset), (&primary.lineage, primary.offset)));
        let rejoin = match relation {
            Some(relation) => comparison::rejoin(relation, position.offset, primary.oldest),
            None => history::rejoin(&lineage, position, &primary.lineage, primary.oldest),
        };
        match rejoin {
            Rejoin::Follow => {
                let strays = data::stray_timelines(position.timeline, &primary.lineage)?;
                if !strays.is_empty() {
                    instance.stop(true).await;
                    data::forget_timelines(&strays)?;
                    return Ok(false);
                }
                self.joined = Some((primary.term, clock::now()));
                return Ok(true);
            }
            Rejoin::Rewind(_) if !primary.checkpointed => {
                instance.begin("Rewinding", "waiting for the primary's checkpoint")
            }
            // pg_rewind goes by what was replayed, and does nothing about WAL that was only received.
            Rejoin::Rewind(_) if self.unproved => self.needs_copy = true,
            Rejoin::Rewind(_) if !instance.backoff.is_due(clock::now()) => {}
            Rejoin::Rewind(fork) => {
                note_loss(instance, position, fork, desired);
                let divergence =
                    if let Some(Relation::Diverged(divergence)) = relation { Some(divergence) } else { None };
                self.rewind(instance, upstream, divergence).await?;
            }
            Rejoin::Copy(fork) => {
                fork.into_iter().for_each(|fork| note_loss(instance, position, fork, desired));
                self.needs_copy = true;
            }
        }
        Ok(false)
    }

    async fn stream(
        &mut self,
        instance: &mut Instance,
        control: Control,
        primary: &PrimaryState,
        upstream: &Upstream,
        desired: &DesiredState,
    ) -> Result<Progress> {
        configuration::allow_replication(&instance.mounted.bundle)?;
        let Some(running) = &instance.running else {
            if instance.may_start() {
                instance.begin("Starting", "starting as a standby");
                primary.slots.iter().try_for_each(|originals| instance.known_slots.prune(originals))?;
                instance
                    .start_standby(control, primary.limits, instance.managed(desired, Some(upstream.clone())))
                    .await?;
            }
            return Ok(Progress::UnderWay);
        };
        if control::highest(running.limits, primary.limits) != running.limits {
            instance.begin("Restarting", "raising its limits to the primary's");
            instance.stop(true).await;
            return Ok(Progress::UnderWay);
        }
        let raised = running.managed.raised;
        let flushed = primary.flushed.get(&instance.pod.ordinal).filter(|_| !running.server.receivers().is_empty());
        if clock::lasted(&mut self.connecting_since, flushed.is_none(), clock::now()) > Some(RECHECK_AFTER) {
            let failed = |cause| Problem::new(reason::REPLICATION_FAILED, format!("it does not stream: {cause}"));
            instance.replication_problem = running.server.receiver_error().map(failed);
        }
        instance.observed.local.streaming = flushed.map(|_| primary.term);
        instance.configure(desired, Some(upstream.clone()))?;
        let Some(&offset) = flushed else {
            instance.begin("Connecting", "waiting to stream from the primary");
            return instance.watch_standby().await.map(|_| Progress::UnderWay);
        };
        (self.joined, self.unproved) = (Some((primary.term, clock::now())), false);
        let timeline = primary.lineage.iter().rfind(|timeline| timeline.start < offset);
        instance.observed.position = timeline.map(|it| Position { term: it.term, timeline: it.id, offset });
        let progress = instance.watch_standby().await?;
        // Limits that it kept for an earlier primary's sake fall only at a restart, which the operator has to time.
        for (at, (name, _)) in control::LIMITS.into_iter().enumerate() {
            if raised[at] > primary.limits[at] && !instance.observed.pending_restart.iter().any(|it| it == name) {
                instance.observed.pending_restart.push(name.into());
            }
        }
        instance.settings_warning =
            primary.overrides.as_ref().and_then(|theirs| overrides::difference(&instance.overrides, theirs));
        if !primary.owes_statistics {
            files::remove(Path::new(paths::ANALYZE))?;
        }
        if instance.observed.is_standby {
            ensure_slot_copies(instance, control, primary, upstream).await?;
        }
        Ok(if instance.running.is_some() { progress } else { Progress::UnderWay })
    }

    async fn rewind(
        &mut self,
        instance: &mut Instance,
        upstream: &Upstream,
        divergence: Option<Divergence>,
    ) -> Result<()> {
        instance.begin("Rewinding", "undoing what the new primary does not have");
        instance.stop(true).await;
        configuration::allow_replication(&instance.mounted.bundle)?;
        instance.write_files(&instance.managed(&DesiredState::default(), None))?;
        // Once a rewind has begun the data counts as lost, so it must not fail for want of a connection.
        let mut trial = psql::command(&upstream.for_copying(&instance.pod), "SELECT pg_stat_file('PG_VERSION', false)");
        if let Err(error) = program::run(&mut trial).await {
            instance.backoff.fail(clock::now(), Problem::new(reason::COPY_FAILED, format!("cannot rewind: {error:#}")));
            self.needs_copy = instance.backoff.is_crash_looping(clock::now());
            return Ok(());
        }
        self.unproved = resync::rewind(instance, &upstream.for_copying(&instance.pod), divergence, || Ok(())).await?;
        Ok(())
    }

    async fn copy(&mut self, instance: &mut Instance, upstream: &Upstream, desired: &DesiredState) -> Result<Progress> {
        if !instance.backoff.is_due(clock::now()) {
            return Ok(Progress::UnderWay);
        }
        instance.begin("Copying", "taking a copy of the primary's data");
        resync::make_room(instance).await?;
        desired.upgraded.iter().for_each(|upgraded| programs::select(upgraded.major));
        configuration::allow_replication(&instance.mounted.bundle)?;
        let outcome =
            resync::base_backup(&upstream.for_copying(&instance.pod), Some(&slot_name(instance.pod.ordinal))).await;
        if outcome.is_ok() {
            self.leave(instance);
            self.unproved = false;
            instance.observed.rebuilt.clone_from(&desired.rebuild);
        }
        instance.finish_scratch(outcome, reason::COPY_FAILED)
    }
}

/// Keeps copies of the primary's logical slots. It may stop the server.
async fn ensure_slot_copies(
    instance: &mut Instance,
    control: Control,
    primary: &PrimaryState,
    upstream: &Upstream,
) -> Result<()> {
    let local = slots::list(instance.session()?).await?;
    if primary.cascade.is_some() {
        // A standby leader is deposed without a restart, so it still has the slots of the members that it led.
        slots::ensure_physical(instance.session()?, &local, &BTreeSet::new(), false).await?;
    }
    let username = &instance.mounted.bundle.username;
    let needed = instance.copies.ensure(
        &local,
        primary,
        instance.data.major(),
        username,
        &mut instance.known_slots,
        &mut instance.observed,
    );
    instance.slot_warnings = instance.copies.warnings(&local, instance.observed.replayed);
    let Some(needed) = needed?.filter(|_| primary.restart_turn == Some(instance.pod.ordinal)) else {
        instance.copies.cancel_restart();
        return Ok(());
    };
    if let Err(error) = restart_with(instance, &needed, control, primary, upstream).await {
        instance.copies.finish_restart(Some(error));
        data::abandon(paths::SCRATCH)?;
    }
    Ok(())
}

async fn restart_with(
    instance: &mut Instance,
    slots: &[LogicalSlot],
    control: Control,
    primary: &PrimaryState,
    from: &Upstream,
) -> Result<()> {
    let connection = from.for_copying(&instance.pod);
    let preparing = instance.copies.prepare_restart(
        session(&instance.running)?,
        slots,
        &connection,
        control,
        primary,
        instance.observed.replayed,
    );
    let Some(files) = preparing.await? else { return Ok(()) };
    instance.begin("Restarting", "taking copies of the primary's logical slots");
    instance.stop(true).await;
    // The last restartpoint may have removed more.
    files.install(&files.download_wal(&connection, control, &primary.lineage).await?)?;
    instance.copies.finish_restart(None);
    Ok(())
}

async fn refuse_foreign_data(instance: &mut Instance) -> Progress {
    instance.stop(true).await;
    let message = format!(
        "its volume holds another database's data, which is kept; to replace it, run: kubectl holdfast rebuild {}",
        instance.pod.name()
    );
    instance.replication_problem = Some(Problem::new(reason::FOREIGN_DATA, message));
    Progress::Done
}

fn note_loss(instance: &mut Instance, position: Position, fork: u64, desired: &DesiredState) {
    let bytes = position.offset - fork;
    tracing::warn!("discarding {bytes} bytes of WAL that the new primary does not have");
    instance.observed.discarded_bytes = Some(bytes);
    instance.recent_warnings.add(slots::suspect_consumers(instance.data.major(), &desired.rule, &instance.known_slots));
}
