//! What the Lease holds. Members of different releases share it, so every new field needs a default.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Id;
use super::timing::{BASE_TIMEOUT, timeout_from};

const HISTORY_LENGTH: usize = 5;

/// The end of a member's log. A greater position holds every acknowledged commit that a lesser one does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// The term in which the last entry was written. Zero for data from before the first election.
    pub term: u64,
    /// The engine's own count of promotions, which orders such data.
    pub timeline: u32,
    pub offset: u64,
}

/// How the timeline at the end of a member's log began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fork {
    pub start: u64,
    pub parent: u32,
    pub parent_start: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Tells this database's data from any other's.
    pub identity: u64,
    /// Rises with each election, and when the primary wins back members that refused it.
    pub epoch: u64,
    /// Rises with each write.
    pub serial: u64,
    /// The epoch in which the primary was elected.
    pub term: u64,
    pub primary: Id,
    pub roster: Roster,
    /// Rosters under which commits were made that `roster` may not hold yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<Roster>,
    /// Members too far behind to vouch for an asynchronous database.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub lagging: BTreeSet<Id>,
    /// Members that have not caught up since a forced promotion, and so may hold commits that no other member has.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub bypassed: BTreeSet<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released: Option<Release>,
    /// A standby that cannot reach the primary asks it to yield, or to show that it is alive.
    pub challenged: bool,
    pub history: Vec<PrimaryChange>,
    /// Present once the database has been a standby cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standby: Option<Standby>,
    /// The promise that the primary asks for, in milliseconds. An agent whose timeout is fixed drops it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<Attempts>,
    /// The latest major upgrade. Writing it is the point of no return.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgraded: Option<Upgraded>,
}

/// How often a primary has stopped for a major upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempts {
    pub upgrade: u64,
    pub count: u32,
    /// Of the last one.
    pub epoch: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upgraded {
    /// The identity that the data had before.
    pub from: u64,
    pub major: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standby {
    /// Of the latest intent that was acted on.
    pub serial: u64,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It accepts no writes, and may hold commits that its source lacks.
    Demoted,
    Promoted,
    /// Its data is a copy of the source's, or has been given up for one.
    #[serde(other)]
    Following,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    identity: u64,
    epoch: u64,
    serial: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roster {
    /// Each member's volume. A member on another volume has forgotten its commits and its promises, so it does not
    /// count.
    pub volumes: BTreeMap<Id, u64>,
    /// The primary, and the members that may acknowledge its commits.
    pub holders: BTreeSet<Id>,
    /// How many of them, besides the primary, have each commit. Zero is asynchronous, unless the primary is the only
    /// holder: then it commits alone, and nobody else can vouch for its commits.
    pub acks: u32,
}

/// What a commit waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommitRule {
    pub standbys: BTreeSet<Id>,
    pub acks: u32,
    /// Rises with each roster, so that a rule which has come back is not taken for one that never went.
    pub generation: u64,
}

/// The primary has stopped for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub position: Position,
    pub successor: Option<Id>,
    /// Nothing was wrong, so even an asynchronous database must lose nothing.
    pub planned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrimaryChange {
    pub unix_seconds: i64,
    pub epoch: u64,
    pub from: Id,
    pub to: Id,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Switchover,
    Forced,
    Reinitialized,
    #[serde(other)]
    Failover,
}

impl Record {
    pub fn version(&self) -> Version {
        Version { identity: self.identity, epoch: self.epoch, serial: self.serial }
    }

    /// Every member that an election may need.
    pub fn members(&self) -> BTreeSet<Id> {
        self.rosters().flat_map(|roster| roster.volumes.keys().copied()).collect()
    }

    /// There are standbys, but some commits may be on one member only, so no standby can replace a lost primary.
    pub fn is_alone(&self) -> bool {
        self.rosters().any(Roster::is_alone) && self.members().len() > 1
    }

    pub fn attempts_at(&self, upgrade: u64) -> u32 {
        self.attempts.filter(|attempts| attempts.upgrade == upgrade).map_or(0, |attempts| attempts.count)
    }

    pub(super) fn promise(&self) -> Duration {
        timeout_from(self.timeout)
    }

    /// For how long the Lease must stand still before an election. No agent waits for more than the base timeout.
    pub(super) fn lease_duration(&self) -> Duration {
        self.promise().min(BASE_TIMEOUT)
    }

    pub(super) fn rosters(&self) -> impl Iterator<Item = &Roster> {
        std::iter::once(&self.roster).chain(&self.former)
    }

    pub(super) fn supersedes(&self, other: &Self) -> bool {
        let is_same = self.identity == other.identity || self.upgraded.is_some_and(|it| it.from == other.identity);
        is_same && (self.epoch, self.serial) > (other.epoch, other.serial)
    }

    pub(super) fn next(&self) -> Self {
        Self { serial: self.serial + 1, ..self.clone() }
    }

    pub(super) fn next_epoch(&self) -> Self {
        Self { epoch: self.epoch + 1, challenged: false, ..self.next() }
    }

    pub(super) fn bypass_standbys(&mut self) {
        self.bypassed.extend(self.members());
        self.bypassed.remove(&self.primary);
    }

    pub(super) fn led_by(&self, id: Id, cause: Cause, unix_seconds: i64) -> Self {
        let mut next = Self { primary: id, released: None, ..self.next_epoch() };
        next.term = next.epoch;
        if next.roster.is_alone() {
            next.roster.holders.clear();
        }
        next.roster.holders.insert(id);
        next.lagging.remove(&id);
        next.bypassed.remove(&id);
        if id != self.primary || matches!(cause, Cause::Forced | Cause::Reinitialized) {
            next.history.push(PrimaryChange { unix_seconds, epoch: next.epoch, from: self.primary, to: id, cause });
            next.history.drain(..next.history.len().saturating_sub(HISTORY_LENGTH));
        }
        next
    }
}

impl Roster {
    /// `preferred` limits who may acknowledge, unless that would leave too few to commit at all.
    pub(super) fn new(volumes: BTreeMap<Id, u64>, primary: Id, acks: u32, preferred: &BTreeSet<Id>) -> Self {
        let acks = acks.min(volumes.len().saturating_sub(1) as u32);
        let mut holders: BTreeSet<Id> =
            volumes.keys().copied().filter(|id| *id == primary || preferred.contains(id)).collect();
        if acks == 0 || holders.len() <= acks as usize {
            holders = volumes.keys().copied().collect();
        }
        Self { volumes, holders, acks }
    }

    pub(super) fn alone(volumes: BTreeMap<Id, u64>, primary: Id) -> Self {
        Self { volumes, holders: [primary].into(), acks: 0 }
    }

    pub fn is_alone(&self) -> bool {
        self.acks == 0 && self.holders.len() == 1
    }

    pub(super) fn majority(&self) -> usize {
        self.volumes.len() / 2 + 1
    }

    /// How many members must refuse a primary to deny it a quorum.
    pub(super) fn denial_quorum(&self) -> usize {
        self.volumes.len() + 1 - self.majority()
    }
}
