//! The primary's agent ships the log, and vouches for the time that it reaches.

use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_archive::{Chunk, Head, History, Origin, PART_BYTES, resume};
use holdfast_protocol::backup::Backups;
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use super::account::{Shipping, Tenure};
use super::{Shared, Source, Tip, Wanted, for_each, secrets_digest};

const POLL: Duration = Duration::from_secs(1);
/// Less log than a full chunk waits this long, as each object costs money.
const GATHER: Duration = Duration::from_secs(10);
/// How often an idle database says that there is nothing new.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// The shipper tries again by itself, and a short wait shows a failure sooner.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn run<S: Source>(shared: &Shared, mut source: S, mut flushes: mpsc::Receiver<oneshot::Sender<()>>) {
    for_each(shared.wanted.clone(), Wanted::usable, async |backups| {
        shared.account.send_modify(|account| account.shipping = None);
        let Some(backups) = backups else { return };
        let mut shipper = Shipper { shared, backups, source: &mut source, term: None, failures: 0 };
        let mut flush = None;
        loop {
            if shipper.turn(flush.is_some()).await {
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

struct Shipper<'a, S> {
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
    /// What has been shipped. The bucket's head may be behind.
    head: Head,
    /// A tip that the log has yet to reach, so that its time moves on under a backlog too.
    goal: Option<(u64, Timestamp)>,
    shipped: Option<Instant>,
    vouched: Instant,
}

impl<S: Source> Shipper<'_, S> {
    /// Says whether more is waiting.
    async fn turn(&mut self, is_urgent: bool) -> bool {
        match self.step(is_urgent).await {
            Ok(has_more) => {
                if std::mem::take(&mut self.failures) >= 2 && self.term.is_some() {
                    tracing::info!("the log is being shipped again");
                }
                has_more
            }
            Err(error) => {
                // A server that has just stopped fails one call before it is known to be gone.
                self.failures += 1;
                if self.failures == 2 {
                    tracing::warn!("cannot ship the log: {error:#}");
                }
                if self.failures >= 2 {
                    self.tell(|shipping| shipping.failure = Some(format!("{error:#}")));
                }
                false
            }
        }
    }

    async fn step(&mut self, is_urgent: bool) -> Result<bool> {
        let Some(tip) = self.source.tip().await? else {
            self.term = None;
            self.shared.account.send_if_modified(|account| account.shipping.take().is_some());
            return Ok(false);
        };
        self.tell(|_| ());
        let Some(identity) = self.source.identity().await? else { return Ok(false) };
        self.term.take_if(|term| term.head.branches != tip.branches || !term.history.is_of(&identity.life));
        let mut term = match self.term.take() {
            Some(term) => term,
            None => {
                let history = self.shared.history(&self.backups, &identity, PATIENCE)?;
                self.take_over(history, identity.lineage, &tip).await?
            }
        };
        let outcome = self.advance(&mut term, &tip, is_urgent || self.failures > 0).await;
        self.term = Some(term);
        outcome
    }

    async fn take_over(&mut self, history: History, lineage: String, tip: &Tip) -> Result<Term> {
        let (key_id, restore) = (history.key.as_ref().map(|key| key.id()), self.backups.restore.clone());
        let origin = Origin { engine: S::ENGINE.into(), lineage, created: Timestamp::now(), key_id, restore };
        let (origin, (heads, _)) = (history.keep_origin(origin).await?, history.heads_and_damage().await?);
        let head = match resume(&heads, &tip.branches) {
            Some(head) => head,
            None => {
                let start = self.source.begin().await?;
                Head { branches: tip.branches.clone(), since: start, end: start, time: Timestamp::UNIX_EPOCH }
            }
        };
        tracing::info!("shipping the log to {}", history.locate(""));
        let mut term = Term { history, origin, head, goal: None, shipped: None, vouched: Instant::now() };
        self.vouch(&mut term).await?;
        Ok(term)
    }

    async fn advance(&mut self, term: &mut Term, tip: &Tip, is_urgent: bool) -> Result<bool> {
        let from = term.head.end;
        ensure!(from <= tip.position, "the server's log ends before the one in the bucket does");
        let is_due = is_urgent || term.shipped.is_none_or(|at| at.elapsed() >= GATHER);
        if from == tip.position {
            term.head.time = term.head.time.max(tip.time);
            if is_urgent || term.shipped.is_none() || term.vouched.elapsed() >= HEARTBEAT {
                self.vouch(term).await?;
                term.shipped.get_or_insert_with(Instant::now);
            }
            return Ok(false);
        } else if !is_due && !self.source.is_much(from, tip.position) {
            return Ok(false);
        }
        let at = tip.branches.iter().rposition(|branch| branch.start <= from).unwrap_or(0);
        let to = tip.branches.get(at + 1).map_or(tip.position, |next| next.start.min(tip.position));
        let Some(piece) = self.source.read(from, to, PART_BYTES).await? else {
            let start = self.source.begin().await?;
            ensure!(start != from, "the server cannot give its log");
            tracing::error!("the server no longer has its log from {from:x} on, so a new base copy is needed");
            (term.head.since, term.head.end) = (start, start);
            self.shared.account.send_modify(|account| account.gaps += 1);
            return self.vouch(term).await.map(|()| true);
        };
        ensure!(from < piece.end && piece.end <= to, "the server gave no log");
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
            (term.goal, term.shipped) = (None, Some(Instant::now()));
        }
        if chunk.end >= goal || term.vouched.elapsed() >= POLL {
            self.vouch(term).await?;
            // The next primary takes over from the head, so the server keeps its log until that has moved.
            self.source.release(chunk.end).await?;
        }
        Ok(chunk.end < goal)
    }

    async fn vouch(&self, term: &mut Term) -> Result<()> {
        term.history.put_record(&term.head.name(), &term.head).await?;
        term.vouched = Instant::now();
        let (history, origin, since) = (term.history.clone(), term.origin.clone(), term.head.since);
        let (keep_seconds, secrets) = (self.backups.keep_seconds, secrets_digest(&self.backups));
        let tenure = Tenure { history, origin, since, keep_seconds, secrets };
        self.tell(|shipping| {
            if shipping.tenure.as_ref() != Some(&tenure) {
                shipping.survey = None;
            }
            (shipping.tenure, shipping.until, shipping.failure) = (Some(tenure), term.head.time, None);
        });
        Ok(())
    }

    fn tell(&self, change: impl FnOnce(&mut Shipping)) {
        let begun = || Shipping { began: Timestamp::now(), ..Shipping::default() };
        self.shared.account.send_modify(|account| change(account.shipping.get_or_insert_with(begun)));
    }
}
