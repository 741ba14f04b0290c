//! A standby's copies of the primary's logical slots.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_protocol::{Problem, reason};
use postgres_protocol::escape::escape_literal;
use tokio::task::JoinSet;

use super::files::SlotFiles;
use super::list::{Slot, list};
use super::plan::{Plan, Step, draft_name, plan};
use super::{CREATES_ON_STANDBY, Original, health};
use crate::clock;
use crate::postgres::control::{Control, lsn_text};
use crate::postgres::data;
use crate::postgres::settings::Upstream;
use crate::postgres::sql::Session;
use crate::postgres::supervisor::{News, Supervisor};

/// Slots that are made together should cost one restart, and those that go again at once none.
const GATHERING: Duration = Duration::from_secs(3);
/// A consumer that has not passed a draft in this time is away, and only a restart can give it a copy.
const DRAFT_PATIENCE: Duration = Duration::from_secs(30);
/// Between restarts that did not help. It is also how long a lack of copies keeps a new standby unready.
const RETRY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Copies {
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

impl Copies {
    /// The server has stopped, or is about to lead.
    fn interrupt(&mut self) {
        let Self { tried_at, is_restarting, .. } = *self;
        *self = Self { tried_at, is_restarting, is_settled: is_restarting, ..Self::default() };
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
}

impl Supervisor {
    /// Call it while the standby streams. It may stop the server.
    pub(in crate::postgres::supervisor) async fn keep_copies(
        &mut self,
        control: Control,
        news: &News,
        upstream: Upstream,
    ) -> Result<()> {
        let originals = news.slots.as_deref().unwrap_or_default();
        let local = list(self.session()?).await?;
        self.slot_warnings = health::of_slots(&local, self.observed.replayed);
        self.copies.collect();
        // A primary with an older agent tells of no slots, which says nothing about them.
        let known = if news.slots.is_some() { self.ledger.names.clone() } else { BTreeSet::new() };
        let Plan { steps, lacking, undrafted } = plan(originals, &local, &known, self.observed.replayed);
        if news.slots.is_some() {
            let left = known.into_iter().filter(|name| local.iter().any(|slot| slot.name == *name));
            self.ledger.set(originals.iter().map(|original| original.name.clone()).chain(left).collect())?;
        }
        let copied = originals.iter().filter(|original| !lacking.contains(original));
        self.observed.standby.copies = copied.map(|original| original.name.clone()).collect();

        let (username, copies) = (&self.mounted.bundle.username, &mut self.copies);
        if copies.stepping.is_empty() && !steps.is_empty() {
            copies.stepping.spawn(take(steps, username.clone()));
        }
        let can_draft = self.major >= CREATES_ON_STANDBY;
        if let Some(original) = undrafted.filter(|_| can_draft && copies.is_settled && copies.drafting.is_empty()) {
            copies.drafting.spawn(make_draft(original, username.clone()));
        }

        let needed: Vec<Original> = lacking.into_iter().filter(|it| !Slot::is_table_sync(&it.name)).collect();
        let lacked = clock::lasted(&mut copies.lacking_since, !needed.is_empty(), clock::now());
        copies.is_settled |= lacked.is_none_or(|lacked| lacked > RETRY);
        copies.is_restarting = false;
        if lacked.is_none() {
            copies.tried_at = None;
        }
        if let Some(cause) = copies.failure.as_ref().filter(|_| copies.tried_at.is_some() || lacked.is_none()) {
            let message = format!("it cannot keep its copies of the primary's logical slots: {cause}");
            self.slot_warnings.push(Problem::new(reason::SLOT_NOT_REPLICATED, message));
        }
        (self.observed.local.unprepared, self.observed.has_slots) = (lacked.is_some(), copies.is_settled);
        let patience = match () {
            () if news.handing_over || !copies.is_settled => Duration::ZERO,
            () if can_draft && needed.iter().all(|original| !original.two_phase) => DRAFT_PATIENCE,
            () => GATHERING,
        };
        let is_due = lacked >= Some(patience) && copies.tried_at.is_none_or(|at| clock::since(at) > RETRY);
        self.observed.standby.wants_restart = is_due;
        if !is_due || news.restart_turn != Some(self.pod.ordinal) {
            copies.fetched = None;
        } else if let Err(error) = self.restart_with(&needed, control, news, upstream).await {
            self.copies.tried_at = Some(clock::now());
            self.copies.note(Err(error));
            data::abandon_scratch()?;
        }
        Ok(())
    }

    async fn restart_with(&mut self, slots: &[Original], control: Control, news: &News, from: Upstream) -> Result<()> {
        let primary = from.for_copying(&self.pod);
        let fetched = match self.copies.fetched.take() {
            Some(fetched) => fetched,
            None => SlotFiles::fetch(&primary, slots).await?,
        };
        if self.observed.replayed < fetched.confirmed {
            self.copies.fetched = Some(fetched);
            return Ok(());
        }
        let room = "SELECT current_setting('wal_level') = 'logical', \
                    current_setting('max_replication_slots')::int - count(*) FROM pg_replication_slots";
        let [is_logical, room] = self.session()?.row(room).await?;
        ensure!(is_logical == "t", "its wal_level is not logical; set that in spec.configuration");
        ensure!(room.parse::<usize>()? >= slots.len(), "it has too few slots; raise max_replication_slots");
        data::clear_scratch().await?;
        fetched.download_wal(&primary, control, &news.lineage).await?;

        self.begin("Restarting", "taking copies of the primary's logical slots");
        self.copies.is_restarting = true;
        self.stop(true).await;
        // The last restartpoint may have removed more.
        fetched.install(&fetched.download_wal(&primary, control, &news.lineage).await?)?;
        self.copies.tried_at = Some(clock::now());
        Ok(())
    }

    pub(in crate::postgres::supervisor) fn forget_copies(&mut self) {
        self.copies.interrupt();
        self.observed.standby.copies.clear();
        self.observed.has_slots = false;
        self.observed.standby.wants_restart = self.copies.is_restarting;
        self.slot_warnings.clear();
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
    tokio::time::sleep((clock::since(began) * 4).min(DRAFT_PATIENCE)).await;
    outcome
}

/// It waits for the primary's open transactions to end.
async fn make_draft(original: Original, username: String) -> Result<()> {
    let session = Session::open(&username).await?.in_database(original.database, &username).await?;
    let (draft, plugin) = (draft_name(&original), escape_literal(&original.plugin));
    session.execute(&format!("SELECT pg_create_logical_replication_slot('{draft}', {plugin})")).await
}
