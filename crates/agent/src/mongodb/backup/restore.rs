//! Builds a data directory from the bucket, beside the one in use.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use holdfast_protocol::mongodb::sharding::Cut;

use super::oplog::EntrySelector;
use super::replay::Replay;
use super::{RestoreOrigin, cleanup, install, sharded};
use crate::backup::restore::Restoration;
use crate::files;
use crate::mongodb::version::Version;
use crate::mongodb::{Environment, Mounted, configuration};

/// What is to be restored.
pub struct Choice {
    pub from: Restoration,
    /// For config servers.
    pub cut: Option<Cut>,
}

/// A server opens the files of a running one only if both are of one series.
pub fn check_series(copied_by: &str, (major, minor): Version) -> Result<()> {
    ensure!(
        copied_by.starts_with(&format!("{major}.{minor}.")),
        "the backup was made by MongoDB {copied_by}, which {major}.{minor} cannot restore; set the manifest's version \
         to {copied_by}, and upgrade after the restore"
    );
    Ok(())
}

/// The next server to start adopts the result. `progress` gets sentences for people.
pub async fn build(env: &Environment, mounted: &Mounted, choice: &Choice, progress: impl Fn(String)) -> Result<()> {
    let data = PathBuf::from(&mounted.config.data_dir);
    let (scratch, leftover) = (install::scratch(&data), install::scratch(&data));
    tokio::task::spawn_blocking(move || files::remove(&leftover)).await??;
    choice.from.unpack(&scratch, &progress).await?;
    replay(env, mounted, &scratch, choice, &progress).await?;
    install::commit(&data)
}

async fn replay(
    env: &Environment,
    Mounted { bundle, config, .. }: &Mounted,
    data: &Path,
    Choice { from, cut }: &Choice,
    progress: impl Fn(String),
) -> Result<()> {
    let start = from.plan.copy.extent.end;
    progress(from.replay_progress(start));
    let mut replay = Replay::begin(env, config, data, start).await?;
    let lineage = configuration::set_id(&replay.origin).context("the base backup names no replica set")?;
    let mut restore_origin = RestoreOrigin { lineage, secrets: seal_secrets(from).await?, cut: cut.clone() };
    let until = cut.as_ref().map(|cut| cut.position).or(bundle.sharding.as_ref().and_then(|it| it.restore_until));
    let (mut selector, mut log) = (EntrySelector::new(replay.applied, from.plan.target).until(until), from.log(start));
    while !selector.has_arrived
        && let Some((step, chunk)) = log.try_next().await?
    {
        let entries = selector.pick(step.chunk.start, &chunk);
        let entries = entries.with_context(|| format!("in {}", from.history.locate(&step.chunk.name())))?;
        replay.append(&entries).await?;
        progress(from.replay_progress(step.end));
    }
    drop(log);
    ensure!(
        selector.has_arrived || selector.last.position >= from.plan.end,
        "the oplog ends sooner than its names say"
    );
    let server = replay.finish().await?;
    if let Some(sharding) = &bundle.sharding {
        sharded::rejoin(&server.client, sharding, restore_origin.cut.as_mut()).await?;
    }
    progress("counting the documents".into());
    cleanup::clean_up(&server.client, &restore_origin).await?;
    server.stop().await
}

/// Only the operator needs them, and it has the key too.
async fn seal_secrets(from: &Restoration) -> Result<String> {
    let secrets = from.secrets().await?;
    match from.history.key.as_ref().filter(|_| !secrets.is_empty()) {
        Some(key) => holdfast_archive::seal_secrets(&secrets, key),
        None => Ok(String::new()),
    }
}
