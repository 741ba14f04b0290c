//! How an object gets to its shard: the next write to its labels, and when a shard's Lease may be taken from it.

#[cfg(test)]
mod simulation;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::api::SafeHandoff;
use crate::placement::{Index, ShardState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Label {
    #[default]
    Absent,
    /// No consumer would match it: they compare text, so `01` is not `1`.
    Invalid,
    Shard(Index),
}

impl Label {
    pub fn parse(text: Option<&String>) -> Self {
        let Some(text) = text else { return Self::Absent };
        text.parse().ok().filter(|index: &Index| index.to_string() == *text).map_or(Self::Invalid, Self::Shard)
    }

    pub fn index(self) -> Option<Index> {
        if let Self::Shard(index) = self { Some(index) } else { None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    pub owner: Label,
    pub next: Label,
}

/// How an object may be moved from its owner, quickest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transfer {
    Take,
    Ask,
    /// The owner cannot answer, and may still be working.
    Wait,
}

/// The labels to write, if any.
pub fn step(labels: Labels, target: Index, transfer: impl FnOnce(Index) -> Transfer) -> Option<Labels> {
    let wanted = match labels.owner.index().filter(|owner| *owner != target).map(transfer) {
        None | Some(Transfer::Take) => Labels { owner: Label::Shard(target), next: Label::Absent },
        Some(Transfer::Ask) => Labels { next: Label::Shard(target), ..labels },
        Some(Transfer::Wait) => labels,
    };
    (wanted != labels).then_some(wanted)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Shard,
    Manager,
    Released,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub holder: Holder,
    pub version: String,
    pub duration: Duration,
}

/// The shards' Leases, timed by the manager's own clock.
pub struct Leases {
    duration: Duration,
    grace: Duration,
    /// Each Lease, or its absence, and since when it has been so.
    seen: BTreeMap<Index, (Option<Lease>, Instant)>,
    started: Instant,
    /// Since when some shard has been live. When none is, the API server is the likelier cause.
    any_live_since: Option<Instant>,
    /// When each successful seizure was sent.
    seized: BTreeMap<Index, Instant>,
}

impl Leases {
    pub fn new(settings: SafeHandoff, now: Instant) -> Self {
        let [duration, grace] = [settings.lease_seconds, settings.grace_seconds].map(|s| Duration::from_secs(s.into()));
        Self { duration, grace, seen: BTreeMap::new(), started: now, any_live_since: None, seized: BTreeMap::new() }
    }

    /// Takes in all the Leases that there are.
    pub fn observe(&mut self, mut leases: BTreeMap<Index, Lease>, now: Instant) {
        for (index, seen) in &mut self.seen {
            let lease = leases.remove(index);
            if seen.0 != lease {
                *seen = (lease, now);
            }
        }
        self.seen.extend(leases.into_iter().map(|(index, lease)| (index, (Some(lease), now))));
    }

    pub fn shard_states(&mut self, count: Index, now: Instant) -> Vec<ShardState> {
        let is_any_live = (0..count).any(|index| self.is_live(index, now));
        self.any_live_since = is_any_live.then(|| self.any_live_since.unwrap_or(now));
        let state = |index| match (self.is_live(index, now), self.is_given_up(index, count, now)) {
            (true, _) => ShardState::Live,
            (_, true) => ShardState::Gone,
            _ => ShardState::Starting,
        };
        (0..count).map(state).collect()
    }

    pub fn transfer(&self, owner: Index, now: Instant) -> Transfer {
        if self.seized_within(owner, self.duration * 2 / 3, now) {
            Transfer::Take
        } else if self.is_live(owner, now) {
            Transfer::Ask
        } else {
            Transfer::Wait
        }
    }

    /// Whether to write the manager's name into the Lease of a shard that objects have to leave.
    ///
    /// The write is conditional on [`version`](Self::version), which proves that the shard has not renewed. It keeps
    /// the shard from starting again while its objects are being taken, and is never released: it runs out.
    pub fn should_seize(&self, index: Index, count: Index, now: Instant) -> bool {
        self.is_given_up(index, count, now) && !self.seized_within(index, self.duration / 3, now)
    }

    /// Whether a returning shard has not yet had time to see the seized Lease expire and take it back.
    pub fn was_seized_recently(&self, index: Index, now: Instant) -> bool {
        self.seized_within(index, self.duration * 3, now)
    }

    pub fn version(&self, index: Index) -> Option<&str> {
        self.lease(index).0.map(|lease| &*lease.version)
    }

    pub fn seized(&mut self, index: Index, sent: Instant) {
        self.seized.insert(index, sent);
    }

    fn seized_within(&self, index: Index, span: Duration, now: Instant) -> bool {
        self.seized.get(&index).is_some_and(|sent| now < *sent + span)
    }

    fn is_live(&self, index: Index, now: Instant) -> bool {
        matches!(self.lease(index), (Some(lease), since) if lease.holder == Holder::Shard && now < since + lease.duration)
    }

    fn is_given_up(&self, index: Index, count: Index, now: Instant) -> bool {
        let (lease, since) = self.lease(index);
        match lease.map(|lease| lease.holder) {
            Some(Holder::Manager) => true,
            Some(Holder::Released) if index >= count => true,
            _ => {
                let expiry = since + lease.map_or(self.duration, |lease| lease.duration);
                self.any_live_since.is_some_and(|any_live| now >= expiry.max(any_live) + self.grace)
            }
        }
    }

    fn lease(&self, index: Index) -> (Option<&Lease>, Instant) {
        self.seen.get(&index).map_or((None, self.started), |(lease, since)| (lease.as_ref(), *since))
    }
}

#[cfg(test)]
mod tests {
    use super::Label::{Absent, Invalid, Shard};
    use super::ShardState::{Gone, Live, Starting};
    use super::*;

    #[test]
    fn an_object_takes_the_shortest_way_that_its_owner_allows() {
        for (case, (owner, next), transfer, want) in [
            ("new", (Absent, Absent), Transfer::Wait, Some((Shard(1), Absent))),
            ("garbled", (Invalid, Absent), Transfer::Wait, Some((Shard(1), Absent))),
            ("in place", (Shard(1), Absent), Transfer::Take, None),
            ("no longer asked for", (Shard(1), Shard(2)), Transfer::Ask, Some((Shard(1), Absent))),
            ("taken", (Shard(0), Shard(2)), Transfer::Take, Some((Shard(1), Absent))),
            ("asked for", (Shard(0), Absent), Transfer::Ask, Some((Shard(0), Shard(1)))),
            ("asked for already", (Shard(0), Shard(1)), Transfer::Ask, None),
            ("its owner is silent", (Shard(0), Absent), Transfer::Wait, None),
        ] {
            let want = want.map(|(owner, next)| Labels { owner, next });
            assert_eq!(step(Labels { owner, next }, 1, |_| transfer), want, "{case}");
        }
        assert_eq!(
            ["1", "01", "+1", ""].map(|text| Label::parse(Some(&text.into()))),
            [Shard(1), Invalid, Invalid, Invalid]
        );
    }

    #[test]
    fn a_shard_is_given_up_only_after_a_grace_period_in_which_another_was_live() {
        let start = Instant::now();
        let mut leases = Leases::new(SafeHandoff::default(), start);
        let lease = |version: u64| Lease {
            holder: Holder::Shard,
            version: version.to_string(),
            duration: Duration::from_secs(15),
        };
        let mut at = |second: u64, renewed: u64| {
            let now = start + Duration::from_secs(second);
            leases.observe([(0, lease(renewed)), (1, lease(0))].into(), now);
            leases.shard_states(2, now)
        };
        assert_eq!(
            [at(0, 0), at(14, 14), at(59, 59), at(60, 60)],
            [[Live, Live], [Live, Live], [Live, Starting], [Live, Gone]]
        );
        // An outage of the API server stops both, and then one is quicker to renew.
        assert_eq!([at(200, 60), at(201, 201), at(246, 246)], [[Starting, Starting], [Live, Starting], [Live, Gone]]);
    }
}
