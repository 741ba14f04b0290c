//! The primary's agent archives the WAL or oplog, and records the time that the archive reaches.

use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_archive::{Chunk, Head, History, Origin, PART_BYTES, resume};
use holdfast_protocol::backup::Backups;
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use super::status::{ArchiveTarget, Archiving};
use super::{DesiredBackups, Identity, Shared, Source, Tip, for_each, secrets_digest};

const POLL: Duration = Duration::from_secs(1);
/// Less WAL or oplog than a full chunk waits this long, as each object costs money.
const GATHER: Duration = Duration::from_secs(10);
/// How often an idle database says that there is nothing new.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// The archiver tries again by itself, and a short wait shows a failure sooner.
const RETRY_FOR: Duration = Duration::from_secs(2);

pub async fn run<S: Source>(shared: &Shared, mut source: S, mut flushes: mpsc::Receiver<oneshot::Sender<()>>) {
    for_each(shared.wanted.clone(), DesiredBackups::usable, async |backups| {
        shared.status.send_modify(|status| status.archiving = None);
        let Some(backups) = backups else { return };
        let mut archiver = Archiver { shared, backups, source: &mut source, term: None, failures: 0 };
        let mut flush = None;
        loop {
            if archiver.step_and_report(flush.is_some()).await {
                continue;
            }
            flush = None;
            tokio::select! {
                () = sleep(POLL) => {}
                asked = flushes.recv() => flush = asked,
            }
        }
    })
    .await;
}

struct Archiver<'a, S> {
    shared: &'a Shared,
    backups: Backups,
    source: &'a mut S,
    term: Option<Term>,
    failures: u32,
}

/// One member's time as the primary.
struct Term {
    history: History,
    origin: Origin,
    /// What has been archived. The bucket's head may be behind.
    head: Head,
    /// A tip that the WAL or oplog has yet to reach, so that its time moves on under a backlog too.
    goal: Option<(u64, Timestamp)>,
    archived: Option<Instant>,
    head_written: Instant,
}

impl<S: Source> Archiver<'_, S> {
    /// Says whether more is waiting.
    async fn step_and_report(&mut self, is_urgent: bool) -> bool {
        match self.step(is_urgent).await {
            Ok(has_more) => {
                if std::mem::take(&mut self.failures) >= 2 && self.term.is_some() {
                    tracing::info!("the WAL or oplog is being archived again");
                }
                has_more
            }
            Err(error) => {
                // A server that has just stopped fails one call before it is known to be gone.
                self.failures += 1;
                if self.failures == 2 {
                    tracing::warn!("cannot archive the WAL or oplog: {error:#}");
                }
                if self.failures >= 2 {
                    self.update(|archiving| archiving.failure = Some(format!("{error:#}")));
                }
                false
            }
        }
    }

    async fn step(&mut self, is_urgent: bool) -> Result<bool> {
        let Some(tip) = self.source.tip().await? else {
            self.term = None;
            self.shared.status.send_if_modified(|status| status.archiving.take().is_some());
            return Ok(false);
        };
        self.update(|_| ());
        let Some(identity) = self.source.identity().await? else { return Ok(false) };
        self.term.take_if(|term| term.head.branches != tip.branches || !term.history.is_of(&identity.incarnation));
        let mut term = match self.term.take() {
            Some(term) => term,
            None => {
                let history = self.shared.history(&self.backups, &identity, RETRY_FOR)?;
                self.take_over(history, identity, &tip).await?
            }
        };
        let outcome = self.advance(&mut term, &tip, is_urgent || self.failures > 0).await;
        self.term = Some(term);
        outcome
    }

    async fn take_over(
        &mut self,
        history: History,
        Identity { lineage, ancestors, .. }: Identity,
        tip: &Tip,
    ) -> Result<Term> {
        let (key_id, restore) = (history.key.as_ref().map(|key| key.id()), self.backups.restore.clone());
        let origin =
            Origin { engine: S::ENGINE.into(), lineage, ancestors, created: Timestamp::now(), key_id, restore };
        let (origin, (heads, _)) = (history.ensure_origin(origin).await?, history.heads_and_damage().await?);
        let head = match resume(&heads, &tip.branches) {
            Some(head) => head,
            None => {
                let start = self.source.begin().await?;
                Head { branches: tip.branches.clone(), since: start, end: start, time: Timestamp::UNIX_EPOCH }
            }
        };
        tracing::info!("archiving the WAL or oplog to {}", history.locate(""));
        let mut term = Term { history, origin, head, goal: None, archived: None, head_written: Instant::now() };
        self.write_head(&mut term).await?;
        Ok(term)
    }

    async fn advance(&mut self, term: &mut Term, tip: &Tip, is_urgent: bool) -> Result<bool> {
        let from = term.head.end;
        ensure!(from <= tip.position, "the server's WAL or oplog ends before the one in the bucket does");
        let is_due = is_urgent || term.archived.is_none_or(|at| at.elapsed() >= GATHER);
        if from == tip.position {
            term.head.time = term.head.time.max(tip.time);
            if is_urgent || term.archived.is_none() || term.head_written.elapsed() >= HEARTBEAT {
                self.write_head(term).await?;
                term.archived.get_or_insert_with(Instant::now);
            }
            return Ok(false);
        } else if !is_due && !self.source.is_much(from, tip.position) {
            return Ok(false);
        }
        let at = tip.branches.iter().rposition(|branch| branch.start <= from).unwrap_or(0);
        let to = tip.branches.get(at + 1).map_or(tip.position, |next| next.start.min(tip.position));
        let Some(piece) = self.source.read(from, to, PART_BYTES).await? else {
            let start = self.source.begin().await?;
            ensure!(start != from, "the server cannot give its WAL or oplog");
            tracing::error!(
                "the server no longer has its WAL or oplog from {from:x} on, so a new base backup is needed"
            );
            (term.head.since, term.head.end) = (start, start);
            self.shared.status.send_modify(|status| status.gaps += 1);
            return self.write_head(term).await.map(|()| true);
        };
        ensure!(from < piece.end && piece.end <= to, "the server gave no WAL or oplog");
        let (goal, goal_time) = *term.goal.get_or_insert((tip.position, tip.time));
        let time = match piece.end {
            end if end == tip.position => tip.time,
            end if end >= goal => goal_time,
            _ => term.head.time,
        };
        let chunk = Chunk { start: from, end: piece.end, branch: tip.branches[at].id, time };
        term.history.put(&chunk.name(), piece.bytes).await?;
        (term.head.end, term.head.time) = (chunk.end, term.head.time.max(time));
        if chunk.end >= goal {
            (term.goal, term.archived) = (None, Some(Instant::now()));
        }
        if chunk.end >= goal || term.head_written.elapsed() >= POLL {
            self.write_head(term).await?;
            // The next primary takes over from the head, so the server keeps its WAL or oplog until that has moved.
            self.source.release(chunk.end).await?;
        }
        Ok(chunk.end < goal)
    }

    async fn write_head(&self, term: &mut Term) -> Result<()> {
        term.history.put_record(&term.head.name(), &term.head).await?;
        term.head_written = Instant::now();
        let (history, origin, since) = (term.history.clone(), term.origin.clone(), term.head.since);
        let (keep_seconds, secrets) = (self.backups.keep_seconds, secrets_digest(&self.backups));
        let target = ArchiveTarget { history, origin, since, keep_seconds, secrets, is_shard: self.source.is_shard() };
        self.update(|archiving| {
            if archiving.target.as_ref() != Some(&target) {
                archiving.inventory = None;
            }
            (archiving.target, archiving.until, archiving.failure) = (Some(target), term.head.time, None);
            archiving.end = term.head.end;
        });
        Ok(())
    }

    fn update(&self, change: impl FnOnce(&mut Archiving)) {
        let begun = || Archiving { began: Timestamp::now(), ..Archiving::default() };
        self.shared.status.send_modify(|status| change(status.archiving.get_or_insert_with(begun)));
    }
}
