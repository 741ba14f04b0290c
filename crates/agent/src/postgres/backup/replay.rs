//! Restores a database into the scratch directory. The server does the replay.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use ring::rand::SystemRandom;

use super::segments::Segments;
pub use super::segments::fetch;
use super::{LIFE_FILE, timelines};
use crate::backup::restore::Restoration;
use crate::files;
use crate::postgres::control::{Control, lsn_text};
use crate::postgres::history::{self, Timeline};
use crate::postgres::server::Server;
use crate::postgres::{SCRATCH_SERVER, data, paths};

/// The agent's argument when it is the server's `restore_command`.
pub const FETCH: &str = "fetch-wal";
const TARGET_MISSED: &str = "recovery ended before configured recovery target was reached";

/// The configuration files must already point at the scratch directory.
pub async fn run(restoration: &Restoration, mut progress: impl FnMut(String)) -> Result<()> {
    let (plan, scratch) = (&restoration.plan, Path::new(paths::SCRATCH));
    data::check_major(plan.copy.extent.server.split('.').next().unwrap_or_default()).await?;
    restoration.unpack(scratch, &mut progress).await?;
    data::check_image(paths::SCRATCH).await?;
    let (control, lineage, wal) =
        (Control::read(paths::SCRATCH).await?, timelines(&plan.branches), scratch.join("pg_wal"));
    for count in 2..=lineage.len() {
        files::store(&history::path(&wal, lineage[count - 1].id), &history_text(&lineage[..count]))?;
    }
    files::remove(&scratch.join("standby.signal"))?;
    files::store(&scratch.join("recovery.signal"), "")?;

    let timeline = lineage.last().context("the backup names no timeline")?.id;
    let mut segments = Segments::listen(restoration, lineage, control.segment_bytes)?;
    let mut target = plan.target;
    loop {
        let mut server = Server::start_with(SCRATCH_SERVER, &settings(timeline, target)?).await?;
        let outcome = tokio::select! {
            outcome = server.until_ready() => outcome,
            failed = segments.serve(&mut progress) => failed.map(|never| match never {}),
        };
        server.stop(if outcome.is_ok() { Duration::MAX } else { Duration::ZERO }).await;
        match outcome {
            // The server stops at the first commit after the time, and a database that was idle has none.
            Err(error) if error.to_string().contains(TARGET_MISSED) && target.take().is_some() => {}
            outcome => break outcome?,
        }
    }
    let (_, lineage) = crate::postgres::wal::end(&wal, &Control::read(paths::SCRATCH).await?)?;
    let reached = lineage.last().map_or(0, |timeline| timeline.start);
    // The server takes a bad record for the end of the log. Only at a page's end may the last record be unfinished.
    let is_short = target.is_none() && plan.end % control.page_bytes != 0 && reached + control.page_bytes < plan.end;
    ensure!(!is_short, "the server found a bad record in the log at {}; restore to an earlier time", lsn_text(reached));

    let life: [u8; 16] = ring::rand::generate(&SystemRandom::new()).map_err(|_| anyhow!("no random numbers"))?.expose();
    files::store(&scratch.join(LIFE_FILE), &hex::encode(life))?;
    Ok(rustix::fs::syncfs(std::fs::File::open(scratch)?)?)
}

/// On the command line, where they outrank what `ALTER SYSTEM` left in the copy.
fn settings(timeline: u32, target: Option<Timestamp>) -> Result<Vec<String>> {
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
        "recovery_target_action=promote",
        "recovery_target_inclusive=on",
    ];
    let command = format!("restore_command=exec '{}' {FETCH} %f %p", std::env::current_exe()?.display());
    let time = target.map(|time| format!("recovery_target_time={}+00", time.strftime("%Y-%m-%d %H:%M:%S%.6f")));
    Ok(fixed
        .map(String::from)
        .into_iter()
        .chain([command, format!("recovery_target_timeline={timeline}")])
        .chain(time)
        .collect())
}

fn history_text(lineage: &[Timeline]) -> String {
    lineage.windows(2).map(|pair| format!("{}\t{}\tfrom a backup\n", pair[0].id, lsn_text(pair[1].start))).collect()
}
