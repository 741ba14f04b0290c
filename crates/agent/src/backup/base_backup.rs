//! Takes the base backup that the pod is asked for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use holdfast_archive::{
    BaseBackupWriter, Catalog, Extent, History, MANIFEST, Manifest, SECRETS, STARTED, in_base_backup, is_on, newest,
};
use holdfast_protocol::Outcome;
use holdfast_protocol::backup::{Backups, BaseBackupState};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use super::status::floor;
use super::{Shared, Source, flush, for_each, secrets_digest};

/// Hours of work are not given up for a short outage.
const RETRY_FOR: Duration = Duration::from_secs(30);
/// How long the settings, the server and the WAL or oplog may each stand still.
const WAIT: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(250);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// Postgres waits for ever for an `archive_command` that fails, and no other base backup is taken meanwhile.
const STALLED: Duration = Duration::from_mins(20);
const MAX_ID: usize = 100;

pub async fn run<S: Source>(shared: &Shared, mut source: S) {
    for_each(
        shared.wanted.clone(),
        |wanted| wanted.copy.clone(),
        async |id| {
            let running = id.clone().map(|id| BaseBackupState {
                id,
                outcome: Outcome::Running,
                message: String::new(),
                started: Some(floor(Timestamp::now())),
                finished: None,
                bytes: 0,
                stored_bytes: 0,
            });
            shared.status.send_modify(|status| status.copy = running);
            let Some(id) = id else { return };
            let bytes = Arc::new(AtomicU64::new(0));
            let progress = async {
                let (mut written, mut since) = (0, Instant::now());
                while since.elapsed() < STALLED {
                    sleep(PROGRESS_EVERY).await;
                    if bytes.load(Ordering::Relaxed) != written {
                        (written, since) = (bytes.load(Ordering::Relaxed), Instant::now());
                        update(shared, |state| state.bytes = written);
                    }
                }
                bail!("it has made no progress for {} minutes; see the server's log", STALLED.as_secs() / 60)
            };
            let outcome = tokio::select! {
                outcome = take(shared, &mut source, &id, bytes.clone()) => outcome,
                stalled = progress => stalled,
            };
            match &outcome {
                Ok(copy) => tracing::info!("the base backup {id} is in the bucket, in {} bytes", copy.stored_bytes),
                Err(error) => tracing::warn!("the base backup {id} failed: {error:#}"),
            }
            update(shared, |state| match outcome {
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

fn update(shared: &Shared, change: impl FnOnce(&mut BaseBackupState)) {
    shared.status.send_modify(|status| _ = status.copy.as_mut().map(change));
}

async fn take<S: Source>(shared: &Shared, source: &mut S, id: &str, bytes: Arc<AtomicU64>) -> Result<Manifest> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    ensure!(
        id.len() <= MAX_ID && id.bytes().all(is_plain),
        "a base backup's id has only small letters, digits and hyphens"
    );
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
    let history = shared.history(&backups, &identity, RETRY_FOR)?;
    if let Some(manifest) = history.record(&in_base_backup(id, MANIFEST)).await? {
        return Ok(manifest);
    }
    let outcome =
        write(shared, source, &history, &backups, BaseBackupWriter::new(history.clone(), id, bytes), id).await;
    if outcome.is_err() {
        // What this cannot delete expires.
        let id = id.to_owned();
        tokio::spawn(async move { history.delete_base_backup(&id).await });
    }
    outcome
}

async fn write<S: Source>(
    shared: &Shared,
    source: &mut S,
    history: &History,
    backups: &Backups,
    mut writer: BaseBackupWriter,
    id: &str,
) -> Result<Manifest> {
    // If the base backup was what ended the agent, trying it again at once would take the member down again.
    ensure!(
        history.record::<Timestamp>(&in_base_backup(id, STARTED)).await?.is_none(),
        "the agent restarted during the base backup"
    );
    let (started, secrets) = (Timestamp::now(), secrets_digest(backups));
    let has_secrets = !backups.secrets.is_empty();
    ensure!(!has_secrets || history.key.is_some(), "it must hold secrets, so set encryption.secretName in the policy");
    history.put_record(&in_base_backup(id, STARTED), &started).await?;
    let extent = source.copy(&mut writer).await?;
    let (finished, sizes) = (Timestamp::now(), writer.finish().await?);
    if has_secrets {
        history.put(&in_base_backup(id, SECRETS), serde_json::to_vec(&backups.secrets)?).await?;
    }
    flush(&shared.flushes).await;
    wait_for_log(history, &extent).await?;
    let manifest = Manifest { extent, started, finished, secrets, ..sizes };
    // The head says what was archived, and only a listing what is still there.
    let catalog = Catalog { base_backups: vec![manifest.clone()], ..history.catalog().await? };
    ensure!(
        !catalog.usable_base_backups().is_empty(),
        "the bucket has lost some of the WAL or oplog that the base backup needs"
    );
    history.put_record(&in_base_backup(id, MANIFEST), &manifest).await.map(|()| manifest)
}

async fn wait_for_log(history: &History, extent: &Extent) -> Result<()> {
    let (mut reached, mut since) = (0, Instant::now());
    loop {
        match newest(&history.heads().await?) {
            Some(head) if head.covers(extent) => return Ok(()),
            Some(head) if head.since > extent.start => {
                bail!("the bucket lacks the WAL or oplog from the base backup's start")
            }
            Some(head) if head.end >= extent.end && !is_on(&head.branches, extent) && since.elapsed() > RETRY_FOR => {
                bail!("the base backup holds writes that a failover has undone")
            }
            Some(head) if (reached + 1..extent.end).contains(&head.end) => {
                (reached, since) = (head.end, Instant::now())
            }
            _ => ensure!(
                since.elapsed() < WAIT,
                "the primary does not archive the WAL or oplog that the base backup needs"
            ),
        }
        sleep(POLL.max(since.elapsed() / 10)).await;
    }
}
