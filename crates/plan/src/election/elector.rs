//! One member's memory of the election, and how messages change it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::host::{PeerReply, PeerState};
use super::leadership::{Backing, Leadership};
use super::timing::{BASE_TIMEOUT, MARGIN, fence, millis, timeout_from};
use super::{
    Actions, Durable, Duty, FRESH, Id, Intent, LeaseCall, LeaseOutcome, LocalState, Moment, Position, Record, Reply,
    Roster, Safeguard, Status, Version, Wait,
};

/// Peers are asked this often for a while after each change, so that an election takes round trips and not seconds.
const HURRIED_PING: Duration = Duration::from_millis(100);
const HURRY: Duration = Duration::from_secs(2);
const LEASE_POLL: Duration = Duration::from_secs(1);
const LEASE_RETRY: Duration = Duration::from_millis(250);
/// A member gives up on a primary only if it has seen the Lease this recently: without it, none could replace it.
const LEASE_FRESH: Duration = Duration::from_millis(2500);

#[derive(Clone, Debug)]
pub struct Elector {
    pub(super) id: Id,
    pub(super) durable: Durable,
    pub(super) now: Moment,
    pub(super) local: LocalState,
    pub(super) record_since: Moment,
    /// It refuses no epoch before this, as it has backed a primary, heard of a new epoch, or started and so forgot both.
    promised_until: Moment,
    /// When it last did one of those.
    quiet_since: Moment,
    pub(super) refused_since: Moment,
    pub(super) eligible_since: Option<Moment>,
    pub(super) leadership: Leadership,
    /// How many rosters it has seen.
    pub(super) generation: u64,
    pub(super) lost_record: Option<LostRecord>,
    pub(super) initializing: bool,
    pub(super) wait: Option<Wait>,
    peers: BTreeMap<Id, PeerReply>,
    backed_at: Option<Moment>,
    /// The term whose primary it has seen serving.
    following: Option<u64>,
    call: Option<(Moment, LeaseCall)>,
    call_after: Moment,
    lease_seen: Option<Moment>,
    lease_in_doubt: bool,
    asked: Option<(Moment, Status)>,
    changed_at: Moment,
    pub(super) disabled: Option<Safeguard>,
}

/// The Lease holds less than this member knows: it was deleted, or restored from a backup.
#[derive(Clone, Copy, Debug)]
pub(super) struct LostRecord {
    pub since: Moment,
    pub stored: Option<Version>,
}

impl Elector {
    pub fn new(id: Id, durable: Durable, now: Moment) -> Self {
        Self {
            id,
            promised_until: now + timeout_from(durable.promise),
            durable,
            now,
            local: LocalState::default(),
            record_since: now,
            quiet_since: now,
            refused_since: now,
            eligible_since: None,
            leadership: Leadership::default(),
            generation: 0,
            lost_record: None,
            initializing: false,
            wait: None,
            peers: BTreeMap::new(),
            backed_at: None,
            following: None,
            call: None,
            call_after: now,
            lease_seen: None,
            lease_in_doubt: true,
            asked: None,
            changed_at: now,
            disabled: None,
        }
    }

    /// Call it after every event, and often in between.
    pub fn tick(&mut self, now: Moment, unix_seconds: i64, local: &LocalState, intent: &Intent) -> Actions {
        self.now = now;
        self.local.clone_from(local);
        self.initializing = false;
        self.wait = None;
        let (wanted, intent) = (intent, &self.intent_in_force(intent));
        let write = match self.durable.record.clone() {
            None => self.bootstrap(intent),
            Some(record) if self.is_primary(&record) && local.identity == Some(record.identity) => {
                let write = self.decide_as_primary(&record, intent);
                self.change_stage(&record, wanted, unix_seconds).or(write)
            }
            Some(record) => self.decide_as_standby(&record, intent, unix_seconds),
        };
        let lease = self.call_lease(write, intent);
        Actions { ask: self.peers_to_ask(intent), lease }
    }

    /// A request may have been delayed for any time, so only its record and its claim are taken from it.
    pub fn answer(&mut self, now: Moment, request: &Status) -> Reply {
        self.now = now;
        self.hear_of(request.record.as_ref());
        let claimed = request.record.as_ref().filter(|_| request.state.claims).map(|it| (it.identity, it.epoch));
        let backs = self
            .record()
            .filter(|record| claimed == Some((record.identity, record.epoch)) && !self.has_refused(record))
            .map(|record| record.epoch);
        let promise = backs.and(request.record.as_ref()).map(Record::promise);
        if let Some(promise) = promise {
            // After a restart it must keep the longest promise that may still run.
            if now + promise >= self.promised_until && self.keeps(Safeguard::StoredPromise) {
                self.durable.promise = (promise > BASE_TIMEOUT).then(|| millis(promise));
            }
            self.stay_quiet(promise);
            self.backed_at = Some(now);
        }
        Reply { status: self.status(), backs, promise: promise.map(millis) }
    }

    pub fn replied(&mut self, now: Moment, asked: Moment, reply: &Reply) {
        self.now = now;
        let Status { id, state, record } = &reply.status;
        self.hear_of(record.as_ref());
        if *id == self.id || self.peers.get(id).is_some_and(|heard| heard.asked > asked) {
            return;
        }
        let knows = record.as_ref().map(|record| (record.identity, record.epoch));
        self.peers.insert(*id, PeerReply { asked, state: *state, knows });
        if self.record().is_some_and(|record| reply.backs.is_some_and(|epoch| epoch >= record.term)) {
            let until = asked + fence(timeout_from(reply.promise));
            let backing = Backing { until, volume: state.volume, is_adjustable: reply.promise.is_some() };
            self.leadership.backers.insert(*id, backing);
        }
    }

    pub fn lease_answered(&mut self, now: Moment, outcome: LeaseOutcome) {
        self.now = now;
        let Some((sent, call)) = self.call.take() else { return };
        match (outcome, call) {
            (LeaseOutcome::Swapped, LeaseCall::Swap { record, .. }) => {
                let (version, duration) = (record.version(), record.lease_duration());
                self.see_stored(sent, Some(*record));
                if self.record().is_some_and(|record| record.version() == version && self.is_primary(record)) {
                    self.leadership.renewed_until = Some(sent + fence(duration));
                }
            }
            (LeaseOutcome::Found(stored), _) => self.see_stored(sent, stored.map(|record| *record)),
            _ => self.call_after = now + LEASE_RETRY,
        }
    }

    /// The Lease may have been replaced.
    pub fn doubt_lease(&mut self) {
        self.lease_in_doubt = true;
    }

    pub fn durable(&self) -> &Durable {
        &self.durable
    }

    pub fn record(&self) -> Option<&Record> {
        self.durable.record.as_ref()
    }

    pub fn waits_for(&self) -> Option<&Wait> {
        self.wait.as_ref()
    }

    pub fn duty(&self) -> Duty {
        let hold = |gracefully| Duty::Hold { refused: self.durable.refused, gracefully };
        let may_write = self.writable_until().is_some_and(|until| self.now < until);
        match self.record() {
            _ if self.initializing => Duty::Initialize,
            Some(record) if self.has_refused(record) => hold(may_write),
            Some(record) if may_write => Duty::Lead { term: record.term },
            Some(record) if self.following == Some(record.term) => {
                Duty::Follow { term: record.term, primary: record.primary, identity: record.identity }
            }
            _ => hold(false),
        }
    }

    pub fn status(&self) -> Status {
        let state = self.state();
        Status { id: self.id, state, record: self.durable.record.clone() }
    }

    /// This member and the peers that have answered lately. With the record, it is what each decision rests on.
    pub fn member_states(&self) -> BTreeMap<Id, PeerState> {
        let peers = self.heard_since(Moment::ZERO).map(|(id, heard)| (id, heard.state));
        peers.chain([(self.id, self.state())]).collect()
    }

    pub(super) fn state(&self) -> PeerState {
        let term = self.record().map(|record| record.term);
        let leads = self.local.leading.as_ref().is_some_and(|leading| Some(leading.term) == term);
        PeerState {
            volume: self.durable.volume,
            fork: self.local.fork,
            refused: self.durable.refused,
            identity: self.local.identity,
            position: self.position(),
            fit: self.local.fit,
            claims: self.claims(),
            serving: leads && matches!(self.duty(), Duty::Lead { .. }),
            streaming: self.local.streaming.is_some() && self.local.streaming == term,
            unprepared: self.local.unprepared,
            hears_primary: self.backed_at.is_some_and(|at| self.now < at + FRESH),
            staged: self.local.staged,
            writing: matches!(self.call, Some((_, LeaseCall::Swap { .. }))),
        }
    }

    pub(super) fn position(&self) -> Option<Position> {
        let is_final = self.record().is_none_or(|record| self.durable.refused >= record.epoch);
        let settled = self.local.settled.filter(|settled| is_final && settled.refused == self.durable.refused);
        settled.map(|settled| settled.position)
    }

    pub(super) fn keeps(&self, safeguard: Safeguard) -> bool {
        self.disabled != Some(safeguard)
    }

    pub(super) fn counts(&self, roster: &Roster, id: Id, volume: u64) -> bool {
        roster.volumes.get(&id).is_some_and(|listed| *listed == volume || !self.keeps(Safeguard::VolumeIdentity))
    }

    pub(super) fn is_primary(&self, record: &Record) -> bool {
        record.primary == self.id
            && record.released.is_none()
            && self.counts(&record.roster, self.id, self.durable.volume)
    }

    pub(super) fn has_refused(&self, record: &Record) -> bool {
        self.durable.refused >= record.epoch || record.released.is_some()
    }

    pub(super) fn refuse(&mut self, record: &Record) {
        if self.durable.refused < record.epoch {
            self.durable.refused = record.epoch;
            self.refused_since = self.now;
            self.following = None;
        }
    }

    pub(super) fn sees_lease(&self) -> bool {
        self.lease_seen.is_some_and(|at| self.now < at + LEASE_FRESH)
    }

    /// The peers that answered a question asked no earlier than `since`, and recently.
    pub(super) fn heard_since(&self, since: Moment) -> impl Iterator<Item = (Id, &PeerReply)> {
        let fresh = move |heard: &PeerReply| heard.asked >= since && self.now < heard.asked + FRESH;
        self.peers.iter().filter(move |(_, heard)| fresh(heard)).map(|(id, heard)| (*id, heard))
    }

    pub(super) fn heard(&self, id: Id) -> Option<&PeerReply> {
        self.peers.get(&id).filter(|heard| self.now < heard.asked + FRESH)
    }

    fn promised_until(&self) -> Moment {
        if self.keeps(Safeguard::Promise) { self.promised_until } else { self.quiet_since + MARGIN }
    }

    fn stay_quiet(&mut self, duration: Duration) {
        self.quiet_since = self.now;
        self.promised_until = self.promised_until.max(self.now + duration);
    }

    fn decide_as_standby(&mut self, record: &Record, intent: &Intent, unix_seconds: i64) -> Option<Record> {
        if record.released.is_some() || (self.now >= self.promised_until() && self.sees_lease()) {
            self.refuse(record);
        }
        if self.has_refused(record) {
            return self.campaign(record, intent, unix_seconds);
        }
        self.eligible_since = None;
        // A member on a new volume must not acknowledge commits for a primary that its old volume helped to depose.
        let serving = |heard: &PeerReply| heard.state.serving && heard.knows == Some((record.identity, record.epoch));
        if self.heard(record.primary).is_some_and(serving) {
            self.following = Some(record.term);
        }
        if self.now >= self.promised_until() {
            self.wait = Some(Wait::Lease);
        } else if self.following != Some(record.term) {
            self.wait = Some(Wait::Primary);
        }
        None
    }

    fn hear_of(&mut self, record: Option<&Record>) {
        if let Some(record) = record.filter(|record| self.record().is_none_or(|known| record.supersedes(known))) {
            self.adopt(record.clone());
        }
    }

    fn see_stored(&mut self, sent: Moment, stored: Option<Record>) {
        self.lease_seen = Some(sent);
        self.lease_in_doubt = false;
        let version = stored.as_ref().map(Record::version);
        match (stored, self.record()) {
            (Some(stored), Some(known)) if stored == *known => self.lost_record = None,
            (Some(stored), known) if known.is_none_or(|known| !known.supersedes(&stored)) => self.adopt(stored),
            // A peer's later record overtook the answer.
            _ if self.record().is_some() && self.record_since >= sent => self.lease_in_doubt = true,
            _ => {
                let since =
                    self.lost_record.filter(|known| known.stored == version).map_or(self.now, |known| known.since);
                self.lost_record = Some(LostRecord { since, stored: version });
                self.call_after = self.now + LEASE_RETRY;
            }
        }
    }

    fn adopt(&mut self, record: Record) {
        let known = self.durable.record.take().unwrap_or_default();
        if known.identity != record.identity {
            self.durable.refused = 0;
        }
        if (known.identity, known.term) != (record.identity, record.term) {
            self.leadership = Leadership::default();
            self.following = None;
        }
        if (known.identity, known.epoch) != (record.identity, record.epoch) {
            self.stay_quiet(record.lease_duration());
            self.eligible_since = None;
        }
        if known.roster != record.roster && self.keeps(Safeguard::RuleGeneration) {
            self.generation += 1;
        }
        self.record_since = self.now;
        self.lost_record = None;
        self.durable.record = Some(record);
    }

    fn call_lease(&mut self, write: Option<Record>, intent: &Intent) -> Option<LeaseCall> {
        if self.call.is_some() || self.now < self.call_after {
            return None;
        }
        let call = match write {
            Some(record) => {
                let expected =
                    self.lost_record.map_or(self.record().map(Record::version), |lost_record| lost_record.stored);
                // The write may land without an answer, and candidates then go by its duration.
                let longest = self.now + fence(record.lease_duration());
                self.leadership.renewed_until = self.leadership.renewed_until.map(|until| until.min(longest));
                LeaseCall::Swap { expected, record: Box::new(record) }
            }
            None if self.should_read(intent) => LeaseCall::Read,
            None => return None,
        };
        self.call = Some((self.now, call.clone()));
        Some(call)
    }

    fn should_read(&self, intent: &Intent) -> bool {
        let every = match self.record() {
            _ if self.lease_in_doubt => return true,
            Some(record) if self.claims() => {
                if self.should_step_down(record, intent) {
                    LEASE_POLL
                } else if record.roster.volumes.keys().any(|id| *id != self.id && self.heard(*id).is_none()) {
                    // A member out of reach may have challenged it, or been promoted by force.
                    fence(record.lease_duration()) / 2
                } else {
                    return false;
                }
            }
            Some(record) if !self.has_refused(record) && self.now + LEASE_POLL < self.promised_until() => return false,
            _ => LEASE_POLL,
        };
        self.lease_seen.is_none_or(|at| self.now >= at + every)
    }

    fn peers_to_ask(&mut self, intent: &Intent) -> BTreeSet<Id> {
        let mut status = self.status();
        status.state.writing = false;
        let changed = self.asked.as_ref().is_none_or(|(_, told)| *told != status);
        if changed {
            self.changed_at = self.now;
        }
        let duty = self.duty();
        let at_ease = matches!(duty, Duty::Follow { .. }) && status.state.hears_primary;
        let hurried = !matches!(duty, Duty::Lead { .. }) && self.now < self.changed_at + HURRY;
        let every = match duty {
            _ if hurried => HURRIED_PING,
            Duty::Lead { .. } => intent.timing.heartbeat(),
            _ => intent.timing.heartbeat().min(MARGIN / 2),
        };
        if !changed && (at_ease || self.asked.as_ref().is_some_and(|(at, _)| self.now < *at + every)) {
            return BTreeSet::new();
        }
        self.asked = Some((self.now, status));
        let members = self.record().map(Record::members).unwrap_or_default();
        (0..intent.replicas).chain(members).filter(|id| *id != self.id).collect()
    }
}
