//! When a primary rehearses a major upgrade, stops for it, and gives it up.
//!
//! Nothing here guards data. The [election](crate::election) decides which version goes on.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::election::{Elector, HandOver, Id, Moment, PeerState, Record};
use crate::pooler::LONGEST_DRAIN;

/// Each attempt pauses the clients, so an upgrade that keeps failing is left to a person.
pub const MOST_ATTEMPTS: u32 = 3;
/// The schema may have changed since an older rehearsal.
const REHEARSAL_HOLDS: Duration = Duration::from_secs(300);
/// The least time after a failed rehearsal or attempt.
const RETRY: Duration = Duration::from_secs(10);
/// How long the checkpoint before the stop may take. Clients write meanwhile.
const PREPARATION: Duration = Duration::from_secs(60);
/// How long the primary tries to reach the Lease before it stops.
const TO_BEGIN: Duration = Duration::from_secs(3);
/// The upgrade itself gets this long, and a multiple of what its rehearsal took.
const TO_STAGE: Duration = Duration::from_secs(60);
const SLOWDOWN: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    pub id: u64,
    pub major: u32,
    /// Otherwise it is only rehearsed. An attempt that has stopped the primary goes on.
    pub may_begin: bool,
}

/// The last one that ended, for this order and configuration, since the server started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rehearsal {
    pub began: Moment,
    pub took: Duration,
    pub has_passed: bool,
}

pub struct View<'a> {
    pub now: Moment,
    pub order: Option<Order>,
    pub elector: &'a Elector,
    pub replicas: u32,
    pub rehearsal: Option<Rehearsal>,
    /// The members that are in touch, have the new binaries and room, and have not failed in this epoch.
    pub ready: &'a BTreeSet<Id>,
    pub is_checkpointed: bool,
    /// No pooler has a transaction left.
    pub is_drained: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// A rehearsal is wanted that begins after this.
    pub rehearse_after: Option<Moment>,
    pub checkpoint: bool,
    /// Poolers are to hold their clients back.
    pub pause: bool,
    pub hand_over: Option<HandOver>,
}

#[derive(Clone, Debug, Default)]
pub struct Upgrader {
    attempt: Option<Attempt>,
    /// When the last attempt ended.
    ended: Option<Moment>,
}

#[derive(Clone, Copy, Debug)]
struct Attempt {
    order: u64,
    epoch: u64,
    since: Moment,
    limit: Duration,
    paused: Option<Moment>,
    ordered: Option<Moment>,
}

impl Upgrader {
    pub fn is_under_way(&self) -> bool {
        self.attempt.is_some()
    }

    pub fn advance(&mut self, view: &View) -> Effects {
        let wanted = view.order.zip(view.elector.record());
        if self.attempt.take_if(|it| wanted.is_none_or(|(order, record)| !it.goes_on(order, record, view))).is_some() {
            self.ended = Some(view.now);
        }
        let Some((order, record)) = wanted else { return Effects::default() };
        if let Some(attempt) = &mut self.attempt {
            return attempt.advance(order, view);
        }
        let is_due = view.elector.status().state.serving
            && view.ready.contains(&record.primary)
            && record.attempts_at(order.id) < MOST_ATTEMPTS
            && self.ended.is_none_or(|at| view.now >= at + RETRY);
        if !is_due {
            return Effects::default();
        }
        let Some(rehearsal) = view.rehearsal else { return rehearse_after(Moment::ZERO) };
        let age = view.now.saturating_sub(rehearsal.began + rehearsal.took);
        if !rehearsal.has_passed {
            return if age >= RETRY.max(SLOWDOWN * rehearsal.took) {
                rehearse_after(rehearsal.began)
            } else {
                Effects::default()
            };
        }
        if order.may_begin && awaited(record, view).is_empty() {
            if age > REHEARSAL_HOLDS || self.ended >= Some(rehearsal.began) {
                return rehearse_after(rehearsal.began);
            }
            let (epoch, since, limit) = (record.epoch, view.now, TO_STAGE + SLOWDOWN * rehearsal.took);
            self.attempt = Some(Attempt { order: order.id, epoch, since, limit, paused: None, ordered: None });
        }
        Effects::default()
    }
}

fn rehearse_after(moment: Moment) -> Effects {
    Effects { rehearse_after: Some(moment), ..Effects::default() }
}

/// The members that keep an upgrade from beginning: every one takes part, so that none has to be copied again.
pub fn awaited(record: &Record, view: &View) -> BTreeSet<Id> {
    let states = view.elector.member_states();
    let is_current = |id: &Id| {
        let is_in_step = |it: &PeerState| it.serving || it.streaming && !it.unprepared;
        *id < view.replicas
            && view.ready.contains(id)
            && !record.lagging.contains(id)
            && states.get(id).is_some_and(|it| is_in_step(it) && record.roster.volumes.get(id) == Some(&it.volume))
    };
    record.members().into_iter().chain(0..view.replicas).filter(|id| !is_current(id)).collect()
}

impl Attempt {
    fn goes_on(&self, order: Order, record: &Record, view: &View) -> bool {
        let has_run_for = |limit| self.ordered.is_some_and(|at| view.now > at + limit);
        let is_possible = match view.elector.is_upgrading() {
            true => record.members().is_subset(view.ready) && !has_run_for(self.limit),
            false => order.may_begin && awaited(record, view).is_empty() && !has_run_for(TO_BEGIN),
        };
        is_possible && (order.id, record.epoch) == (self.order, self.epoch)
    }

    fn advance(&mut self, Order { id, major, .. }: Order, view: &View) -> Effects {
        if view.is_checkpointed || view.now > self.since + PREPARATION {
            self.paused.get_or_insert(view.now);
        }
        if self.paused.is_some_and(|at| view.is_drained || view.now > at + LONGEST_DRAIN) {
            self.ordered.get_or_insert(view.now);
        }
        let hand_over = self.ordered.map(|_| HandOver::Upgrade { id, major });
        Effects { rehearse_after: None, checkpoint: true, pause: self.paused.is_some(), hand_over }
    }
}
