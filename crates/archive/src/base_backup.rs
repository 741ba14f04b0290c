//! A base backup as a row of objects, so that neither its size nor an interruption leaves anything in memory or hidden.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use futures::{Stream, StreamExt, stream};
use tokio::task::JoinSet;

use crate::catalog::Step;
use crate::history::History;
use crate::model::{Manifest, part_name};

pub const PART_BYTES: usize = 4 << 20;
/// Each holds a part twice over, before and after compression. With the part being filled, that bounds the memory.
const IN_FLIGHT: usize = 3;

pub struct BaseBackupWriter {
    history: History,
    id: String,
    part: Vec<u8>,
    parts: u64,
    stored_bytes: u64,
    bytes: Arc<AtomicU64>,
    uploads: JoinSet<Result<u64>>,
}

impl BaseBackupWriter {
    /// `bytes` counts what has been written.
    pub fn new(history: History, id: &str, bytes: Arc<AtomicU64>) -> Self {
        Self { history, id: id.into(), part: Vec::new(), parts: 0, stored_bytes: 0, bytes, uploads: JoinSet::new() }
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        while !bytes.is_empty() {
            self.part.reserve_exact(PART_BYTES - self.part.len());
            let (fitting, rest) = bytes.split_at(bytes.len().min(PART_BYTES - self.part.len()));
            self.part.extend_from_slice(fitting);
            bytes = rest;
            if self.part.len() == PART_BYTES {
                self.upload().await?;
            }
        }
        Ok(())
    }

    /// The manifest has the id and the sizes.
    pub async fn finish(mut self) -> Result<Manifest> {
        if !self.part.is_empty() {
            self.upload().await?;
        }
        self.settle(0).await?;
        let Self { id, parts, stored_bytes, bytes, .. } = self;
        Ok(Manifest { id, parts, stored_bytes, bytes: bytes.load(Ordering::Relaxed), ..Manifest::default() })
    }

    async fn upload(&mut self) -> Result<()> {
        self.settle(IN_FLIGHT - 1).await?;
        let (history, name, part) =
            (self.history.clone(), part_name(&self.id, self.parts), std::mem::take(&mut self.part));
        self.uploads.spawn(async move { history.put(&name, part).await });
        self.parts += 1;
        Ok(())
    }

    async fn settle(&mut self, running: usize) -> Result<()> {
        while self.uploads.len() > running {
            self.stored_bytes += self.uploads.join_next().await.transpose()?.transpose()?.unwrap_or(0);
        }
        Ok(())
    }
}

/// The tar stream, in order.
pub fn read_base_backup(history: &History, copy: &Manifest) -> impl Stream<Item = Result<Vec<u8>>> + Unpin + use<> {
    let id = copy.id.clone();
    read_ahead(history, (0..copy.parts).map(move |number| part_name(&id, number)))
}

pub fn read_log(history: &History, steps: Vec<Step>) -> impl Stream<Item = Result<(Step, Vec<u8>)>> + Unpin + use<> {
    let contents = read_ahead(history, steps.clone().into_iter().map(|step| step.chunk.name()));
    stream::iter(steps).zip(contents).map(|(step, content)| Ok((step, content?)))
}

/// Tasks of their own go on while the reader is busy.
fn read_ahead<N: Iterator<Item = String>>(
    history: &History,
    names: N,
) -> impl Stream<Item = Result<Vec<u8>>> + Unpin + use<N> {
    let history = history.clone();
    let tasks = stream::iter(names).map(move |name| {
        let history = history.clone();
        tokio::spawn(async move { history.get(&name).await })
    });
    tasks.buffered(IN_FLIGHT).map(|joined| joined?)
}
