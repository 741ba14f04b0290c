//! Gives a recovering server the segments that it asks for, made from the chunks in the bucket.
//!
//! Its `restore_command` is this program, which passes the name to the agent over a socket. So the volume never holds
//! more of the WAL than the server keeps.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use holdfast_archive::Step;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixListener;

use crate::backup::restore::Restoration;
use crate::files;
use crate::postgres::history::Timeline;
use crate::postgres::{paths, wal};

const FOUND: u8 = 0;
const ABSENT: u8 = 1;
/// The server takes any lower status for the end of the WAL.
const FATAL: u8 = 200;

/// The server's side.
pub fn fetch(name: &str, destination: &str) -> ExitCode {
    let ask = || {
        let (mut socket, mut answer) = (std::os::unix::net::UnixStream::connect(paths::RESTORE_SOCKET)?, [0]);
        socket.write_all(format!("{name} {destination}\n").as_bytes())?;
        socket.read_exact(&mut answer).map(|()| answer[0])
    };
    ask().unwrap_or(FATAL).into()
}

/// Reads the WAL in the bucket from one position onwards.
pub struct Reader<'a> {
    restoration: &'a Restoration,
    chunks: BoxStream<'static, Result<(Step, Vec<u8>)>>,
    /// A chunk that reaches past the last read.
    held: Option<(Step, Vec<u8>)>,
    position: u64,
}

impl<'a> Reader<'a> {
    pub fn new(restoration: &'a Restoration) -> Self {
        Self { restoration, chunks: futures::stream::empty().boxed(), held: None, position: u64::MAX }
    }

    /// Gives `take` the WAL from `start` to `end`, piece by piece with each one's distance from `start`.
    pub async fn read(&mut self, start: u64, end: u64, mut take: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        if std::mem::replace(&mut self.position, u64::MAX) > start {
            (self.chunks, self.held) = (self.restoration.log(start).boxed(), None);
        }
        let mut at = start;
        while at < end {
            let (step, bytes) = match self.held.take() {
                Some(held) => held,
                None => self.chunks.try_next().await?.context("the WAL ends early")?,
            };
            let (first, last) = (step.chunk.start, step.end.min(end));
            let is_whole = first <= at && bytes.len() as u64 == step.chunk.end - first;
            ensure!(is_whole, "the object {} is corrupt", self.restoration.history.locate(&step.chunk.name()));
            if at < last {
                take(at - start, &bytes[(at - first) as usize..(last - first) as usize])?;
                at = last;
            }
            self.held = (step.end > end).then_some((step, bytes));
        }
        self.position = end;
        Ok(())
    }
}

pub struct Segments<'a> {
    restoration: &'a Restoration,
    lineage: Vec<Timeline>,
    size: u64,
    listener: UnixListener,
    reader: Reader<'a>,
}

impl<'a> Segments<'a> {
    pub fn listen(restoration: &'a Restoration, lineage: Vec<Timeline>, size: u64) -> Result<Self> {
        files::remove(Path::new(paths::RESTORE_SOCKET))?;
        let listener = UnixListener::bind(paths::RESTORE_SOCKET)?;
        Ok(Self { restoration, lineage, size, listener, reader: Reader::new(restoration) })
    }

    /// Returns only if a segment cannot be had.
    pub async fn serve(&mut self, progress: &mut impl FnMut(String)) -> Result<std::convert::Infallible> {
        loop {
            let (mut socket, mut line) = (BufReader::new(self.listener.accept().await?.0), String::new());
            socket.read_line(&mut line).await?;
            let Some((name, destination)) = line.trim_end().split_once(' ') else { continue };
            let number = self.number_of(name);
            if let Some(number) = number {
                progress(self.restoration.replay_progress(number * self.size));
                self.write(number, &Path::new(paths::SCRATCH).join(destination)).await?;
            }
            let _ = socket.write_all(&[if number.is_some() { FOUND } else { ABSENT }]).await;
        }
    }

    fn number_of(&self, name: &str) -> Option<u64> {
        let ((_, number), plan) = (wal::parse_segment(name, self.size)?, &self.restoration.plan);
        let is_planned = (plan.copy.extent.start..plan.end).contains(&(number * self.size));
        (is_planned && wal::segment_name(&self.lineage, number, self.size)? == name).then_some(number)
    }

    async fn write(&mut self, number: u64, path: &Path) -> Result<()> {
        let (start, end) = (number * self.size, ((number + 1) * self.size).min(self.restoration.plan.end));
        let file = File::create(path)?;
        file.set_len(self.size)?;
        self.reader.read(start, end, |at, bytes| file.write_all_at(bytes, at).context("writing the WAL")).await
    }
}
