//! All that is kept of one configuration's objects, and which of them to write next. It does no I/O.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use crate::census::{Census, Count};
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
    /// Its last write was refused, and it still needs one.
    refused: bool,
    counted: Option<Count>,
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Idle,
    Queued,
    Writing,
    Resting,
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

#[derive(Default)]
pub struct Ledger {
    pub placement: Placement,
    objects: HashMap<Id, Object>,
    queue: VecDeque<Id>,
    /// Refused objects by kind, so that a kind that is refused as a whole delays no other's retries.
    resting: BTreeMap<KindId, VecDeque<Id>>,
    /// One refusal for each kind. It stays the same while it holds, since the status quotes it.
    refusals: BTreeMap<KindId, (Id, Problem)>,
    census: Census,
}

impl Ledger {
    pub fn start_listing(&mut self, kind: KindId) {
        self.objects.iter_mut().filter(|(id, _)| id.kind == kind).for_each(|(_, object)| object.listed = false);
    }

    pub fn finish_listing(&mut self, kind: KindId) {
        let gone = self.objects.iter().filter(|(id, object)| id.kind == kind && !object.listed);
        gone.map(|(id, _)| id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.remove(id));
        self.review(false);
    }

    /// A listing wins over a higher version, because after a restore of etcd versions go back.
    pub fn see(&mut self, id: Id, sight: Sight, in_listing: bool) {
        let old = self.objects.get(&id).map(|object| object.sight);
        if !in_listing && old.is_some_and(|old| old.version >= sight.version) {
            return;
        }
        if old.is_none_or(|old| old.key != sight.key) {
            let (owner, next) = (sight.labels.owner.index(), sight.labels.next.index());
            old.inspect(|old| self.placement.remove(old.key));
            self.placement.add(sight.key, next.or(owner));
            // KubeDB's manager leaves outdated `next` labels, which must not drag the key's other objects along.
            if let (true, Some(owner), None) = (in_listing, owner, next) {
                self.placement.confirm(sight.key, owner);
            }
        }
        let new = Object { sight, turn: Turn::Idle, listed: true, refused: false, counted: None };
        let object = self.objects.entry(id.clone()).or_insert(new);
        (object.sight, object.listed) = (sight, true);
        if !object.recount(&id, &self.placement, &mut self.census) && object.turn == Turn::Idle {
            object.turn = Turn::Queued;
            // Nobody works on a new object until it has its label, so it goes ahead of any moves.
            if in_listing || old.is_some() { self.queue.push_back(id) } else { self.queue.push_front(id) }
        }
    }

    pub fn remove(&mut self, id: &Id) {
        if let Some(object) = self.objects.remove(id) {
            self.placement.remove(object.sight.key);
            self.census.replace(id, object.counted, None);
        }
    }

    /// Queues each object that is not where it belongs or, with `all`, every one. It must follow any move of a key.
    pub fn review(&mut self, all: bool) {
        for (id, object) in &mut self.objects {
            let is_settled = object.recount(id, &self.placement, &mut self.census);
            if object.turn == Turn::Idle && (all || !is_settled) {
                object.turn = Turn::Queued;
                self.queue.push_back(id.clone());
            }
        }
    }

    /// `decide` gets an object's kind, labels and shard at the last moment, so that no write follows an outdated plan.
    pub fn next_write(
        &mut self,
        mut decide: impl FnMut(KindId, Labels, Option<Index>) -> Option<Labels>,
    ) -> Option<Write> {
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
        (object.turn, object.refused) = (Turn::Idle, matches!(outcome, Outcome::Refused(_)));
        match outcome {
            Outcome::Refused(problem) => {
                object.turn = Turn::Resting;
                self.resting.entry(id.kind).or_default().push_back(id.clone());
                if self.refusals.get(&id.kind).is_none_or(|(quoted, _)| *quoted == id) {
                    self.refusals.insert(id.kind, (id.clone(), problem));
                }
            }
            // Ahead of the watch, so that the write is not repeated. The watch's copy of this version still counts,
            // since a webhook may have changed it.
            Outcome::Written { version } if version > object.sight.version => {
                (object.sight.version, object.sight.labels) = (version - 1, labels);
            }
            _ => {}
        }
        let is_settled = object.recount(&id, &self.placement, &mut self.census);
        if !is_settled && object.turn == Turn::Idle && (is_written || object.sight.version != sent) {
            object.turn = Turn::Queued;
            self.queue.push_back(id.clone());
        }
        // Whatever was wrong with this kind may have been mended.
        if is_written {
            self.retry_kind(id.kind, 2);
        }
    }

    /// Queues a few of each kind's objects whose write was refused.
    pub fn retry(&mut self, count: usize) {
        self.resting.keys().copied().collect::<Vec<_>>().into_iter().for_each(|kind| self.retry_kind(kind, count));
    }

    fn retry_kind(&mut self, kind: KindId, count: usize) {
        let Some(resting) = self.resting.get_mut(&kind) else { return };
        for id in resting.drain(..count.min(resting.len())) {
            if let Some(object) = self.objects.get_mut(&id).filter(|object| object.turn == Turn::Resting) {
                object.turn = Turn::Queued;
                self.queue.push_back(id);
            }
        }
    }

    /// For each kind, a refusal whose object has still not been written.
    pub fn refusals(&mut self) -> impl Iterator<Item = &(Id, Problem)> {
        let Self { objects, refusals, .. } = self;
        refusals.retain(|_, (id, _)| objects.get(id).is_some_and(|object| object.refused));
        refusals.values()
    }

    pub fn census(&self) -> &Census {
        &self.census
    }
}

impl Object {
    /// Returns whether it is where it belongs.
    fn recount(&mut self, id: &Id, placement: &Placement, census: &mut Census) -> bool {
        let Sight { key, keyless, labels, .. } = self.sight;
        let (owner, target) = (labels.owner.index(), placement.shard_of(key));
        let is_settled = labels.next == Label::Absent && owner.is_some() && owner == target;
        self.refused &= !is_settled;
        let count = Count { owner, leaving: owner != target, refused: self.refused, keyless };
        census.replace(id, self.counted.replace(count), Some(count));
        is_settled
    }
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

    fn labelled(ledger: &mut Ledger, kind: KindId, name: &str, owner: Index, next: Label) {
        let labels = Labels { owner: Label::Shard(owner), next };
        let sight = Sight { key: Key::new("", name), keyless: false, version: 1, labels };
        ledger.see(Id { kind, path: name.into() }, sight, true);
        ledger.finish_listing(kind);
    }

    fn refuse_all(ledger: &mut Ledger) -> Vec<KindId> {
        let writes: Vec<_> = std::iter::from_fn(|| next(ledger)).collect();
        let kinds = writes.iter().map(|write| write.id.kind).collect();
        writes.into_iter().for_each(|write| ledger.finish(write, Outcome::Refused(Problem::new("Forbidden", "no"))));
        kinds
    }

    #[test]
    fn a_refused_kind_delays_no_others_retry_and_is_always_reported_alike() {
        let mut ledger = Ledger::default();
        (0..9).for_each(|number| labelled(&mut ledger, u32::from(number == 8), &number.to_string(), 1, Label::Absent));
        ledger.placement.place(&[Standing::Live]);
        ledger.review(false);
        assert_eq!((ledger.census().moving(), ledger.census().is_stuck(1)), (9, false));
        refuse_all(&mut ledger);
        assert!(ledger.census().is_stuck(1));
        let reported: Vec<_> = ledger.refusals().cloned().collect();
        for _ in 0..3 {
            ledger.retry(1);
            assert_eq!(refuse_all(&mut ledger), [0, 1]);
            assert!(ledger.refusals().eq(&reported));
        }
    }

    #[test]
    fn an_outdated_next_label_does_not_move_the_rest_of_its_key() {
        let mut ledger = Ledger::default();
        labelled(&mut ledger, 0, "db", 1, Label::Shard(2));
        assert_eq!(ledger.census().moving(), 1);
        labelled(&mut ledger, 1, "db", 1, Label::Absent);
        let write = next(&mut ledger).unwrap();
        assert_eq!((write.id.kind, write.labels), (0, Labels { owner: Label::Shard(1), next: Label::Absent }));
        assert!(next(&mut ledger).is_none() && ledger.census().moving() == 0);
    }
}
