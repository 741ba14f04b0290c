//! The data directory and its journal, while no server runs.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::state;
use crate::{crypto, files};

/// The storage engine's own files begin with this, in the data directory and in the journal.
const ENGINE_FILES: &str = "WiredTiger";
/// In the data directory and in a separate journal, with the same random content.
const PAIRING: &str = "holdfast.pairing";
const REBUILD: &str = "copy the data anew with `kubectl holdfast rebuild` on this pod";

/// `separate` is where the journal should be, if not among the data. Any step may be the last before a crash.
pub fn place_journal(data: &Path, separate: Option<&Path>) -> Result<()> {
    let (journal, moved) = (data.join("journal"), data.join("journal.moved"));
    let has_data = files::names(data)?.iter().any(|name| name.starts_with(ENGINE_FILES));
    if journal.is_symlink() && !journal.exists() {
        ensure!(!has_data, "{} leads to a volume that is not mounted; mount it, or rebuild", journal.display());
        files::remove(&journal)?;
    }
    if !has_data {
        // The journal of data that is gone would be replayed into the new.
        [Some(journal.as_path()), separate].into_iter().flatten().try_for_each(clear_journal)?;
    }
    let Some(separate) = separate else { return Ok(()) };
    let identity = |path: &Path| fs::metadata(path).map(|it| (it.dev(), it.ino()));
    let target = identity(separate).with_context(|| format!("the pod must mount {}", separate.display()))?;
    let is_linked = identity(&journal).ok() == Some(target);
    if has_data && is_linked {
        check_journal(data, separate)?;
    }
    if !is_linked {
        files::remove(&data.join(PAIRING))?;
        if journal.exists() {
            clear_journal(separate)?;
            for name in journal_files(&journal)? {
                let copy = separate.join(&name);
                fs::copy(journal.join(&name), &copy)
                    .and_then(|_| File::open(&copy)?.sync_all())
                    .with_context(|| format!("copying the journal to {}", separate.display()))?;
                files::sync_parent(&copy)?;
            }
            files::remove(&moved)?;
            files::rename(&journal, &moved)?;
        }
        symlink(separate, &journal).with_context(|| format!("linking {}", journal.display()))?;
        files::sync_parent(&journal)?;
    }
    files::remove(&moved)?;
    pair(data, separate)
}

/// Without its journal a server silently falls back to its last checkpoint. It would then vote, and could be elected,
/// as if it had never acknowledged the writes since. A clean stop does not make that safe: the new journal's numbers
/// start again, and recovery from the next crash takes its records for old ones.
fn check_journal(data: &Path, journal: &Path) -> Result<()> {
    let [ours, theirs] = [data, journal].map(|directory| fs::read(directory.join(PAIRING)).ok());
    ensure!(
        ours.is_none() || theirs.is_none() || ours == theirs,
        "the journal's volume belongs to other data; put this member's own back, or {REBUILD}"
    );
    // The catalog is made after the first journal file.
    ensure!(
        !data.join("_mdb_catalog.wt").exists() || !journal_files(journal)?.is_empty(),
        "the journal's volume is empty, so the server could lose acknowledged writes; put the volume back, or {REBUILD}. \
         If no other member has the data, remove the link {} to start regardless",
        data.join("journal").display()
    );
    Ok(())
}

fn pair(data: &Path, journal: &Path) -> Result<()> {
    let [ours, theirs] = [data, journal].map(|directory| directory.join(PAIRING));
    if ours.exists() && theirs.exists() {
        return Ok(());
    }
    let token = hex::encode(crypto::random::<16>()?);
    // A crash in between leaves one file at most, and never two that differ.
    files::remove(&ours).and_then(|()| files::sync_parent(&ours))?;
    [theirs, ours].iter().try_for_each(|path| files::store(path, &token))
}

/// Leaves only the agent's state file. [`place_journal`] then clears a journal that lies elsewhere.
pub fn empty(data: &Path) -> Result<()> {
    empty_but(data, state::FILE)
}

pub fn empty_but(data: &Path, kept: &str) -> Result<()> {
    for name in files::names(data)?.iter().filter(|name| ![kept, state::FILE, "lost+found"].contains(&name.as_str())) {
        let path = data.join(name);
        // A mount point can be emptied, but not removed.
        files::remove(&path).or_else(|error| match files::names(&path) {
            Ok(left) if left.iter().all(|name| name == "lost+found") => Ok(()),
            _ => Err(error),
        })?;
    }
    files::sync_parent(&data.join(state::FILE))
}

fn journal_files(journal: &Path) -> Result<Vec<String>> {
    Ok(files::names(journal)?.into_iter().filter(|name| name.starts_with(ENGINE_FILES)).collect())
}

fn clear_journal(journal: &Path) -> Result<()> {
    for name in journal_files(journal)? {
        files::remove(&journal.join(&name))?;
        files::sync_parent(&journal.join(name))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes these files, and says what the server would then find in its journal.
    fn journal_after(paths: &[&str]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        let (data, separate) = (root.path().join("data"), root.path().join("separate"));
        [&data, &separate].into_iter().try_for_each(fs::create_dir).unwrap();
        for path in paths.iter().map(|path| root.path().join(path)) {
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, "")).unwrap();
        }
        (0..2).try_for_each(|_| place_journal(&data, Some(&separate))).unwrap();
        assert!(data.join("journal").is_symlink() && !data.join("journal.moved").exists());
        files::names(&data.join("journal")).unwrap().into_iter().filter(|name| name != PAIRING).collect()
    }

    #[test]
    fn the_journal_always_belongs_to_the_data() {
        let (data, own, other) = ("data/WiredTiger.wt", "data/journal/WiredTigerLog.2", "separate/WiredTigerLog.1");
        assert_eq!(journal_after(&[data, own, other]), ["WiredTigerLog.2"], "moved, over an unfinished copy");
        assert_eq!(
            journal_after(&[data, "data/journal.moved/x", other]),
            ["WiredTigerLog.1"],
            "a crash before linking"
        );
        assert_eq!(journal_after(&[other, "separate/notes"]), ["notes"], "the data is gone");
    }

    #[test]
    fn another_members_journal_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let [data, journal, other_data, other_journal] = ["a", "b", "c", "d"].map(|name| root.path().join(name));
        for (data, journal) in [(&data, &journal), (&other_data, &other_journal)] {
            [data, journal].into_iter().try_for_each(fs::create_dir).unwrap();
            place_journal(data, Some(journal)).unwrap();
            [data.join("WiredTiger.wt"), journal.join("WiredTigerLog.1")]
                .iter()
                .try_for_each(|it| fs::write(it, ""))
                .unwrap();
            place_journal(data, Some(journal)).unwrap();
        }
        fs::remove_dir_all(&journal).and_then(|()| fs::rename(&other_journal, &journal)).unwrap();
        assert!(place_journal(&data, Some(&journal)).unwrap_err().to_string().contains("belongs to other data"));
        empty(&data).and_then(|()| place_journal(&data, Some(&journal))).unwrap();
        assert_eq!(files::names(&journal).unwrap(), [PAIRING]);
    }

    #[test]
    fn data_is_not_opened_without_its_journal() {
        let data = tempfile::tempdir().unwrap();
        symlink(data.path().join("absent"), data.path().join("journal")).unwrap();
        ["WiredTiger.wt", state::FILE].iter().try_for_each(|name| fs::write(data.path().join(name), "")).unwrap();
        assert!(place_journal(data.path(), None).unwrap_err().to_string().contains("not mounted"));
        empty(data.path()).and_then(|()| place_journal(data.path(), None)).unwrap();
        assert_eq!(files::names(data.path()).unwrap(), [state::FILE]);
    }
}
