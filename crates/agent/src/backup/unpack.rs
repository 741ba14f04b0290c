//! Turns a tar stream into files, on a thread that is gone once its handle is.

use std::fs::{DirBuilder, File};
use std::io::{self, BufWriter, Cursor, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tar::EntryType;
use tokio::sync::mpsc;

const WRITE_BYTES: usize = 1 << 20;

pub struct Unpacker {
    /// `None` says that the stream is whole.
    parts: Option<mpsc::Sender<Option<Vec<u8>>>>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Unpacker {
    pub fn start(directory: &Path) -> Self {
        let ((parts, receiver), directory) = (mpsc::channel(1), directory.to_owned());
        let thread = std::thread::spawn(move || {
            let mut reader = Parts { receiver, part: Cursor::default(), is_whole: false };
            unpack(&mut reader, &directory)?;
            io::copy(&mut reader, &mut io::sink())?;
            Ok(rustix::fs::syncfs(File::open(&directory)?)?)
        });
        Self { parts: Some(parts), thread: Some(thread) }
    }

    pub async fn feed(&mut self, part: Vec<u8>) -> Result<()> {
        match &self.parts {
            Some(parts) if parts.send(Some(part)).await.is_ok() => Ok(()),
            _ => self.join(),
        }
    }

    pub async fn finish(mut self) -> Result<()> {
        if let Some(parts) = &self.parts {
            let _ = parts.send(None).await;
            parts.closed().await;
        }
        self.join()
    }

    fn join(&mut self) -> Result<()> {
        self.parts = None;
        let thread = self.thread.take().context("the base backup is unpacked already")?;
        thread.join().map_err(|_| anyhow!("it panicked"))?.context("unpacking the base backup")
    }
}

/// Or else it could write into the next attempt's folder.
impl Drop for Unpacker {
    fn drop(&mut self) {
        let _ = self.join();
    }
}

struct Parts {
    receiver: mpsc::Receiver<Option<Vec<u8>>>,
    part: Cursor<Vec<u8>>,
    is_whole: bool,
}

impl Read for Parts {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.is_whole && self.part.position() == self.part.get_ref().len() as u64 {
            self.part = Cursor::default();
            match self.receiver.blocking_recv().ok_or(io::ErrorKind::BrokenPipe)? {
                Some(part) => self.part = Cursor::new(part),
                None => self.is_whole = true,
            }
        }
        self.part.read(buffer)
    }
}

/// No links and no `..`, so that nothing in a bucket can reach outside the folder.
fn unpack(reader: impl Read, directory: &Path) -> Result<()> {
    let make = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
    make(directory)?;
    for entry in tar::Archive::new(reader).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        let is_inside = name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(is_inside, "it holds {name:?}, which is outside the data directory");
        let path = directory.join(&name);
        let written = match entry.header().entry_type() {
            EntryType::Directory => make(&path),
            EntryType::Regular => make(path.parent().unwrap_or(directory)).and_then(|()| {
                let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
                let mut file = BufWriter::with_capacity((entry.size() as usize).min(WRITE_BYTES), file);
                let is_whole = io::copy(&mut entry, &mut file)? == entry.size();
                if is_whole { file.flush() } else { Err(io::ErrorKind::UnexpectedEof.into()) }
            }),
            _ => bail!("it holds {name:?}, which is neither a file nor a folder"),
        };
        written.with_context(|| format!("writing {}", name.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(name: &str, kind: EntryType, content: &[u8]) -> Vec<u8> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        let mut builder = tar::Builder::new(Vec::new());
        builder.append(&header, content).unwrap();
        builder.into_inner().unwrap()
    }

    #[tokio::test]
    async fn a_stream_in_any_parts_becomes_its_files() {
        let directory = tempfile::tempdir().unwrap();
        let mut unpacker = Unpacker::start(&directory.path().join("data"));
        for part in archive("base/1", EntryType::Regular, b"rows").chunks(100) {
            unpacker.feed(part.to_vec()).await.unwrap();
        }
        unpacker.finish().await.unwrap();
        assert_eq!(std::fs::read(directory.path().join("data/base/1")).unwrap(), b"rows");
    }

    #[test]
    fn nothing_leaves_the_folder_and_no_file_is_cut_short() {
        let directory = tempfile::tempdir().unwrap();
        let outside = directory.path().join("outside");
        for (stream, cause) in [
            (archive("../outside", EntryType::Regular, b"x"), "outside the data directory"),
            (archive(outside.to_str().unwrap(), EntryType::Regular, b"x"), "outside the data directory"),
            (archive("link", EntryType::Symlink, b""), "neither a file nor a folder"),
            (archive("short", EntryType::Regular, &[1; 900])[..1000].to_vec(), "writing short"),
        ] {
            let error = unpack(&stream[..], &directory.path().join("data")).unwrap_err().to_string();
            assert!(error.contains(cause) && !outside.exists(), "{error}");
        }
    }

    #[test]
    fn a_fuzzed_stream_writes_only_inside_its_folder() {
        let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let data = directory.path().join("data");
        // The header is made here, as no mutation of one would get past its checksum.
        holdfast_test_support::fuzz_within(2 * WRITE_BYTES as u64, &["0base/1", "5./base/x"], |bytes| {
            let Some((kind, name)) = bytes.split_first().filter(|(_, name)| name.len() <= 100) else { return false };
            let Some(name) = str::from_utf8(name).ok().filter(|name| !name.starts_with('/')) else { return false };
            let outcome = unpack(&archive(name, EntryType::new(*kind), b"rows")[..], &data);
            assert_eq!(crate::files::names(directory.path()).unwrap(), ["data"]);
            std::fs::remove_dir_all(&data).unwrap();
            outcome.is_ok()
        });
    }
}
