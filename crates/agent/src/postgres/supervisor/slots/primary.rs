//! The primary's part: telling the standbys of its logical slots, and keeping consumers from losing events.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_plan::election::CommitRule;
use holdfast_protocol::postgres::{PORT, SOCKET_DIR, SlotStatus};
use holdfast_protocol::{Problem, reason};
use rustix::process::Pid;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::list::{Slot, list};
use super::plan::is_draft;
use super::{CREATES_ON_STANDBY, HOLDS_BACK, MOST_SLOTS, Original, health, ledger};
use crate::postgres::REPLICATION_ROLE;
use crate::postgres::control::parse_lsn;
use crate::postgres::sql::{Replication, Session};
use crate::postgres::supervisor::{StandbyState, Supervisor, Wishes};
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
    pub originals: Option<Vec<Original>>,
    /// The standbys that lack a copy, and stream or are restarting for it.
    pub lacking: BTreeSet<u32>,
    pub restart_turn: Option<u32>,
    /// The standbys that consumers are held behind.
    pub hold_behind: BTreeSet<u32>,
    has_begun: bool,
    skipped: Option<Range<u64>>,
    lacking_since: Option<Duration>,
}

impl Supervisor {
    /// The first call of a term precedes its first client. `start` is where the timeline began.
    pub(in crate::postgres::supervisor) async fn keep_logical_slots(
        &mut self,
        state: &Replication,
        start: u64,
        wishes: &Wishes,
    ) -> Result<()> {
        let all = list(self.session()?).await?;
        let (ours, slots): (Vec<Slot>, Vec<Slot>) = all.into_iter().partition(Slot::is_ours);
        let mut originals: Vec<Original> = slots.iter().filter_map(|slot| slot.logical.clone()).collect();
        let untold = originals.split_off(originals.len().min(MOST_SLOTS));
        if !self.slots.has_begun {
            let is_missing = |name: &&String| !Slot::is_table_sync(name) && slots.iter().all(|it| it.name != **name);
            self.notices.add(health::lost(self.ledger.names.iter().filter(is_missing)));
            if wishes.after_failover && !originals.is_empty() && state.offset < start + self.environment().segment_bytes
            {
                self.slots.skipped = Some(start + 1..skip_wal(self.session()?).await?);
            }
            self.slots.has_begun = true;
        }
        self.ledger.set(originals.iter().map(|original| original.name.clone()).collect())?;

        let streaming: BTreeSet<u32> = state.standbys.keys().filter_map(|name| self.pod.ordinal_of(name)).collect();
        let has_copy = |id: &u32, name: &String| wishes.peers.get(id).is_some_and(|peer| peer.copies.contains(name));
        let needed = || originals.iter().map(|original| &original.name).filter(|name| !Slot::is_table_sync(name));
        let own = &mut self.slots;
        own.lacking = streaming.iter().copied().filter(|id| needed().any(|name| !has_copy(id, name))).collect();
        own.lacking.extend(wishes.peers.iter().filter(|(_, peer)| peer.wants_restart).map(|(id, _)| id));
        own.restart_turn = restart_turn(own.restart_turn, &wishes.peers);
        own.hold_behind = if state.is_logical { hold_behind(&wishes.rule, &streaming) } else { BTreeSet::new() };

        let mut warnings = health::of_slots(&slots, state.offset);
        if clock::lasted(&mut own.lacking_since, !own.lacking.is_empty(), clock::now()) > Some(COPYING) {
            warnings
                .extend(health::not_replicated(needed().filter(|it| own.lacking.iter().any(|id| !has_copy(id, it)))));
        }
        if !untold.is_empty() && !wishes.standbys.is_empty() {
            let message = format!("only the first {MOST_SLOTS} logical slots by name follow the primary; use fewer");
            warnings.push(Problem::new(reason::SLOT_NOT_REPLICATED, message));
        }
        if let Some(ahead) = own.skipped.as_ref().and_then(|skipped| health::ahead(&slots, skipped)) {
            self.notices.add_once(ahead);
        }
        self.slot_warnings = warnings;
        let status = |slot: &Slot| SlotStatus {
            name: slot.name.clone(),
            database: slot.database.clone(),
            plugin: slot.plugin.clone(),
            active: slot.pid.is_some(),
            invalidated: slot.is_lost,
            retained_bytes: slot.restart.map_or(0, |restart| state.offset.saturating_sub(restart)),
            lag_bytes: slot.logical.as_ref().map(|logical| state.offset.saturating_sub(logical.confirmed)),
            headroom_bytes: slot.headroom,
            copies: streaming.iter().filter(|id| has_copy(id, &slot.name)).map(|id| self.pod.name_of(*id)).collect(),
        };
        self.observed.slots = slots.iter().map(status).collect();
        own.originals = Some(originals);

        self.configure(wishes, None)?;
        let session = self.session()?;
        for draft in ours.iter().filter(|slot| is_draft(slot) && slot.pid.is_none()) {
            session.drop_slot(&draft.name).await?;
        }
        if self.major >= CREATES_ON_STANDBY && self.slots.lacking_since.is_some_and(|at| clock::since(at) < COPYING) {
            // A draft can start only at such a record, and an idle server writes none.
            session.rows("SELECT pg_log_standby_snapshot()").await?;
        }
        if self.major >= HOLDS_BACK && !wishes.standbys.is_empty() {
            let can_mark = |slot: &&Slot| slot.logical.is_some() && (slot.pid.is_none() || slot.is_streaming);
            for slot in slots.iter().filter(can_mark).filter(|it| !it.failover && !Slot::is_table_sync(&it.name)) {
                mark_for_failover(session, slot).await.with_context(|| format!("holding back {}", slot.name))?;
            }
        }
        Ok(())
    }

    /// A shutdown waits for each of these until its consumer has confirmed the end of the WAL, which some never do.
    pub(in crate::postgres::supervisor) async fn logical_senders(&self) -> Vec<Pid> {
        let query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walsender' AND datid IS NOT NULL";
        let rows = async { timeout(LISTING_SENDERS, self.session().ok()?.rows(query)).await.ok()?.ok() };
        rows.await.iter().flatten().filter_map(|row| Pid::from_raw(row[0].parse().ok()?)).collect()
    }

    /// A former primary may have slots that its successor never heard of, and is about to give them up.
    pub(in crate::postgres::supervisor) fn note_orphans(&mut self, originals: &[Original]) -> Result<()> {
        let is_orphan = |name: &&String| !Slot::is_table_sync(name) && originals.iter().all(|it| it.name != **name);
        let orphaned = health::orphaned(ledger::held_as_primary()?.iter().filter(is_orphan));
        orphaned.into_iter().for_each(|notice| self.notices.add_once(notice));
        Ok(())
    }

    /// The member gives up WAL, which its consumers may have read unless the server held them back.
    pub(in crate::postgres::supervisor) fn suspect_consumers(&mut self, wishes: &Wishes) {
        if self.major < HOLDS_BACK || wishes.rule.acks == 0 {
            self.notices.add(health::maybe_ahead(self.ledger.names.iter()));
        }
    }
}

/// A consumer resumes after the last position that it saw. If a failover undid that, it would skip the commits that the
/// new primary puts before it, so none is put into the next segment. Returns where the WAL goes on.
async fn skip_wal(session: &Session) -> Result<u64> {
    let switch = "SELECT pg_create_restore_point('holdfast'); SELECT pg_switch_wal();";
    let [end] = session.row(&format!("{switch} {switch} SELECT pg_current_wal_flush_lsn()")).await?;
    parse_lsn(&end).context("unreadable log position")
}

/// The server holds back only the slots that have this mark, and can set it only between two sessions of a consumer.
async fn mark_for_failover(session: &Session, slot: &Slot) -> Result<()> {
    let connection = format!("host={SOCKET_DIR} port={PORT} user={REPLICATION_ROLE} replication=true");
    let mut psql = Command::new("psql");
    psql.args(["--no-psqlrc", "--no-password", "--dbname", &connection, "--command"]);
    psql.arg(format!("ALTER_REPLICATION_SLOT \"{}\" (FAILOVER true)", slot.name));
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
