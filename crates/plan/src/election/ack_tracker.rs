//! Which standbys acknowledge the primary's commits, and when it should stop waiting for those that do not.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Id, Leading, Moment, PeerState, Roster};

/// A standby that answers pings, but has flushed nothing more for this long, acknowledges nothing.
const STALLED: Duration = Duration::from_secs(5);
/// One that is silent on an open connection may be cut off. After its promise it gets this long to challenge the
/// primary and replace it.
const TO_CHALLENGE: Duration = Duration::from_secs(4);
/// After an election, a standby that is up gets this long to connect.
const CONNECTING: Duration = Duration::from_secs(3);
/// A standby reconnects within this time after a reload.
const RECONNECTING: Duration = Duration::from_millis(200);
/// An older observation says that the server hangs, and nothing about its standbys.
const OBSERVATION_LAPSES: Duration = Duration::from_secs(3);

/// What the primary has seen of its standbys during one term.
#[derive(Clone, Debug, Default)]
pub(super) struct AckTracker {
    /// How far each connected standby has flushed, and when it last advanced or had everything.
    progress: BTreeMap<Id, (u64, Moment)>,
    has_had_standby: bool,
    /// Since when no holder has acknowledged.
    unacknowledged_since: Option<Moment>,
}

impl AckTracker {
    /// The server is down. Once it is back, its standbys need as long to connect as after an election.
    pub(super) fn expect_standbys(&mut self) {
        (self.has_had_standby, self.unacknowledged_since) = (false, None);
    }

    /// The standbys that a commit may hope to hear from. `heard` are the peers that have answered lately.
    pub(super) fn acknowledging(
        &mut self,
        leading: &Leading,
        heard: &BTreeMap<Id, PeerState>,
        promise: Duration,
    ) -> BTreeSet<Id> {
        self.progress.retain(|id, _| leading.flushed.contains_key(id));
        self.has_had_standby |= !leading.flushed.is_empty();
        for (&id, &flushed) in &leading.flushed {
            let known = self.progress.entry(id).or_insert((flushed, leading.at));
            if flushed != known.0 || flushed >= leading.offset {
                *known = (flushed, leading.at);
            }
        }
        let is_awaited =
            |id, since| leading.at < since + if heard.contains_key(&id) { STALLED } else { promise + TO_CHALLENGE };
        let progress = self.progress.iter();
        progress.filter(|(id, (_, since))| is_awaited(**id, *since)).map(|(id, _)| *id).collect()
    }

    /// Whether commits under this roster have waited long enough for nobody.
    pub(super) fn lacks_acks(
        &mut self,
        now: Moment,
        roster: &Roster,
        leading: &Leading,
        acknowledging: &BTreeSet<Id>,
        heard: &BTreeMap<Id, PeerState>,
    ) -> bool {
        if !acknowledging.is_disjoint(&roster.holders) || now > leading.at + OBSERVATION_LAPSES {
            self.unacknowledged_since = None;
            return false;
        }
        let may_connect = |id: &Id| heard.get(id).is_some_and(|it| it.fit && it.identity.is_some());
        let is_expected = !self.has_had_standby && roster.holders.iter().any(may_connect);
        let since = *self.unacknowledged_since.get_or_insert(now);
        now >= since + if is_expected { CONNECTING } else { RECONNECTING }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restarted_server_waits_for_its_standbys_as_a_new_primary_does() {
        let roster = Roster { holders: [0, 1].into(), acks: 1, ..Roster::default() };
        let heard = [(1, PeerState { fit: true, identity: Some(7), ..PeerState::default() })].into();
        for has_restarted in [false, true] {
            let mut tracker = AckTracker { has_had_standby: true, ..AckTracker::default() };
            if has_restarted {
                tracker.expect_standbys();
            }
            let lacks = [0, 1, 3].map(Duration::from_secs).map(|at| {
                tracker.lacks_acks(at, &roster, &Leading { at, ..Leading::default() }, &BTreeSet::new(), &heard)
            });
            assert_eq!(lacks, [false, !has_restarted, true]);
        }
    }
}
