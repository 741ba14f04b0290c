//! All that is kept of one configuration's objects, and which of them to write next. It does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use crate::handoff::{Label, Labels};
use crate::placement::{Key, Placement};
use crate::{Index, Problem};

/// A kind, numbered by the worker.
pub type KindId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id {
    pub kind: KindId,
    /// `namespace/name`, where the namespace may be empty.
    pub path: Arc<str>,
}

/// An object as a watch showed it.
#[derive(Clone, Copy, Debug)]
pub struct Sight {
    pub key: Key,
    /// None of its kind's paths exists on it, so its name stands in for its key.
    pub keyless: bool,
    pub version: u64,
    pub labels: Labels,
}

struct Object {
    sight: Sight,
    turn: Turn,
    /// Cleared when a listing starts. What the listing does not name again is gone.
    listed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Idle,
    Queued,
    Writing,
    Refused,
}

pub struct Write {
    pub id: Id,
    pub version: u64,
    pub labels: Labels,
}

pub enum Outcome {
    Written {
        version: u64,
    },
    /// The object has changed or gone, which the watch will show.
    Stale,
    Refused(Problem),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Census {
    pub by_owner: BTreeMap<Option<Index>, u32>,
    pub moving: u32,
    /// The shards that some object has to leave.
    pub sources: BTreeSet<Index>,
    /// How many, and the first.
    pub keyless: Option<(u32, Id)>,
}

#[derive(Default)]
pub struct Ledger {
    pub placement: Placement,
    objects: HashMap<Id, Object>,
    queue: VecDeque<Id>,
    refused: VecDeque<Id>,
    /// The latest refusal for each kind.
    refusals: BTreeMap<KindId, (Id, Problem)>,
    census: Option<Census>,
}

impl Ledger {
    pub fn start_listing(&mut self, kind: KindId) {
        self.objects.iter_mut().filter(|(id, _)| id.kind == kind).for_each(|(_, object)| object.listed = false);
    }

    pub fn finish_listing(&mut self, kind: KindId) {
        let gone = self.objects.iter().filter(|(id, object)| id.kind == kind && !object.listed);
        gone.map(|(id, _)| id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.remove(id));
    }

    /// A listing wins over a higher version, because after a restore of etcd versions go back.
    pub fn see(&mut self, id: Id, sight: Sight, in_listing: bool) {
        let known = self.objects.get(&id).map(|object| (object.sight, object.turn));
        let old = known.map(|(old, _)| old);
        if !in_listing && old.is_some_and(|old| old.version >= sight.version) {
            return;
        }
        if old.is_none_or(|old| old.key != sight.key) {
            old.inspect(|old| self.placement.remove(old.key));
            self.placement.add(sight.key, sight.labels.next.index().or(sight.labels.owner.index()));
        }
        if old.is_none_or(|old| (old.key, old.keyless, old.labels) != (sight.key, sight.keyless, sight.labels)) {
            self.census = None;
        }
        let mut turn = known.map_or(Turn::Idle, |(_, turn)| turn);
        if turn == Turn::Idle && !is_settled(&self.placement, &sight) {
            turn = Turn::Queued;
            // Nobody works on a new object until it has its label, so it goes ahead of any moves.
            if in_listing || old.is_some() {
                self.queue.push_back(id.clone())
            } else {
                self.queue.push_front(id.clone())
            }
        }
        self.objects.insert(id, Object { sight, turn, listed: true });
    }

    pub fn remove(&mut self, id: &Id) {
        if let Some(object) = self.objects.remove(id) {
            self.placement.remove(object.sight.key);
            self.census = None;
        }
    }

    /// Queues each object that is not where it belongs or, with `all`, every one.
    pub fn review(&mut self, all: bool) {
        self.census = None;
        for (id, object) in &mut self.objects {
            if object.turn == Turn::Idle && (all || !is_settled(&self.placement, &object.sight)) {
                object.turn = Turn::Queued;
                self.queue.push_back(id.clone());
            }
        }
    }

    /// `decide` gets an object's kind, labels and shard at the last moment, so that no write follows an outdated plan.
    pub fn next_write(&mut self, decide: impl Fn(KindId, Labels, Option<Index>) -> Option<Labels>) -> Option<Write> {
        while let Some(id) = self.queue.pop_front() {
            let Some(object) = self.objects.get_mut(&id).filter(|object| object.turn == Turn::Queued) else { continue };
            let Sight { key, version, labels, .. } = object.sight;
            object.turn = Turn::Idle;
            if let Some(labels) = decide(id.kind, labels, self.placement.shard_of(key)) {
                object.turn = Turn::Writing;
                return Some(Write { id, version, labels });
            }
        }
        None
    }

    pub fn finish(&mut self, Write { id, version: sent, labels }: Write, outcome: Outcome) {
        let Some(object) = self.objects.get_mut(&id).filter(|object| object.turn == Turn::Writing) else { return };
        let is_written = matches!(outcome, Outcome::Written { .. });
        match outcome {
            Outcome::Refused(problem) => {
                object.turn = Turn::Refused;
                self.refused.push_back(id.clone());
                self.refusals.insert(id.kind, (id, problem));
                return;
            }
            // Ahead of the watch, so that the write is not repeated. The watch's copy of this version still counts,
            // since a webhook may have changed it.
            Outcome::Written { version } if version > object.sight.version => {
                (object.sight.version, object.sight.labels) = (version - 1, labels);
                self.census = None;
            }
            _ => {}
        }
        object.turn = Turn::Idle;
        if (is_written || object.sight.version != sent) && !is_settled(&self.placement, &object.sight) {
            object.turn = Turn::Queued;
            self.queue.push_back(id.clone());
        }
        // Whatever was wrong with this kind may have been mended.
        if is_written && self.refused.front().is_some_and(|refused| refused.kind == id.kind) {
            self.retry(2);
        }
    }

    /// Queues a few of the objects whose write was refused.
    pub fn retry(&mut self, count: usize) {
        for id in self.refused.drain(..count.min(self.refused.len())) {
            if let Some(object) = self.objects.get_mut(&id).filter(|object| object.turn == Turn::Refused) {
                object.turn = Turn::Queued;
                self.queue.push_back(id);
            }
        }
    }

    /// For each kind, a refusal whose object has still not been written.
    pub fn refusals(&mut self) -> impl Iterator<Item = &(Id, Problem)> {
        let Self { objects, refusals, .. } = self;
        refusals.retain(|_, (id, _)| objects.get(id).is_some_and(|object| object.turn != Turn::Idle));
        refusals.values()
    }

    pub fn census(&mut self) -> &Census {
        self.census.get_or_insert_with(|| {
            let mut census = Census::default();
            for (id, Object { sight, .. }) in &self.objects {
                let (owner, target) = (sight.labels.owner.index(), self.placement.shard_of(sight.key));
                *census.by_owner.entry(owner).or_default() += 1;
                if let Some(owner) = owner.filter(|_| owner != target) {
                    census.moving += 1;
                    census.sources.insert(owner);
                }
                if sight.keyless {
                    let (count, first) = census.keyless.take().unwrap_or((0, id.clone()));
                    census.keyless = Some((count + 1, first.min(id.clone())));
                }
            }
            census
        })
    }
}

fn is_settled(placement: &Placement, sight: &Sight) -> bool {
    let Labels { owner, next } = sight.labels;
    next == Label::Absent && owner.index().is_some() && owner.index() == placement.shard_of(sight.key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::handoff::{Exit, step};
    use crate::placement::Standing;

    fn see(ledger: &mut Ledger, name: &str, version: u64, in_listing: bool) {
        let sight = Sight { key: Key::new("", name), keyless: false, version, labels: Labels::default() };
        ledger.see(Id { kind: 0, path: name.into() }, sight, in_listing);
        ledger.placement.place(&[Standing::Live]);
    }

    fn next(ledger: &mut Ledger) -> Option<Write> {
        ledger.next_write(|_, labels, target| step(labels, target?, |_| Exit::Take))
    }

    #[test]
    fn events_that_are_older_than_a_write_do_not_repeat_it() {
        let mut ledger = Ledger::default();
        see(&mut ledger, "a", 1, true);
        let write = next(&mut ledger).unwrap();
        see(&mut ledger, "a", 2, false);
        assert!(next(&mut ledger).is_none());
        ledger.finish(write, Outcome::Written { version: 4 });
        see(&mut ledger, "a", 3, false);
        assert!(next(&mut ledger).is_none());
    }

    #[test]
    fn a_new_object_goes_first_and_a_refused_one_holds_up_no_other() {
        let mut ledger = Ledger::default();
        see(&mut ledger, "listed", 1, true);
        see(&mut ledger, "new", 2, false);
        let write = next(&mut ledger).unwrap();
        assert_eq!(&*write.id.path, "new");
        ledger.finish(write, Outcome::Refused(Problem::new("Forbidden", "no")));
        assert_eq!((&*next(&mut ledger).unwrap().id.path, ledger.refusals().count()), ("listed", 1));
        ledger.retry(1);
        let write = next(&mut ledger).unwrap();
        ledger.finish(write, Outcome::Written { version: 3 });
        assert_eq!(ledger.refusals().count(), 0);
    }
}
