//! Writing a record without an election: the first one, a lost one, and a forced one.

use std::collections::{BTreeMap, BTreeSet};

use super::host::PeerState;
use super::timing::BASE_TIMEOUT;
use super::{Cause, Elector, Id, Intent, Moment, Record, Roster, Wait};

impl Elector {
    /// With no record anywhere, only hearing from every member shows that there is no data, or whose is furthest.
    pub(super) fn bootstrap(&mut self, intent: &Intent) -> Option<Record> {
        let Some(lost_record) = self.lost_record else { return self.wait(Wait::Lease) };
        let members = match self.poll_members((0..intent.replicas).collect(), lost_record.since) {
            _ if intent.force => self.member_states(),
            Ok(members) => members,
            Err(missing) => return self.wait(Wait::Members(missing)),
        };
        let identities: BTreeSet<u64> = members.values().filter_map(|state| state.identity).collect();
        let best = members.iter().max_by_key(|(id, state)| (state.position, std::cmp::Reverse(**id)));
        let best = best.map_or(self.id, |(id, _)| *id);
        if !intent.force {
            if identities.len() > 1 {
                return self.wait(Wait::MixedData);
            } else if members.values().any(|state| state.identity.is_some() && state.position.is_none()) {
                return self.wait(Wait::Position);
            } else if members.values().any(|state| may_lack(&members[&best], state)) {
                return self.wait(Wait::Diverged);
            } else if best != self.id {
                return self.wait(Wait::BetterCandidate(best));
            }
        }
        let identity = self.own_data()?;
        let volumes = members.iter().map(|(id, state)| (*id, state.volume)).collect();
        let roster = Roster::new(volumes, self.id, intent.acks, &intent.preferred);
        let mut first =
            Record { identity, epoch: 1, serial: 1, term: 1, primary: self.id, roster, ..Record::default() };
        first.standby = self.first_standby(intent);
        if intent.force {
            first.bypass_standbys();
        }
        Some(self.as_sole_holder(first))
    }

    /// Puts the record back into an empty Lease, once no member can know of a later one.
    pub(super) fn restore(&mut self, record: &Record) -> Option<Record> {
        match self.poll_members(record.members(), self.lost_record?.since) {
            Ok(_) => Some(record.next()),
            Err(missing) => self.wait(Wait::Members(missing)),
        }
    }

    /// Takes over without the proofs that an election needs, where the user has accepted the loss.
    pub(super) fn force(&mut self, record: &Record, intent: &Intent, unix_seconds: i64) -> Option<Record> {
        if !intent.force && !self.loss_is_accepted(record, intent) {
            return None;
        }
        if self.heard_since(Moment::ZERO).any(|(_, heard)| heard.state.claims || heard.state.hears_primary) {
            return self.wait(Wait::Primary);
        }
        let primary_is_gone = record.primary == self.id || self.heard(record.primary).is_some();
        if !primary_is_gone && record.released.is_none() && self.lost_record.is_none() {
            // A primary that this member cannot reach reads the Lease, and answers with a new epoch.
            if !record.challenged {
                return Some(Record { challenged: true, ..record.next() });
            } else if self.now < self.record_since + record.promise().max(BASE_TIMEOUT) {
                return None;
            }
        }
        let identity = self.own_data()?;
        let cause = if identity == record.identity { Cause::Forced } else { Cause::Reinitialized };
        let mut next = Record { identity, ..record.led_by(self.id, cause, unix_seconds) };
        next.upgraded.take_if(|_| identity != record.identity);
        next.roster.volumes.extend(self.member_states().iter().map(|(id, state)| (*id, state.volume)));
        next.bypass_standbys();
        Some(self.as_sole_holder(next))
    }

    fn loss_is_accepted(&self, record: &Record, intent: &Intent) -> bool {
        let everyone = record.members().into_iter().chain(0..intent.replicas).collect();
        let nothing_to_wait_for = intent.ephemeral && self.poll_members(everyone, self.refused_since).is_ok();
        let others: Vec<(Id, PeerState)> = self.member_states().into_iter().filter(|(id, _)| *id != self.id).collect();
        let mut with_data = others.iter().filter(|(_, state)| state.identity == Some(record.identity));
        match self.position().filter(|_| self.local.identity == Some(record.identity)) {
            Some(mine) => {
                let timed_out =
                    intent.force_after.is_some_and(|after| self.now.saturating_sub(self.refused_since) >= after);
                // Leave time for an ordinary election, and for the other survivors to say how far they are.
                let settled = self.now >= self.refused_since + BASE_TIMEOUT || with_data.next().is_none();
                let is_best = self.local.fit && self.further_peer(record, mine).is_none();
                is_best && settled && (timed_out || nothing_to_wait_for)
            }
            None => {
                nothing_to_wait_for && self.local.identity != Some(record.identity) && {
                    with_data.next().is_none() && others.iter().all(|(id, _)| *id > self.id)
                }
            }
        }
    }

    /// The identity of the local data, once there is some and its position is known.
    fn own_data(&mut self) -> Option<u64> {
        self.initializing = self.local.identity.is_none();
        self.local.identity.filter(|_| self.position().is_some())
    }

    /// Until standbys have caught up with this member, none of them can replace it.
    pub(super) fn as_sole_holder(&self, mut record: Record) -> Record {
        let alone = BTreeMap::from([(self.id, self.durable.volume)]);
        record.lagging = record.roster.volumes.keys().copied().filter(|id| *id != self.id).collect();
        record.former =
            Vec::from_iter((!record.lagging.is_empty()).then(|| Roster::new(alone, self.id, 0, &[].into())));
        record
    }

    /// Every member's state, or the members that have not given one. A write under way may yet make it untrue.
    fn poll_members(&self, mut wanted: BTreeSet<Id>, since: Moment) -> Result<BTreeMap<Id, PeerState>, BTreeSet<Id>> {
        let peers = self.heard_since(since).filter(|(_, heard)| !heard.state.writing);
        let answers: BTreeMap<Id, PeerState> =
            peers.map(|(id, heard)| (id, heard.state)).chain([(self.id, self.state())]).collect();
        wanted.retain(|id| !answers.contains_key(id));
        if wanted.is_empty() { Ok(answers) } else { Err(wanted) }
    }

    fn wait(&mut self, wait: Wait) -> Option<Record> {
        self.wait = Some(wait);
        None
    }
}

/// Data from before any election has no terms. There the highest timeline may be that of a standby that was promoted
/// in vain, while the primary went on writing to another. So the furthest log must be seen to contain the others.
fn may_lack(furthest: &PeerState, other: &PeerState) -> bool {
    let Some((best, theirs)) = furthest.position.zip(other.position) else { return false };
    let (fork, start) = (furthest.fork, other.fork.start);
    let is_same = (theirs.timeline, start) == (best.timeline, fork.start);
    let is_parent = (theirs.timeline, start) == (fork.parent, fork.parent_start) && theirs.offset <= fork.start;
    best.term == 0 && !is_same && !is_parent
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::election::{Fork, Position};

    fn log(term: u64, timeline: u32, start: u64, offset: u64) -> PeerState {
        let fork = Fork { start, parent: 2, parent_start: 100 };
        PeerState { position: Some(Position { term, timeline, offset }), fork, ..PeerState::default() }
    }

    #[test]
    fn without_terms_the_furthest_log_must_contain_the_others() {
        for (case, term, other, is_doubtful) in [
            ("behind on the same timeline", 0, log(0, 3, 500, 600), false),
            ("stopped before the promotion", 0, log(0, 2, 100, 500), false),
            ("no data", 0, PeerState::default(), false),
            ("wrote past the promotion", 0, log(0, 2, 100, 501), true),
            ("promoted to the same number", 0, log(0, 3, 400, 600), true),
            ("on a rival of the parent", 0, log(0, 2, 90, 200), true),
            ("an election has decided", 1, log(0, 2, 100, 501), false),
        ] {
            assert_eq!(may_lack(&log(term, 3, 500, 900), &other), is_doubtful, "{case}");
        }
    }
}
