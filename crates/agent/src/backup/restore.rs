//! What a database without data gets from the bucket. Engines replay the log themselves.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{Stream, TryStreamExt};
use holdfast_archive::{History, Plan, SECRETS, Step, in_copy, read_copy, read_log};
use holdfast_protocol::Sensitive;
use holdfast_protocol::backup::Backups;

use super::open_bucket;
use super::unpack::Unpacker;

/// A short one for the first look shows a wrong address sooner.
const PATIENCE: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(60)];
/// Each step of progress is a write to the API server.
const PERCENT_STEP: u64 = 5;

pub struct Restoration {
    pub history: History,
    pub plan: Plan,
}

/// `None` means that the database may start empty.
pub async fn choose(engine: &str, backups: &Backups) -> Result<Option<Restoration>> {
    let [quick, patient] = PATIENCE.map(|patience| open_bucket(backups, patience));
    let Some((history, plan)) = holdfast_archive::choose(&quick?, engine, backups).await? else { return Ok(None) };
    tracing::info!("restoring from {}", history.locate(&in_copy(&plan.copy.id, "")));
    Ok(Some(Restoration { history: History { bucket: patient?, ..history }, plan }))
}

impl Restoration {
    /// `progress` gets sentences for people. The files are on disk when this returns.
    pub async fn unpack(&self, directory: &Path, mut progress: impl FnMut(String)) -> Result<()> {
        let copy = &self.plan.copy;
        let (mut parts, mut unpacker, mut done) = (read_copy(&self.history, copy), Unpacker::start(directory), 0);
        loop {
            progress(format!("fetching the base copy of {:.0}: {}%", copy.finished, percent(done, copy.bytes)));
            let Some(part) = parts.try_next().await? else { return unpacker.finish().await };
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
        format!("replaying the log to {goal}: {}%", percent(done as u64, self.plan.steps.len() as u64))
    }

    /// The copy's own, and those that only later copies have: the log may bring data that needs them.
    pub async fn secrets(&self) -> Result<BTreeMap<String, Sensitive>> {
        let mut copies = self.history.catalog().await?.copies;
        copies.retain(|copy| copy.secrets.is_some() && copy.finished >= self.plan.copy.finished);
        copies.dedup_by(|later, earlier| later.secrets == earlier.secrets);
        let mut all = BTreeMap::new();
        for copy in copies.iter().rev() {
            let json = self.history.get(&in_copy(&copy.id, SECRETS)).await?;
            let secrets: Option<BTreeMap<_, _>> = serde_json::from_slice(&json).ok();
            all.extend(secrets.context("the copy's secrets cannot be read")?);
        }
        Ok(all)
    }
}

fn percent(done: u64, all: u64) -> u64 {
    done * 100 / all.max(1) / PERCENT_STEP * PERCENT_STEP
}
