//! Becoming the primary, and the primary's tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use holdfast_plan::election::{CommitRule, Leading, Position};

use super::leadership::Leadership;
use super::lifecycle::{Running, session};
use super::{Progress, Supervisor, unlogged};
use crate::clock;
use crate::postgres::control::{Control, Limits};
use crate::postgres::data::Data;
use crate::postgres::history;
use crate::postgres::messages::{DesiredState, PrimaryState};
use crate::postgres::server::Phase;
use crate::postgres::slots::{self, Primary, Slot};
use crate::postgres::sql::Replication;
use crate::postgres::{paths, wal};

/// The agent's session shows a reload, but the processes that release commits take it up on their own.
const RULE_SETTLES: Duration = Duration::from_secs(1);
/// A new primary that gets no standby has gone on alone within this time.
const GOING_ALONE: Duration = Duration::from_secs(5);
/// A hand-over waits this long for every standby to have the logical slots, and then for one.
const COPYING: Duration = Duration::from_secs(10);
/// A member that left before these takes a fresh copy.
const TIMELINES_TOLD: usize = 32;
/// A standby with more than this left to replay would keep clients waiting if it were promoted.
const MAX_BACKLOG: u64 = 64 << 20;
/// Standbys that have not been seen for this long are not vouched for.
const OBSERVATION_LAPSES: Duration = Duration::from_secs(30);
const LIST_WAL_EVERY: Duration = Duration::from_secs(5);

impl Supervisor {
    pub(super) async fn lead(&mut self, term: u64, desired: &DesiredState) -> Result<Progress> {
        self.rejoining.leave();
        self.observed.local.streaming = None;
        let Data::Whole { control, .. } = self.data else { return Ok(Progress::UnderWay) };
        match self.running.as_ref().map(|running| running.leadership.as_ref().map(|leadership| leadership.term)) {
            None if self.may_start() => self.start_to_lead(term, control, desired).await?,
            None => {}
            Some(None) => self.promote(term, control, desired).await?,
            Some(Some(led)) if led != term => self.stop(false).await,
            Some(Some(_)) => return self.serve(control, desired).await,
        }
        Ok(Progress::UnderWay)
    }

    /// Each term writes on a timeline of its own, and only a standby can begin one.
    async fn start_to_lead(&mut self, term: u64, control: Control, desired: &DesiredState) -> Result<()> {
        self.begin("Starting", "starting as the primary");
        let (position, _) = wal::read_end(control).await?;
        // A volume from a snapshot may be behind its standbys. On a new timeline they notice, and on the old one they
        // would go on from WAL that the primary has rewritten. So would the bucket.
        let may_be_behind =
            !self.has_run && (self.has_backups() || (!control.is_shut_down && !desired.standbys.is_empty()));
        if position.term == term && !may_be_behind && !Path::new(paths::STANDBY_SIGNAL).exists() {
            self.start(self.managed(desired, None), Some(Leadership::new(term)), Limits::default()).await
        } else {
            self.detach(desired).await?;
            self.start_standby(control, Limits::default(), self.managed(desired, None)).await
        }
    }

    async fn promote(&mut self, term: u64, control: Control, desired: &DesiredState) -> Result<()> {
        self.begin("Promoting", "replaying the rest of the WAL");
        self.forget_copies();
        self.detach(desired).await?;
        let (position, _) = wal::read_end(control).await?;
        let is_ready = |running: &&mut Running| running.managed.rule == desired.rule && running.server.is_replaying();
        if let Some(running) = self.running.as_mut().filter(is_ready) {
            history::announce(Path::new(paths::WAL), position.timeline, term)?;
            self.fence.set_writable(true);
            running.server.promote()?;
            running.leadership = Some(Leadership::new(term));
        }
        Ok(())
    }

    async fn serve(&mut self, control: Control, desired: &DesiredState) -> Result<Progress> {
        let leadership = self.running.as_ref().and_then(|running| running.leadership.as_ref());
        if let Some((leading, leadership)) = self.observed.local.leading.as_mut().zip(leadership)
            && clock::since(leadership.observed_at) > OBSERVATION_LAPSES
        {
            leading.flushed.clear();
        }
        self.configure(desired, None)?;
        if self.running.as_ref().is_none_or(|running| running.server.phase() != Phase::Ready) {
            return Ok(Progress::UnderWay);
        }
        let (probe, has_files) = self.probe().await?;
        if probe.in_recovery {
            return Ok(Progress::UnderWay);
        }
        unlogged::reveal()?;
        if self.running.as_ref().is_some_and(|running| running.managed.raised != Limits::default()) {
            self.begin("Restarting", "lowering limits that it had to keep as a standby");
            self.stop(true).await;
            return Ok(Progress::UnderWay);
        }
        let reindexed = unlogged::reindex(self.session()?, &self.mounted.bundle.username).await;
        // Standbys ask for their slots as soon as they hear of a primary, but clients must not wait on a failure.
        let listed = slots::list(self.session()?).await;
        let physical = match &listed {
            Ok(listed) => slots::ensure_physical(self.session()?, listed, &desired.standbys, self.has_backups()).await,
            Err(error) => Err(anyhow!("{error:#}")),
        };
        let logical = self.observe_primary(control, listed, has_files, desired).await?;
        self.observed.activity = None;
        self.publish();
        self.ensure_checkpoints(desired).await;
        self.ensure_roles().await?;
        physical.context("updating the standbys' slots")?;
        reindexed.context("rebuilding the indexes of unlogged tables")?;
        logical.context("updating the logical slots")?;
        // Commits wait for a standby that has stopped until that is seen here, and for a new one to be counted.
        let is_changing = self.observed.local.leading.as_ref().is_some_and(|leading| {
            let is_leaving = |id| desired.peers.get(id).is_some_and(|peer| !peer.streams);
            leading.rule.is_none() || leading.flushed.keys().any(is_leaving)
        });
        let is_awaited = (desired.checkpoint && !self.observed.checkpointed) || is_changing;
        Ok(if has_files && !is_awaited { Progress::Done } else { Progress::UnderWay })
    }

    /// Trouble with logical slots, the inner error, keeps no client waiting.
    async fn observe_primary(
        &mut self,
        control: Control,
        listed: Result<Vec<Slot>>,
        has_files: bool,
        desired: &DesiredState,
    ) -> Result<Result<()>> {
        let state = self.session()?.replication().await?;
        let running = self.running.as_mut().context("the server is not running")?;
        let leadership = running.leadership.as_mut().context("the server is not the primary")?;
        let (term, now) = (leadership.term, clock::now());
        if leadership.lineage.is_empty() {
            history::confirm(Path::new(paths::WAL), state.timeline, term)?;
            leadership.lineage = history::lineage(Path::new(paths::WAL), state.timeline)?;
            leadership.lineage.drain(..leadership.lineage.len().saturating_sub(TIMELINES_TOLD));
            tracing::info!("serving as the primary of term {term}, on timeline {}", state.timeline);
        }
        if leadership.oldest.is_none_or(|(_, at)| now > at + LIST_WAL_EVERY) {
            let oldest = tokio::task::spawn_blocking(move || wal::oldest(Path::new(paths::WAL), &control)).await??;
            leadership.oldest = Some((oldest, now));
        }
        leadership.rule_since.take_if(|(rule, _)| *rule != running.managed.rule);
        if has_files {
            leadership.rule_since.get_or_insert_with(|| (running.managed.rule.clone(), now));
        }
        leadership.observed_at = now;
        let in_force = |(rule, since): &(CommitRule, Duration)| {
            now >= *since + RULE_SETTLES && (rule.acks == 0 || leadership.commits_wait)
        };
        let rule = leadership.rule_since.clone().filter(in_force).map(|(rule, _)| rule);
        let standbys = || state.standbys.iter().filter_map(|(name, it)| Some((self.pod.ordinal_of(name)?, *it)));
        let flushed: BTreeMap<u32, u64> = standbys().map(|(id, (flushed, _))| (id, flushed)).collect();
        let replayed: BTreeMap<u32, u64> = standbys().map(|(id, (_, replayed))| (id, replayed)).collect();
        let replaying: BTreeSet<u32> =
            replayed.iter().filter(|(_, replayed)| *replayed + MAX_BACKLOG < state.offset).map(|(id, _)| *id).collect();
        let (lineage, oldest) = (leadership.lineage.clone(), leadership.oldest.map_or(0, |(oldest, _)| oldest));

        let logical =
            self.ensure_logical_slots(&state, listed, lineage.last().map_or(0, |last| last.start), desired).await;
        let mut unprepared = replaying.clone();
        unprepared.extend(desired.peers.iter().filter(|(_, peer)| peer.lags).map(|(id, _)| id));
        // A request to switch over is not refused for want of copies, as it makes the standbys take them at once.
        unprepared.extend(self.slots.lacking.iter().filter(|_| desired.checkpoint));
        self.observed.is_standby = false;
        self.observed.position = Some(Position { term, timeline: state.timeline, offset: state.offset });
        self.observed.local.leading =
            Some(Leading { term, at: now, rule, offset: state.offset, flushed: flushed.clone(), unprepared });
        self.observed.primary_state = Some(PrimaryState {
            term,
            address: self.pod.address,
            tls: self.mounted.bundle.tls.is_some(),
            lineage,
            oldest,
            offset: state.offset,
            flushed,
            replaying,
            limits: state.limits,
            checkpointed: state.checkpointed,
            replayed,
            slots: self.slots.originals.clone(),
            restart_turn: self.slots.restart_turn,
            handing_over: desired.checkpoint,
            overrides: Some(self.overrides.clone()),
        });
        Ok(logical)
    }

    /// `start` is where the timeline began.
    async fn ensure_logical_slots(
        &mut self,
        state: &Replication,
        listed: Result<Vec<Slot>>,
        start: u64,
        desired: &DesiredState,
    ) -> Result<()> {
        let first_segment = start..start + self.environment().segment_bytes;
        let primary = Primary {
            pod: &self.pod.clone(),
            desired,
            state,
            slots: &listed?,
            major: self.data.major(),
            first_segment,
        };
        self.slots.record(session(&self.running)?, &primary, &mut self.known_slots, &mut self.recent_warnings).await?;
        self.slot_warnings = self.slots.plan(&primary, clock::now());
        self.observed.slots = primary.statuses();
        if self.running.as_ref().is_some_and(|running| running.managed.hold_behind != self.slots.hold_behind) {
            self.configure(desired, None)?;
        }
        self.slots.apply(self.session()?, &primary).await
    }

    async fn ensure_roles(&mut self) -> Result<()> {
        let bundle = &self.mounted.bundle;
        let Some(Running { leadership: Some(leadership), session: Some(session), .. }) = &mut self.running else {
            return Ok(());
        };
        leadership.roles.ensure(session, bundle).await.context("setting the passwords")?;
        self.observed.bundle.clone_from(&bundle.digest);
        Ok(())
    }

    async fn ensure_checkpoints(&mut self, desired: &DesiredState) {
        let Some(leadership) = self.running.as_mut().and_then(|running| running.leadership.as_mut()) else { return };
        let username = &self.mounted.bundle.username;
        if let Some((rule, since)) = &leadership.rule_since {
            let for_rewinds =
                self.observed.primary_state.as_ref().is_some_and(|primary_state| !primary_state.checkpointed);
            let for_commits = rule.acks > 0 && !leadership.commits_wait;
            // The checkpointer lets waiting commits go when the primary goes on alone, but not during such a checkpoint.
            let has_no_standby =
                self.observed.primary_state.as_ref().is_some_and(|primary_state| primary_state.flushed.is_empty());
            let settles = if rule.acks == 0 { RULE_SETTLES } else { GOING_ALONE };
            let may_go_alone = self.mounted.is_adaptive() && has_no_standby && clock::since(*since) < settles;
            let is_done =
                (for_rewinds || for_commits) && !may_go_alone && leadership.checkpoints.since(*since, username).await;
            leadership.commits_wait = rule.acks > 0 && (leadership.commits_wait || is_done);
        }
        leadership.stop_requested_at =
            desired.checkpoint.then(|| leadership.stop_requested_at.unwrap_or_else(clock::now));
        self.observed.checkpointed = match leadership.stop_requested_at {
            Some(requested) => {
                let mut streaming =
                    self.observed.primary_state.iter().flat_map(|primary_state| primary_state.flushed.keys());
                let has_successor = streaming.any(|id| !self.slots.lacking.contains(id));
                let has_copies = self.slots.lacking.is_empty() || (has_successor && clock::since(requested) > COPYING);
                leadership.checkpoints.since(requested, username).await && has_copies
            }
            None => false,
        };
    }

    fn has_backups(&self) -> bool {
        self.mounted.bundle.backups.as_ref().is_some_and(|backups| backups.storage.is_some())
    }
}
