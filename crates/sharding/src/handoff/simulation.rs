//! The manager's real decisions against modelled shards that follow the documented protocol, under stale caches, late
//! writes, freezes, restarts and scaling. A step is one second.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;

use super::*;
use crate::placement::{Key, Placement};

const OBJECTS: usize = 12;
const SETTINGS: SafeHandoff = SafeHandoff { lease_seconds: 15, grace_seconds: 5 };
const DURATION: Duration = Duration::from_secs(15);
const TERM: Duration = Duration::from_secs(10);
/// Within the third of a Lease that the protocol leaves for it.
const LATEST_WRITE: u64 = 4;

#[derive(Clone, Default)]
struct Store {
    version: u64,
    objects: [(u64, Labels); OBJECTS],
    leases: BTreeMap<Index, Lease>,
}

impl Store {
    fn label(&mut self, object: usize, version: u64, labels: Labels) {
        if self.objects[object].0 == version {
            self.version += 1;
            self.objects[object] = (self.version, labels);
        }
    }

    fn lease(&mut self, index: Index, version: Option<&str>, holder: Holder) -> Option<String> {
        (self.leases.get(&index).map(|lease| &*lease.version) == version).then(|| {
            self.version += 1;
            self.leases.insert(index, Lease { holder, version: self.version.to_string(), duration: DURATION });
            self.version.to_string()
        })
    }
}

#[derive(Default)]
struct Process {
    index: Index,
    /// The Lease's version, and when it was written.
    term: Option<(String, Instant)>,
    seen: Option<(Lease, Instant)>,
    cache: [(u64, Labels); OBJECTS],
    working: BTreeSet<usize>,
    frozen_for: u64,
}

impl Process {
    fn is_in_term(&self, now: Instant) -> bool {
        self.term.as_ref().is_some_and(|(_, renewed)| now < *renewed + TERM)
    }

    fn step(&mut self, store: &mut Store, is_listed: bool, rng: &mut Rng, now: Instant) {
        if self.frozen_for > 0 {
            self.frozen_for -= 1;
            return;
        }
        let Some((version, _)) = self.term.clone().filter(|_| self.is_in_term(now)) else {
            self.working.clear();
            self.term = is_listed.then(|| self.acquire(store, now)).flatten();
            self.cache = store.objects;
            return;
        };
        self.working.retain(|_| rng.u8(..4) != 0);
        if !is_listed {
            if self.working.is_empty() {
                store.lease(self.index, Some(&version), Holder::Released);
                self.term = None;
            }
            return;
        }
        self.term = store.lease(self.index, Some(&version), Holder::Shard).map(|version| (version, now));
        if rng.u8(..4) == 0 {
            self.cache = store.objects;
        }
        for (object, (version, labels)) in self.cache.into_iter().enumerate() {
            match labels {
                _ if labels.owner != Label::Shard(self.index) || self.working.contains(&object) => {}
                Labels { next: Label::Absent, .. } => self.working.extend(rng.bool().then_some(object)),
                Labels { next, .. } => store.label(object, version, Labels { owner: next, next: Label::Absent }),
            }
        }
    }

    fn acquire(&mut self, store: &mut Store, now: Instant) -> Option<(String, Instant)> {
        let lease = store.leases.get(&self.index).cloned();
        if self.seen.as_ref().map(|(seen, _)| seen) != lease.as_ref() {
            self.seen = lease.clone().map(|lease| (lease, now));
        }
        self.seen
            .as_ref()
            .is_none_or(|(seen, since)| seen.holder == Holder::Released || now >= *since + DURATION)
            .then_some(())?;
        Some((store.lease(self.index, lease.as_ref().map(|lease| &*lease.version), Holder::Shard)?, now))
    }
}

struct Manager {
    placement: Placement,
    leases: Leases,
    view: Store,
}

fn key(object: usize) -> Key {
    Key::new("demo", &object.to_string())
}

impl Manager {
    fn new(store: &Store, now: Instant) -> Self {
        let mut placement = Placement::default();
        for (object, (_, labels)) in store.objects.iter().enumerate() {
            placement.add(key(object), labels.next.index().or(labels.owner.index()));
        }
        Self { placement, leases: Leases::new(SETTINGS, now), view: store.clone() }
    }

    /// Returns the writes that it sends.
    fn step(&mut self, store: &mut Store, count: Index, safe: bool, now: Instant) -> Vec<(usize, u64, Labels)> {
        self.leases.observe(self.view.leases.clone(), now);
        let shards = self.leases.shard_states(count, now);
        self.placement.place(&shards);
        self.placement.balance(&shards);
        let mut writes = Vec::new();
        for (object, (version, labels)) in self.view.objects.into_iter().enumerate() {
            let Some(target) = self.placement.shard_of(key(object)) else { continue };
            if let Some(owner) = labels.owner.index().filter(|owner| *owner != target)
                && self.leases.should_seize(owner, count, now)
                && store.lease(owner, self.leases.version(owner), Holder::Manager).is_some()
            {
                self.leases.seized(owner, now);
            }
            let transfer = |owner| if safe { self.leases.transfer(owner, now) } else { Transfer::Take };
            writes.extend(step(labels, target, transfer).map(|labels| (object, version, labels)));
        }
        writes
    }
}

/// Three hundred seconds of faults, then as many of calm.
fn simulate(seed: u64, safe: bool) -> Result<(), String> {
    let (mut rng, start, mut store, mut count) = (Rng::with_seed(seed), Instant::now(), Store::default(), 3);
    let mut manager = Manager::new(&store, start);
    // The first five have the indexes. The others have been replaced, and may not know it yet.
    let mut processes: Vec<_> = (0..5).map(|index| Process { index, ..Process::default() }).collect();
    let mut in_flight = VecDeque::new();
    for second in 0..600 {
        holdfast_test_support::step();
        let (now, victim) = (start + Duration::from_secs(second), rng.usize(..5));
        let fresh = Process { index: victim as Index, ..Process::default() };
        match if second < 300 { rng.u8(..60) } else { u8::MAX } {
            0 | 1 => count = rng.u16(1..=5),
            2 | 3 => processes[victim].frozen_for = rng.u64(..50),
            4 => processes[victim] = fresh,
            5 => {
                let replaced = std::mem::replace(&mut processes[victim], fresh);
                processes.push(replaced);
            }
            6 => manager = Manager::new(&store, now),
            _ => {}
        }
        for (position, process) in processes.iter_mut().enumerate() {
            let is_listed = position < count.into() || second < 300 && rng.u8(..3) == 0;
            process.step(&mut store, is_listed, &mut rng, now);
        }
        // Now and then its watches stall for longer than a Lease.
        if rng.bool() && (second >= 300 || second % 100 < 70) {
            manager.view = store.clone();
        }
        let writes = manager.step(&mut store, count, safe, now);
        in_flight.extend(writes.into_iter().map(|write| (second + rng.u64(..=LATEST_WRITE), write)));
        in_flight.retain(|&(due, (object, version, labels))| {
            if due <= second {
                store.label(object, version, labels);
            }
            due > second
        });
        for object in 0..OBJECTS {
            let workers = processes.iter().filter(|it| it.is_in_term(now) && it.working.contains(&object));
            let workers: Vec<_> = workers.map(|process| Label::Shard(process.index)).collect();
            if !workers.is_empty() && workers != [store.objects[object].1.owner] {
                return Err(format!("at {second} s {workers:?} work on {:?}", store.objects[object]));
            }
        }
    }
    let settled = |(_, labels): &(u64, Labels)| {
        labels.next == Label::Absent && labels.owner.index().is_some_and(|owner| owner < count)
    };
    let owners: BTreeSet<_> = store.objects.iter().filter_map(|(_, labels)| labels.owner.index()).collect();
    let is_done = store.objects.iter().all(settled) && owners.len() == usize::from(count);
    if is_done { Ok(()) } else { Err(format!("{count} shards never settled: {:?}", store.objects)) }
}

#[test]
fn only_its_owner_ever_works_on_an_object_and_every_move_ends() {
    holdfast_test_support::simulate(200, |seed| simulate(seed, true));
}

#[test]
fn without_the_handoff_the_simulation_finds_two_owners() {
    assert!((0..20).any(|seed| simulate(seed, false).is_err_and(|error| error.contains("work on"))));
}
