//! What the member and the supervisor tell each other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use holdfast_plan::election::{CommitRule, Duty, LocalState, Mode, Position, Upgraded};
use holdfast_plan::upgrade::Rehearsal;
use holdfast_protocol::Problem;
use holdfast_protocol::postgres::{SlotStatus, Survey};
use holdfast_protocol::standby::Halt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::postgres::control::Limits;
use crate::postgres::history::Timeline;
use crate::postgres::settings::overrides::Overrides;
use crate::postgres::upgrade::transfer::Catalog;
use crate::volume::Usage;

#[derive(Clone, Debug, PartialEq)]
pub struct DesiredState {
    pub duty: Duty,
    pub mode: Mode,
    /// The database is being halted.
    pub halt: bool,
    /// What commits would wait for if this member led.
    pub rule: CommitRule,
    /// The members that a primary keeps its WAL for.
    pub standbys: BTreeSet<u32>,
    /// What the members that are in touch last said.
    pub peers: BTreeMap<u32, StandbyState>,
    /// This term began with the loss of a primary.
    pub after_failover: bool,
    pub primary_state: Option<PrimaryState>,
    /// A stop is coming, which a checkpoint now makes quick.
    pub checkpoint: bool,
    /// The id of a request for a fresh copy.
    pub rebuild: Option<String>,
    pub exit: bool,
    pub upgrade: DesiredUpgrade,
    pub upgraded: Option<Upgraded>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DesiredUpgrade {
    /// A rehearsal is wanted that begins after this.
    pub rehearse_after: Option<Duration>,
    /// For the primary: stop, and stage the upgrade of this epoch.
    pub stage: Option<u64>,
    /// For a standby. It stands until the record says which version goes on.
    pub offer: Option<Offer>,
    /// The record has passed the point of no return.
    pub swap: bool,
}

/// What a primary that has stopped for an upgrade tells its standbys.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub epoch: u64,
    pub address: std::net::IpAddr,
    /// Its last.
    pub checkpoint: u64,
    pub catalog: Option<Catalog>,
}

/// Whether a member can take part in an upgrade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fitness {
    pub id: u64,
    pub obstacle: Option<String>,
    pub has_checksums: bool,
    /// The epoch of the last attempt in which its part failed, and why.
    pub failure: Option<(u64, String)>,
}

impl Fitness {
    pub fn has_failed_in(&self, epoch: u64) -> bool {
        self.failure.as_ref().is_some_and(|(failed, _)| *failed == epoch)
    }
}

/// Of a primary.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObservedUpgrade {
    pub rehearsed: Option<Rehearsed>,
    pub offer: Option<Offer>,
    /// The old server has stopped, and the archive is to get the rest of its WAL.
    pub has_final_wal: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rehearsed {
    pub rehearsal: Rehearsal,
    /// For how long writes would wait, or why it failed.
    pub verdict: Result<Duration, String>,
}

impl Default for DesiredState {
    fn default() -> Self {
        Self {
            duty: Duty::Hold { refused: 0, gracefully: false },
            mode: Mode::default(),
            halt: false,
            rule: CommitRule::default(),
            standbys: BTreeSet::new(),
            peers: BTreeMap::new(),
            after_failover: false,
            primary_state: None,
            checkpoint: false,
            rebuild: None,
            exit: false,
            upgrade: DesiredUpgrade::default(),
            upgraded: None,
        }
    }
}

impl DesiredState {
    /// Whether work that was begun for `earlier` should be dropped.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        let part = |it: &Self| (it.upgrade.stage, it.upgrade.offer.map(|offer| offer.epoch));
        self.exit
            || part(self) != part(earlier)
            || match (&earlier.duty, &self.duty) {
                // Init scripts may run for longer than every peer stays in touch, and harm nobody.
                (Duty::Initialize, Duty::Hold { .. }) => false,
                (earlier, now) => earlier != now,
            }
    }
}

/// What a serving primary tells its peers. Agents of different releases exchange it, so new fields need defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PrimaryState {
    pub term: u64,
    pub address: std::net::IpAddr,
    pub tls: bool,
    /// Its latest timelines, oldest first.
    pub lineage: Vec<Timeline>,
    /// The start and the end of the WAL that it has.
    pub oldest: u64,
    pub offset: u64,
    pub flushed: BTreeMap<u32, u64>,
    pub replaying: BTreeSet<u32>,
    pub limits: Limits,
    /// It has had a checkpoint on its timeline, without which `pg_rewind` mistakes it for its predecessor.
    pub checkpointed: bool,
    #[serde(default)]
    pub replayed: BTreeMap<u32, u64>,
    /// Its logical slots. Absent from an agent that does not tell them, as `overrides` is.
    #[serde(default)]
    pub slots: Option<Vec<LogicalSlot>>,
    /// The standby that may restart to take copies of them.
    #[serde(default)]
    pub restart_turn: Option<u32>,
    /// It is about to stop, so the copies cannot wait.
    #[serde(default)]
    pub handing_over: bool,
    #[serde(default)]
    pub overrides: Option<Overrides>,
    /// From the leader of a standby cluster: the members that may stream from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cascade: Option<BTreeSet<u32>>,
    /// After an upgrade. Its successor would have to gather them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owes_statistics: bool,
}

/// What a primary tells its standbys of a logical slot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogicalSlot {
    pub name: String,
    /// Its database's OID, which a rename leaves alone.
    pub database: u32,
    pub plugin: String,
    pub two_phase: bool,
    pub confirmed: u64,
}

/// What a standby tells the primary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StandbyState {
    /// The logical slots that it has copies of.
    pub copies: BTreeSet<String>,
    pub wants_restart: bool,
    /// Its replay is long behind.
    pub lags: bool,
    /// It will not take over, as the database is being halted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_halting: bool,
    /// In a standby cluster: the leader's last timeline. It streams only once it has compared its WAL with that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaders_timeline: Option<Timeline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Fitness>,
    /// From its state in the election.
    #[serde(skip)]
    pub streams: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObservedState {
    pub local: LocalState,
    /// The server runs in recovery, and has finished starting.
    pub is_standby: bool,
    /// When the server crashed as the primary, until it serves again or follows another.
    pub crashed_at: Option<Duration>,
    /// Of a primary.
    pub primary_state: Option<PrimaryState>,
    /// The last known end of the local WAL.
    pub position: Option<Position>,
    pub bundle: String,
    pub config: String,
    pub pending_restart: Vec<String>,
    pub activity: Option<Problem>,
    pub problem: Option<Problem>,
    pub warnings: Vec<Problem>,
    /// Of a standby: how far it has replayed, and how long the user has it hold each commit.
    pub replayed: u64,
    pub apply_delay: Duration,
    pub standby: StandbyState,
    /// A standby has had a copy of each logical slot since it started, or is no longer expected to.
    pub has_slots: bool,
    /// Of a primary.
    pub slots: Vec<SlotStatus>,
    pub usage: Usage,
    pub imported: bool,
    pub discarded_bytes: Option<u64>,
    /// The checkpoint that was requested is over, and the standbys have their copies of the logical slots.
    pub checkpointed: bool,
    /// The id of the last request that got its copy.
    pub rebuilt: Option<String>,
    /// Of the leader of a standby cluster.
    pub source: Option<SourceStatus>,
    /// Of a primary that has stopped for a halt.
    pub halt: Option<Halt>,
    pub upgrade: ObservedUpgrade,
    pub survey: Option<Survey>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceStatus {
    pub is_following: bool,
    pub problem: Option<Problem>,
    pub lag_bytes: Option<u64>,
    /// It has replayed all that the source had at this time.
    pub current_at: Option<Timestamp>,
}
