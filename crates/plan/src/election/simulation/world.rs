//! Members, the network between them and the Lease, advanced in small steps while the guarantees are checked.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;

use super::member::{Entry, Member, Server};
use crate::election::*;
use crate::upgrade::Order;

pub const STEP: Duration = Duration::from_millis(50);
pub const MAX_MEMBERS: Id = 5;
/// The API server's place among the ends of a link.
pub const API: Id = MAX_MEMBERS;
const LEASE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    TwoPrimaries,
    LostCommit,
    /// It did not come to rest once the faults had ended.
    Restless(String),
}

pub enum Message {
    Request { asked: Moment, incarnation: u64, status: Status },
    Reply { asked: Moment, incarnation: u64, reply: Reply },
    Call { incarnation: u64, call: LeaseCall, deadline: Duration },
    Outcome { incarnation: u64, outcome: LeaseOutcome },
}

impl Message {
    fn drop_timeouts(&mut self) {
        let record = match self {
            Self::Request { status, .. } => status.record.as_mut(),
            Self::Reply { reply, .. } => {
                reply.promise = None;
                reply.status.record.as_mut()
            }
            Self::Outcome { outcome: LeaseOutcome::Found(record), .. } => record.as_deref_mut(),
            _ => None,
        };
        record.into_iter().for_each(|record| record.timeout = None);
    }
}

pub struct World {
    pub rng: Rng,
    pub time: Duration,
    pub members: Vec<Member>,
    pub intent: Intent,
    pub upgrade: Option<Order>,
    pub lease: Option<Record>,
    pub lease_calls: u64,
    /// Directed links that drop everything.
    pub cut: BTreeSet<(Id, Id)>,
    /// The longest that a message or a duty may take.
    pub slowness: Duration,
    pub disabled: Option<Safeguard>,
    /// Asynchronous commits are never ordered, so every commit counts, whether it waited or not.
    pub lossless: bool,
    /// The commits that count and that a client was told of, by their place in the log.
    pub acknowledged: BTreeMap<usize, Entry>,
    /// The user has accepted a loss, so the guarantees are off.
    pub forced: bool,
    pub in_flight: Vec<(Duration, Id, Id, Message)>,
    counter: u64,
}

impl World {
    pub fn new(seed: u64, intent: Intent, disabled: Option<Safeguard>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let members = (0..MAX_MEMBERS).map(|_| Member::blank(rng.u64(..), rng.u32(90..=110))).collect();
        Self {
            rng,
            time: Duration::ZERO,
            members,
            lossless: intent.adaptive,
            intent,
            upgrade: None,
            lease: None,
            lease_calls: 0,
            cut: BTreeSet::new(),
            slowness: Duration::ZERO,
            disabled,
            acknowledged: BTreeMap::new(),
            forced: false,
            in_flight: Vec::new(),
            counter: 0,
        }
    }

    pub fn start(&mut self, id: Id) {
        let incarnation = self.fresh();
        self.members[id as usize].start(id, self.time, incarnation, self.disabled);
    }

    pub fn primary(&self) -> Option<Id> {
        (0..MAX_MEMBERS).filter_map(|id| Some((self.members[id as usize].leads()?, id))).max().map(|(_, id)| id)
    }

    pub fn run(&mut self, duration: Duration) -> Result<(), Violation> {
        let end = self.time + duration;
        while self.time < end {
            holdfast_test_support::step();
            self.time += STEP;
            self.deliver();
            for id in 0..MAX_MEMBERS {
                self.run_agent(id);
                self.stage(id);
                self.run_watchdog(id);
                self.replicate(id);
                self.commit(id);
            }
            self.check()?;
        }
        Ok(())
    }

    pub fn fresh(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn delay(&mut self) -> Duration {
        if self.rng.u8(..4) == 0 { self.slowness.mul_f32(self.rng.f32()) } else { Duration::ZERO }
    }

    fn send(&mut self, from: Id, to: Id, mut message: Message) {
        if self.members[from as usize].has_fixed_timeout {
            message.drop_timeouts();
        }
        if !self.cut.contains(&(from, to)) {
            let due = self.time + self.delay();
            self.in_flight.push((due, from, to, message));
        }
    }

    fn deliver(&mut self) {
        for (due, from, to, message) in std::mem::take(&mut self.in_flight) {
            let paused = self.members.get(to as usize).and_then(|to| to.process.as_ref()?.pause).is_some();
            if due > self.time || paused {
                self.in_flight.push((due, from, to, message));
            } else if let Message::Call { incarnation, call, deadline } = message {
                self.call_lease(from, incarnation, call, deadline);
            } else {
                self.receive(from, to, message);
            }
        }
    }

    fn receive(&mut self, from: Id, to: Id, mut message: Message) {
        let member = &mut self.members[to as usize];
        if member.has_fixed_timeout {
            message.drop_timeouts();
        }
        let now = member.clock(self.time);
        let Some(process) = &mut member.process else { return };
        match message {
            Message::Request { asked, incarnation, status } => {
                let reply = process.elector.answer(now, &status);
                member.durable = process.elector.durable().clone();
                self.send(to, from, Message::Reply { asked, incarnation, reply });
            }
            Message::Reply { asked, incarnation, reply } if incarnation == process.incarnation => {
                process.elector.replied(now, asked, &reply);
            }
            Message::Outcome { incarnation, outcome } if incarnation == process.incarnation => {
                process.elector.lease_answered(now, outcome);
            }
            _ => {}
        }
    }

    /// A call takes effect however late it comes, but its caller stops waiting at the deadline.
    fn call_lease(&mut self, from: Id, incarnation: u64, call: LeaseCall, deadline: Duration) {
        let outcome = match call {
            LeaseCall::Swap { expected, record } if expected == self.lease.as_ref().map(Record::version) => {
                self.lease = Some(*record);
                LeaseOutcome::Swapped
            }
            _ => LeaseOutcome::Found(self.lease.clone().map(Box::new)),
        };
        let due = self.time + self.delay();
        if due < deadline && !self.cut.contains(&(API, from)) {
            self.in_flight
                .retain(|(at, _, to, it)| !(*at == deadline && *to == from && matches!(it, Message::Outcome { .. })));
            self.in_flight.push((due, API, from, Message::Outcome { incarnation, outcome }));
        }
    }

    fn run_agent(&mut self, id: Id) {
        let (fresh, delay, ready) = (self.fresh(), self.delay(), self.in_touch_with(id));
        let member = &mut self.members[id as usize];
        let now = member.clock(self.time);
        let Some(process) = member.process.as_mut().filter(|it| it.pause.is_none() && !it.thawing) else { return };
        if let Some((_, duty, rule)) = process.task.take_if(|(due, ..)| *due <= self.time) {
            member.perform(duty, rule, fresh);
        }
        let (Some(local), Some(process)) = (member.local(now), &mut member.process) else { return };
        let upgrade = process.plan_upgrade(now, self.upgrade, self.intent.replicas, &ready);
        let intent = Intent { hand_over: process.hand_over.or(upgrade), force: process.force, ..self.intent.clone() };
        let actions = process.elector.tick(now, 0, &local, &intent);
        process.stages = upgrade.is_some() && process.elector.is_upgrading();
        if member.durable != *process.elector.durable() {
            member.durable = process.elector.durable().clone();
        }
        process.deadline = process.elector.writable_until();
        process.task.get_or_insert_with(|| (self.time + delay, process.elector.duty(), process.elector.commit_rule()));
        let incarnation = process.incarnation;
        let requests: Vec<_> = actions.ask.into_iter().map(|to| (to, process.elector.status())).collect();
        for (to, status) in requests {
            self.send(id, to, Message::Request { asked: now, incarnation, status });
        }
        if let Some(call) = actions.lease {
            self.lease_calls += 1;
            let deadline = self.time + LEASE_DEADLINE;
            self.in_flight.push((deadline, API, id, Message::Outcome { incarnation, outcome: LeaseOutcome::Unknown }));
            self.send(id, API, Message::Call { incarnation, call, deadline });
        }
    }

    fn run_watchdog(&mut self, id: Id) {
        let member = &mut self.members[id as usize];
        let now = member.clock(self.time);
        let leads = member.leads().is_some();
        let Some(process) = &mut member.process else { return };
        if process.thawing {
            process.thawing = self.rng.u8(..4) != 0;
        }
        if leads && !process.thawing && process.deadline.is_none_or(|deadline| now >= deadline) {
            process.server = Server::Detached;
        }
    }

    /// A standby streams, or else gives up its data and copies the primary's.
    fn replicate(&mut self, id: Id) {
        let Some(&Server::Standby { primary, term, .. }) = self.members[id as usize].running().map(|it| &it.server)
        else {
            return;
        };
        let linked = !self.cut.contains(&(primary, id)) && !self.cut.contains(&(id, primary));
        let lags = !self.slowness.is_zero() && self.rng.u8(..8) != 0;
        let Ok([standby, source]) = self.members.get_disjoint_mut([id as usize, primary as usize]) else { return };
        let connected = linked && source.leads() == Some(term);
        let mut flush = None;
        if let (true, Some(theirs), Some(process)) = (connected, &source.data, &standby.process) {
            match &mut standby.data {
                Some(mine) if mine.is_prefix_of(theirs) => {
                    let end = if lags || process.stalled { mine.log.len() } else { theirs.log.len() };
                    mine.log.extend_from_slice(&theirs.log[mine.log.len()..end]);
                    (flush, standby.staged) = (Some(mine.log.len() as u64), None);
                }
                _ if process.pause.is_some() || self.rng.u8(..10) != 0 => {}
                Some(mine) if mine.identity != theirs.identity && !self.forced => {}
                Some(_) => standby.data = None,
                None => standby.data = Some(theirs.clone()),
            }
        }
        if let Some(Server::Standby { streaming, .. }) = standby.process.as_mut().map(|it| &mut it.server) {
            *streaming = flush.is_some();
        }
        if let Some(Server::Primary { flushed, .. }) = source.process.as_mut().map(|it| &mut it.server) {
            match flush {
                Some(offset) => flushed.insert(id, offset),
                // A link that drops everything leaves the connection open.
                None if !linked => None,
                None => flushed.remove(&id),
            };
        }
    }

    fn commit(&mut self, id: Id) {
        let fresh = self.fresh();
        let attached: BTreeSet<Id> = (0..MAX_MEMBERS)
            .filter(|other| {
                let server = self.members[*other as usize].process.as_ref().map(|it| &it.server);
                matches!(server, Some(Server::Standby { primary, .. }) if *primary == id)
            })
            .collect();
        let member = &mut self.members[id as usize];
        let (Some(_), Some(process), Some(data)) = (member.leads(), &mut member.process, &mut member.data) else {
            return;
        };
        let Server::Primary { term, rule, flushed, acknowledged } = &mut process.server else { return };
        let mut offsets: Vec<u64> = rule.standbys.iter().filter_map(|id| flushed.get(id).copied()).collect();
        offsets.sort_unstable_by(|a, b| b.cmp(a));
        let safe = match rule.acks as usize {
            0 => self.lossless.then_some(data.log.len() as u64),
            acks => offsets.get(acks - 1).copied(),
        };
        if let Some(safe) = safe {
            self.acknowledged.extend((*acknowledged..safe as usize).map(|index| (index, data.log[index])));
            *acknowledged = (*acknowledged).max(safe as usize);
        }
        flushed.retain(|id, _| attached.contains(id));
        if self.rng.u8(..3) == 0 {
            data.log.push((*term, fresh));
        }
    }

    fn check(&mut self) -> Result<(), Violation> {
        if self.forced || (!self.lossless && self.lease.as_ref().is_some_and(|record| record.roster.acks == 0)) {
            self.acknowledged.clear();
        }
        let awake = |member: &&Member| member.running().is_some_and(|process| !process.thawing);
        if self.members.iter().filter(awake).filter_map(Member::leads).count() > 1 && !self.forced {
            return Err(Violation::TwoPrimaries);
        }
        // Logs that agree on an entry agree on all before it, so the latest commit of each term stands for the others.
        let mut terms = BTreeSet::new();
        let latest: Vec<_> = self.acknowledged.iter().rev().filter(|(_, entry)| terms.insert(entry.0)).collect();
        self.acknowledged = latest.into_iter().map(|(index, entry)| (*index, *entry)).collect();
        for member in &self.members {
            let (Some(term), Some(data)) = (member.leads(), &member.data) else { continue };
            if self.acknowledged.iter().any(|(index, entry)| entry.0 <= term && data.log.get(*index) != Some(entry)) {
                return Err(Violation::LostCommit);
            }
        }
        Ok(())
    }
}
