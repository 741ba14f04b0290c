//! The records that a node holds for one namespace.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::conf::Section;
use crate::disk::Disk;

/// When it was written, how many bins it has, and those bins as the client sent them, in hex. One with no bins is
/// an order to delete.
pub type Record = (u64, u16, String);
/// By digest, in hex.
pub type Records = BTreeMap<String, Record>;

#[derive(Default)]
pub struct Namespace {
    pub records: Records,
    pub reads: u64,
    pub writes: u64,
    pub deletes: u64,
    /// Gone from the index, and still on the disk.
    pub deleted: Records,
    disk: Option<Disk>,
}

impl Namespace {
    pub fn open(conf: &Section) -> Result<Self> {
        let (disk, content) = Disk::open(conf.at(&["storage-engine"]))?.unzip();
        let records = content.filter(|json| !json.is_empty()).map(|json| serde_json::from_slice(&json)).transpose()?;
        Ok(Self { records: records.unwrap_or_default(), disk, ..Self::default() })
    }

    pub fn save(&self) -> Result<()> {
        let all: BTreeMap<_, _> = self.deleted.iter().chain(&self.records).collect();
        self.disk.as_ref().map_or(Ok(()), |disk| disk.save(&serde_json::to_vec(&all)?))
    }

    pub fn used_bytes(&self) -> u64 {
        self.records.values().map(|(.., bins)| bins.len() as u64 / 2).sum()
    }
}
