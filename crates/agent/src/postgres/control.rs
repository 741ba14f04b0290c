//! What `pg_controldata` says about a data directory.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result};
pub use holdfast_protocol::postgres::parse_lsn;
use tokio::process::Command;

use super::programs;
use crate::{files, program};

pub const RESTORE_ID_FILE: &str = "holdfast.life";

/// A hot standby replays only while each of these is at least as high as on its primary.
/// Each has its name as a setting, and in the control file.
pub const LIMITS: [(&str, &str); 5] = [
    ("max_connections", "max_connections"),
    ("max_worker_processes", "max_worker_processes"),
    ("max_wal_senders", "max_wal_senders"),
    ("max_prepared_transactions", "max_prepared_xacts"),
    ("max_locks_per_transaction", "max_locks_per_xact"),
];

pub type Limits = [u32; LIMITS.len()];

pub fn highest(one: Limits, other: Limits) -> Limits {
    std::array::from_fn(|index| one[index].max(other[index]))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control {
    /// The system identifier, mixed with the [`restore_id`] of data that was restored, which is another database.
    pub identity: u64,
    pub is_shut_down: bool,
    pub checkpoint: u64,
    pub checkpoint_timeline: u32,
    pub has_checksums: bool,
    /// The data is whole only once the WAL has been replayed this far.
    pub consistent_at: u64,
    pub segment_bytes: u64,
    pub page_bytes: u64,
    pub limits: Limits,
}

impl Control {
    pub async fn read(directory: &str) -> Result<Self> {
        Self::read_with(programs::command("pg_controldata"), directory).await
    }

    pub async fn read_with(mut program: Command, directory: &str) -> Result<Self> {
        let control = Self::parse(&program::run(program.arg(directory).env("LC_ALL", "C")).await?)?;
        Ok(Self { identity: control.identity ^ restore_id(directory)?, ..control })
    }

    pub fn parse(text: &str) -> Result<Self> {
        anyhow::ensure!(!text.contains("WARNING"), "the control file is damaged");
        let fields: BTreeMap<&str, &str> = text.lines().filter_map(|line| line.split_once(':')).collect();
        let field =
            |name: &str| Ok(fields.get(name).with_context(|| format!("pg_controldata gave no {name:?}"))?.trim());
        let number = |name: &str| -> Result<u64> { field(name).and_then(|text: &str| Ok(text.parse()?)) };
        // Offsets are divided by these, and a page is held in memory.
        let size = |name: &str, powers: RangeInclusive<u32>| {
            let size = Some(number(name)?).filter(|size| size.is_power_of_two() && powers.contains(&size.ilog2()));
            size.with_context(|| format!("the control file is damaged: no server has that {name:?}"))
        };
        let mut limits = Limits::default();
        for (limit, (_, name)) in limits.iter_mut().zip(LIMITS) {
            *limit = number(&format!("{name} setting"))?.try_into()?;
        }
        Ok(Self {
            identity: number("Database system identifier")?,
            is_shut_down: field("Database cluster state")? == "shut down",
            checkpoint: parse_lsn(field("Latest checkpoint location")?).context("unreadable LSN")?,
            has_checksums: number("Data page checksum version")? > 0,
            checkpoint_timeline: number("Latest checkpoint's TimeLineID")?.try_into()?,
            consistent_at: parse_lsn(field("Minimum recovery ending location")?).context("unreadable LSN")?,
            segment_bytes: size("Bytes per WAL segment", 20..=30)?,
            page_bytes: size("WAL block size", 10..=16)?,
            limits,
        })
    }
}

/// The random number that a restore left in the data directory, or else zero.
pub fn restore_id(directory: &str) -> Result<u64> {
    match std::fs::read_to_string(Path::new(directory).join(RESTORE_ID_FILE)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(0),
        text => text?.trim().parse().with_context(|| format!("{RESTORE_ID_FILE} is damaged")),
    }
}

pub fn set_restore_id(directory: &str, id: u64) -> Result<()> {
    let path = Path::new(directory).join(RESTORE_ID_FILE);
    if id == 0 { files::remove(&path) } else { files::store(&path, &id.to_string()) }
}

pub fn lsn_text(position: u64) -> String {
    format!("{:X}/{:X}", position >> 32, position as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_control_data_is_refused_or_has_sizes_that_a_server_can_have() {
        let limits: String = LIMITS.iter().map(|(_, name)| format!("{name} setting:   8\n")).collect();
        let sample = limits
            + "Database system identifier:   7590\nDatabase cluster state:   shut down\nLatest checkpoint's TimeLineID: 2\n\
           Minimum recovery ending location: 1/2F\nBytes per WAL segment: 16777216\nWAL block size: 8192\n\
           Latest checkpoint location: 1/28\nData page checksum version: 1\n";
        holdfast_test_support::fuzz_text(&[sample], |text| {
            let Ok(control) = Control::parse(text) else { return false };
            assert!((1024..=65536).contains(&control.page_bytes) && control.segment_bytes >= control.page_bytes);
            assert_eq!(parse_lsn(&lsn_text(control.consistent_at)), Some(control.consistent_at));
            true
        });
    }
}
