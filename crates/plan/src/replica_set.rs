//! The configuration of a MongoDB replica set. The servers hold the election, and these rules say who takes part.

mod converge;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use converge::{Next, next};

pub const MAX_VOTERS: usize = 7;
const MAX_MEMBERS: usize = 50;
const MAX_ID: u32 = 255;

/// One entry of a configuration. Entries are told apart by host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemberConfig {
    pub id: u32,
    pub host: String,
    pub arbiter: bool,
    pub votes: bool,
    pub priority: f64,
    pub tags: BTreeMap<String, String>,
    pub horizons: BTreeMap<String, String>,
    /// A recovery went on without it, and it has not caught up since.
    pub bypassed: bool,
}

impl MemberConfig {
    pub fn is_electable(&self) -> bool {
        self.votes && !self.arbiter && self.priority > 0.0
    }

    /// Without what a server would refuse.
    fn normalized(mut self) -> Self {
        if self.arbiter {
            self.votes = true;
            self.tags.clear();
        }
        if !self.is_electable() {
            self.priority = 0.0;
        }
        self
    }
}

/// A member that the operator knows, with the seat that it should have. The seat's `id` is the member's number.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub seat: MemberConfig,
    pub wanted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Down,
    /// It answers, but it is copying or behind.
    Joining,
    /// The primary, an arbiter, or a secondary that has caught up.
    Healthy,
}

/// The set as one member sees it.
#[derive(Clone, Debug)]
pub struct Set {
    /// That member's host.
    pub me: String,
    pub seats: Vec<MemberConfig>,
    pub listed: Vec<Listed>,
    /// By host. One that is missing is down.
    pub health: BTreeMap<String, Health>,
}

impl Set {
    fn health(&self, seat: &MemberConfig) -> Health {
        self.health.get(&seat.host).copied().unwrap_or(Health::Down)
    }

    fn is_healthy(&self, seat: &MemberConfig) -> bool {
        self.health(seat) == Health::Healthy
    }

    /// What the seat should become. A member cannot turn into an arbiter or back, so it has to leave first.
    fn goal(&self, seat: &MemberConfig) -> Option<MemberConfig> {
        wanted(&self.listed).find(|goal| goal.host == seat.host && goal.arbiter == seat.arbiter)
    }

    /// The healthy members that could take over from the primary and stay, the highest priority first.
    pub fn successors(&self) -> Vec<MemberConfig> {
        let able = self.seats.iter().filter(|seat| seat.host != self.me && seat.votes && self.is_healthy(seat));
        let mut goals: Vec<MemberConfig> =
            able.filter_map(|seat| self.goal(seat)).filter(MemberConfig::is_electable).collect();
        goals.sort_by(|a, b| b.priority.total_cmp(&a.priority));
        goals
    }

    /// A configuration in which only this successor can follow the primary.
    pub fn favouring(&self, successor: &MemberConfig) -> Vec<MemberConfig> {
        let mut seats = self.seats.clone();
        for seat in seats.iter_mut().filter(|seat| seat.host != self.me) {
            seat.priority = if seat.host == successor.host { successor.priority } else { 0.0 };
        }
        seats
    }

    /// How many voters answer, and how many there are.
    pub fn answering_voters(&self) -> (usize, usize) {
        (voters(&self.seats).filter(|seat| self.health(seat) != Health::Down).count(), voters(&self.seats).count())
    }

    /// A majority answers, and one of them may stand. During a switchover, only two members may.
    pub fn can_elect(&self) -> bool {
        let (answering, voters) = self.answering_voters();
        answering * 2 > voters && self.seats.iter().any(|seat| seat.is_electable() && self.health(seat) != Health::Down)
    }

    /// The configuration to force after the loss of a majority. The lost keep a seat, so that they learn of it when
    /// they return. An arbiter cannot sit without a vote, and has no data to account for.
    pub fn recovery(&self, survivors: &BTreeSet<&str>) -> Vec<MemberConfig> {
        let survives = |seat: &MemberConfig| seat.host == self.me || survivors.contains(seat.host.as_str());
        let mut seats: Vec<MemberConfig> =
            self.seats.iter().filter(|seat| survives(seat) || !seat.arbiter).cloned().collect();
        for seat in &mut seats {
            if !survives(seat) {
                (seat.votes, seat.priority, seat.bypassed) = (false, 0.0, true);
            }
        }
        // Any survivor may hold the latest writes, and a voter refuses a candidate that is behind it.
        let mut room = MAX_VOTERS.saturating_sub(voters(&seats).count());
        for seat in seats.iter_mut().filter(|seat| survives(seat) && !seat.arbiter) {
            if !seat.votes && room > 0 {
                (seat.votes, seat.bypassed, room) = (true, false, room - 1);
            }
            if seat.votes && seat.priority == 0.0 {
                seat.priority = 1.0;
            }
        }
        seats
    }
}

/// The one member that may start the set unasked.
pub fn bootstrap_member(listed: &[Listed]) -> Option<String> {
    wanted(listed).find(MemberConfig::is_electable).map(|seat| seat.host)
}

/// The first configuration. It names every wanted member, as a server refuses it if any of them has one already.
pub fn initial_members(listed: &[Listed]) -> Vec<MemberConfig> {
    let mut seats: Vec<MemberConfig> = wanted(listed).collect();
    let mut taken = seats.iter().map(|seat| seat.id).collect();
    for seat in seats.iter_mut().filter(|seat| seat.id > MAX_ID) {
        seat.id = claim_id(seat.id, &mut taken);
    }
    seats
}

fn wanted(listed: &[Listed]) -> impl Iterator<Item = MemberConfig> {
    listed.iter().filter(|member| member.wanted).map(|member| member.seat.clone().normalized())
}

fn voters(seats: &[MemberConfig]) -> impl Iterator<Item = &MemberConfig> {
    seats.iter().filter(|seat| seat.votes)
}

fn claim_id(number: u32, taken: &mut BTreeSet<u32>) -> u32 {
    let id = [number].into_iter().chain(0..=MAX_ID).find(|id| *id <= MAX_ID && !taken.contains(id)).unwrap_or(number);
    taken.insert(id);
    id
}
