//! Where a pooler sends its clients, and when a primary may stop without their noticing.
//!
//! Each pooler polls every member. Nothing here guards data: a deposed primary fences itself whatever a pooler believes.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::election::{Id, Moment};

/// A member holds a poll for this long at most.
pub const POLL: Duration = Duration::from_millis(400);
/// A pooler or a member that has said nothing for this long is out of touch.
pub const SILENCE: Duration = Duration::from_millis(1200);
/// How long a primary waits for the poolers' transactions to end.
pub const LONGEST_DRAIN: Duration = Duration::from_secs(3);
/// A pooler that has found no primary for this long lets its clients try the last one.
pub const LONGEST_HOLD: Duration = Duration::from_secs(60);

/// What a member last told a pooler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heard {
    pub at: Moment,
    pub term: u64,
    pub serves: bool,
    pub pause: Option<u64>,
    /// It has just heard from the primary.
    pub vouches: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    To(Id),
    /// Clients wait. With an id, the primary is waiting for their transactions to end.
    Hold(Option<u64>),
    /// To wherever they went last, as nothing better is known.
    Unchanged,
}

#[derive(Debug, Default)]
pub struct Router {
    primary: Option<Id>,
    holding_since: Option<Moment>,
}

impl Router {
    pub fn route(&mut self, now: Moment, members: &BTreeMap<Id, Heard>) -> Route {
        let in_touch = || members.iter().filter(|(_, heard)| now < heard.at + SILENCE);
        let term = in_touch().map(|(_, heard)| heard.term).max();
        let serving = in_touch().find(|(_, heard)| heard.serves && Some(heard.term) == term);
        if let Some((id, heard)) = serving {
            self.primary = Some(*id);
            if heard.pause.is_none() {
                self.holding_since = None;
                return Route::To(*id);
            }
        } else if in_touch().any(|(_, heard)| heard.pause.is_some() && Some(heard.term) == term) {
            // A primary that has stopped for an upgrade ends the pause itself, however long that takes.
            self.holding_since = Some(now);
        } else if self.holding_since.is_none() {
            // Only the way to the agent may be broken, so silence alone holds nobody up.
            let last = self.primary.and_then(|id| members.get(&id));
            let is_denied = last.is_some_and(|last| now < last.at + SILENCE || term > Some(last.term));
            if !is_denied && (term.is_none() || in_touch().any(|(_, heard)| heard.vouches)) {
                return Route::Unchanged;
            }
        }
        match now < *self.holding_since.get_or_insert(now) + LONGEST_HOLD {
            true => Route::Hold(serving.and_then(|(_, heard)| heard.pause)),
            false => Route::Unchanged,
        }
    }
}

/// The poolers that a member knows of.
#[derive(Debug, Default)]
pub struct Attendance {
    /// When each last polled, and the pause for which it has drained.
    poolers: BTreeMap<String, (Moment, Option<u64>)>,
}

impl Attendance {
    pub fn polled(&mut self, now: Moment, pooler: String, drained: Option<u64>) {
        self.poolers.retain(|_, (at, _)| now < *at + SILENCE);
        // An earlier poll may arrive after the one that says that it has drained.
        let known = self.poolers.get(&pooler).and_then(|(_, drained)| *drained);
        self.poolers.insert(pooler, (now, drained.or(known)));
    }

    /// Whether no pooler that is in touch can have a transaction, given the pause that has been asked for.
    pub fn is_drained(&self, now: Moment, pause: Option<u64>) -> bool {
        self.poolers.values().all(|(at, drained)| now >= *at + SILENCE || (pause.is_some() && *drained == pause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Moment {
        Duration::from_millis(millis)
    }

    /// A router that has sent clients to member 0 of term 1, and last heard from it at zero.
    fn routed() -> (Router, BTreeMap<Id, Heard>) {
        let members = BTreeMap::from([(0, Heard { term: 1, serves: true, ..Heard::default() })]);
        let mut router = Router::default();
        assert_eq!(router.route(at(0), &members), Route::To(0));
        (router, members)
    }

    #[test]
    fn clients_wait_only_on_a_members_word() {
        let standby = Heard { at: at(5000), term: 1, ..Heard::default() };
        let primary = Heard { serves: true, ..standby };
        for (case, heard, want) in [
            ("nobody answers", vec![], Route::Unchanged),
            ("a standby still hears the primary", vec![(1, Heard { vouches: true, ..standby })], Route::Unchanged),
            ("no standby hears it", vec![(1, standby)], Route::Hold(None)),
            ("its server has crashed", vec![(0, standby), (1, Heard { vouches: true, ..standby })], Route::Hold(None)),
            ("it is about to stop", vec![(0, Heard { pause: Some(7), ..primary })], Route::Hold(Some(7))),
            ("it is deposed", vec![(0, primary), (1, Heard { term: 2, vouches: true, ..standby })], Route::Hold(None)),
            ("a successor serves", vec![(0, primary), (1, Heard { term: 2, ..primary })], Route::To(1)),
        ] {
            let (mut router, mut members) = routed();
            members.extend(heard);
            assert_eq!(router.route(at(5000), &members), want, "{case}");
        }
    }

    #[test]
    fn a_hold_lasts_through_silence_but_not_for_ever() {
        let (mut router, mut members) = routed();
        members.get_mut(&0).unwrap().pause = Some(7);
        assert_eq!(router.route(at(1), &members), Route::Hold(Some(7)));
        assert_eq!(router.route(LONGEST_HOLD, &members), Route::Hold(None));
        assert_eq!(router.route(LONGEST_HOLD + at(1), &members), Route::Unchanged);
        members.insert(1, Heard { at: 2 * LONGEST_HOLD, term: 2, serves: true, ..Heard::default() });
        assert_eq!(router.route(2 * LONGEST_HOLD, &members), Route::To(1));
    }

    #[test]
    fn a_primary_waits_for_each_pooler_that_is_in_touch() {
        let mut attendance = Attendance::default();
        assert!(attendance.is_drained(at(0), None));
        attendance.polled(at(0), "dead".into(), None);
        attendance.polled(at(1000), "alive".into(), Some(6));
        assert!(!attendance.is_drained(SILENCE, Some(7)) && !attendance.is_drained(SILENCE, None));
        attendance.polled(at(1001), "alive".into(), Some(7));
        attendance.polled(at(1002), "alive".into(), None);
        assert!(!attendance.is_drained(at(1002), Some(7)));
        assert!(attendance.is_drained(SILENCE, Some(7)));
    }
}
