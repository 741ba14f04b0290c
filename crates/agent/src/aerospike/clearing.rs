//! Looks into a volume, and clears it.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use holdfast_protocol::aerospike::{InitMethod, Volume};
use rustix::fs::FallocateFlags;

/// The server keeps a device's header here, and takes one where it is all zeros for empty.
pub const HEADER: u64 = 8 << 20;
const CHUNK: u64 = 1 << 20;

/// Told the percentage that is done after each piece of work. An error ends the work.
pub type Progress<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

/// What lies under a volume's path, and is not its old content.
#[derive(Clone)]
pub struct Spared {
    /// Where other volumes are mounted.
    pub mounts: Vec<PathBuf>,
    /// Files made since then are the work of this pod's other containers.
    pub since: SystemTime,
}

pub fn mount_points() -> Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo").context("listing the container's mounts")?;
    let unescaped = |path: &str| {
        [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")]
            .iter()
            .fold(path.to_owned(), |path, (code, plain)| path.replace(code, plain))
    };
    Ok(String::from_utf8_lossy(&table).lines().filter_map(|it| Some(unescaped(it.split(' ').nth(4)?).into())).collect())
}

pub fn holds_data(volume: &Volume, spared: &Spared) -> Result<bool> {
    if !volume.block {
        return Ok(!old_files(Path::new(&volume.path), spared)?.is_empty());
    }
    let (mut header, mut chunk) = (File::open(&volume.path)?.take(HEADER), vec![0; 64 << 10]);
    let zeros = chunk.clone();
    loop {
        match header.read(&mut chunk)? {
            0 => return Ok(false),
            length if chunk[..length] != zeros[..length] => return Ok(true),
            _ => {}
        }
    }
}

/// Succeeds only once the result would survive a power cut.
pub fn clear(volume: &Volume, spared: &Spared, progress: Progress) -> Result<()> {
    let path = Path::new(&volume.path);
    ensure!(volume.block != (volume.init == InitMethod::DeleteFiles), "its initMethod does not suit its volumeMode");
    if !volume.block {
        let files = old_files(path, spared)?;
        for (done, file) in files.iter().enumerate() {
            fs::remove_file(file).with_context(|| format!("deleting {}", file.display()))?;
            progress((done * 100 / files.len()) as u64)?;
        }
        return Ok(rustix::fs::syncfs(File::open(path)?)?);
    }
    let mut device = File::options().write(true).open(path)?;
    let size = device.seek(SeekFrom::End(0))?;
    if matches!(volume.init, InitMethod::Blkdiscard | InitMethod::BlkdiscardWithHeaderCleanup) {
        discard(&device, path, size)?;
        progress(0)?;
    }
    let zeroed = match volume.init {
        InitMethod::Dd => size,
        InitMethod::Blkdiscard => 0,
        _ => size.min(HEADER),
    };
    let zeros = vec![0; CHUNK as usize];
    device.rewind()?;
    for start in (0..zeroed).step_by(CHUNK as usize) {
        device.write_all(&zeros[..CHUNK.min(zeroed - start) as usize])?;
        // Unwritten pages count against the container's memory.
        if (start + CHUNK).is_multiple_of(64 * CHUNK) {
            device.sync_data()?;
        }
        progress(start * 100 / zeroed)?;
    }
    device.sync_all()?;
    ensure!(!holds_data(volume, spared)?, "it keeps its data when discarded; use blkdiscardWithHeaderCleanup or dd");
    Ok(())
}

fn discard(device: &File, path: &Path, size: u64) -> Result<()> {
    // This works where the device promises zeros afterwards. A plain discard takes the image's program.
    if rustix::fs::fallocate(device, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, size).is_ok() {
        return Ok(());
    }
    match Command::new("blkdiscard").arg("--").arg(path).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => bail!("{}; use initMethod dd", String::from_utf8_lossy(&output.stderr).trim()),
        Err(error) => bail!("cannot run blkdiscard: {error}; use initMethod dd"),
    }
}

/// Regular files. Links are not followed.
fn old_files(root: &Path, spared: &Spared) -> Result<Vec<PathBuf>> {
    let root = root.canonicalize()?;
    let (mut files, mut directories) = (Vec::new(), vec![root.clone()]);
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(&directory).with_context(|| format!("listing {}", directory.display()))? {
            let path = entry?.path();
            if spared.mounts.contains(&path) || path == root.join("lost+found") {
                continue;
            }
            let metadata = path.symlink_metadata()?;
            let mut times = [metadata.created(), metadata.modified()].into_iter().flatten();
            if metadata.is_dir() {
                directories.push(path);
            } else if metadata.is_file() && !times.any(|time| (spared.since..=SystemTime::now()).contains(&time)) {
                files.push(path);
            }
        }
    }
    Ok(files)
}
