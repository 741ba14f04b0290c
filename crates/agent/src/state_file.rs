//! The agent's own state on the volume.
//!
//! The file has two slots of a fixed size, written in turn, so a torn write spares the previous state and a full
//! volume cannot refuse a new one. A slot is a CRC-32C of the rest, a sequence number, a length, and JSON; the three
//! numbers are 32, 64 and 32 bits, little-endian.

use std::fs::{File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files;

const SLOT: usize = 32 * 1024;
const HEADER: usize = 16;

pub struct StateFile {
    file: File,
    sequence: u64,
}

impl StateFile {
    /// Locks the file for this process's life. `None` means that another agent is still using the volume.
    pub fn open<T: DeserializeOwned>(path: &Path) -> Result<Option<(Self, Option<T>)>> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let file = file.with_context(|| format!("opening {}: the volume must be writable", path.display()))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            // Some network file systems have no locks.
            Ok(()) | Err(TryLockError::Error(_)) => {}
        }
        let mut bytes = std::fs::read(path)?;
        if bytes.len() < 2 * SLOT {
            bytes.resize(2 * SLOT, 0);
            file.write_all_at(&bytes, 0).and_then(|()| file.sync_all()).context("making room for the agent's state")?;
            files::sync_parent(path)?;
        }
        let Some((sequence, json)) = bytes.chunks_exact(SLOT).filter_map(decode).max() else {
            return Ok(Some((Self { file, sequence: 0 }, None)));
        };
        match serde_json::from_slice(json) {
            Ok(state) => Ok(Some((Self { file, sequence }, Some(state)))),
            Err(error) => bail!("{} is of an unknown format ({error}); run a later Holdfast", path.display()),
        }
    }

    pub fn store(&mut self, state: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(state)?;
        ensure!(json.len() <= SLOT - HEADER, "the agent's state has grown past {SLOT} bytes");
        let sequence = self.sequence + 1;
        let body = [&sequence.to_le_bytes()[..], &(json.len() as u32).to_le_bytes(), &json].concat();
        let slot = [&crc32c::crc32c(&body).to_le_bytes()[..], &body].concat();
        let written = self.file.write_all_at(&slot, sequence % 2 * SLOT as u64).and_then(|()| self.file.sync_data());
        self.sequence = sequence;
        written.context("storing the agent's state on the volume")
    }
}

fn decode(slot: &[u8]) -> Option<(u64, &[u8])> {
    let (checksum, body) = slot.split_first_chunk()?;
    let (sequence, rest) = body.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let json = rest.get(..u32::from_le_bytes(*length) as usize)?;
    let is_whole = crc32c::crc32c(&body[..HEADER - 4 + json.len()]) == u32::from_le_bytes(*checksum);
    is_whole.then_some((u64::from_le_bytes(*sequence), json))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(path: &Path) -> Option<String> {
        StateFile::open(path).unwrap().unwrap().1
    }

    #[test]
    fn a_torn_write_leaves_the_previous_state() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("state");
        assert_eq!(stored(&path), None);
        let (mut file, _) = StateFile::open::<String>(&path).unwrap().unwrap();
        ["first", "second", "third"].iter().for_each(|state| file.store(state).unwrap());
        file.file.unlock().unwrap();
        assert_eq!(stored(&path).as_deref(), Some("third"));

        file.file.write_all_at(b"?", (SLOT + HEADER + 2) as u64).unwrap();
        assert_eq!(stored(&path).as_deref(), Some("second"));
    }

    #[test]
    fn a_second_agent_is_kept_off_the_volume() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("state");
        let _first = StateFile::open::<String>(&path).unwrap().unwrap();
        assert!(StateFile::open::<String>(&path).unwrap().is_none());
    }

    #[test]
    fn a_fuzzed_slot_is_refused_or_holds_what_was_stored() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("state");
        StateFile::open::<String>(&path).unwrap().unwrap().0.store(&"kept").unwrap();
        holdfast_test_support::fuzz(&[&std::fs::read(&path).unwrap()[SLOT..][..40]], |slot| {
            decode(slot).inspect(|found| assert_eq!(*found, (1, &b"\"kept\""[..]))).is_some()
        });
    }
}
