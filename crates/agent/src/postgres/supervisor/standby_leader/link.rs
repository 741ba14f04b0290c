//! The standby leader's link to its source. It takes no WAL until the source has been seen to continue its own.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use holdfast_plan::election::Position;
use holdfast_protocol::Problem;
use holdfast_protocol::standby::{Standby, reason};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::seed;
use crate::clock;
use crate::postgres::backup::archive::Archive;
use crate::postgres::comparison::{Divergence, Relation, compare};
use crate::postgres::control::{self, Control};
use crate::postgres::data::{self, Data};
use crate::postgres::history::Timeline;
use crate::postgres::messages::DesiredState;
use crate::postgres::settings::Upstream;
use crate::postgres::sql::Recovery;
use crate::postgres::standby_cluster::lag::Lag;
use crate::postgres::standby_cluster::promotion::{Contact, consent_command};
use crate::postgres::standby_cluster::{Log, Origin, SourceState, server};
use crate::postgres::supervisor::instance::Instance;
use crate::postgres::supervisor::resync;
use crate::postgres::{paths, source, wal};

/// A server is asked only while its WAL does not arrive, or a promotion waits.
const ASK_EVERY: Duration = Duration::from_secs(1);
const POLL_BUCKET_EVERY: Duration = Duration::from_secs(5);
const QUICK_ANSWER: Duration = Duration::from_millis(200);
/// The source's own failover takes less than this.
const PROBLEM_AFTER: Duration = Duration::from_secs(15);
/// A source that answers, has more WAL and sends none for this long no longer has the WAL that is needed.
const STUCK: Duration = Duration::from_secs(60);
/// A source that answers and allows no rewind this many times in a row lacks the rights for it.
const REWIND_TRIALS: u32 = 5;
const SEGMENTS_PER_STEP: u64 = 4;

#[derive(Default)]
pub struct Link {
    origin: Option<Origin>,
    /// Ends with when it was asked, and the answer.
    asking: JoinSet<(Duration, Result<SourceState, Problem>)>,
    asked_at: Option<Duration>,
    /// At the last look, the source continued the local WAL.
    is_verified: bool,
    /// It did, or the user has given up what it lacks.
    pub may_join: bool,
    pub is_following: bool,
    /// The last question got an answer from a server.
    pub answers: bool,
    pub lag: Lag,
    /// Why it does not follow, and from when that is worth telling.
    problem: Option<(Problem, Duration)>,
    archive: Option<Box<Archive>>,
    /// The archive's WAL is in `pg_wal` up to here.
    fetched: u64,
    /// The end of the local WAL while the source has more, and since when.
    stuck: Option<(u64, Duration)>,
    failed_trials: u32,
    /// The data was rewound, and no server has streamed on it yet.
    unproved: bool,
    pub needs_copy: bool,
    /// Of the data that is being replaced.
    restore_id: Option<u64>,
}

impl Link {
    pub fn aim(&mut self, origin: Option<Origin>) {
        if self.origin != origin {
            let Self { unproved, restore_id, .. } = *self;
            *self = Self { origin, unproved, restore_id, lag: std::mem::take(&mut self.lag), ..Self::default() };
        }
    }

    pub fn server_failed(&mut self) {
        self.needs_copy |= std::mem::take(&mut self.unproved);
        self.is_following = false;
    }

    pub fn problem(&self) -> Option<Problem> {
        self.problem.clone().filter(|(_, due)| clock::now() >= *due).map(|(problem, _)| problem)
    }

    /// The bucket is known to have WAL that has not been fetched.
    pub fn has_more(&self) -> bool {
        self.is_verified && self.archive.as_ref().is_some_and(|archive| self.fetched < archive.head.end)
    }

    pub fn upstream(&self, has_joined: bool) -> Result<Option<Upstream>> {
        match &self.origin {
            Some(Origin::Server(server)) if has_joined && self.is_verified => {
                Ok(Some(Upstream::Source(source::connection(server)?)))
            }
            _ => Ok(None),
        }
    }

    /// It may stop the server. Returns what the source said, and when it was asked, if an answer has come.
    pub async fn step(
        &mut self,
        instance: &mut Instance,
        control: Control,
        recovery: Option<&Recovery>,
        has_joined: bool,
        standby: &Standby,
    ) -> Result<Option<(Duration, Contact)>> {
        let Some(origin) = self.origin.clone() else { return Ok(Some((clock::now(), Contact::Quiet))) };
        let receiver = recovery.and_then(|recovery| recovery.receiver).filter(|_| self.is_verified);
        if let Some((end, heard_at)) = receiver {
            self.lag.hear(end, heard_at);
            (self.problem, self.stuck, self.unproved) = (None, None, false);
        }
        let every = match origin {
            _ if standby.promote => Some(ASK_EVERY),
            Origin::Backups(_) => Some(POLL_BUCKET_EVERY),
            Origin::Server(_) => receiver.is_none().then_some(ASK_EVERY),
        };
        let mut contact = None;
        if let Some((asked_at, answer)) = self.ask(origin, every).await {
            let system = instance.data.system()?;
            let answer = answer.and_then(|source| source.check(instance.data.major(), system).map(|()| source));
            let log = answer.as_ref().ok().map(|source| &source.log);
            let is_writable = matches!(log, Some(Log::Server { is_writable: true, .. }));
            self.answers = matches!(log, Some(Log::Server { .. }));
            contact = Some((asked_at, if is_writable { Contact::Writable } else { Contact::Quiet }));
            match answer {
                _ if receiver.is_some() => {}
                Ok(source) => self.consider(instance, control, source, has_joined, standby).await?,
                Err(problem) => self.fail(problem),
            }
        }
        if has_joined && self.has_more() && instance.running.is_some() {
            self.fetch(instance, control).await;
        }
        self.is_following = receiver.is_some() || (has_joined && self.is_verified && self.archive.is_some());
        Ok(contact.map(|(asked_at, contact)| (asked_at, if self.has_more() { Contact::Draining } else { contact })))
    }

    /// A source that is silent must not hold up the rest of the step.
    async fn ask(
        &mut self,
        origin: Origin,
        every: Option<Duration>,
    ) -> Option<(Duration, Result<SourceState, Problem>)> {
        let is_due = every.is_some_and(|every| self.asked_at.is_none_or(|at| clock::since(at) >= every));
        if is_due && self.asking.is_empty() {
            let (now, known) = (clock::now(), self.archive.clone());
            self.asked_at = Some(now);
            self.asking.spawn(async move { (now, origin.inspect(known).await) });
        }
        timeout(QUICK_ANSWER, self.asking.join_next()).await.ok()??.ok()
    }

    fn fail(&mut self, problem: Problem) {
        let may_pass = [reason::CONNECTION_FAILED, reason::BEHIND].contains(&&*problem.reason);
        let due = match &self.problem {
            _ if !may_pass => Duration::ZERO,
            Some((_, due)) => *due,
            None => clock::now() + PROBLEM_AFTER,
        };
        if self.problem.as_ref().is_none_or(|(known, _)| *known != problem) {
            tracing::warn!("{}: {}", problem.reason, problem.message);
        }
        (self.problem, self.stuck) = (Some((problem, due)), None);
        (self.is_verified, self.may_join) = (false, false);
    }

    async fn consider(
        &mut self,
        instance: &mut Instance,
        control: Control,
        source: SourceState,
        has_joined: bool,
        standby: &Standby,
    ) -> Result<()> {
        let was_verified = std::mem::take(&mut self.is_verified);
        let (position, lineage) = wal::read_end(control).await?;
        let theirs = source.lineage(&lineage);
        let relation = compare((&lineage, position.offset), (&theirs, source.offset));
        if relation != Relation::Behind {
            self.lag.hear(source.offset, source.time);
        }
        match relation {
            Relation::Continues => {
                let strays = data::stray_timelines(position.timeline, &theirs)?;
                if !strays.is_empty() {
                    instance.stop(true).await;
                    return data::forget_timelines(&strays);
                }
                (self.is_verified, self.may_join) = (true, true);
                self.note_source(instance, control, position, source, was_verified);
            }
            Relation::Behind => {
                let message = "the source has less WAL than this database; it may be a standby or a former primary, so \
                               check the AppBinding's address";
                self.fail(Problem::new(reason::BEHIND, message));
            }
            // The WAL may have moved on since the question. The next one finds the server detached.
            Relation::Diverged(_) if was_verified => {}
            Relation::Diverged(divergence) => {
                self.give_up_wal(instance, position, &theirs, divergence, has_joined, standby).await?;
            }
        }
        Ok(())
    }

    /// The source continues the local WAL, which ends at `position`.
    fn note_source(
        &mut self,
        instance: &Instance,
        control: Control,
        position: Position,
        source: SourceState,
        was_verified: bool,
    ) {
        if let Log::Archive(archive) = source.log {
            // Another timeline has a file of its own for the segment in which it begins.
            if !was_verified || self.archive.as_ref().is_none_or(|known| known.head.branches != archive.head.branches) {
                self.fetched = (position.offset - 1) / control.segment_bytes * control.segment_bytes;
            }
            self.archive = Some(archive);
            return;
        }
        let now = clock::now();
        let since = self.stuck.filter(|(at, _)| *at == position.offset).map_or(now, |(_, since)| since);
        self.stuck = (source.offset > position.offset).then_some((position.offset, since));
        self.problem = None;
        if let Some(cause) = instance.running.as_ref().and_then(|running| running.server.receiver_error()) {
            let problem = Problem::new(reason::CONNECTION_FAILED, format!("the source does not stream: {cause}"));
            self.problem = Some((problem, since + PROBLEM_AFTER));
            self.needs_copy = self.stuck.is_some() && now > since + STUCK;
        }
    }

    async fn fetch(&mut self, instance: &Instance, control: Control) {
        let Some(archive) = &self.archive else { return };
        let (size, replayed) = (control.segment_bytes, instance.observed.replayed);
        let room = (instance.environment().volume_bytes / 4).max(SEGMENTS_PER_STEP * size);
        if replayed > 0 && self.fetched > replayed + room {
            return;
        }
        let end = archive.head.end.min((self.fetched / size + SEGMENTS_PER_STEP) * size);
        match archive.fetch(Path::new(paths::WAL), size, self.fetched, end).await {
            Ok(Some(reached)) => (self.fetched, self.problem) = (reached, None),
            Ok(None) => (self.needs_copy, self.is_verified) = (true, false),
            Err(error) => self
                .fail(Problem::new(reason::CONNECTION_FAILED, format!("it cannot fetch the source's WAL: {error:#}"))),
        }
    }

    async fn give_up_wal(
        &mut self,
        instance: &mut Instance,
        position: Position,
        theirs: &[Timeline],
        divergence: Divergence,
        has_joined: bool,
        standby: &Standby,
    ) -> Result<()> {
        let (own_id, their_timeline) = (control::restore_id(paths::DATA)?, theirs.last().map(|last| last.id));
        let (server, trial) = match &self.origin {
            Some(Origin::Server(server)) => (Some(server.clone()), server::prepare_rewind(server).await.ok()),
            _ => (None, None),
        };
        let bytes = position.offset - divergence.fork;
        let was_restored = trial.is_some_and(|(_, their_id)| their_id != own_id);
        // The consent to a promotion is none to this, and what is about to be promoted keeps its WAL.
        if standby.promote || (divergence.needs_consent(has_joined, was_restored) && !standby.accepts_loss) {
            let message = format!(
                "this database has {bytes} bytes of WAL that the source lacks, from {} on, which may hold acknowledged \
                 commits. It stays readable, so save what you need; to discard them and follow, run: {}",
                control::lsn_text(divergence.fork),
                consent_command(&instance.pod.namespace, &instance.mounted.bundle.database, standby),
            );
            self.fail(Problem::new(reason::DIVERGED, message));
            return Ok(());
        }
        (self.may_join, self.problem) = (true, None);
        self.failed_trials = if trial.is_some() { 0 } else { self.failed_trials + 1 };
        // pg_rewind goes by what was replayed, and does nothing about WAL that was only received.
        let can_rewind = !self.unproved && self.failed_trials < REWIND_TRIALS;
        let server = server.filter(|_| can_rewind);
        // Before a checkpoint on its timeline, pg_rewind mistakes the source for its predecessor.
        if !has_joined || (server.is_some() && trial.map(|(checkpointed, _)| checkpointed) != their_timeline) {
            return Ok(());
        }
        tracing::warn!("discarding {bytes} bytes of WAL that the source does not have");
        instance.observed.discarded_bytes = Some(bytes);
        let Some(server) = server else {
            self.needs_copy = true;
            return Ok(());
        };
        instance.begin("Rewinding", "undoing what the source does not have");
        self.begin_replacing(instance)?;
        instance.stop(true).await;
        instance.write_files(&instance.managed(&DesiredState::default(), None))?;
        let connection = Upstream::Source(source::connection(&server)?).for_copying(&instance.pod);
        let adapt = || seed::adapt(paths::DATA, Some(own_id));
        self.unproved = resync::rewind(instance, &connection, Some(divergence), adapt).await?;
        Ok(())
    }

    /// Data that is whole serves on if the copy fails, and the next look at the source decides again.
    pub async fn copy(&mut self, instance: &mut Instance) -> Result<()> {
        let Some(origin) = self.origin.clone().filter(|_| instance.backoff.is_due(clock::now())) else { return Ok(()) };
        self.begin_replacing(instance)?;
        *self = Self { origin: self.origin.take(), restore_id: self.restore_id, ..Self::default() };
        seed::copy_source(instance, &origin, self.restore_id).await
    }

    fn begin_replacing(&mut self, instance: &mut Instance) -> Result<()> {
        if let Data::Whole { control, .. } = instance.data {
            (instance.replacing, self.restore_id) = (Some(control.identity), Some(control::restore_id(paths::DATA)?));
        }
        Ok(())
    }
}
