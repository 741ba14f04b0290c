//! A base backup: the storage engine's files as a tar stream, read while the server is locked.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use holdfast_archive::{BaseBackupWriter, Extent};
use mongodb::bson::{RawDocumentBuf, doc};
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep, timeout};

use super::cut;
use super::lock::{Lock, LockConditions};
use super::oplog::{self, Entry, OpTime};
use super::progress::Progress;
use super::{BRANCH, BackupSource, LockCost};
use crate::files;
use crate::mongodb::configuration::Configuration;
use crate::mongodb::session::{Session, integer, text};
use crate::mongodb::view::State;
use crate::volume::Usage;

/// In the data directory.
pub const STAGING: &str = "holdfast.staging";
/// The engine's list of the checkpoints that the lock has pinned. It takes the place of `WiredTiger.wt`.
const CHECKPOINTS: &str = "WiredTiger.backup";
const TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(200);
const TO_CHECKPOINT: Duration = Duration::from_secs(3600);
/// Writes never wait longer than this for a bucket that takes nothing.
const STALL: Duration = Duration::from_secs(20);
const STAGED_UP_TO_PERCENT: u64 = 80;
const LEAST_SLACK_SECONDS: u64 = 600;
const TAR_BLOCK: usize = 512;
const READ_BYTES: usize = 1 << 20;

pub async fn take(link: &BackupSource, sink: &mut BaseBackupWriter) -> Result<Extent> {
    let (session, mounted) = (link.session()?, link.mounts.borrow().clone());
    let is_encrypted = mounted.config.settings.get("security").is_some_and(|it| it["enableEncryption"] == true);
    ensure!(
        !is_encrypted,
        "files that the server encrypts itself cannot be copied; turn security.enableEncryption off"
    );
    let data = PathBuf::from(&mounted.config.data_dir);
    let server = text(&session.ask(doc! { "buildInfo": 1 }).await?, "version").to_owned();
    let conditions = prepare(&session).await?;

    // A disk is faster than a bucket, and writes wait for the slower.
    let holds_up_writes = conditions.lock_cost() != LockCost::Lag;
    let staging = Staging(data.join(STAGING));
    files::remove(&staging.0)?;
    let is_staged = holds_up_writes && has_room(&mounted.config.data_dir)?;
    let (lock, top) = Lock::take(link.clone(), session.clone(), conditions).await?;
    if is_staged {
        lock.during(stage(&data, &staging.0)).await?;
        pack(&staging.0, sink, Duration::MAX).await?;
    } else {
        lock.during(pack(&data, sink, if holds_up_writes { STALL } else { Duration::MAX })).await?;
    }
    confirm(&session, top).await?;
    let open = if mounted.config.cluster_role.is_some() { open_operations(&session).await? } else { Vec::new() };
    Ok(Extent { start: top.position, end: top.position, branch: BRANCH.id, server, open })
}

async fn open_operations(session: &Session) -> Result<Vec<String>> {
    let mut open = Vec::new();
    for collection in cut::COORDINATORS {
        for document in session.aggregate(collection, vec![doc! { "$project": { "_id": 1 } }]).await? {
            open.extend(cut::operation_id(collection, &RawDocumentBuf::try_from(&document)?).map(hex::encode));
        }
    }
    Ok(open)
}

/// Waits until the member is past the start of the archived oplog, and has a checkpoint that leaves the lock little to
/// do.
async fn prepare(session: &Session) -> Result<LockConditions> {
    let (first, deadline) = (Progress::read(session).await?, Instant::now() + TIMEOUT);
    let goal = first.primary().map_or(0, |primary| primary.applied.position).max(first.committed.position);
    loop {
        let ready = async {
            let progress = Progress::read(session).await?;
            match progress.state {
                State::Primary => {}
                State::Secondary => ensure!(progress.primary().is_some(), "it reaches no primary"),
                _ => bail!("it is neither the primary nor a secondary"),
            }
            ensure!(progress.applied.position >= goal, "it is behind the primary");
            session.run("admin", doc! { "fsync": 1 }, TO_CHECKPOINT).await?;
            let status = session.ask(doc! { "replSetGetStatus": 1, "initialSync": 0 }).await?;
            let checkpoint = status.get_timestamp("lastStableRecoveryTimestamp").map_or(0, oplog::position);
            ensure!(checkpoint > 0, "it has no checkpoint of committed writes yet");
            let (configuration, slack_seconds) = (Configuration::read(session).await?, slack_seconds(session).await?);
            Ok(LockConditions { progress: Progress::read(session).await?, configuration, slack_seconds })
        };
        match ready.await {
            Err(_) if Instant::now() < deadline && first.state != State::Arbiter => sleep(POLL).await,
            outcome => return outcome.context("this member cannot be copied"),
        }
    }
}

/// Most of the time that a full oplog spans at the present rate. The others' oplogs are taken to be like this one.
async fn slack_seconds(session: &Session) -> Result<u64> {
    let stats = session.run("local", doc! { "collStats": oplog::COLLECTION }, TIMEOUT).await?;
    let size = |key| integer(&stats, key).unwrap_or(0).max(1) as f64;
    let mut seconds = [0; 2];
    for (order, second) in [1, -1].into_iter().zip(&mut seconds) {
        let edge = session.oplog_edge(order).await?.context("the oplog is empty")?;
        *second = Entry::read(&edge)?.optime.position >> 32;
    }
    let span = (seconds[1].saturating_sub(seconds[0]) + 1) as f64 * (size("maxSize") / size("size")).max(1.0);
    Ok(((span * 0.75) as u64).max(LEAST_SLACK_SECONDS))
}

/// The files may end with writes that no majority had yet, and that a failover then undid.
async fn confirm(session: &Session, top: OpTime) -> Result<()> {
    let deadline = Instant::now() + TIMEOUT;
    while !Progress::read(session).await.is_ok_and(|progress| progress.committed.position >= top.position) {
        ensure!(Instant::now() < deadline, "no majority of the members has the writes in the base backup");
        sleep(POLL).await;
    }
    let mut found = session.oplog(top.document()).await?;
    ensure!(found.advance().await?, "a failover has undone writes that the base backup holds");
    Ok(())
}

/// The files that the engine needs, by path within `data`, with their sizes.
fn list(data: &Path) -> Result<Vec<(PathBuf, u64)>> {
    let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for name in files::names(&data.join(&folder))? {
            let path = folder.join(&name);
            let is_file = match folder.to_str() {
                Some("") if name.starts_with("holdfast.") => continue,
                Some("") if ["WiredTiger.wt", "lost+found", "diagnostic.data"].contains(&name.as_str()) => continue,
                Some("") if ["WiredTiger", CHECKPOINTS, "storage.bson"].contains(&name.as_str()) => true,
                Some("journal") if name.starts_with("WiredTigerLog.") => true,
                _ => name.ends_with(".wt"),
            };
            if is_file {
                let metadata = fs::metadata(data.join(&path)).with_context(|| format!("reading {}", path.display()))?;
                found.push((path, metadata.len()));
            } else if name != "lost+found" && data.join(&path).is_dir() {
                folders.push(path);
            }
        }
    }
    Ok(found)
}

async fn list_locked(data: &Path) -> Result<Vec<(PathBuf, u64)>> {
    ensure!(data.join(CHECKPOINTS).exists(), "the server keeps no WiredTiger files in {}", data.display());
    let data = data.to_owned();
    tokio::task::spawn_blocking(move || list(&data)).await?
}

fn has_room(data: &str) -> Result<bool> {
    let mut usage = Usage::default();
    usage.measure(data);
    // A file may be dropped while it is counted.
    let needed: u64 = list(data.as_ref()).or_else(|_| list(data.as_ref()))?.iter().map(|(_, size)| size).sum();
    Ok((usage.used + needed) * 100 < usage.size() * STAGED_UP_TO_PERCENT)
}

/// Removed when dropped.
struct Staging(PathBuf);

impl Drop for Staging {
    fn drop(&mut self) {
        if let Err(error) = files::remove(&self.0) {
            tracing::warn!("{error:#}");
        }
    }
}

/// A file system that can share blocks between files does this at once.
async fn stage(data: &Path, staging: &Path) -> Result<()> {
    for (path, _) in list_locked(data).await? {
        let copy = staging.join(&path);
        fs::create_dir_all(copy.parent().unwrap_or(staging))?;
        tokio::fs::copy(data.join(&path), copy).await.with_context(|| format!("copying {}", path.display()))?;
    }
    Ok(())
}

/// A file may grow meanwhile, but the pinned checkpoints lie within the size that it had.
async fn pack(data: &Path, sink: &mut BaseBackupWriter, stall: Duration) -> Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    let mut write = async |bytes: &[u8]| {
        timeout(stall, sink.write(bytes))
            .await
            .ok()
            .context("the bucket is too slow while writes wait for the base backup")?
    };
    for (path, size) in list_locked(data).await? {
        let reading = || format!("reading {}", path.display());
        let mut file = tokio::fs::File::open(data.join(&path)).await.with_context(reading)?;
        write(&header(&path, size)?).await?;
        let mut left = size;
        while left > 0 {
            let part = &mut buffer[..left.min(READ_BYTES as u64) as usize];
            file.read_exact(part).await.with_context(reading)?;
            left -= part.len() as u64;
            write(part).await?;
        }
        write(&[0; TAR_BLOCK][..(size.next_multiple_of(TAR_BLOCK as u64) - size) as usize]).await?;
    }
    write(&[0; 2 * TAR_BLOCK]).await
}

/// A long name takes more than one block.
fn header(path: &Path, size: u64) -> Result<Vec<u8>> {
    let (mut header, mut builder) = (tar::Header::new_gnu(), tar::Builder::new(Vec::new()));
    header.set_size(size);
    header.set_mode(0o600);
    header.set_uid(0);
    header.set_gid(0);
    builder.append_data(&mut header, path, std::io::empty())?;
    Ok(std::mem::take(builder.get_mut()))
}
