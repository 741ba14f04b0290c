//! File operations that leave no half-done state behind.

use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};

/// Replaces a file that only its owner may read, unless it already has this content. Says whether it wrote.
pub fn update(path: &Path, content: &str) -> Result<bool> {
    if fs::read(path).is_ok_and(|current| current == content.as_bytes()) {
        return Ok(false);
    }
    write(path, content, false).map(|()| true)
}

/// Like [`update`], and repairs the mode if the kubelet has opened the file to the pod's group, which servers refuse.
pub fn write_private(path: &Path, content: &str) -> Result<()> {
    update(path, content)?;
    fs::set_permissions(path, Permissions::from_mode(0o400)).with_context(|| format!("protecting {}", path.display()))
}

/// Replaces a file so that the change survives a power cut.
pub fn store(path: &Path, content: &str) -> Result<()> {
    write(path, content, true)?;
    sync_parent(path)
}

fn write(path: &Path, content: &str, durably: bool) -> Result<()> {
    let draft = path.with_added_extension("draft");
    remove(&draft)?;
    let written = File::options().write(true).create_new(true).mode(0o600).open(&draft).and_then(|mut file| {
        file.write_all(content.as_bytes())?;
        if durably { file.sync_all() } else { Ok(()) }
    });
    written.and_then(|()| fs::rename(&draft, path)).with_context(|| format!("writing {}", path.display()))
}

/// Removes a file or a whole directory, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let is_directory = fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir());
    match if is_directory { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error).context(format!("removing {}", path.display())),
        _ => Ok(()),
    }
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).with_context(|| format!("moving {} to {}", from.display(), to.display()))?;
    sync_parent(to)
}

pub fn sync_parent(path: &Path) -> Result<()> {
    let parent = path.parent().unwrap_or(path);
    File::open(parent).and_then(|directory| directory.sync_all()).context(format!("syncing {}", parent.display()))
}

/// The names in a directory, sorted. One that is missing has none.
pub fn names(directory: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("listing {}", directory.display()))?,
    };
    let mut names = Vec::new();
    for entry in entries {
        names.extend(entry?.file_name().into_string());
    }
    names.sort_unstable();
    Ok(names)
}
