//! Holds the server's files still. A locked server writes nothing, so it can neither vote nor take a new configuration,
//! and the lock gives way as soon as the set needs either.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use mongodb::bson::doc;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::oplog::OpTime;
use super::progress::Progress;
use super::{BackupSource, LockCost};
use crate::mongodb::configuration::Configuration;
use crate::mongodb::session::{Failure, Session};
use crate::mongodb::view::State;

const CHECK_EVERY: Duration = Duration::from_millis(500);
/// An election that it won would leave the set with a primary that cannot write.
const ABSTAIN_SECONDS: u32 = 30;
const UNANSWERED_FOR: Duration = Duration::from_secs(5);
/// The request cannot be taken back, so its answer is always awaited.
const TO_LOCK: Duration = Duration::from_secs(24 * 3600);
const TO_UNLOCK: Duration = Duration::from_secs(30);

/// What the set was like when the base backup began.
pub struct LockConditions {
    pub progress: Progress,
    pub configuration: Configuration,
    /// How far the member may fall behind, and still find its place in the others' oplogs.
    pub slack_seconds: u64,
}

impl LockConditions {
    pub fn lock_cost(&self) -> LockCost {
        match self.progress.state {
            State::Primary => LockCost::AllWrites,
            _ if self.progress.can_be_spared(&self.configuration) => LockCost::Lag,
            _ => LockCost::MajorityWrites,
        }
    }

    fn check(&self, now: &Progress) -> Result<()> {
        ensure!((now.state, now.term) == (self.progress.state, self.progress.term), "there is an election");
        if now.state == State::Primary {
            ensure!(now.is_backed(&self.configuration), "the primary has lost its majority");
            return Ok(());
        }
        // A locked member that learns of a new configuration stops asking, so this notices that too.
        let primary = now.primary().context("the primary is silent or is changing the configuration")?;
        let is_needed = self.lock_cost() == LockCost::Lag && !now.can_be_spared(&self.configuration);
        ensure!(!is_needed, "another member is down, so majority writes need this one");
        let lag = primary.applied.position.saturating_sub(now.applied.position) >> 32;
        ensure!(lag <= self.slack_seconds, "the oplog would soon move past this member; enlarge the oplog");
        Ok(())
    }
}

/// A task of its own holds the lock, so it is released however the base backup ends. It also ends with the server.
pub struct Lock {
    release: oneshot::Sender<()>,
    holder: JoinHandle<Result<()>>,
}

impl Lock {
    /// Also gives the last entry that the files hold for certain.
    pub async fn take(link: BackupSource, session: Session, conditions: LockConditions) -> Result<(Self, OpTime)> {
        let ((release, released), (taken, top)) = (oneshot::channel(), oneshot::channel());
        let holder = tokio::spawn(async move {
            let _turn = link.shared.turn.lock().await;
            link.shared.lock_cost.send_replace(Some(conditions.lock_cost()));
            let held = hold(&link, &session, &conditions, taken, released).await;
            if conditions.progress.state != State::Primary {
                let _ = session.ask(doc! { "replSetFreeze": 0 }).await;
            }
            link.shared.lock_cost.send_replace(None);
            held
        });
        match top.await {
            Ok(top) => Ok((Self { release, holder }, top)),
            Err(_) => Err(holder.await?.err().context("the lock was given up")?),
        }
    }

    /// Succeeds only if the lock lasted for all of the work.
    pub async fn during(mut self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            ended = &mut self.holder => return Err(ended?.err().context("the lock was given up")?),
        };
        drop(self.release);
        self.holder.await?.and(outcome)
    }
}

async fn hold(
    link: &BackupSource,
    session: &Session,
    conditions: &LockConditions,
    taken: oneshot::Sender<OpTime>,
    released: oneshot::Receiver<()>,
) -> Result<()> {
    abstain(session, conditions).await?;
    let locked = session.run("admin", doc! { "fsync": 1, "lock": true }, TO_LOCK).await;
    if let Err(Failure::Refused { message, .. }) = &locked {
        bail!("the server refused to lock its files: {message}");
    }
    let guarded = async {
        locked.context("the server did not lock its files")?;
        let _ = taken.send(Progress::read(session).await?.applied);
        tokio::select! {
            _ = released => Ok(()),
            cause = guard(link, session, conditions) => Err(cause.context("the base backup gave way")),
        }
    };
    let guarded = guarded.await;
    let unlocked = unlock(link).await;
    guarded.and(unlocked)
}

async fn abstain(session: &Session, conditions: &LockConditions) -> Result<()> {
    if conditions.progress.state != State::Primary {
        session.ask(doc! { "replSetFreeze": ABSTAIN_SECONDS }).await?;
    }
    Ok(())
}

/// Ends with why the lock must go.
async fn guard(link: &BackupSource, session: &Session, conditions: &LockConditions) -> anyhow::Error {
    let mut answered = Instant::now();
    loop {
        if *link.shared.is_stopping.borrow() {
            return anyhow::anyhow!("the server is stopping");
        }
        match Progress::read(session).await.map(|now| conditions.check(&now)) {
            Ok(Ok(())) => answered = Instant::now(),
            Ok(Err(cause)) => return cause,
            Err(silence) if answered.elapsed() > UNANSWERED_FOR => return silence,
            Err(_) => {}
        }
        let _ = abstain(session, conditions).await;
        sleep(CHECK_EVERY).await;
    }
}

/// A server that restarted meanwhile refuses, and that tells the base backup that its files have moved.
async fn unlock(link: &BackupSource) -> Result<()> {
    loop {
        match link.session()?.run("admin", doc! { "fsyncUnlock": 1 }, TO_UNLOCK).await {
            Err(Failure::Transient(message)) => tracing::warn!("cannot unlock the server yet: {message}"),
            outcome => return outcome.map(drop).context("the server lost its lock during the base backup"),
        }
        sleep(CHECK_EVERY).await;
    }
}

#[cfg(test)]
mod tests {
    use super::super::progress::tests::set;
    use super::*;
    use State::*;

    #[test]
    fn the_lock_gives_way_when_the_set_needs_the_member() {
        let (primary, secondary) = ((Primary, Some(99)), (Secondary, Some(99)));
        let (progress, configuration) = set(Secondary, &[primary, secondary]);
        let conditions = LockConditions { progress: progress.clone(), configuration, slack_seconds: 600 };
        assert!(conditions.check(&progress).is_ok());
        let mut behind = progress.clone();
        behind.others[0].applied.position = 601 << 32;
        for (now, words) in [
            (Progress { term: 1, ..progress }, "election"),
            (set(Secondary, &[(Unreachable, None), secondary]).0, "silent"),
            (set(Secondary, &[(Primary, Some(90)), secondary]).0, "configuration"),
            (set(Secondary, &[primary, (Unreachable, None)]).0, "majority writes"),
            (behind, "enlarge"),
        ] {
            assert!(conditions.check(&now).unwrap_err().to_string().contains(words), "{words}");
        }
    }
}
