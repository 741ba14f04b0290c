//! A standby's copies of the primary's logical slots.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_protocol::{Problem, reason};
use postgres_protocol::escape::escape_literal;
use tokio::task::JoinSet;

use super::files::SlotFiles;
use super::known::KnownSlots;
use super::list::Slot;
use super::plan::{Plan, Step, draft_name, plan};
use super::{CREATES_ON_STANDBY, health};
use crate::clock;
use crate::postgres::control::{Control, lsn_text};
use crate::postgres::data;
use crate::postgres::messages::{LogicalSlot, ObservedState, PrimaryState};
use crate::postgres::sql::Session;

/// Slots that are made together should cost one restart, and those that go again at once none.
const GATHERING: Duration = Duration::from_secs(3);
/// A consumer that has not passed a draft in this time is away, and only a restart can give it a copy.
const DRAFT_TIMEOUT: Duration = Duration::from_secs(30);
/// Between restarts that did not help. It is also how long a lack of copies keeps a new standby unready.
const RETRY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct StandbySlots {
    /// At most one in each. They may take any time, so they run beside the supervisor.
    stepping: JoinSet<Result<()>>,
    drafting: JoinSet<Result<()>>,
    lacking_since: Option<Duration>,
    /// It has had every copy, or has waited long enough. Until then it is not ready, so a restart costs nothing.
    is_settled: bool,
    fetched: Option<SlotFiles>,
    tried_at: Option<Duration>,
    /// It is restarting for its copies, and keeps its turn until it streams again.
    is_restarting: bool,
    failure: Option<String>,
}

impl StandbySlots {
    /// The server has stopped, or is about to lead.
    pub fn interrupt(&mut self, observed: &mut ObservedState) {
        let Self { tried_at, is_restarting, .. } = *self;
        *self = Self { tried_at, is_restarting, is_settled: is_restarting, ..Self::default() };
        observed.standby.copies.clear();
        observed.has_slots = false;
        observed.standby.wants_restart = is_restarting;
    }

    /// The other standbys must not wait for one that cannot start.
    pub fn server_failed(&mut self) {
        self.is_restarting = false;
    }

    fn collect(&mut self) {
        let ended = [&mut self.stepping, &mut self.drafting].map(JoinSet::try_join_next);
        for outcome in ended.into_iter().flatten().flatten() {
            self.note(outcome);
        }
    }

    fn note(&mut self, outcome: Result<()>) {
        let failure = outcome.err().map(|error| format!("{error:#}"));
        if let Some(new) = failure.as_ref().filter(|_| failure != self.failure) {
            tracing::warn!("copying the primary's logical slots: {new}");
        }
        self.failure = failure;
    }

    /// Call it while the standby streams. Returns the slots that it wants to restart for, if any.
    pub fn ensure(
        &mut self,
        local: &[Slot],
        primary_state: &PrimaryState,
        major: u32,
        username: &str,
        known_slots: &mut KnownSlots,
        observed: &mut ObservedState,
    ) -> Result<Option<Vec<LogicalSlot>>> {
        let originals = primary_state.slots.as_deref().unwrap_or_default();
        self.collect();
        // A primary with an older agent tells of no slots, which says nothing about them.
        let known = if primary_state.slots.is_some() { known_slots.names.clone() } else { BTreeSet::new() };
        let Plan { steps, lacking, undrafted } = plan(originals, local, &known, observed.replayed);
        if primary_state.slots.is_some() {
            let left = known.into_iter().filter(|name| local.iter().any(|slot| slot.name == *name));
            known_slots.set(originals.iter().map(|original| original.name.clone()).chain(left).collect())?;
        }
        let copied = originals.iter().filter(|original| !lacking.contains(original));
        observed.standby.copies = copied.map(|original| original.name.clone()).collect();

        if self.stepping.is_empty() && !steps.is_empty() {
            self.stepping.spawn(take(steps, username.into()));
        }
        let can_draft = major >= CREATES_ON_STANDBY;
        if let Some(original) = undrafted.filter(|_| can_draft && self.is_settled && self.drafting.is_empty()) {
            self.drafting.spawn(make_draft(original, username.into()));
        }

        let needed: Vec<LogicalSlot> = lacking.into_iter().filter(|it| !Slot::is_table_sync(&it.name)).collect();
        let lacked = clock::lasted(&mut self.lacking_since, !needed.is_empty(), clock::now());
        self.is_settled |= lacked.is_none_or(|lacked| lacked > RETRY);
        self.is_restarting = false;
        if lacked.is_none() {
            self.tried_at = None;
        }
        observed.local.unprepared = lacked.is_some();
        observed.has_slots = self.is_settled;

        let time_limit = match () {
            () if primary_state.handing_over || !self.is_settled => Duration::ZERO,
            () if can_draft && needed.iter().all(|original| !original.two_phase) => DRAFT_TIMEOUT,
            () => GATHERING,
        };
        let is_due = lacked >= Some(time_limit) && self.tried_at.is_none_or(|at| clock::since(at) > RETRY);
        observed.standby.wants_restart = is_due;
        Ok(is_due.then_some(needed))
    }

    pub fn warnings(&self, local: &[Slot], replayed: u64) -> Vec<Problem> {
        let mut warnings = health::of_slots(local, replayed);
        if let Some(cause) = self.failure.as_ref().filter(|_| self.tried_at.is_some() || self.lacking_since.is_none()) {
            let message = format!("it cannot keep its copies of the primary's logical slots: {cause}");
            warnings.push(Problem::new(reason::SLOT_NOT_REPLICATED, message));
        }
        warnings
    }

    /// Downloads what a restart installs. `None` means that replay has yet to reach the slots' positions.
    pub async fn prepare_restart(
        &mut self,
        session: &Session,
        slots: &[LogicalSlot],
        primary: &str,
        control: Control,
        primary_state: &PrimaryState,
        replayed: u64,
    ) -> Result<Option<SlotFiles>> {
        let fetched = match self.fetched.take() {
            Some(fetched) => fetched,
            None => SlotFiles::fetch(primary, slots).await?,
        };
        if replayed < fetched.confirmed {
            self.fetched = Some(fetched);
            return Ok(None);
        }
        let room = "SELECT current_setting('wal_level') = 'logical', \
                    current_setting('max_replication_slots')::int - count(*) FROM pg_replication_slots";
        let [is_logical, room] = session.row(room).await?;
        ensure!(is_logical == "t", "its wal_level is not logical; set that in spec.configuration");
        ensure!(room.parse::<usize>()? >= slots.len(), "it has too few slots; raise max_replication_slots");
        data::clear_scratch().await?;
        fetched.download_wal(primary, control, &primary_state.lineage).await?;
        self.is_restarting = true;
        Ok(Some(fetched))
    }

    pub fn cancel_restart(&mut self) {
        self.fetched = None;
    }

    /// The next attempt waits, whether this one worked or not.
    pub fn finish_restart(&mut self, error: Option<anyhow::Error>) {
        self.tried_at = Some(clock::now());
        error.into_iter().for_each(|error| self.note(Err(error)));
    }
}

/// One that fails holds up no other.
async fn take(steps: Vec<Step>, username: String) -> Result<()> {
    let session = Session::open(&username).await?;
    let (mut outcome, began) = (Ok(()), clock::now());
    for step in steps {
        let taken = async {
            let (statement, original) = match &step {
                Step::Drop(name) => return session.drop_slot(name).await,
                Step::Advance(original) => {
                    let (name, position) = (escape_literal(&original.name), lsn_text(original.confirmed));
                    (format!("SELECT pg_replication_slot_advance({name}, '{position}')"), original)
                }
                Step::Adopt(original) => {
                    let (draft, name) = (draft_name(original), escape_literal(&original.name));
                    (format!("SELECT pg_copy_logical_replication_slot('{draft}', {name}, false)"), original)
                }
            };
            let session = session.in_database(original.database, &username).await?;
            session.execute("SET log_min_messages = fatal").await?;
            session.execute(&statement).await
        };
        outcome = outcome.and(taken.await);
    }
    // Each advance reads the WAL since the oldest open transaction again, which must not take up a whole core.
    tokio::time::sleep((clock::since(began) * 4).min(DRAFT_TIMEOUT)).await;
    outcome
}

/// It waits for the primary's open transactions to end.
async fn make_draft(original: LogicalSlot, username: String) -> Result<()> {
    let session = Session::open(&username).await?.in_database(original.database, &username).await?;
    let (draft, plugin) = (draft_name(&original), escape_literal(&original.plugin));
    session.execute(&format!("SELECT pg_create_logical_replication_slot('{draft}', {plugin})")).await
}
