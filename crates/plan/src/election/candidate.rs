//! Whether a member that has given up on the primary may take its place.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::host::PeerState;
use super::timing::{BASE_TIMEOUT, MARGIN};
use super::{Cause, Elector, Id, Intent, Moment, Position, Record, Roster, Safeguard, Wait};

/// How long a candidate waits for a peer that is as good, or that has yet to say how far it is.
const GRACE: Duration = Duration::from_millis(1500);
/// How long it waits for one that is further.
const WAIT_FOR_FURTHER: Duration = Duration::from_secs(10);

impl Elector {
    pub(super) fn campaign(&mut self, record: &Record, intent: &Intent, unix_seconds: i64) -> Option<Record> {
        let verdict = match self.lost_record {
            Some(_) => match self.restore(record) {
                Some(restored) => return Some(restored),
                None => Err(self.wait.take().unwrap_or(Wait::Lease)),
            },
            None => self.eligibility(record),
        };
        let position = match verdict {
            Ok(position) => position,
            Err(wait) => {
                self.eligible_since = None;
                self.wait = Some(wait);
                return self.force(record, intent, unix_seconds);
            }
        };
        let is_held = record.released.is_none() && self.now < self.record_since + record.lease_duration();
        if is_held && self.keeps(Safeguard::LeaseAge) {
            self.eligible_since = None;
            self.wait = Some(Wait::Primary);
            // The primary lives and renews, but cannot commit without the members that have detached.
            let stuck = record.roster.acks > 0 && self.record_since > self.refused_since;
            return (stuck && !record.challenged).then(|| Record { challenged: true, ..record.next() });
        }
        let waited = self.now.saturating_sub(*self.eligible_since.get_or_insert(self.now));
        let preferred_candidate =
            self.preferred_candidate(record, position, intent).filter(|(time, _)| waited < *time && !intent.force);
        if let Some((_, id)) = preferred_candidate {
            self.wait = Some(Wait::BetterCandidate(id));
            return None;
        }
        if !self.sees_lease() {
            self.wait = Some(Wait::Lease);
        }
        let planned = record.released.is_some_and(|release| release.planned);
        Some(record.led_by(self.id, if planned { Cause::Switchover } else { Cause::Failover }, unix_seconds))
    }

    /// The members, this one included, that will never again back or follow the record's epoch.
    fn refusers(&self, record: &Record) -> BTreeMap<Id, PeerState> {
        let since = if record.released.is_some() { self.record_since } else { Moment::ZERO };
        self.heard_since(since.max(self.now.saturating_sub(MARGIN)))
            .filter(|(_, heard)| heard.knows == Some((record.identity, record.epoch)))
            .map(|(id, heard)| (id, heard.state))
            .chain([(self.id, self.state())])
            .filter(|(_, state)| state.refused >= record.epoch)
            .collect()
    }

    fn eligibility(&self, record: &Record) -> Result<Position, Wait> {
        if self.local.identity != Some(record.identity) || !self.counts(&record.roster, self.id, self.durable.volume) {
            return Err(Wait::NoData);
        }
        let mine = self.position().ok_or(Wait::Position)?;
        let refusers = self.refusers(record);
        let listed = |roster: &Roster, wanted: &dyn Fn(&PeerState) -> bool| -> BTreeSet<Id> {
            let listed = refusers.iter().filter(|(id, state)| self.counts(roster, **id, state.volume) && wanted(state));
            listed.map(|(id, _)| *id).collect()
        };
        let others = |roster: &Roster, known: &BTreeSet<Id>| {
            roster.volumes.keys().copied().filter(|id| !known.contains(id)).collect::<BTreeSet<Id>>()
        };

        if record.released.is_none() && self.keeps(Safeguard::DenialQuorum) {
            for roster in record.rosters() {
                let deniers = listed(roster, &|_| true);
                if deniers.len() < roster.denial_quorum() {
                    return Err(Wait::Votes(others(roster, &deniers)));
                }
            }
        }

        let no_further =
            |state: &PeerState| state.identity == Some(record.identity) && state.position.is_some_and(|at| at <= mine);
        let holds_primarys_log = record.released.is_some_and(|release| release.position <= mine)
            || listed(&record.roster, &no_further).contains(&record.primary);
        if !holds_primarys_log && self.keeps(Safeguard::CommitOverlap) {
            for roster in record.rosters() {
                let covered = listed(roster, &no_further);
                let enough = match roster.acks as usize {
                    0 if record.released.is_some_and(|release| release.planned) => false,
                    0 => covered.intersection(&roster.holders).any(|id| !record.lagging.contains(id)),
                    acks => covered.intersection(&roster.holders).count() + acks >= roster.holders.len(),
                };
                if !enough {
                    return Err(match self.further_peer(record, mine) {
                        Some(id) => Wait::BetterCandidate(id),
                        None => Wait::Commits(others(roster, &covered)),
                    });
                }
            }
        }
        if self.local.fit { Ok(mine) } else { Err(Wait::Unfit) }
    }

    pub(super) fn further_peer(&self, record: &Record, mine: Position) -> Option<Id> {
        self.refusers(record)
            .into_iter()
            .filter(|(_, state)| state.fit && state.identity == Some(record.identity) && state.position > Some(mine))
            .max_by_key(|(_, state)| state.position)
            .map(|(id, _)| id)
    }

    /// The longest that another member deserves to go first, and which one. Safety does not depend on it.
    fn preferred_candidate(&self, record: &Record, mine: Position, intent: &Intent) -> Option<(Duration, Id)> {
        let successor = record.released.and_then(|release| release.successor).filter(|id| *id != self.id);
        let has_all = record.released.is_some_and(|release| release.position <= mine);
        let rank = |id: Id, state: &PeerState| {
            let chosen = record.released.is_some_and(|release| release.successor == Some(id));
            (chosen, !state.unprepared, id != record.primary, id < intent.replicas, Reverse(id))
        };
        let peers = self.heard_since(Moment::ZERO).filter(|(_, heard)| heard.state.identity == Some(record.identity));
        let claims = peers.filter_map(|(id, heard)| {
            let position = heard.state.position.filter(|_| heard.state.refused >= record.epoch);
            let time = match position {
                _ if id == record.primary && !heard.state.fit => None,
                None => (!has_all).then_some(GRACE),
                Some(theirs) if theirs > mine => Some(WAIT_FOR_FURTHER),
                Some(theirs) => {
                    let ranks_higher = rank(id, &heard.state) > rank(self.id, &self.state());
                    (theirs == mine && heard.state.fit && ranks_higher).then_some(GRACE)
                }
            };
            Some((time?, id))
        });
        let chosen = if record.primary == self.id {
            // A primary that yielded takes over again only if no standby does. One that merely left has nobody to wait for.
            let yielded = record.released.is_none_or(|release| !release.planned);
            successor.or(record.members().into_iter().find(|id| yielded && *id != self.id)).map(|id| (BASE_TIMEOUT, id))
        } else {
            successor.map(|id| (GRACE, id))
        };
        claims.chain(chosen).max()
    }
}
