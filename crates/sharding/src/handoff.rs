//! How an object gets to its shard: the next write to its labels, and when a shard's Lease may be taken from it.

#[cfg(test)]
mod simulation;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::Index;
use crate::api::SafeHandoff;
use crate::placement::Standing;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Label {
    #[default]
    Absent,
    /// No consumer would match it: they compare text, so `01` is not `1`.
    Garbled,
    Shard(Index),
}

impl Label {
    pub fn parse(text: Option<&String>) -> Self {
        let Some(text) = text else { return Self::Absent };
        text.parse().ok().filter(|index: &Index| index.to_string() == *text).map_or(Self::Garbled, Self::Shard)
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

/// What it takes to get an object away from its owner, quickest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Take,
    Ask,
    /// The owner cannot answer, and may still be working.
    Wait,
}

/// The labels to write, if any.
pub fn step(labels: Labels, target: Index, exit: impl FnOnce(Index) -> Exit) -> Option<Labels> {
    let wanted = match labels.owner.index().filter(|owner| *owner != target).map(exit) {
        None | Some(Exit::Take) => Labels { owner: Label::Shard(target), next: Label::Absent },
        Some(Exit::Ask) => Labels { next: Label::Shard(target), ..labels },
        Some(Exit::Wait) => labels,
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
    /// Since when some shard has been live. When none is, the trouble is probably not theirs.
    lively_since: Option<Instant>,
    /// When each successful seizure was sent.
    seized: BTreeMap<Index, Instant>,
}

impl Leases {
    pub fn new(settings: SafeHandoff, now: Instant) -> Self {
        let [duration, grace] = [settings.lease_seconds, settings.grace_seconds].map(|s| Duration::from_secs(s.into()));
        Self { duration, grace, seen: BTreeMap::new(), started: now, lively_since: None, seized: BTreeMap::new() }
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

    pub fn survey(&mut self, count: Index, now: Instant) -> Vec<Standing> {
        let is_lively = (0..count).any(|index| self.is_live(index, now));
        self.lively_since = is_lively.then(|| self.lively_since.unwrap_or(now));
        let standing = |index| match (self.is_live(index, now), self.is_forfeit(index, count, now)) {
            (true, _) => Standing::Live,
            (_, true) => Standing::Gone,
            _ => Standing::Awaited,
        };
        (0..count).map(standing).collect()
    }

    pub fn exit(&self, owner: Index, now: Instant) -> Exit {
        if self.seized_within(owner, self.duration * 2 / 3, now) {
            Exit::Take
        } else if self.is_live(owner, now) {
            Exit::Ask
        } else {
            Exit::Wait
        }
    }

    /// Whether to write the manager's name into the Lease of a shard that objects have to leave.
    ///
    /// The write is conditional on [`version`](Self::version), which proves that the shard has not renewed. It keeps
    /// the shard from starting again while its objects are being taken, and is never released: it runs out.
    pub fn should_seize(&self, index: Index, count: Index, now: Instant) -> bool {
        self.is_forfeit(index, count, now) && !self.seized_within(index, self.duration / 3, now)
    }

    /// Whether the last seizure is too recent for a returning shard to have seen it run out and taken its place again.
    pub fn is_owed_a_chance(&self, index: Index, now: Instant) -> bool {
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

    fn is_forfeit(&self, index: Index, count: Index, now: Instant) -> bool {
        let (lease, since) = self.lease(index);
        match lease.map(|lease| lease.holder) {
            Some(Holder::Manager) => true,
            Some(Holder::Released) if index >= count => true,
            _ => {
                let expiry = since + lease.map_or(self.duration, |lease| lease.duration);
                self.lively_since.is_some_and(|lively| now >= expiry.max(lively) + self.grace)
            }
        }
    }

    fn lease(&self, index: Index) -> (Option<&Lease>, Instant) {
        self.seen.get(&index).map_or((None, self.started), |(lease, since)| (lease.as_ref(), *since))
    }
}

#[cfg(test)]
mod tests {
    use super::Label::{Absent, Garbled, Shard};
    use super::Standing::{Awaited, Gone, Live};
    use super::*;

    #[test]
    fn an_object_takes_the_shortest_way_that_its_owner_allows() {
        for (case, (owner, next), exit, want) in [
            ("new", (Absent, Absent), Exit::Wait, Some((Shard(1), Absent))),
            ("garbled", (Garbled, Absent), Exit::Wait, Some((Shard(1), Absent))),
            ("in place", (Shard(1), Absent), Exit::Take, None),
            ("no longer asked for", (Shard(1), Shard(2)), Exit::Ask, Some((Shard(1), Absent))),
            ("taken", (Shard(0), Shard(2)), Exit::Take, Some((Shard(1), Absent))),
            ("asked for", (Shard(0), Absent), Exit::Ask, Some((Shard(0), Shard(1)))),
            ("asked for already", (Shard(0), Shard(1)), Exit::Ask, None),
            ("its owner is silent", (Shard(0), Absent), Exit::Wait, None),
        ] {
            let want = want.map(|(owner, next)| Labels { owner, next });
            assert_eq!(step(Labels { owner, next }, 1, |_| exit), want, "{case}");
        }
        assert_eq!(
            ["1", "01", "+1", ""].map(|text| Label::parse(Some(&text.into()))),
            [Shard(1), Garbled, Garbled, Garbled]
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
            leases.survey(2, now)
        };
        assert_eq!(
            [at(0, 0), at(14, 14), at(59, 59), at(60, 60)],
            [[Live, Live], [Live, Live], [Live, Awaited], [Live, Gone]]
        );
        // An outage of the API server stops both, and then one is quicker to renew.
        assert_eq!([at(200, 60), at(201, 201), at(246, 246)], [[Awaited, Awaited], [Live, Awaited], [Live, Gone]]);
    }
}
