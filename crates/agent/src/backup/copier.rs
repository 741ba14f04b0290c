//! Takes the base copy that the pod is asked for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use holdfast_archive::{
    Catalog, CopyWriter, Extent, History, MANIFEST, Manifest, SECRETS, STARTED, in_copy, is_on, newest,
};
use holdfast_protocol::Outcome;
use holdfast_protocol::backup::{Backups, CopyState};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use super::account::floor;
use super::{Shared, Source, flush, for_each, secrets_digest};

/// Hours of work are not given up for a short outage.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long the settings, the server and the log may each stand still.
const WAIT: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(250);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// Postgres waits for ever for an `archive_command` that fails, and no other copy is taken meanwhile.
const STALLED: Duration = Duration::from_mins(20);
const MAX_ID: usize = 100;

pub async fn run<S: Source>(shared: &Shared, mut source: S) {
    for_each(
        shared.wanted.clone(),
        |wanted| wanted.copy.clone(),
        async |id| {
            let running = id.clone().map(|id| CopyState {
                id,
                outcome: Outcome::Running,
                message: String::new(),
                started: Some(floor(Timestamp::now())),
                finished: None,
                bytes: 0,
                stored_bytes: 0,
            });
            shared.account.send_modify(|account| account.copy = running);
            let Some(id) = id else { return };
            let bytes = Arc::new(AtomicU64::new(0));
            let progress = async {
                let (mut written, mut since) = (0, Instant::now());
                while since.elapsed() < STALLED {
                    sleep(PROGRESS_EVERY).await;
                    if bytes.load(Ordering::Relaxed) != written {
                        (written, since) = (bytes.load(Ordering::Relaxed), Instant::now());
                        tell(shared, |state| state.bytes = written);
                    }
                }
                bail!("it has made no progress for {} minutes; see the server's log", STALLED.as_secs() / 60)
            };
            let outcome = tokio::select! {
                outcome = take(shared, &mut source, &id, bytes.clone()) => outcome,
                stalled = progress => stalled,
            };
            match &outcome {
                Ok(copy) => tracing::info!("the base copy {id} is in the bucket, in {} bytes", copy.stored_bytes),
                Err(error) => tracing::warn!("the base copy {id} failed: {error:#}"),
            }
            tell(shared, |state| match outcome {
                Ok(copy) => {
                    (state.started, state.finished) = (Some(floor(copy.started)), Some(floor(copy.finished)));
                    (state.outcome, state.bytes, state.stored_bytes) = (Outcome::Done, copy.bytes, copy.stored_bytes);
                }
                Err(error) => {
                    (state.outcome, state.message) = (Outcome::Failed, format!("{error:#}"));
                    state.finished = Some(floor(Timestamp::now()));
                }
            });
        },
    )
    .await;
}

fn tell(shared: &Shared, change: impl FnOnce(&mut CopyState)) {
    shared.account.send_modify(|account| _ = account.copy.as_mut().map(change));
}

async fn take<S: Source>(shared: &Shared, source: &mut S, id: &str, bytes: Arc<AtomicU64>) -> Result<Manifest> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    ensure!(id.len() <= MAX_ID && id.bytes().all(is_plain), "a copy's id has only small letters, digits and hyphens");
    // The order and the settings come through different volumes.
    let ready = async {
        loop {
            let backups = shared.wanted.borrow().usable();
            if let (Some(backups), Ok(Some(identity))) = (backups, source.identity().await) {
                return (backups, identity);
            }
            sleep(POLL).await;
        }
    };
    let (backups, identity) =
        timeout(WAIT, ready).await.ok().context("this member has no server, or no backup policy")?;
    let history = shared.history(&backups, &identity, PATIENCE)?;
    if let Some(manifest) = history.record(&in_copy(id, MANIFEST)).await? {
        return Ok(manifest);
    }
    let outcome = write(shared, source, &history, &backups, CopyWriter::new(history.clone(), id, bytes), id).await;
    if outcome.is_err() {
        // What this cannot delete expires.
        let id = id.to_owned();
        tokio::spawn(async move { history.delete_copy(&id).await });
    }
    outcome
}

async fn write<S: Source>(
    shared: &Shared,
    source: &mut S,
    history: &History,
    backups: &Backups,
    mut writer: CopyWriter,
    id: &str,
) -> Result<Manifest> {
    // If the copy was what ended the agent, trying it again at once would take the member down again.
    ensure!(history.record::<Timestamp>(&in_copy(id, STARTED)).await?.is_none(), "the agent restarted during the copy");
    let (started, secrets) = (Timestamp::now(), secrets_digest(backups));
    let has_secrets = !backups.secrets.is_empty();
    ensure!(!has_secrets || history.key.is_some(), "it must hold secrets, so set encryption.secretName in the policy");
    history.put_record(&in_copy(id, STARTED), &started).await?;
    let extent = source.copy(&mut writer).await?;
    let (finished, sizes) = (Timestamp::now(), writer.finish().await?);
    if has_secrets {
        history.put(&in_copy(id, SECRETS), serde_json::to_vec(&backups.secrets)?).await?;
    }
    flush(&shared.flushes).await;
    wait_for_log(history, &extent).await?;
    let manifest = Manifest { extent, started, finished, secrets, ..sizes };
    // The head says what was shipped, and only a listing what is still there.
    let catalog = Catalog { copies: vec![manifest.clone()], ..history.catalog().await? };
    ensure!(!catalog.usable_copies().is_empty(), "the bucket has lost some of the log that the copy needs");
    history.put_record(&in_copy(id, MANIFEST), &manifest).await.map(|()| manifest)
}

async fn wait_for_log(history: &History, extent: &Extent) -> Result<()> {
    let (mut reached, mut since) = (0, Instant::now());
    loop {
        match newest(&history.heads().await?) {
            Some(head) if head.covers(extent) => return Ok(()),
            Some(head) if head.since > extent.start => bail!("the bucket lacks the log from the copy's start"),
            Some(head) if head.end >= extent.end && !is_on(&head.branches, extent) && since.elapsed() > PATIENCE => {
                bail!("the copy holds writes that a failover has undone")
            }
            Some(head) if (reached + 1..extent.end).contains(&head.end) => {
                (reached, since) = (head.end, Instant::now())
            }
            _ => ensure!(since.elapsed() < WAIT, "the primary does not ship the log that the copy needs"),
        }
        sleep(POLL.max(since.elapsed() / 10)).await;
    }
}
