//! Tracks over time which members have caught up, and for how long there has been no primary.

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_plan::replica_set::{Health, Set};
use holdfast_protocol::mongodb::Bundle;

use super::configuration;
use super::view::{Peer, State, View};

/// A secondary has caught up once it is this many seconds behind, and stays so until it is far behind.
const NEAR: u64 = 4;
const FAR: u64 = 60;
/// An election takes less.
const MAJORITY_LOST_AFTER: Duration = Duration::from_secs(15);
/// The server has already waited for its election timeout. This much more lets a live primary say first whom it has lost.
const LOST_AFTER: Duration = Duration::from_secs(1);

/// Starts afresh with each server.
#[derive(Default)]
pub struct HealthTracker {
    /// By host, with the primary and the arbiters.
    healthy: BTreeSet<String>,
    has_caught_up: bool,
    pub primary_seen: Option<Duration>,
    pub primary_position: Option<u64>,
    outnumbered_since: Option<Duration>,
    /// Since when it has reached no primary, after it had reached one.
    leaderless_since: Option<Duration>,
}

impl HealthTracker {
    pub fn observe(&mut self, view: &View, now: Duration) {
        let primary = view.primary();
        let is_healthy = |peer: &&Peer| match peer.state {
            State::Primary | State::Arbiter => true,
            State::Secondary if self.healthy.contains(&peer.host) => view.lag(peer).is_none_or(|lag| lag <= FAR),
            // One whose last operation is of an earlier term may have to roll back yet.
            State::Secondary => {
                primary.is_some_and(|primary| primary.position.term <= peer.position.term)
                    && view.lag(peer).is_some_and(|lag| lag <= NEAR)
            }
            _ => false,
        };
        self.healthy = view.peers.iter().filter(is_healthy).map(|peer| peer.host.clone()).collect();
        self.has_caught_up = view.own().is_some_and(|own| self.healthy.contains(&own.host))
            || self.has_caught_up && view.state == State::Secondary;
        if let Some(primary) = primary {
            (self.primary_seen, self.primary_position) = (Some(now), Some(primary.position.timestamp()));
        }
        let is_leaderless = primary.is_none() && self.primary_seen.is_some();
        self.leaderless_since = is_leaderless.then(|| self.leaderless_since.unwrap_or(now));
        let (answering, voters) = self.set(view, &Bundle::default()).answering_voters();
        let is_outnumbered = primary.is_none() && voters > 0 && answering * 2 <= voters;
        self.outnumbered_since = is_outnumbered.then(|| self.outnumbered_since.unwrap_or(now));
    }

    pub fn is_ready(&self) -> bool {
        self.has_caught_up
    }

    pub fn is_healthy(&self, peer: &Peer) -> bool {
        self.healthy.contains(&peer.host)
    }

    pub fn has_lost_primary(&self, now: Duration) -> bool {
        self.leaderless_since.is_some_and(|since| now >= since + LOST_AFTER)
    }

    pub fn has_lost_majority(&self, now: Duration) -> bool {
        self.outnumbered_since.is_some_and(|since| now >= since + MAJORITY_LOST_AFTER)
    }

    pub fn set(&self, view: &View, bundle: &Bundle) -> Set {
        let health = |peer: &Peer| match peer.state {
            State::Unreachable => Health::Down,
            _ if self.is_healthy(peer) => Health::Healthy,
            _ => Health::Joining,
        };
        Set {
            me: view.own().map(|own| own.host.clone()).unwrap_or_default(),
            seats: view.configuration.seats.clone(),
            listed: configuration::listed(bundle),
            health: view.peers.iter().map(|peer| (peer.host.clone(), health(peer))).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use holdfast_plan::replica_set::MemberConfig;

    use super::super::view::Position;
    use super::*;

    /// A secondary's view of itself and one other voter, which is at second 100 of term 2.
    fn view(other: State, term: i64, seconds: u32) -> View {
        let peer = |host: &str, state, term, seconds| {
            let position = Position { term, seconds, increment: 0 };
            Peer { host: host.into(), is_self: host == "me", state, position, ..Peer::default() }
        };
        let peers = vec![peer("me", State::Secondary, term, seconds), peer("other", other, 2, 100)];
        let mut view = View { state: State::Secondary, peers, ..View::default() };
        view.configuration.seats = ["me", "other"]
            .map(|host| MemberConfig { host: host.into(), votes: true, ..MemberConfig::default() })
            .into();
        view
    }

    #[test]
    fn load_and_elections_do_not_flap_a_secondary() {
        let mut tracker = HealthTracker::default();
        for (case, view, healthy, ready) in [
            ("no primary since it started", view(State::Secondary, 2, 100), false, false),
            ("behind", view(State::Primary, 2, 80), false, false),
            ("on another branch", view(State::Primary, 1, 100), false, false),
            ("caught up", view(State::Primary, 2, 99), true, true),
            ("under load", view(State::Primary, 2, 70), true, true),
            ("the primary is lost", view(State::Unreachable, 2, 70), true, true),
            ("far behind", view(State::Primary, 2, 10), false, true),
        ] {
            tracker.observe(&view, Duration::ZERO);
            assert_eq!((tracker.is_healthy(&view.peers[0]), tracker.is_ready()), (healthy, ready), "{case}");
        }
    }

    #[test]
    fn a_majority_is_lost_only_after_a_while_without_one() {
        let mut tracker = HealthTracker::default();
        for (second, other, is_lost) in [
            (0, State::Unreachable, false),
            (14, State::Unreachable, false),
            (15, State::Unreachable, true),
            (16, State::Secondary, false),
        ] {
            let now = Duration::from_secs(second);
            tracker.observe(&view(other, 2, 100), now);
            assert_eq!(tracker.has_lost_majority(now), is_lost, "at {second}");
        }
    }
}
