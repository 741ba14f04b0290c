//! Who leads a replicated database, decided among its members with no write to the API server at rest.
//!
//! Each member runs one [`Elector`]. Its host feeds it messages, the state of the local server and the time, and then
//! does what it says. These arguments keep it safe:
//! - **No split brain.** A primary serves for two thirds of the [timeout](Timing) after it last asked a quorum for its
//!   backing, or last wrote the Lease. A successor needs enough members to deny it that majority, each silent for the
//!   whole timeout and durably refusing its epoch, and a Lease that stood still. A primary that has stopped releases
//!   the Lease.
//! - **No lost commit.** A synchronous commit is on `acks + 1` of the roster's holders. A successor must be at least as
//!   far as so many detached holders that one of them has it.
//! - **Changes overlap.** A roster stays in the record, and binds candidates, until the next one holds every commit.
//! - **Alone on the record.** A primary that may commit without standbys first writes a roster in which it is the only
//!   holder. A successor then needs the primary's whole log.
//! - **One version.** A primary refuses its own epoch for a major upgrade. Both the upgraded data and the old can then
//!   be led only in a new epoch, and the Lease admits one of the two.

mod ack_tracker;
mod bootstrap;
mod candidate;
mod elector;
mod host;
mod leadership;
mod primary;
mod record;
#[cfg(test)]
mod simulation;
mod standby_cluster;
mod timing;
mod upgrade;

use std::time::Duration;

pub use elector::Elector;
pub use host::{
    Actions, Durable, Duty, HandOver, Intent, Leading, LeaseCall, LeaseOutcome, LocalState, PeerState, Proof, Reply,
    Settled, StandbyIntent, Status, Wait,
};
pub use record::{
    Attempts, Cause, CommitRule, Fork, Position, PrimaryChange, Record, Release, Roster, Stage, Standby, Upgraded,
    Version,
};
pub use standby_cluster::Mode;
pub use timing::Timing;

/// A member's ordinal.
pub type Id = u32;
/// A reading of the member's own monotonic clock. Readings of different members are never compared.
pub type Moment = Duration;

/// A standby within this many bytes of the primary has caught up.
pub const MAX_LAG: u64 = 16 << 20;
/// How long an answer describes a peer.
const FRESH: Duration = Duration::from_secs(2);

/// The rules that safety rests on. The simulation takes each one out, to show that it would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Safeguard {
    Fence,
    Promise,
    DenialQuorum,
    LeaseAge,
    CommitOverlap,
    VolumeIdentity,
    FormerRosters,
    AloneOnRecord,
    RuleGeneration,
    StoredPromise,
    RecordBeforeSwap,
    ElectionToGoBack,
    /// The host's.
    #[cfg(test)]
    DiscardOnStart,
}
