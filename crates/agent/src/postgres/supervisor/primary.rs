//! Becoming the primary, and the primary's tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use holdfast_plan::election::{CommitRule, Leading, Position};

use super::instance::{Instance, Progress};
use super::leadership::Leadership;
use super::running::{Running, session};
use super::unlogged;
use crate::clock;
use crate::postgres::control::{Control, Limits};
use crate::postgres::data::Data;
use crate::postgres::history;
use crate::postgres::messages::{DesiredState, PrimaryState};
use crate::postgres::server::Phase;
use crate::postgres::slots::{self, Primary, Slot};
use crate::postgres::sql::Replication;
use crate::postgres::upgrade::statistics::Statistics;
use crate::postgres::{paths, wal};

/// The agent's session shows a reload, but the processes that release commits take it up on their own.
const RULE_SETTLES: Duration = Duration::from_secs(1);
/// A new primary that gets no standby has gone on alone within this time.
const GOING_ALONE: Duration = Duration::from_secs(5);
/// A hand-over waits this long for every standby to have the logical slots, and then for one.
const COPYING: Duration = Duration::from_secs(10);
/// A member that left before these takes a fresh copy.
pub const TIMELINES_TOLD: usize = 32;
/// A standby with more than this left to replay would keep clients waiting if it were promoted.
pub const MAX_BACKLOG: u64 = 64 << 20;
/// Standbys that have not been seen for this long are not vouched for.
const OBSERVATION_LAPSES: Duration = Duration::from_secs(30);
const LIST_WAL_EVERY: Duration = Duration::from_secs(5);

pub async fn lead(instance: &mut Instance, term: u64, desired: &DesiredState) -> Result<Progress> {
    let Data::Whole { control, .. } = instance.data else { return Ok(Progress::UnderWay) };
    match instance.running.as_ref().map(|running| running.leadership.as_ref().map(|leadership| leadership.term)) {
        None if instance.may_start() => start_to_lead(instance, term, control, desired).await?,
        None => {}
        Some(None) => promote(instance, term, control, desired).await?,
        Some(Some(led)) if led != term => instance.stop(false).await,
        Some(Some(_)) => return serve(instance, control, desired).await,
    }
    Ok(Progress::UnderWay)
}

/// Each term writes on a timeline of its own, and only a standby can begin one.
async fn start_to_lead(instance: &mut Instance, term: u64, control: Control, desired: &DesiredState) -> Result<()> {
    instance.begin("Starting", "starting as the primary");
    let (position, _) = wal::read_end(control).await?;
    // A volume from a snapshot may be behind its standbys. On a new timeline they notice, and on the old one they
    // would go on from WAL that the primary has rewritten. So would the bucket.
    let may_be_behind =
        !instance.has_run && (instance.has_backups() || (!control.is_shut_down && !desired.standbys.is_empty()));
    if position.term == term && !may_be_behind && !Path::new(paths::STANDBY_SIGNAL).exists() {
        instance.start(instance.managed(desired, None), Some(Leadership::new(term)), Limits::default()).await
    } else {
        instance.detach(desired).await?;
        instance.start_standby(control, Limits::default(), instance.managed(desired, None)).await
    }
}

async fn promote(instance: &mut Instance, term: u64, control: Control, desired: &DesiredState) -> Result<()> {
    instance.begin("Promoting", "replaying the rest of the WAL");
    instance.forget_copies();
    instance.detach(desired).await?;
    let (position, _) = wal::read_end(control).await?;
    let is_ready = |running: &&mut Running| running.managed.rule == desired.rule && running.server.is_replaying();
    if let Some(running) = instance.running.as_mut().filter(is_ready) {
        history::announce(Path::new(paths::WAL), position.timeline, term)?;
        instance.fence.set_writable(true);
        running.server.promote()?;
        running.leadership = Some(Leadership::new(term));
    }
    Ok(())
}

async fn serve(instance: &mut Instance, control: Control, desired: &DesiredState) -> Result<Progress> {
    let leadership = instance.running.as_ref().and_then(|running| running.leadership.as_ref());
    if let Some((leading, leadership)) = instance.observed.local.leading.as_mut().zip(leadership)
        && clock::since(leadership.observed_at) > OBSERVATION_LAPSES
    {
        leading.flushed.clear();
    }
    instance.configure(desired, None)?;
    if instance.running.as_ref().is_none_or(|running| running.server.phase() != Phase::Ready) {
        return Ok(Progress::UnderWay);
    }
    let (probe, has_files) = instance.probe().await?;
    if probe.in_recovery {
        return Ok(Progress::UnderWay);
    }
    unlogged::reveal()?;
    if instance.running.as_ref().is_some_and(|running| running.managed.raised != Limits::default()) {
        instance.begin("Restarting", "lowering limits that it had to keep as a standby");
        instance.stop(true).await;
        return Ok(Progress::UnderWay);
    }
    let reindexed = unlogged::reindex(instance.session()?, &instance.mounted.bundle.username).await;
    // Standbys ask for their slots as soon as they hear of a primary, but clients must not wait on a failure.
    let listed = slots::list(instance.session()?).await;
    let physical = match &listed {
        Ok(listed) => {
            slots::ensure_physical(instance.session()?, listed, &desired.standbys, instance.has_backups()).await
        }
        Err(error) => Err(anyhow!("{error:#}")),
    };
    let logical = observe_primary(instance, control, listed, has_files, desired).await?;
    instance.observed.activity = None;
    instance.publish();
    ensure_checkpoints(instance, desired).await;
    ensure_roles(instance).await?;
    physical.context("updating the standbys' slots")?;
    reindexed.context("rebuilding the indexes of unlogged tables")?;
    logical.context("updating the logical slots")?;
    // Commits wait for a standby that has stopped until that is seen here, and for a new one to be counted.
    let is_changing = instance.observed.local.leading.as_ref().is_some_and(|leading| {
        let is_leaving = |id| desired.peers.get(id).is_some_and(|peer| !peer.streams);
        leading.rule.is_none() || leading.flushed.keys().any(is_leaving)
    });
    let is_awaited = (desired.checkpoint && !instance.observed.checkpointed) || is_changing;
    Ok(if has_files && !is_awaited { Progress::Done } else { Progress::UnderWay })
}

/// Trouble with logical slots, the inner error, keeps no client waiting.
async fn observe_primary(
    instance: &mut Instance,
    control: Control,
    listed: Result<Vec<Slot>>,
    has_files: bool,
    desired: &DesiredState,
) -> Result<Result<()>> {
    let state = instance.session()?.replication().await?;
    let running = instance.running.as_mut().context("the server is not running")?;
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
    let standbys = || state.standbys.iter().filter_map(|(name, it)| Some((instance.pod.ordinal_of(name)?, *it)));
    let flushed: BTreeMap<u32, u64> = standbys().map(|(id, (flushed, _))| (id, flushed)).collect();
    let replayed: BTreeMap<u32, u64> = standbys().map(|(id, (_, replayed))| (id, replayed)).collect();
    let replaying: BTreeSet<u32> =
        replayed.iter().filter(|(_, replayed)| *replayed + MAX_BACKLOG < state.offset).map(|(id, _)| *id).collect();
    let (lineage, oldest) = (leadership.lineage.clone(), leadership.oldest.map_or(0, |(oldest, _)| oldest));

    let logical =
        ensure_logical_slots(instance, &state, listed, lineage.last().map_or(0, |last| last.start), desired).await;
    let mut unprepared = replaying.clone();
    unprepared.extend(desired.peers.iter().filter(|(_, peer)| peer.lags).map(|(id, _)| id));
    // A request to switch over is not refused for want of copies, as it makes the standbys take them at once.
    unprepared.extend(instance.slots.lacking.iter().filter(|_| desired.checkpoint));
    (instance.observed.is_standby, instance.observed.crashed_at) = (false, None);
    instance.observed.position = Some(Position { term, timeline: state.timeline, offset: state.offset });
    instance.observed.local.leading = Some(Leading {
        term,
        at: now,
        rule,
        offset: state.offset,
        flushed: flushed.clone(),
        unprepared,
        ..Leading::default()
    });
    instance.observed.primary_state = Some(PrimaryState {
        term,
        address: instance.pod.address,
        tls: instance.mounted.bundle.tls.is_some(),
        lineage,
        oldest,
        offset: state.offset,
        flushed,
        replaying,
        limits: state.limits,
        checkpointed: state.checkpointed,
        replayed,
        slots: instance.slots.originals.clone(),
        restart_turn: instance.slots.restart_turn,
        handing_over: desired.checkpoint,
        overrides: Some(instance.overrides.clone()),
        cascade: None,
        owes_statistics: Statistics::are_owed(),
    });
    Ok(logical)
}

/// `start` is where the timeline began.
async fn ensure_logical_slots(
    instance: &mut Instance,
    state: &Replication,
    listed: Result<Vec<Slot>>,
    start: u64,
    desired: &DesiredState,
) -> Result<()> {
    let first_segment = start..start + instance.environment().segment_bytes;
    let primary = Primary {
        pod: &instance.pod.clone(),
        desired,
        state,
        slots: &listed?,
        major: instance.data.major(),
        first_segment,
    };
    instance
        .slots
        .record(session(&instance.running)?, &primary, &mut instance.known_slots, &mut instance.recent_warnings)
        .await?;
    instance.slot_warnings = instance.slots.plan(&primary, clock::now());
    instance.observed.slots = primary.statuses();
    if instance.running.as_ref().is_some_and(|running| running.managed.hold_behind != instance.slots.hold_behind) {
        instance.configure(desired, None)?;
    }
    instance.slots.apply(instance.session()?, &primary).await
}

async fn ensure_roles(instance: &mut Instance) -> Result<()> {
    let bundle = &instance.mounted.bundle;
    let Some(Running { leadership: Some(leadership), session: Some(session), .. }) = &mut instance.running else {
        return Ok(());
    };
    leadership.roles.ensure(session, bundle).await.context("setting the passwords")?;
    leadership.statistics.ensure(instance.data.major(), &bundle.username);
    instance.observed.bundle.clone_from(&bundle.digest);
    Ok(())
}

async fn ensure_checkpoints(instance: &mut Instance, desired: &DesiredState) {
    let Some(leadership) = instance.running.as_mut().and_then(|running| running.leadership.as_mut()) else { return };
    let username = &instance.mounted.bundle.username;
    if let Some((rule, since)) = &leadership.rule_since {
        let for_rewinds = instance.observed.primary_state.as_ref().is_some_and(|it| !it.checkpointed);
        let for_commits = rule.acks > 0 && !leadership.commits_wait;
        // The checkpointer lets waiting commits go when the primary goes on alone, but not during such a checkpoint.
        let has_no_standby = instance.observed.primary_state.as_ref().is_some_and(|it| it.flushed.is_empty());
        let settles = if rule.acks == 0 { RULE_SETTLES } else { GOING_ALONE };
        let may_go_alone = instance.mounted.is_adaptive() && has_no_standby && clock::since(*since) < settles;
        let is_done =
            (for_rewinds || for_commits) && !may_go_alone && leadership.checkpoints.since(*since, username).await;
        leadership.commits_wait = rule.acks > 0 && (leadership.commits_wait || is_done);
    }
    leadership.stop_requested_at = desired.checkpoint.then(|| leadership.stop_requested_at.unwrap_or_else(clock::now));
    instance.observed.checkpointed = match leadership.stop_requested_at {
        Some(requested) => {
            let mut streaming = instance.observed.primary_state.iter().flat_map(|it| it.flushed.keys());
            let has_successor = streaming.any(|id| !instance.slots.lacking.contains(id));
            let has_copies = instance.slots.lacking.is_empty() || (has_successor && clock::since(requested) > COPYING);
            leadership.checkpoints.since(requested, username).await && has_copies
        }
        None => false,
    };
}
