//! The work of a major upgrade. [`holdfast_plan::upgrade`] says when, and the election which version goes on.
//!
//! `pg_upgrade --link` makes a new catalog beside the old data, and links the tables' files into it. Each standby
//! takes that catalog, and links its own files in the same way. Until the swap, the old directory is whole.

pub mod carry;
mod new_cluster;
mod pg_upgrade;
pub mod rehearsal;
pub mod room;
pub mod statistics;
pub mod transfer;

use std::path::Path;

use anyhow::Result;

use super::{data, paths};
use crate::files;
pub use new_cluster::inherit_files;
pub use pg_upgrade::stop_servers;

/// The identity of upgraded data that is ready for the swap.
pub fn staged() -> Option<u64> {
    std::fs::read_to_string(paths::STAGED).ok()?.parse().ok().filter(|_| Path::new(paths::UPGRADED).exists())
}

pub fn mark_staged(identity: u64) -> Result<()> {
    rustix::fs::syncfs(std::fs::File::open(paths::UPGRADED)?)?;
    files::store(Path::new(paths::STAGED), &identity.to_string())
}

pub fn discard() -> Result<()> {
    data::abandon(paths::UPGRADE)
}

/// A crash in between leaves the staged data, so the next agent does the rest.
pub fn swap() -> Result<()> {
    data::adopt(paths::UPGRADED)
}
