//! Tracks one configuration's objects, and queues those whose labels need a write. It does no I/O.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::counts::{Counted, Counts};
use crate::handoff::{Label, Labels};
use crate::object::{KindId, ObjectId, Observation};
use crate::placement::{Index, Placement};
use crate::problem::Problem;

struct Object {
    observation: Observation,
    state: WriteState,
    /// Cleared when a listing starts. What the listing does not name again is gone.
    listed: bool,
    /// Its last write was refused, and it still needs one.
    refused: bool,
    counted: Option<Counted>,
}

#[derive(Clone, Copy, PartialEq)]
enum WriteState {
    Idle,
    Queued,
    Writing,
    AwaitingRetry,
}

pub struct Write {
    pub id: ObjectId,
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
pub struct Tracker {
    pub placement: Placement,
    objects: HashMap<ObjectId, Object>,
    queue: VecDeque<ObjectId>,
    /// Refused objects by kind, so that a kind that is refused as a whole delays no other's retries.
    retries: BTreeMap<KindId, VecDeque<ObjectId>>,
    /// One refusal for each kind. It stays the same while it holds, since the status quotes it.
    refusals: BTreeMap<KindId, (ObjectId, Problem)>,
    counts: Counts,
}

impl Tracker {
    pub fn start_listing(&mut self, kind: KindId) {
        self.objects.iter_mut().filter(|(id, _)| id.kind == kind).for_each(|(_, object)| object.listed = false);
    }

    pub fn finish_listing(&mut self, kind: KindId) {
        let gone = self.objects.iter().filter(|(id, object)| id.kind == kind && !object.listed);
        gone.map(|(id, _)| id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.remove(id));
        self.requeue(false);
    }

    /// A listing wins over a higher version, because after a restore of etcd versions go back.
    pub fn observe(&mut self, id: ObjectId, observation: Observation, in_listing: bool) {
        let old = self.objects.get(&id).map(|object| object.observation);
        if !in_listing && old.is_some_and(|old| old.version >= observation.version) {
            return;
        }
        if old.is_none_or(|old| old.key != observation.key) {
            let (owner, next) = (observation.labels.owner.index(), observation.labels.next.index());
            old.inspect(|old| self.placement.remove(old.key));
            self.placement.add(observation.key, next.or(owner));
            // KubeDB's manager leaves outdated `next` labels, which must not drag the key's other objects along.
            if let (true, Some(owner), None) = (in_listing, owner, next) {
                self.placement.confirm(observation.key, owner);
            }
        }
        let new = Object { observation, state: WriteState::Idle, listed: true, refused: false, counted: None };
        let object = self.objects.entry(id.clone()).or_insert(new);
        (object.observation, object.listed) = (observation, true);
        if !object.recount(&id, &self.placement, &mut self.counts) && object.state == WriteState::Idle {
            object.state = WriteState::Queued;
            // Nobody works on a new object until it has its label, so it goes ahead of any moves.
            if in_listing || old.is_some() { self.queue.push_back(id) } else { self.queue.push_front(id) }
        }
    }

    pub fn remove(&mut self, id: &ObjectId) {
        if let Some(object) = self.objects.remove(id) {
            self.placement.remove(object.observation.key);
            self.counts.replace(id, object.counted, None);
        }
    }

    /// Queues each object that is not where it belongs or, with `all`, every one. It must follow any move of a key.
    pub fn requeue(&mut self, all: bool) {
        for (id, object) in &mut self.objects {
            let is_settled = object.recount(id, &self.placement, &mut self.counts);
            if object.state == WriteState::Idle && (all || !is_settled) {
                object.state = WriteState::Queued;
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
            let Some(object) = self.objects.get_mut(&id).filter(|object| object.state == WriteState::Queued) else {
                continue;
            };
            let Observation { key, version, labels, .. } = object.observation;
            object.state = WriteState::Idle;
            if let Some(labels) = decide(id.kind, labels, self.placement.shard_of(key)) {
                object.state = WriteState::Writing;
                return Some(Write { id, version, labels });
            }
        }
        None
    }

    pub fn finish(&mut self, Write { id, version: sent, labels }: Write, outcome: Outcome) {
        let Some(object) = self.objects.get_mut(&id).filter(|object| object.state == WriteState::Writing) else {
            return;
        };
        let is_written = matches!(outcome, Outcome::Written { .. });
        (object.state, object.refused) = (WriteState::Idle, matches!(outcome, Outcome::Refused(_)));
        match outcome {
            Outcome::Refused(problem) => {
                object.state = WriteState::AwaitingRetry;
                self.retries.entry(id.kind).or_default().push_back(id.clone());
                if self.refusals.get(&id.kind).is_none_or(|(quoted, _)| *quoted == id) {
                    self.refusals.insert(id.kind, (id.clone(), problem));
                }
            }
            // Ahead of the watch, so that the write is not repeated. The watch's copy of this version still counts,
            // since a webhook may have changed it.
            Outcome::Written { version } if version > object.observation.version => {
                (object.observation.version, object.observation.labels) = (version - 1, labels);
            }
            _ => {}
        }
        let is_settled = object.recount(&id, &self.placement, &mut self.counts);
        if !is_settled && object.state == WriteState::Idle && (is_written || object.observation.version != sent) {
            object.state = WriteState::Queued;
            self.queue.push_back(id.clone());
        }
        // Whatever was wrong with this kind may have been fixed.
        if is_written {
            self.retry_kind(id.kind, 2);
        }
    }

    /// Queues a few of each kind's objects whose write was refused.
    pub fn retry(&mut self, count: usize) {
        self.retries.keys().copied().collect::<Vec<_>>().into_iter().for_each(|kind| self.retry_kind(kind, count));
    }

    fn retry_kind(&mut self, kind: KindId, count: usize) {
        let Some(retries) = self.retries.get_mut(&kind) else { return };
        for id in retries.drain(..count.min(retries.len())) {
            if let Some(object) = self.objects.get_mut(&id).filter(|object| object.state == WriteState::AwaitingRetry) {
                object.state = WriteState::Queued;
                self.queue.push_back(id);
            }
        }
    }

    /// For each kind, a refusal whose object has still not been written.
    pub fn refusals(&mut self) -> impl Iterator<Item = &(ObjectId, Problem)> {
        let Self { objects, refusals, .. } = self;
        refusals.retain(|_, (id, _)| objects.get(id).is_some_and(|object| object.refused));
        refusals.values()
    }

    pub fn counts(&self) -> &Counts {
        &self.counts
    }
}

impl Object {
    /// Returns whether it is where it belongs.
    fn recount(&mut self, id: &ObjectId, placement: &Placement, counts: &mut Counts) -> bool {
        let Observation { key, keyless, labels, .. } = self.observation;
        let (owner, target) = (labels.owner.index(), placement.shard_of(key));
        let is_settled = labels.next == Label::Absent && owner.is_some() && owner == target;
        self.refused &= !is_settled;
        let count = Counted { owner, leaving: owner != target, refused: self.refused, keyless };
        counts.replace(id, self.counted.replace(count), Some(count));
        is_settled
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::handoff::{Transfer, step};
    use crate::placement::{Key, ShardState};

    fn observe(tracker: &mut Tracker, name: &str, version: u64, in_listing: bool) {
        let observation = Observation { key: Key::new("", name), keyless: false, version, labels: Labels::default() };
        tracker.observe(ObjectId { kind: 0, path: name.into() }, observation, in_listing);
        tracker.placement.place(&[ShardState::Live]);
    }

    fn next(tracker: &mut Tracker) -> Option<Write> {
        tracker.next_write(|_, labels, target| step(labels, target?, |_| Transfer::Take))
    }

    #[test]
    fn events_that_are_older_than_a_write_do_not_repeat_it() {
        let mut tracker = Tracker::default();
        observe(&mut tracker, "a", 1, true);
        let write = next(&mut tracker).unwrap();
        observe(&mut tracker, "a", 2, false);
        assert!(next(&mut tracker).is_none());
        tracker.finish(write, Outcome::Written { version: 4 });
        observe(&mut tracker, "a", 3, false);
        assert!(next(&mut tracker).is_none());
    }

    #[test]
    fn a_new_object_goes_first_and_a_refused_one_holds_up_no_other() {
        let mut tracker = Tracker::default();
        observe(&mut tracker, "listed", 1, true);
        observe(&mut tracker, "new", 2, false);
        let write = next(&mut tracker).unwrap();
        assert_eq!(&*write.id.path, "new");
        tracker.finish(write, Outcome::Refused(Problem::new("Forbidden", "no")));
        assert_eq!((&*next(&mut tracker).unwrap().id.path, tracker.refusals().count()), ("listed", 1));
        tracker.retry(1);
        let write = next(&mut tracker).unwrap();
        tracker.finish(write, Outcome::Written { version: 3 });
        assert_eq!(tracker.refusals().count(), 0);
    }

    fn labelled(tracker: &mut Tracker, kind: KindId, name: &str, owner: Index, next: Label) {
        let labels = Labels { owner: Label::Shard(owner), next };
        let observation = Observation { key: Key::new("", name), keyless: false, version: 1, labels };
        tracker.observe(ObjectId { kind, path: name.into() }, observation, true);
        tracker.finish_listing(kind);
    }

    fn refuse_all(tracker: &mut Tracker) -> Vec<KindId> {
        let writes: Vec<_> = std::iter::from_fn(|| next(tracker)).collect();
        let kinds = writes.iter().map(|write| write.id.kind).collect();
        writes.into_iter().for_each(|write| tracker.finish(write, Outcome::Refused(Problem::new("Forbidden", "no"))));
        kinds
    }

    #[test]
    fn a_refused_kind_delays_no_others_retry_and_is_always_reported_alike() {
        let mut tracker = Tracker::default();
        (0..9).for_each(|number| labelled(&mut tracker, u32::from(number == 8), &number.to_string(), 1, Label::Absent));
        tracker.placement.place(&[ShardState::Live]);
        tracker.requeue(false);
        assert_eq!((tracker.counts().moving(), tracker.counts().is_stuck(1)), (9, false));
        refuse_all(&mut tracker);
        assert!(tracker.counts().is_stuck(1));
        let reported: Vec<_> = tracker.refusals().cloned().collect();
        for _ in 0..3 {
            tracker.retry(1);
            assert_eq!(refuse_all(&mut tracker), [0, 1]);
            assert!(tracker.refusals().eq(&reported));
        }
    }

    #[test]
    fn an_outdated_next_label_does_not_move_the_rest_of_its_key() {
        let mut tracker = Tracker::default();
        labelled(&mut tracker, 0, "db", 1, Label::Shard(2));
        assert_eq!(tracker.counts().moving(), 1);
        labelled(&mut tracker, 1, "db", 1, Label::Absent);
        let write = next(&mut tracker).unwrap();
        assert_eq!((write.id.kind, write.labels), (0, Labels { owner: Label::Shard(1), next: Label::Absent }));
        assert!(next(&mut tracker).is_none() && tracker.counts().moving() == 0);
    }
}
