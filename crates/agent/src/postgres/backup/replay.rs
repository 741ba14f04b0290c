//! Restores a database into the scratch directory. The server does the replay.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::segments::Segments;
pub use super::segments::fetch;
use super::{recovery_target, timelines};
use crate::backup::restore::Restoration;
use crate::postgres::control::{Control, lsn_text, set_restore_id};
use crate::postgres::history::{self, Timeline};
use crate::postgres::server::Server;
use crate::postgres::sql::Session;
use crate::postgres::{SCRATCH_SERVER, collation, data, paths, wal};
use crate::{crypto, files};

/// The agent's argument when it is the server's `restore_command`.
pub const FETCH: &str = "fetch-wal";
/// They would take changes out of the slots that the source's subscriptions read.
const DISABLE_SUBSCRIPTIONS: &str = "UPDATE pg_subscription SET subenabled = false WHERE subenabled";

/// The configuration files must already point at the scratch directory. A clone is to live beside its source.
pub async fn run(
    mut restoration: Restoration,
    username: &str,
    is_clone: bool,
    mut progress: impl FnMut(String),
) -> Result<()> {
    let (scratch, extent) = (Path::new(paths::SCRATCH), restoration.plan.copy.extent.clone());
    data::check_major(extent.server.split('.').next().unwrap_or_default()).await?;
    restoration.unpack(scratch, &mut progress).await?;
    data::check_image(paths::SCRATCH).await?;

    let (control, searched) = (Control::read(paths::SCRATCH).await?, restoration.clone());
    let last = tokio::task::spawn_blocking(move || recovery_target::last_transaction(&searched, &control)).await??;
    restoration.plan.cut(last.max(extent.end));
    let (lineage, wal) = (timelines(&restoration.plan.branches), scratch.join("pg_wal"));
    for count in 2..=lineage.len() {
        files::store(&history::path(&wal, lineage[count - 1].id), &history_text(&lineage[..count]))?;
    }
    files::remove(&scratch.join("standby.signal"))?;
    files::store(&scratch.join("recovery.signal"), "")?;

    let settings = settings(lineage.last().context("the backup names no timeline")?.id)?;
    let mut segments = Segments::listen(&restoration, lineage, control.segment_bytes)?;
    let mut server = Server::start_with(SCRATCH_SERVER, &settings).await?;
    let mut outcome = tokio::select! {
        outcome = server.until_ready() => outcome,
        failed = segments.serve(&mut progress) => failed.map(|never| match never {}),
    };
    if outcome.is_ok() {
        outcome = collation::note_from_catalog(paths::SCRATCH, username).await;
    }
    if is_clone && outcome.is_ok() {
        outcome = async { Session::open(username).await?.execute(DISABLE_SUBSCRIPTIONS).await }.await;
    }
    server.stop(if outcome.is_ok() { Duration::MAX } else { Duration::ZERO }).await;
    outcome?;
    // The server takes a bad record for the end of the WAL.
    let (_, lineage) = wal::end(&wal, &Control::read(paths::SCRATCH).await?)?;
    let reached = lineage.last().map_or(0, |timeline| timeline.start);
    ensure!(reached >= last, "the WAL has a bad record at {}; restore to an earlier time", lsn_text(reached));

    set_restore_id(paths::SCRATCH, u64::from_le_bytes(crypto::random()?))?;
    Ok(rustix::fs::syncfs(std::fs::File::open(scratch)?)?)
}

/// On the command line, where they outrank what `ALTER SYSTEM` left in the copy.
fn settings(timeline: u32) -> Result<Vec<String>> {
    let fixed = [
        "archive_mode=off",
        "archive_cleanup_command=",
        // What does not come to its end is thrown away, and what does is synced as a whole.
        "fsync=off",
        "hot_standby=off",
        "lc_messages=C",
        "log_destination=stderr",
        "logging_collector=off",
        "max_logical_replication_workers=0",
        "recovery_end_command=",
        "recovery_min_apply_delay=0",
    ];
    let command = format!("restore_command=exec '{}' {FETCH} %f %p", std::env::current_exe()?.display());
    Ok(fixed.map(String::from).into_iter().chain([command, format!("recovery_target_timeline={timeline}")]).collect())
}

pub(super) fn history_text(lineage: &[Timeline]) -> String {
    lineage.windows(2).map(|pair| format!("{}\t{}\tfrom a backup\n", pair[0].id, lsn_text(pair[1].start))).collect()
}
