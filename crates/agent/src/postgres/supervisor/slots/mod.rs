//! Logical replication slots follow the primary. Each standby keeps a copy of each one, and advances it as far as the
//! consumer has confirmed, so that after any change of primary the consumer finds its slot at or before its place.
//!
//! The server's own slot synchronization is not used: it exists from 17 only, and only for slots that ask for it.

mod files;
mod health;
mod ledger;
mod list;
mod plan;
mod primary;
mod standby;

use serde::{Deserialize, Serialize};

pub use ledger::Ledger;
pub use primary::PrimarySlots;
pub use standby::Copies;

/// As many as fit into a message between agents, with room to spare.
const MOST_SLOTS: usize = 100;
/// From this version a standby can make a logical slot while it runs.
const CREATES_ON_STANDBY: u32 = 16;
/// From this version a primary can hold consumers behind its standbys.
pub const HOLDS_BACK: u32 = 17;

/// What a primary tells its standbys of a logical slot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Original {
    pub name: String,
    /// Its database's OID, which a rename leaves alone.
    pub database: u32,
    pub plugin: String,
    pub two_phase: bool,
    pub confirmed: u64,
}
