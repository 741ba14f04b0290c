//! A source's backups, as a standby cluster follows them.
//!
//! The agent writes the WAL into `pg_wal` as a WAL receiver would, and the server finds it there. A `restore_command`
//! would have to hand over the whole of the last segment for each chunk.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use holdfast_archive::{Head, History, Manifest, ORIGIN, Origin, Plan, newest};
use holdfast_protocol::backup::{Backups, Restore};
use holdfast_protocol::postgres::ENGINE;

use super::replay::history_text;
use super::segments::Reader;
use super::{branches, timelines};
use crate::backup::restore::{self, Restoration};
use crate::files;
use crate::postgres::history::{self, Timeline};
use crate::postgres::wal;

#[derive(Clone)]
pub struct Archive {
    history: History,
    pub system: u64,
    pub major: u32,
    pub head: Head,
}

impl Archive {
    /// Also returns the way to its latest moment.
    pub async fn open(backups: &Backups) -> Result<(Self, Restoration)> {
        // The database's own backups, from a time as the primary, have no say.
        let from = backups.restore.from.clone();
        let source =
            Backups { path: from.clone().unwrap_or_default(), restore: Restore { from, to: None }, ..backups.clone() };
        let restoration = restore::choose(ENGINE, &source).await?.context("there are none")?;
        let history = restoration.history.clone();
        let origin = history.record::<Origin>(ORIGIN).await?.context("their history is gone")?;
        let major = restoration.plan.copy.extent.server.split('.').next().unwrap_or_default().parse()?;
        let head = head_of(&history).await?;
        Ok((Self { system: origin.lineage.parse()?, major, head, history }, restoration))
    }

    pub async fn refresh(self) -> Result<Self> {
        Ok(Self { head: head_of(&self.history).await?, ..self })
    }

    /// A branch's id only betrays whether its term is that of a timeline in `own`.
    pub fn lineage(&self, own: &[Timeline]) -> Vec<Timeline> {
        let mut lineage = timelines(&self.head.branches);
        for (timeline, branch) in lineage.iter_mut().zip(&self.head.branches) {
            let twin = own.iter().find(|own| (own.id, own.start) == (timeline.id, timeline.start) && own.term != 0);
            if twin.is_some_and(|twin| !branches(&[*twin, *timeline]).contains(branch)) {
                timeline.term = u64::MAX;
            }
        }
        lineage
    }

    /// Writes the WAL from `start` to `end` into this folder. The segment that `start` is in must be whole up to there.
    /// Returns how far it got, unless the bucket has a gap at `start`.
    pub async fn fetch(&self, folder: &Path, size: u64, start: u64, end: u64) -> Result<Option<u64>> {
        let steps = self.history.log_from(&self.head, start - start % size).await?.steps_from(start);
        let Some(end) = steps.last().map(|last| last.end.min(end)) else { return Ok(None) };
        let plan = Plan { copy: Manifest::default(), branches: self.head.branches.clone(), steps, end, target: None };
        write_wal(&Restoration { history: self.history.clone(), plan }, folder, size, start, end).await?;
        Ok(Some(end))
    }
}

async fn head_of(history: &History) -> Result<Head> {
    newest(&history.heads().await?).cloned().context("they have no WAL")
}

/// With the histories of its timelines.
pub async fn write_wal(restoration: &Restoration, folder: &Path, size: u64, start: u64, end: u64) -> Result<()> {
    let (lineage, mut reader) = (timelines(&restoration.plan.branches), Reader::new(restoration));
    for count in 2..=lineage.len() {
        let path = history::path(folder, lineage[count - 1].id);
        if !path.exists() {
            files::store(&path, &history_text(&lineage[..count]))?;
        }
    }
    for number in start / size..end.div_ceil(size) {
        let (first, last) = (start.max(number * size), end.min((number + 1) * size));
        let mut copies = Vec::new();
        for (name, until) in segment_files(&lineage, number, size) {
            let path = folder.join(name);
            let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(&path)?;
            file.set_len(size)?;
            copies.push((path, file, until));
        }
        ensure!(!copies.is_empty(), "the WAL has no timeline");
        let write = |at, bytes: &[u8]| {
            copies.iter().try_for_each(|(_, file, until)| {
                let length = until.saturating_sub(first + at).min(bytes.len() as u64);
                file.write_all_at(&bytes[..length as usize], first % size + at).context("writing the WAL")
            })
        };
        reader.read(first, last, write).await?;
        for (path, file, _) in copies {
            file.sync_all()?;
            files::sync_parent(&path)?;
        }
    }
    Ok(())
}

/// The files of a segment, oldest timeline first, and where each one's WAL ends. A timeline that ends here needs its part
/// too: a WAL sender that has its file open goes on reading from it, and would send zeros to the other members.
fn segment_files(lineage: &[Timeline], number: u64, size: u64) -> impl Iterator<Item = (String, u64)> {
    (1..=lineage.len()).filter_map(move |count| {
        let until = lineage.get(count).map_or(u64::MAX, |next| next.start);
        let is_in_segment = lineage[count - 1].start / size <= number && until > number * size;
        Some((wal::segment_name(&lineage[..count], number, size).filter(|_| is_in_segment)?, until))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_timeline_gets_its_part_of_a_segment() {
        const SIZE: u64 = 1 << 24;
        let starts = [(1, 0), (2, SIZE + 40), (3, SIZE + 80), (4, 3 * SIZE)];
        let lineage = starts.map(|(id, start)| Timeline { id, start, term: 0 });
        for (number, want) in [
            (0, vec![(1, SIZE + 40)]),
            (1, vec![(1, SIZE + 40), (2, SIZE + 80), (3, 3 * SIZE)]),
            (2, vec![(3, 3 * SIZE)]),
            (3, vec![(4, u64::MAX)]),
        ] {
            let want = want.into_iter().map(|(id, until)| (format!("{id:08X}00000000{number:08X}"), until));
            assert_eq!(Vec::from_iter(segment_files(&lineage, number, SIZE)), Vec::from_iter(want));
        }
    }
}
