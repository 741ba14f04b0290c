//! Postgres as a source of backups.
//!
//! The WAL is read from `pg_wal` as it is flushed, and a slot keeps it there. So turning backups on needs no restart,
//! an idle database fills no segments, and `archive_command` stays the user's.

pub mod archive;
mod recovery_target;
pub mod replay;
mod segments;

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use holdfast_archive::{BaseBackupWriter, Branch, Extent, PART_BYTES};
use holdfast_protocol::postgres::{ENGINE, PORT, SOCKET_DIR};
use jiff::{SignedDuration, Timestamp};
use tokio::io::AsyncReadExt;
use tokio::sync::watch;

use super::control::{self, Control, lsn_text, parse_lsn};
use super::history::{self, Timeline};
use super::messages::ObservedState;
use super::programs;
use super::settings::ARCHIVE_SLOT;
use super::sql::Session;
use super::{Mounts, REPLICATION_ROLE, paths, wal};
use crate::backup::{Identity, Piece, Source, Tip};
use crate::{peers, program};

/// A commit that waits for no flush is on disk within three rounds of the WAL writer.
const UNFLUSHED: SignedDuration = SignedDuration::from_secs(1);
/// `backup_label` is the first file in the stream, and short.
const LABEL_WITHIN: usize = 2048;
const READ_BYTES: usize = 256 << 10;

pub struct Postgres {
    mounts: Mounts,
    observed: watch::Receiver<ObservedState>,
    session: Option<Session>,
    /// From when this member was last seen to be the primary.
    led: Option<LastPrimaryWal>,
}

struct LastPrimaryWal {
    lineage: Vec<Timeline>,
    segment_bytes: u64,
    at: Timestamp,
}

impl Postgres {
    pub fn new(mounts: Mounts, observed: watch::Receiver<ObservedState>) -> Self {
        Self { mounts, observed, session: None, led: None }
    }

    async fn session(&mut self) -> Result<&Session> {
        let username = self.mounts.borrow().bundle.username.clone();
        let session = match self.session.take().filter(Session::is_open) {
            Some(session) => session,
            None => Session::open(&username).await?,
        };
        Ok(self.session.insert(session))
    }

    fn led(&self) -> Result<&LastPrimaryWal> {
        self.led.as_ref().context("this member is not the primary")
    }

    fn has_stopped(&self) -> bool {
        self.observed.has_changed().is_err() || self.observed.borrow().upgrade.has_final_wal
    }

    /// A primary that has stopped for good still has its last seconds to archive.
    async fn last_tip(&self) -> Result<Option<Tip>> {
        let Some(led) = &self.led else { return Ok(None) };
        let (position, lineage) = wal::read_end(Control::read(paths::DATA).await?).await?;
        let tip = Tip { branches: branches(&lineage), position: position.offset, time: led.at };
        Ok(Some(tip).filter(|_| lineage == led.lineage))
    }
}

impl Source for Postgres {
    const ENGINE: &str = ENGINE;

    async fn identity(&mut self) -> Result<Option<Identity>> {
        let Some(identity) = self.observed.borrow().local.identity.filter(|id| *id != 0) else { return Ok(None) };
        let system = identity ^ control::restore_id(paths::DATA)?;
        // A clone of the volumes has the same files, but another key.
        let own = peers::derive(&self.mounts.borrow().bundle.peer_key, "history");
        let ancestors = std::fs::read_to_string(Path::new(paths::DATA).join(paths::ANCESTORS_FILE)).unwrap_or_default();
        let ancestors = ancestors.lines().map(Into::into).collect();
        Ok(Some(Identity {
            lineage: system.to_string(),
            ancestors,
            incarnation: format!("{identity} {}", own.expose()),
        }))
    }

    async fn tip(&mut self) -> Result<Option<Tip>> {
        let follows = self.observed.borrow().is_standby;
        // The leader of a standby cluster has no WAL of its own.
        let serves = self.observed.borrow().primary_state.as_ref().is_some_and(|state| state.cascade.is_none());
        if follows {
            self.led = None;
        }
        if self.has_stopped() {
            return self.last_tip().await;
        } else if !serves {
            self.session = None;
            return Ok(None);
        }
        let at = Timestamp::now();
        let query = "SELECT pg_current_wal_flush_lsn(), pg_walfile_name(pg_current_wal_lsn()), \
                     pg_size_bytes(current_setting('wal_segment_size'))";
        let [position, segment, segment_bytes] = self.session().await?.row(query).await?;
        let timeline = u32::from_str_radix(segment.get(..8).unwrap_or_default(), 16)?;
        let lineage = history::lineage(Path::new(paths::WAL), timeline)?;
        let position = parse_lsn(&position).context("unreadable LSN")?;
        let tip = Tip { branches: branches(&lineage), position, time: at - UNFLUSHED };
        self.led = Some(LastPrimaryWal { lineage, segment_bytes: segment_bytes.parse()?, at });
        Ok(Some(tip))
    }

    async fn begin(&mut self) -> Result<u64> {
        // A new slot starts at the checkpoint that is under way, and a standby's copy at the one before.
        let query = format!(
            "SELECT max(least(restart_lsn, redo_lsn)::text) FROM pg_replication_slots, pg_control_checkpoint() \
             WHERE slot_name = '{ARCHIVE_SLOT}' AND wal_status <> 'lost'"
        );
        let [kept] = self.session().await?.row(&query).await?;
        let kept = parse_lsn(&kept).context("the server has no slot for it; raise max_replication_slots")?;
        Ok(kept - kept % self.led()?.segment_bytes)
    }

    fn is_much(&self, from: u64, to: u64) -> bool {
        to - from >= PART_BYTES as u64
    }

    async fn read(&mut self, from: u64, to: u64, limit: usize) -> Result<Option<Piece>> {
        let LastPrimaryWal { lineage, segment_bytes, .. } = self.led()?;
        let end = to.min((from + 1).next_multiple_of((limit as u64).min(*segment_bytes)));
        let name =
            wal::segment_name(lineage, from / segment_bytes, *segment_bytes).context("the WAL has no timeline")?;
        let (path, offset) = (Path::new(paths::WAL).join(name), from % segment_bytes);
        let reading = tokio::task::spawn_blocking(move || {
            let mut bytes = vec![0; (end - from) as usize];
            let outcome = std::fs::File::open(&path).and_then(|file| file.read_exact_at(&mut bytes, offset));
            // The server renames a segment before it writes over it.
            if path.try_exists()? { outcome.map(|()| Some(Piece { end, bytes })) } else { Ok(None) }
        });
        reading.await?.context("reading the WAL")
    }

    async fn release(&mut self, position: u64) -> Result<()> {
        if self.has_stopped() {
            return Ok(());
        }
        let position = format!("'{}'", lsn_text(position));
        let query = format!(
            "SELECT pg_replication_slot_advance(slot_name, {position}) FROM pg_replication_slots \
             WHERE slot_name = '{ARCHIVE_SLOT}' AND restart_lsn < {position}"
        );
        self.session().await?.rows(&query).await.map(drop)
    }

    async fn copy(&mut self, sink: &mut BaseBackupWriter) -> Result<Extent> {
        let label = stream_base_backup(sink).await?;
        let query = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END, \
                     split_part(current_setting('server_version'), ' ', 1)";
        let [end, server] = self.session().await?.row(query).await?;
        self.session = None;
        let (end, control) = (parse_lsn(&end).context("unreadable LSN")?, Control::read(paths::DATA).await?);
        let start = start_in(&label).context("the copy does not begin with its label")?;
        let (_, lineage) = wal::read_end(control).await?;
        let branch =
            branches(&lineage).into_iter().rfind(|branch| branch.start < end).context("the WAL has no timeline")?;
        // The server reads the first page of each segment that it opens.
        Ok(Extent { start: start - start % control.segment_bytes, end, branch: branch.id, server, open: Vec::new() })
    }
}

/// Returns the first bytes of the stream.
async fn stream_base_backup(sink: &mut BaseBackupWriter) -> Result<Vec<u8>> {
    let mut command = programs::command("pg_basebackup");
    command.args(["--host", SOCKET_DIR, "--port", &PORT.to_string(), "--username", REPLICATION_ROLE, "--no-password"]);
    command.args(["--pgdata=-", "--format=tar", "--wal-method=none", "--checkpoint=fast", "--no-manifest"]);
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn();
    let mut child = child.context("cannot run pg_basebackup; check that the image has it on PATH")?;
    let mut output = child.stdout.take().context("pg_basebackup has no output")?;
    let stream = async {
        let (mut first, mut buffer) = (Vec::new(), vec![0; READ_BYTES]);
        loop {
            let count = output.read(&mut buffer).await?;
            if count == 0 {
                return Ok(first);
            }
            first.extend(buffer[..count].iter().take(LABEL_WITHIN - first.len()));
            sink.write(&buffer[..count]).await?;
        }
    };
    let ended = async {
        let ended = child.wait_with_output().await?;
        program::check(&command, ended.status, &ended.stderr)
    };
    let (first, ()) = tokio::try_join!(stream, ended)?;
    ensure!(!first.is_empty(), "pg_basebackup gave nothing");
    Ok(first)
}

fn start_in(label: &[u8]) -> Option<u64> {
    parse_lsn(String::from_utf8_lossy(label).split_once("START WAL LOCATION: ")?.1.split(' ').next()?)
}

/// Two members can begin timelines with one number, so the number is only the upper half of an id.
fn branches(lineage: &[Timeline]) -> Vec<Branch> {
    let branch = |timeline: &Timeline| {
        let mark = crc32c::crc32c(&[timeline.start.to_le_bytes(), timeline.term.to_le_bytes()].concat());
        Branch { id: u64::from(timeline.id) << 32 | u64::from(mark), start: timeline.start }
    };
    lineage.iter().map(branch).collect()
}

fn timelines(branches: &[Branch]) -> Vec<Timeline> {
    branches.iter().map(|branch| Timeline { id: (branch.id >> 32) as u32, start: branch.start, term: 0 }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rival_timelines_are_different_branches_that_keep_their_number() {
        let [one, other] = [3, 4].map(|term| branches(&[Timeline { id: 2, start: 100, term }]));
        assert_ne!(one, other);
        assert_eq!(timelines(&one), timelines(&other));
        assert_eq!(timelines(&one)[0].id, 2);
    }
}
