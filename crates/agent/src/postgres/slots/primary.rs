//! The primary's part: telling the standbys of its logical slots, and keeping consumers from losing events.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_plan::election::CommitRule;
use holdfast_protocol::postgres::SlotStatus;
use holdfast_protocol::{Problem, reason};
use rustix::process::Pid;
use tokio::time::{sleep, timeout};

use super::known::{self, KnownSlots};
use super::list::Slot;
use super::plan::is_draft;
use super::recent_warnings::RecentWarnings;
use super::{CREATES_ON_STANDBY, MOST_SLOTS, health};
use crate::pod::Pod;
use crate::postgres::control::parse_lsn;
use crate::postgres::messages::{DesiredState, LogicalSlot, StandbyState};
use crate::postgres::settings::HOLDS_BACK;
use crate::postgres::sql::{Replication, Session};
use crate::postgres::{REPLICATION_ROLE, psql};
use crate::{clock, program};

/// Long enough for every standby to have tried a draft and then a restart.
const COPYING: Duration = Duration::from_secs(90);
const MARKING: Duration = Duration::from_secs(2);
/// A change of a slot waits in line for it, and must be in that line before the consumer is sent away.
const QUEUEING: Duration = Duration::from_millis(300);
const LISTING_SENDERS: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct PrimarySlots {
    /// Absent until they have been listed.
    pub originals: Option<Vec<LogicalSlot>>,
    /// The standbys that lack a copy, and stream or are restarting for it.
    pub lacking: BTreeSet<u32>,
    pub restart_turn: Option<u32>,
    /// The standbys that consumers are held behind.
    pub hold_behind: BTreeSet<u32>,
    has_begun: bool,
    skipped: Option<Range<u64>>,
    lacking_since: Option<Duration>,
}

/// One observation of the primary.
pub struct Primary<'a> {
    pub pod: &'a Pod,
    pub desired: &'a DesiredState,
    pub state: &'a Replication,
    pub slots: &'a [Slot],
    pub major: u32,
    /// The first segment's worth of WAL on its timeline.
    pub first_segment: Range<u64>,
}

impl Primary<'_> {
    fn user_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| !slot.is_ours())
    }

    fn logical_slots(&self) -> impl Iterator<Item = &LogicalSlot> {
        self.user_slots().filter_map(|slot| slot.logical.as_ref())
    }

    fn originals(&self) -> impl Iterator<Item = &LogicalSlot> {
        self.logical_slots().take(MOST_SLOTS)
    }

    fn streaming(&self) -> BTreeSet<u32> {
        self.state.standbys.keys().filter_map(|name| self.pod.ordinal_of(name)).collect()
    }

    fn has_copy(&self, standby: u32, name: &str) -> bool {
        self.desired.peers.get(&standby).is_some_and(|peer| peer.copies.contains(name))
    }

    pub fn statuses(&self) -> Vec<SlotStatus> {
        let streaming = self.streaming();
        let status = |slot: &Slot| SlotStatus {
            name: slot.name.clone(),
            database: slot.database.clone(),
            plugin: slot.plugin.clone(),
            active: slot.pid.is_some(),
            invalidated: slot.is_lost,
            retained_bytes: slot.restart.map_or(0, |restart| self.state.offset.saturating_sub(restart)),
            lag_bytes: slot.logical.as_ref().map(|logical| self.state.offset.saturating_sub(logical.confirmed)),
            headroom_bytes: slot.headroom,
            copies: streaming
                .iter()
                .filter(|id| self.has_copy(**id, &slot.name))
                .map(|id| self.pod.name_of(*id))
                .collect(),
        };
        self.user_slots().map(status).collect()
    }
}

impl PrimarySlots {
    /// Stores the slots' names. The first call of a term precedes its first client.
    pub async fn record(
        &mut self,
        session: &Session,
        primary: &Primary<'_>,
        known_slots: &mut KnownSlots,
        recent_warnings: &mut RecentWarnings,
    ) -> Result<()> {
        if !self.has_begun {
            let is_missing =
                |name: &&String| !Slot::is_table_sync(name) && primary.user_slots().all(|it| it.name != **name);
            recent_warnings.add(health::lost(known_slots.names.iter().filter(is_missing)));
            let has_consumers = primary.originals().next().is_some();
            if primary.desired.after_failover && has_consumers && primary.state.offset < primary.first_segment.end {
                self.skipped = Some(primary.first_segment.start + 1..skip_wal(session).await?);
            }
            self.has_begun = true;
        }
        known_slots.set(primary.originals().map(|original| original.name.clone()).collect())?;
        if let Some(ahead) = self.skipped.as_ref().and_then(|skipped| health::ahead(primary.user_slots(), skipped)) {
            recent_warnings.add_once(ahead);
        }
        Ok(())
    }

    /// Decides which standbys lack copies, and which ones consumers must not overtake. Returns the warnings. No I/O.
    pub fn plan(&mut self, primary: &Primary, now: Duration) -> Vec<Problem> {
        let Primary { desired, state, .. } = *primary;
        let streaming = primary.streaming();
        let needed = || primary.originals().map(|original| &original.name).filter(|name| !Slot::is_table_sync(name));
        self.lacking =
            streaming.iter().copied().filter(|id| needed().any(|name| !primary.has_copy(*id, name))).collect();
        self.lacking.extend(desired.peers.iter().filter(|(_, peer)| peer.wants_restart).map(|(id, _)| id));
        self.restart_turn = restart_turn(self.restart_turn, &desired.peers);
        self.hold_behind = if state.is_logical { hold_behind(&desired.rule, &streaming) } else { BTreeSet::new() };
        self.originals = Some(primary.originals().cloned().collect());

        let mut warnings = health::of_slots(primary.slots, state.offset);
        if clock::lasted(&mut self.lacking_since, !self.lacking.is_empty(), now) > Some(COPYING) {
            let is_lacked = |name: &&String| self.lacking.iter().any(|id| !primary.has_copy(*id, name));
            warnings.extend(health::not_replicated(needed().filter(is_lacked)));
        }
        if primary.logical_slots().count() > MOST_SLOTS && !desired.standbys.is_empty() {
            let message = format!("only the first {MOST_SLOTS} logical slots by name follow the primary; use fewer");
            warnings.push(Problem::new(reason::SLOT_NOT_REPLICATED, message));
        }
        warnings
    }

    /// Makes the changes on the server that follow from [`Self::plan`].
    pub async fn apply(&self, session: &Session, primary: &Primary<'_>) -> Result<()> {
        for draft in primary.slots.iter().filter(|slot| is_draft(slot) && slot.pid.is_none()) {
            session.drop_slot(&draft.name).await?;
        }
        if primary.major >= CREATES_ON_STANDBY && self.lacking_since.is_some_and(|at| clock::since(at) < COPYING) {
            // A draft can start only at such a record, and an idle server writes none.
            session.rows("SELECT pg_log_standby_snapshot()").await?;
        }
        if primary.major >= HOLDS_BACK && !primary.desired.standbys.is_empty() {
            let can_mark = |slot: &&Slot| slot.logical.is_some() && (slot.pid.is_none() || slot.is_streaming);
            for slot in
                primary.user_slots().filter(can_mark).filter(|it| !it.failover && !Slot::is_table_sync(&it.name))
            {
                mark_for_failover(session, slot).await.with_context(|| format!("holding back {}", slot.name))?;
            }
        }
        Ok(())
    }
}

/// A shutdown waits for each of these until its consumer has confirmed the end of the WAL, which some never do.
pub async fn logical_senders(session: &Session) -> Vec<Pid> {
    let query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walsender' AND datid IS NOT NULL";
    let rows = timeout(LISTING_SENDERS, session.rows(query)).await;
    rows.iter().flatten().flatten().filter_map(|row| Pid::from_raw(row[0].parse().ok()?)).collect()
}

/// A former primary may have slots that its successor never heard of, and is about to give them up.
pub fn note_orphans(originals: &[LogicalSlot], recent_warnings: &mut RecentWarnings) -> Result<()> {
    let is_orphan = |name: &&String| !Slot::is_table_sync(name) && originals.iter().all(|it| it.name != **name);
    let orphaned = health::orphaned(known::held_as_primary()?.iter().filter(is_orphan));
    orphaned.into_iter().for_each(|warning| recent_warnings.add_once(warning));
    Ok(())
}

/// The member discards WAL, which its consumers may have read unless the server held them back.
pub fn suspect_consumers(major: u32, rule: &CommitRule, known_slots: &KnownSlots) -> Option<Problem> {
    health::maybe_ahead(known_slots.names.iter()).filter(|_| major < HOLDS_BACK || rule.acks == 0)
}

/// A consumer resumes after the last position that it saw. If a failover undid that, it would skip the commits that the
/// new primary puts before it, so none is put into the next segment. Returns where the WAL goes on.
async fn skip_wal(session: &Session) -> Result<u64> {
    let switch = "SELECT pg_create_restore_point('holdfast'); SELECT pg_switch_wal();";
    let [end] = session.row(&format!("{switch} {switch} SELECT pg_current_wal_flush_lsn()")).await?;
    parse_lsn(&end).context("unreadable LSN")
}

/// The server holds back only the slots that have this mark, and can set it only between two sessions of a consumer.
async fn mark_for_failover(session: &Session, slot: &Slot) -> Result<()> {
    let connection = format!("{} user={REPLICATION_ROLE} replication=true", psql::local());
    let mut psql = psql::command(&connection, &format!("ALTER_REPLICATION_SLOT \"{}\" (FAILOVER true)", slot.name));
    let disconnect = async {
        let Some(pid) = slot.pid else { return Ok(()) };
        sleep(QUEUEING).await;
        tracing::info!("disconnecting the consumer of {} once, to hold it behind the standbys", slot.name);
        let query =
            format!("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE active_pid = {pid}");
        session.rows(&query).await.map(drop)
    };
    timeout(MARKING, async { tokio::try_join!(program::run(&mut psql), disconnect) }).await?.map(drop)
}

/// Standbys restart one at a time, so that commits have one to wait for if there are several.
fn restart_turn(current: Option<u32>, peers: &BTreeMap<u32, StandbyState>) -> Option<u32> {
    let asking = || peers.iter().filter(|(_, peer)| peer.wants_restart).map(|(id, _)| *id);
    asking().find(|id| Some(*id) == current).or_else(|| asking().next())
}

/// A successor has whatever `acks` of the rule's standbys have. The server waits for all that are named, so those that
/// are away are named only when commits wait for them too.
fn hold_behind(rule: &CommitRule, streaming: &BTreeSet<u32>) -> BTreeSet<u32> {
    let has_enough = rule.standbys.intersection(streaming).count() >= rule.acks as usize;
    if has_enough { streaming.clone() } else { rule.standbys.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standby_that_lacks_a_copy_is_reported_once_it_has_had_time_to_take_one() {
        let logical = Some(LogicalSlot { name: "cdc".into(), ..LogicalSlot::default() });
        let slots = [Slot { name: "cdc".into(), logical, ..Slot::default() }];
        let standbys = ["orders-1", "orders-2"].map(|name| (name.into(), (0, 0))).into();
        let state = Replication { is_logical: true, standbys, ..Replication::default() };
        let peers = [(1, StandbyState { copies: ["cdc".into()].into(), ..StandbyState::default() })].into();
        let desired = DesiredState { peers, ..DesiredState::default() };
        let primary = Primary {
            pod: &Pod::example(0),
            desired: &desired,
            state: &state,
            slots: &slots,
            major: 17,
            first_segment: 0..1,
        };
        let mut own = PrimarySlots::default();
        assert_eq!(own.plan(&primary, Duration::ZERO), []);
        assert_eq!(own.lacking, [2].into());
        assert_eq!(own.hold_behind, [1, 2].into());
        assert_eq!(own.plan(&primary, COPYING * 2)[0].reason, reason::SLOT_NOT_REPLICATED);
        assert_eq!(Vec::from_iter(&primary.statuses()[0].copies), ["orders-1"]);
    }

    #[test]
    fn consumers_wait_for_absent_standbys_only_when_commits_do() {
        let rule =
            |acks| CommitRule { standbys: [1, 2].into_iter().filter(|_| acks > 0).collect(), acks, generation: 0 };
        for (acks, streaming, want) in
            [(1, &[1, 2][..], &[1, 2][..]), (1, &[2], &[2]), (1, &[], &[1, 2]), (2, &[2], &[1, 2]), (0, &[], &[])]
        {
            let held = hold_behind(&rule(acks), &streaming.iter().copied().collect());
            assert_eq!(Vec::from_iter(held), want, "{acks} of {streaming:?}");
        }
    }

    #[test]
    fn a_standby_keeps_its_turn_until_it_has_restarted() {
        let peers = |asking: &[u32]| {
            let peer = |id| (id, StandbyState { wants_restart: asking.contains(&id), ..StandbyState::default() });
            (1..3).map(peer).collect()
        };
        assert_eq!(restart_turn(Some(2), &peers(&[1, 2])), Some(2));
        assert_eq!(restart_turn(Some(2), &peers(&[1])), Some(1));
        assert_eq!(restart_turn(Some(1), &peers(&[])), None);
    }
}
