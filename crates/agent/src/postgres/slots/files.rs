//! Copies slots as files, which a server reads only when it starts. It is the one way to a slot that starts in the past.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use postgres_protocol::escape::escape_literal;

use crate::postgres::control::{Control, lsn_text};
use crate::postgres::history::Timeline;
use crate::postgres::messages::LogicalSlot;
use crate::postgres::programs;
use crate::postgres::{paths, psql, wal};
use crate::{files, program};

const MAGIC: u32 = 0x0105_1CA1;
/// The places of `restart_lsn` and `confirmed_flush` in a slot's file, which are the same from 13 to 18.
const RESTART_AT: usize = 96;
const CONFIRMED_AT: usize = 112;
/// Without the one at its `restart_lsn`, a slot skips what commits until the transactions open at that point have ended.
const SNAPSHOTS: &str = "pg_logical/snapshots";

pub struct SlotFiles {
    states: Vec<(String, Vec<u8>)>,
    snapshots: Vec<(String, Vec<u8>)>,
    restart: u64,
    /// A standby that has replayed less must not have these slots.
    pub confirmed: u64,
}

impl SlotFiles {
    /// `primary` is a connection string.
    pub async fn fetch(primary: &str, slots: &[LogicalSlot]) -> Result<Self> {
        let names = slots.iter().map(|slot| escape_literal(&slot.name)).collect::<Vec<_>>().join(", ");
        let query = format!(
            "SELECT 'slot', name, encode(pg_read_binary_file('pg_replslot/' || name || '/state'), 'hex') \
             FROM unnest(ARRAY[{names}]) name UNION ALL \
             SELECT 'snapshot', name, encode(pg_read_binary_file('{SNAPSHOTS}/' || name, 0, 100000000, true), 'hex') \
             FROM pg_ls_dir('{SNAPSHOTS}', true, false) name WHERE name ~ '^[0-9A-F]+-[0-9A-F]+[.]snap$'"
        );
        Self::parse(&program::run(&mut psql::command(primary, &query)).await?).context("unreadable slot files")
    }

    fn parse(text: &str) -> Option<Self> {
        let mut all = Self { states: Vec::new(), snapshots: Vec::new(), restart: u64::MAX, confirmed: 0 };
        for line in text.lines() {
            let [kind, name, content] = line.split('|').collect::<Vec<_>>().try_into().ok()?;
            let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
            let name = Some(name).filter(|name| is_plain && !name.is_empty() && !name.starts_with('.'))?;
            let content = hex::decode(content).ok()?;
            if kind == "slot" {
                let position = |at: usize| Some(u64::from_ne_bytes(*content.get(at..)?.first_chunk()?));
                content.starts_with(&MAGIC.to_ne_bytes()).then_some(())?;
                all.restart = all.restart.min(position(RESTART_AT).filter(|at| *at > 0)?);
                all.confirmed = all.confirmed.max(position(CONFIRMED_AT)?);
                all.states.push((name.into(), content));
            } else if !content.is_empty() {
                all.snapshots.push((name.into(), content));
            }
        }
        Some(all).filter(|all| !all.states.is_empty())
    }

    /// A standby that is newer than a consumer's place lacks the WAL in between. This brings it to the scratch
    /// directory, where a second call goes on from the first. Returns the names of those segments.
    pub async fn download_wal(&self, primary: &str, control: Control, lineage: &[Timeline]) -> Result<Vec<String>> {
        let (size, oldest) = (control.segment_bytes, wal::oldest(Path::new(paths::WAL), &control)?);
        let names = (self.restart / size..oldest / size).map(|number| wal::segment_name(lineage, number, size));
        let names: Vec<String> = names.collect::<Option<_>>().context("the slot is older than the known timelines")?;
        let Some(first) = names.first() else { return Ok(names) };
        if !Path::new(paths::SCRATCH).exists() {
            std::fs::create_dir(paths::SCRATCH)?;
            // pg_receivewal starts with the unfinished segment that it finds.
            File::create(Path::new(paths::SCRATCH).join(format!("{first}.partial")))?;
        }
        if names.iter().any(|name| !Path::new(paths::SCRATCH).join(name).exists()) {
            let mut receive = programs::command("pg_receivewal");
            receive.args(["--directory", paths::SCRATCH, "--dbname", primary, "--no-password", "--no-loop"]);
            program::run(receive.args(["--endpos", &lsn_text(oldest)])).await?;
        }
        Ok(names)
    }

    /// The server must be stopped. A slot appears last and by a rename, so it never lacks what it needs.
    pub fn install(&self, segments: &[String]) -> Result<()> {
        // Newest first, so that the WAL has no hole whenever this ends.
        for name in segments.iter().rev() {
            files::rename(&Path::new(paths::SCRATCH).join(name), &Path::new(paths::WAL).join(name))?;
        }
        for (name, content) in &self.snapshots {
            let path = Path::new(paths::DATA).join(SNAPSHOTS).join(name);
            files::rename(&write(path.with_added_extension("tmp"), content)?, &path)?;
        }
        for (name, content) in &self.states {
            let folder = Path::new(paths::REPLICATION_SLOTS).join(name);
            // The server clears away such a folder when it starts.
            let draft = folder.with_added_extension("tmp");
            std::fs::create_dir_all(&draft)?;
            files::sync_parent(&write(draft.join("state"), content)?)?;
            files::remove(&folder)?;
            files::rename(&draft, &folder)?;
        }
        Ok(())
    }
}

fn write(path: PathBuf, content: &[u8]) -> Result<PathBuf> {
    let written = File::create(&path).and_then(|mut file| file.write_all(content).and_then(|()| file.sync_all()));
    written.with_context(|| format!("writing {}", path.display())).map(|()| path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_slot_files_are_refused_or_stay_in_their_folders() {
        let mut state = [0; 200];
        state[..4].copy_from_slice(&MAGIC.to_ne_bytes());
        state[RESTART_AT..][..8].copy_from_slice(&7u64.to_ne_bytes());
        state[CONFIRMED_AT..][..8].copy_from_slice(&9u64.to_ne_bytes());
        let sample = format!("slot|cdc|{}\nsnapshot|0-7.snap|00ff\nsnapshot|0-1.snap|\n", hex::encode(state));
        let files = SlotFiles::parse(&sample).unwrap();
        assert_eq!((files.restart, files.confirmed, files.snapshots.len()), (7, 9, 1));
        holdfast_test_support::fuzz_text(&[sample], |text| {
            let Some(files) = SlotFiles::parse(text) else { return false };
            let mut names = files.states.iter().chain(&files.snapshots);
            assert!(names.all(|(name, _)| Path::new(name).file_name().is_some_and(|last| last == name.as_str())));
            true
        });
    }
}
