//! Logical replication slots follow the primary. Each standby keeps a copy of each one, and advances it as far as the
//! consumer has confirmed, so that after any change of primary the consumer finds its slot at or before its place.
//!
//! The server's own slot synchronization is not used: it exists from 17 only, and only for slots that ask for it.

mod files;
mod health;
mod known;
mod list;
mod physical;
mod plan;
mod primary;
mod recent_warnings;
mod standby;

pub use known::KnownSlots;
pub use list::{Slot, list};
pub use physical::ensure_physical;
pub use primary::{Primary, PrimarySlots, logical_senders, note_orphans, suspect_consumers};
pub use recent_warnings::RecentWarnings;
pub use standby::StandbySlots;

/// As many as fit into a message between agents, with room to spare.
const MOST_SLOTS: usize = 100;
/// From this version a standby can make a logical slot while it runs.
const CREATES_ON_STANDBY: u32 = 16;
