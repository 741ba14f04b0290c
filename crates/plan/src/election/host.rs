//! What an elector and its host tell each other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CommitRule, Fork, Id, Moment, Position, Record, Stage, Timing, Version};

/// Lives on the member's volume. The host stores it before it sends a message, calls the Lease or takes up a duty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Durable {
    /// Drawn at random when the volume is first used.
    pub volume: u64,
    /// The member neither backs, follows nor leads this epoch or an earlier one.
    pub refused: u64,
    pub record: Option<Record>,
    /// The milliseconds that it may have promised a primary, if that is more than a member assumes when it starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promise: Option<u32>,
}

/// What a member tells its peers, both when it asks and when it answers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub id: Id,
    #[serde(flatten)]
    pub state: PeerState,
    pub record: Option<Record>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PeerState {
    pub volume: u64,
    pub refused: u64,
    pub fork: Fork,
    pub identity: Option<u64>,
    /// Final for the refused epoch.
    pub position: Option<Position>,
    pub fit: bool,
    /// It is the primary of its record, and asks for backing.
    pub claims: bool,
    /// It accepts writes, and is allowed to.
    pub serving: bool,
    pub streaming: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unprepared: bool,
    pub hears_primary: bool,
    /// It awaits the outcome of a write to the Lease.
    pub writing: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staged: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    pub status: Status,
    /// The member backs the asker in this epoch.
    pub backs: Option<u64>,
    /// For how many milliseconds it will then refuse no epoch. Absent from an agent whose timeout is fixed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promise: Option<u32>,
}

/// The local server and its data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LocalState {
    /// Of the settled position.
    pub fork: Fork,
    /// Absent while the volume holds no whole database.
    pub identity: Option<u64>,
    /// The member could serve as the primary.
    pub fit: bool,
    /// It could, but a member that is as far should go first.
    pub unprepared: bool,
    pub settled: Option<Settled>,
    /// The term of the primary whose log it is receiving.
    pub streaming: Option<u64>,
    pub leading: Option<Leading>,
    /// The data was last a standby's.
    pub is_copy: bool,
    /// The identity of an upgraded copy of the data that is whole on the volume. Starting a server discards it.
    pub staged: Option<u64>,
}

/// The answer to a [`Duty::Hold`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settled {
    /// Echoes the duty, so that a position from before the member last followed is never taken for final.
    pub refused: u64,
    pub position: Position,
}

/// A server that accepts writes, or that leads a standby cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Leading {
    pub term: u64,
    /// When the server said all this.
    pub at: Moment,
    /// The rule that every commit from now on obeys. Absent while it changes.
    pub rule: Option<CommitRule>,
    /// How far it has flushed itself.
    pub offset: u64,
    /// How far each streaming standby has flushed.
    pub flushed: BTreeMap<Id, u64>,
    /// The standbys that should not take over yet, as when they have much of that left to replay.
    pub unprepared: BTreeSet<Id>,
    /// In a standby cluster: the source has every commit that is here, or the user has given up the rest.
    pub may_join: bool,
    pub proof: Option<Proof>,
}

/// The leader of a standby cluster may be promoted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proof {
    /// The intent and the stage that it was judged under.
    pub serial: u64,
    pub stage: Stage,
    /// In its log, which the source's elections have marked.
    pub highest_term: u64,
}

/// What the user wants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Intent {
    pub replicas: u32,
    pub acks: u32,
    /// With no standby to acknowledge them, commits go on once the record says that the primary is alone.
    pub adaptive: bool,
    /// The members that should acknowledge commits. Empty means all.
    pub preferred: BTreeSet<Id>,
    /// Data that no member has is gone for good, so there is nothing to wait for.
    pub ephemeral: bool,
    pub timing: Timing,
    pub force_after: Option<Duration>,
    /// Take over even if acknowledged commits may be lost.
    pub force: bool,
    pub hand_over: Option<HandOver>,
    pub standby: Option<StandbyIntent>,
}

/// The database is to follow a source, or to stop doing so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StandbyIntent {
    /// Rises with each new wish to follow. Members learn of them at different times.
    pub serial: u64,
    pub promote: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandOver {
    /// To this standby, or to the furthest, and only if it can serve at once.
    To(Option<Id>),
    /// The primary stops in any case, and says where, so that no standby that is behind takes its place.
    Leaving,
    /// To its own data under a later major version. The host settles no position while it stages that.
    Upgrade { id: u64, major: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Accept writes, marked with this term, until [`Elector::writable_until`](super::Elector::authority) ends. Each
    /// commit waits as [`Elector::commit_rule`](super::Elector::commit_rule) says. It accepts none unless its
    /// [`Mode`](super::Mode) is that of a primary.
    Lead { term: u64 },
    /// Replicate from the primary, giving up whatever it does not have.
    Follow { term: u64, primary: Id, identity: u64 },
    /// Neither write nor receive, then report the position. A primary stops at once, unless it may do so `gracefully`.
    Hold { refused: u64, gracefully: bool },
    /// Make a new, empty database.
    Initialize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Actions {
    /// Send these peers the member's status, and hand their replies back.
    pub ask: BTreeSet<Id>,
    /// The host must report an outcome for each call.
    pub lease: Option<LeaseCall>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LeaseCall {
    Read,
    /// Store `record` only if the Lease still holds `expected`.
    Swap {
        expected: Option<Version>,
        record: Box<Record>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LeaseOutcome {
    Swapped,
    /// What a read saw, or what stood in the way of a swap.
    Found(Option<Box<Record>>),
    /// A swap may still have happened.
    Unknown,
}

/// Why a member without a primary does not become one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The primary may still be serving.
    Primary,
    /// The Lease cannot be reached.
    Lease,
    /// The Lease holds no record, so only these members can say what came before.
    Members(BTreeSet<Id>),
    /// These members might be backing the primary.
    Votes(BTreeSet<Id>),
    /// These members might hold commits that this one lacks.
    Commits(BTreeSet<Id>),
    BetterCandidate(Id),
    /// The member's position is not known yet.
    Position,
    /// The member has no data that counts.
    NoData,
    Unfit,
    /// The members' volumes hold different databases.
    MixedData,
    /// No election has ordered the members' logs, and the furthest may lack a part of another.
    Diverged,
}

/// A reply, and when it was asked for.
#[derive(Clone, Copy, Debug)]
pub(super) struct PeerReply {
    pub asked: Moment,
    pub state: PeerState,
    /// The identity and epoch of the peer's record.
    pub knows: Option<(u64, u64)>,
}
