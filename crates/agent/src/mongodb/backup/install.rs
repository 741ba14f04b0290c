//! How restored data takes the place of an empty server's. Any step may be the last before a crash.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::base_backup::STAGING;
use crate::files;
use crate::mongodb::data;

/// These are in the data directory. The folder has the first three names in turn.
const UNFINISHED: &str = "holdfast.restoring";
const WHOLE: &str = "holdfast.whole";
const MOVING: &str = "holdfast.moving";
/// An empty file among data that was restored here.
const MARK: &str = "holdfast.restored";

/// Where to restore into.
pub fn scratch(data: &Path) -> PathBuf {
    data.join(UNFINISHED)
}

/// From here on, the restore is not done again.
pub fn commit(data: &Path) -> Result<()> {
    files::store(&scratch(data).join(MARK), "")?;
    files::rename(&scratch(data), &data.join(WHOLE))
}

/// Before a server starts. It also removes what an unfinished restore or copy has left.
pub fn settle(data: &Path) -> Result<()> {
    [UNFINISHED, STAGING].into_iter().try_for_each(|name| files::remove(&data.join(name)))?;
    let (whole, moving) = (data.join(WHOLE), data.join(MOVING));
    if whole.exists() {
        data::empty_but(data, WHOLE)?;
        files::rename(&whole, &moving)?;
    }
    for name in files::names(&moving)? {
        let (from, to) = (moving.join(&name), data.join(&name));
        if to.is_dir() {
            copy_into(&from, &to)?;
        } else {
            files::rename(&from, &to)?;
        }
    }
    files::remove(&moving)
}

/// `to` is a mount point, which could be emptied but not removed.
fn copy_into(from: &Path, to: &Path) -> Result<()> {
    for name in files::names(from)? {
        let (from, to) = (from.join(&name), to.join(&name));
        let copying = || format!("copying to {}", to.display());
        if from.is_dir() {
            fs::create_dir_all(&to).with_context(copying)?;
            copy_into(&from, &to)?;
        } else {
            fs::copy(&from, &to).and_then(|_| File::open(&to)?.sync_all()).with_context(copying)?;
        }
        files::sync_parent(&to)?;
    }
    Ok(())
}

pub fn was_restored(data: &Path) -> Result<bool> {
    fs::exists(data.join(MARK)).with_context(|| format!("looking for {MARK}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_leaves_the_empty_server_or_the_whole_restore() {
        let restored = ["a.wt", "b.wt", MARK, "holdfast.state"];
        for (case, paths, want) in [
            ("while restoring", vec!["old.wt", "holdfast.restoring/a.wt"], vec!["holdfast.state", "old.wt"]),
            (
                "while emptying",
                vec!["old.wt", "holdfast.whole/a.wt", "holdfast.whole/b.wt", "holdfast.whole/holdfast.restored"],
                restored.into(),
            ),
            (
                "while moving",
                vec!["a.wt", "holdfast.moving/b.wt", "holdfast.moving/holdfast.restored"],
                restored.into(),
            ),
            ("while copying", vec!["a.wt", "b.wt", MARK, "holdfast.staging/a.wt"], restored.into()),
        ] {
            let data = tempfile::tempdir().unwrap();
            for path in paths.iter().chain(&["holdfast.state"]).map(|path| data.path().join(path)) {
                fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, "")).unwrap();
            }
            (0..2).try_for_each(|_| settle(data.path())).unwrap();
            assert_eq!(files::names(data.path()).unwrap(), want, "{case}");
        }
    }
}
