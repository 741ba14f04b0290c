//! What the primary decides: how long it may serve, who counts, and when to go.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::host::PeerState;
use super::leadership::Leaving;
use super::timing::{fence, millis};
use super::{
    CommitRule, Elector, HandOver, Id, Intent, Leading, MAX_LAG, Moment, Record, Release, Roster, Safeguard, Wait,
};

const LAGGING_AFTER: Duration = Duration::from_secs(10);

impl Elector {
    /// Until when the local server may accept writes. A lone member may for ever.
    pub fn writable_until(&self) -> Option<Moment> {
        let record = self.record().filter(|_| self.claims())?;
        let until = self.backed_until(record).max(self.leadership.renewed_until)?;
        Some(if self.keeps(Safeguard::Fence) { until } else { Moment::MAX })
    }

    /// What commits wait for while this member leads. A standby is ready to wait, whatever its primary does.
    pub fn commit_rule(&self) -> CommitRule {
        let Some(Record { roster, primary, .. }) = self.record() else { return CommitRule::default() };
        let (holders, acks) = match roster.is_alone() && *primary != self.id {
            true => (roster.volumes.keys().copied().collect(), 1),
            false => (roster.holders.clone(), roster.acks),
        };
        let standbys = holders.into_iter().filter(|id| *id != self.id && acks > 0).collect();
        CommitRule { standbys, acks, generation: self.generation }
    }

    /// The standby that a primary would hand over to, on this order or because it has failed.
    pub fn successor(&self, order: Option<HandOver>, replicas: u32) -> Option<Id> {
        let record = self.record().filter(|record| self.is_primary(record))?;
        let flushed = |id| self.leading(record).and_then(|leading| leading.flushed.get(&id).copied());
        let is_prompt = |id| self.leading(record).is_none_or(|leading| !leading.unprepared.contains(&id));
        self.heard_since(Moment::ZERO)
            .filter(|(id, heard)| heard.state.fit && self.counts(&record.roster, *id, heard.state.volume))
            .filter(|(id, heard)| heard.state.identity == Some(record.identity) && !record.lagging.contains(id))
            .map(|(id, _)| id)
            // Nobody streams from a server that has failed.
            .filter(|id| self.leading(record).is_none() || flushed(*id).is_some())
            .filter(|id| match order {
                Some(HandOver::To(to)) => to.is_none_or(|to| to == *id) && is_prompt(*id),
                _ => true,
            })
            .max_by_key(|id| (*id < replicas, is_prompt(*id), flushed(*id), Reverse(*id)))
    }

    pub(super) fn claims(&self) -> bool {
        self.record().is_some_and(|record| {
            let stopping = self.leadership.leaving.is_some() && self.position().is_none();
            let has_data = self.local.identity == Some(record.identity);
            self.is_primary(record) && has_data && (!self.has_refused(record) || stopping)
        })
    }

    pub(super) fn should_step_down(&self, record: &Record, intent: &Intent) -> bool {
        let has_reason = intent.hand_over.is_some() || !self.local.fit;
        (has_reason && self.successor(intent.hand_over, intent.replicas).is_some())
            || matches!(intent.hand_over, Some(HandOver::Leaving | HandOver::Upgrade { .. }))
            || self.is_outvoted(record)
    }

    pub(super) fn decide_as_primary(&mut self, record: &Record, intent: &Intent) -> Option<Record> {
        let may_write = self.writable_until().is_some_and(|until| self.now < until);
        if !may_write {
            self.wait = Some(Wait::Lease);
        }
        if self.lost_record.is_some() {
            // While it may write nobody else can have been elected, so its record is the last one.
            return if may_write && !self.has_refused(record) {
                Some(record.next_epoch())
            } else {
                self.restore(record)
            };
        }
        if !self.has_refused(record) && self.should_step_down(record, intent) && self.sees_lease() {
            let is_upgrade = matches!(intent.hand_over, Some(HandOver::Upgrade { .. }));
            let successor = self.successor(intent.hand_over, intent.replicas).filter(|_| !is_upgrade);
            self.leadership.leaving = Some(Leaving { successor, planned: intent.hand_over.is_some(), is_upgrade });
            self.refuse(record);
        }
        if let Some(next) = self.advance_upgrade(record, intent) {
            return Some(next);
        }
        let renew_with = fence(record.lease_duration()) / 2;
        let expiring = self.writable_until().is_none_or(|until| until <= self.now + renew_with);
        if self.has_refused(record) {
            let Some(position) = self.position() else { return (may_write && expiring).then(|| record.next()) };
            let Leaving { successor, planned, .. } = self.leadership.leaving.unwrap_or_default();
            return Some(Record { released: Some(Release { position, successor, planned }), ..record.next() });
        }
        let mut next =
            if record.challenged || self.hears_refusal(record) { record.next_epoch() } else { record.next() };
        if let Some(leading) = self.leading(record).cloned() {
            self.review_members(&mut next, &leading, intent);
            next.timeout = self.timeout_for(&next, intent);
        } else {
            self.leadership.ack_tracker.expect_standbys();
        }
        (expiring || next != record.next()).then_some(next)
    }

    pub(super) fn leading(&self, record: &Record) -> Option<&Leading> {
        self.local.leading.as_ref().filter(|leading| leading.term == record.term)
    }

    fn backed_until(&self, record: &Record) -> Option<Moment> {
        let Some(others) = record.roster.majority().checked_sub(2) else { return Some(Moment::MAX) };
        let counted = self.leadership.backers.iter().filter(|(id, it)| self.counts(&record.roster, **id, it.volume));
        let mut ends: Vec<Moment> = counted.map(|(_, backing)| backing.until).collect();
        ends.sort_unstable_by_key(|end| Reverse(*end));
        ends.get(others).copied()
    }

    /// The base timeout stays for as long as a member may know no other.
    fn timeout_for(&self, record: &Record, intent: &Intent) -> Option<u32> {
        let is_adjustable =
            |id| self.leadership.backers.get(&id).map_or(record.timeout.is_some(), |it| it.is_adjustable);
        let mut standbys = record.members().into_iter().filter(|id| *id != self.id).peekable();
        (standbys.peek().is_some() && standbys.all(is_adjustable)).then(|| millis(intent.timing.timeout()))
    }

    fn hears_refusal(&self, record: &Record) -> bool {
        let this_epoch = Some((record.identity, record.epoch));
        self.heard_since(Moment::ZERO)
            .any(|(_, heard)| heard.knows == this_epoch && heard.state.refused >= record.epoch)
    }

    /// Its commits wait for standbys that have turned away, and that it cannot reach to win back.
    fn is_outvoted(&self, record: &Record) -> bool {
        let backed = self.backed_until(record).is_some_and(|until| self.now < until);
        record.challenged && record.roster.acks > 0 && !backed && !self.hears_refusal(record)
    }

    fn review_members(&mut self, next: &mut Record, leading: &Leading, intent: &Intent) {
        let streaming = |id: &Id| self.heard(*id).filter(|heard| heard.state.streaming).map(|heard| heard.state.volume);
        let caught_up: BTreeMap<Id, u64> = (leading.flushed.iter())
            .filter(|(_, flushed)| leading.offset.saturating_sub(**flushed) <= MAX_LAG)
            .filter_map(|(id, _)| Some((*id, streaming(id)?)))
            .collect();

        if let Some(wanted) = self.next_roster(next, leading, &caught_up, intent).filter(|it| *it != next.roster) {
            let former = std::mem::replace(&mut next.roster, wanted);
            if !next.former.contains(&former) && self.keeps(Safeguard::FormerRosters) {
                next.former.push(former);
            }
            self.leadership.rule_start = None;
        } else if !next.former.is_empty() && self.roster_holds_every_commit(&next.roster, leading, &caught_up) {
            next.former.clear();
        }

        let behind: BTreeSet<Id> = next.members().into_iter().filter(|id| !caught_up.contains_key(id)).collect();
        self.leadership.behind_since.retain(|id, _| behind.contains(id));
        next.lagging.retain(|id| behind.contains(id));
        next.bypassed.retain(|id| !caught_up.contains_key(id));
        for id in behind.into_iter().filter(|id| *id != self.id) {
            if self.now >= *self.leadership.behind_since.entry(id).or_insert(self.now) + LAGGING_AFTER {
                next.lagging.insert(id);
            }
        }
    }

    /// The roster to have, if the record may change to it now.
    fn next_roster(
        &mut self,
        record: &Record,
        leading: &Leading,
        caught_up: &BTreeMap<Id, u64>,
        intent: &Intent,
    ) -> Option<Roster> {
        let current = &record.roster;
        let mut volumes = current.volumes.clone();
        volumes.extend(caught_up);
        volumes.retain(|id, _| *id < intent.replicas || *id == self.id);
        let wanted = Roster::new(volumes, self.id, intent.acks, &intent.preferred);
        let heard: BTreeMap<Id, PeerState> =
            self.heard_since(Moment::ZERO).map(|(id, heard)| (id, heard.state)).collect();
        let acknowledging = self.leadership.ack_tracker.acknowledging(leading, &heard, record.promise());
        let lacks_acks = self.leadership.ack_tracker.lacks_acks(self.now, current, leading, &acknowledging, &heard);
        let helps = |id: &&Id| caught_up.contains_key(id) && (!intent.adaptive || acknowledging.contains(id));
        let can_commit = wanted.holders.iter().filter(helps).count() >= wanted.acks as usize;
        // Members that are on their way out stay until those that replace them can keep the promised durability.
        let durable_enough = wanted.acks >= current.acks.min(intent.acks).min(intent.replicas.saturating_sub(1));
        if can_commit && durable_enough {
            return Some(wanted);
        }
        // Standbys that have challenged it can commit with redundancy, so yielding to them comes first.
        let goes_alone = current.acks == 0 || (lacks_acks && self.record().is_some_and(|it| !it.challenged));
        (intent.adaptive && goes_alone).then(|| match self.keeps(Safeguard::AloneOnRecord) {
            true => Roster::alone(wanted.volumes, self.id),
            false => Roster::new(wanted.volumes, self.id, 0, &intent.preferred),
        })
    }

    fn roster_holds_every_commit(&mut self, roster: &Roster, leading: &Leading, volumes: &BTreeMap<Id, u64>) -> bool {
        let rule = self.commit_rule();
        if leading.rule.as_ref() != Some(&rule) {
            self.leadership.rule_start = None;
            return false;
        }
        self.leadership.rule_start.take_if(|(known, _)| *known != rule);
        let start = self.leadership.rule_start.get_or_insert_with(|| (rule.clone(), leading.offset)).1;
        let holds = |id: &&Id| {
            volumes.get(id).is_some_and(|volume| self.counts(roster, **id, *volume)) && leading.flushed[id] >= start
        };
        rule.standbys.iter().filter(holds).count() >= rule.acks as usize
    }
}
