//! What a database without data gets from the bucket. Engines replay the WAL or oplog themselves.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures::{Stream, TryStreamExt};
use holdfast_archive::{Damaged, History, Plan, SECRETS, Step, in_base_backup, read_base_backup, read_log};
use holdfast_protocol::Sensitive;
use holdfast_protocol::backup::Backups;

use super::open_bucket;
use super::unpack::Unpacker;
use crate::volume::Usage;

/// A short one for the first look shows a wrong address sooner.
const RETRY_FOR: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(60)];
const LONGEST_PAUSE: Duration = Duration::from_mins(30);
/// Each step of progress is a write to the API server.
const PERCENT_STEP: u64 = 5;

#[derive(Clone)]
pub struct Restoration {
    pub history: History,
    pub plan: Plan,
}

/// `None` means that the database may start empty.
pub async fn choose(engine: &str, backups: &Backups) -> Result<Option<Restoration>> {
    let [quick, patient] = RETRY_FOR.map(|time_limit| open_bucket(backups, time_limit));
    let Some((history, plan)) = holdfast_archive::choose(&quick?, engine, backups).await? else { return Ok(None) };
    tracing::info!("restoring from {}", history.locate(&in_base_backup(&plan.copy.id, "")));
    Ok(Some(Restoration { history: History { bucket: patient?, ..history }, plan }))
}

/// Whether a restore that began under `earlier` would fetch what is no longer asked for.
pub fn is_cancelled(earlier: &Backups, now: Option<&Backups>) -> bool {
    let source = |it: &Backups| {
        (
            it.storage.as_ref().map(|storage| (storage.endpoint.clone(), storage.bucket.clone())),
            it.path.clone(),
            it.restore.clone(),
        )
    };
    now.map(source) != Some(source(earlier))
}

/// How long to wait after an attempt that began then has failed.
pub fn pause_after(began: Instant) -> Duration {
    (began.elapsed() * 3).min(LONGEST_PAUSE)
}

/// Keeps a restore that fails late from fetching everything again at once.
#[derive(Default)]
pub struct Pause(Option<(Backups, Instant)>);

impl Pause {
    pub fn after_failure(backups: &Backups, began: Instant) -> Self {
        Self(Some((backups.clone(), Instant::now() + pause_after(began))))
    }

    /// Other settings end it.
    pub fn holds(&self, backups: Option<&Backups>) -> bool {
        self.0.as_ref().is_some_and(|(failed, until)| Some(failed) == backups && Instant::now() < *until)
    }
}

impl Restoration {
    /// `progress` gets sentences for people. The files are on disk when this returns.
    pub async fn unpack(&self, directory: &Path, mut progress: impl FnMut(String)) -> Result<()> {
        let (copy, mut volume) = (&self.plan.copy, Usage::default());
        // A data directory inside the volume may not exist yet.
        volume.measure(&directory.ancestors().find(|it| it.exists()).unwrap_or(directory).to_string_lossy());
        let [needed, free] = [copy.bytes, volume.available].map(|bytes| bytes >> 20);
        ensure!(needed <= free, "the base backup has {needed} MiB, and the volume room for {free}; make it larger");
        let (mut parts, mut unpacker, mut done) =
            (read_base_backup(&self.history, copy), Unpacker::start(directory), 0);
        loop {
            progress(format!("fetching the base backup of {:.0}: {}%", copy.finished, percent(done, copy.bytes)));
            let part = parts.try_next().await.map_err(|error| match error.downcast() {
                Ok(Damaged(how)) => {
                    anyhow!("{how}; put it back, or delete that base backup's folder to use an earlier one")
                }
                Err(error) => error,
            });
            let Some(part) = part? else { return unpacker.finish().await };
            done += part.len() as u64;
            unpacker.feed(part).await?;
        }
    }

    /// The chunks that reach past `position`, in order. They may overlap, and each counts only up to its step's end.
    pub fn log(&self, position: u64) -> impl Stream<Item = Result<(Step, Vec<u8>)>> + Unpin + use<> {
        read_log(&self.history, self.plan.steps.iter().copied().filter(|step| step.end > position).collect())
    }

    pub fn replay_progress(&self, position: u64) -> String {
        let done = self.plan.steps.partition_point(|step| step.end <= position);
        let goal = self.plan.target.map_or("the latest moment".into(), |target| target.to_string());
        format!("replaying the WAL or oplog to {goal}: {}%", percent(done as u64, self.plan.steps.len() as u64))
    }

    /// The base backup's own, and those that only later base backups have: the WAL or oplog may bring data that needs
    /// them.
    pub async fn secrets(&self) -> Result<BTreeMap<String, Sensitive>> {
        let mut base_backups = self.history.catalog().await?.base_backups;
        base_backups.retain(|copy| copy.secrets.is_some() && copy.finished >= self.plan.copy.finished);
        base_backups.dedup_by(|later, earlier| later.secrets == earlier.secrets);
        let mut all = BTreeMap::new();
        for copy in base_backups.iter().rev() {
            let json = self.history.get(&in_base_backup(&copy.id, SECRETS)).await?;
            let secrets: Option<BTreeMap<_, _>> = serde_json::from_slice(&json).ok();
            all.extend(secrets.context("the base backup's secrets cannot be read")?);
        }
        Ok(all)
    }
}

fn percent(done: u64, all: u64) -> u64 {
    done * 100 / all.max(1) / PERCENT_STEP * PERCENT_STEP
}
