//! Which shard each key belongs to: rendezvous hashing with bounded loads.
//!
//! Every key ranks the shards by a hash, and takes the first that has room. It then stays, whatever its rank, until
//! its shard goes or some shard's load leaves the bounds. So the labels in the cluster are all the state there is.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A shard's position in `status.controllers[].pods`.
pub type Index = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShardState {
    Live,
    /// Starting or restarting: it keeps its keys, and gets no more while another shard is live.
    Starting,
    /// Given up, like every index past the end.
    Gone,
}

/// A key's hash. Two keys that collide merely share a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(u64);

impl Key {
    pub fn new(namespace: &str, value: &str) -> Self {
        Self(hash((namespace, value)))
    }

    fn score(self, shard: Index) -> u64 {
        hash((self.0, shard))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Default)]
pub struct Placement {
    keys: HashMap<Key, Entry>,
    /// Keys by shard. No entry is zero.
    loads: BTreeMap<Index, usize>,
    unassigned: Vec<Key>,
}

#[derive(Default)]
struct Entry {
    shard: Option<Index>,
    objects: u32,
    /// Its shard comes from one label, which another object's may overrule.
    provisional: bool,
}

impl Placement {
    /// Counts an object of this key. A key that has no shard yet takes the one that the object is `labelled` with.
    pub fn add(&mut self, key: Key, labelled: Option<Index>) {
        let entry = self.keys.entry(key).or_default();
        entry.objects += 1;
        match (entry.shard, labelled) {
            (None, Some(_)) => {
                self.assign(key, labelled);
                self.keys.entry(key).and_modify(|entry| entry.provisional = true);
            }
            (None, None) if entry.objects == 1 => self.unassigned.push(key),
            _ => {}
        }
    }

    /// Settles the shard of a key that has merely been added.
    pub fn confirm(&mut self, key: Key, shard: Index) {
        if self.keys.get(&key).is_some_and(|entry| entry.provisional) {
            self.assign(key, Some(shard));
        }
    }

    pub fn remove(&mut self, key: Key) {
        let Some(entry) = self.keys.get_mut(&key) else { return };
        entry.objects -= 1;
        if entry.objects == 0 {
            self.assign(key, None);
            self.keys.remove(&key);
        }
    }

    pub fn shard_of(&self, key: Key) -> Option<Index> {
        self.keys.get(&key)?.shard
    }

    /// Finds a shard for each key that has none, or one that is gone. Returns whether there were any of the latter.
    pub fn place(&mut self, shards: &[ShardState]) -> bool {
        let is_gone = |shard: Index| shards.get(usize::from(shard)).is_none_or(|state| *state == ShardState::Gone);
        let evicts = self.loads.keys().any(|shard| is_gone(*shard));
        if !evicts && self.unassigned.is_empty() {
            return false;
        }
        let mut choices = [ShardState::Live, ShardState::Starting].into_iter().map(|state| in_state(shards, state));
        let Some(targets) = choices.find(|targets| !targets.is_empty()) else { return false };
        let mut unassigned = std::mem::take(&mut self.unassigned);
        unassigned.retain(|key| self.keys.get(key).is_some_and(|entry| entry.shard.is_none()));
        if evicts {
            unassigned
                .extend(self.keys.iter().filter(|(_, entry)| entry.shard.is_some_and(is_gone)).map(|(key, _)| key));
        }
        unassigned.sort_unstable();
        unassigned.dedup();
        let mean = (targets.iter().map(|shard| self.load(*shard)).sum::<usize>() + unassigned.len()) / targets.len();
        for key in unassigned {
            // Filling up to the mean, and no further, means that adding a key never forces another to move.
            let rank = |shard: &Index| (Reverse((self.load(*shard) + 1).max(mean)), key.score(*shard));
            self.assign(key, targets.iter().copied().max_by_key(rank));
        }
        evicts
    }

    /// Evens out the live shards if one is outside the bounds. Returns whether any key moved.
    pub fn balance(&mut self, shards: &[ShardState]) -> bool {
        let mut live = in_state(shards, ShardState::Live);
        if live.is_empty() || self.is_within_bounds(&live, &in_state(shards, ShardState::Starting)) {
            return false;
        }
        // The fullest keep the remainder, which saves a move each.
        live.sort_by_key(|shard| Reverse(self.load(*shard)));
        let total: usize = live.iter().map(|shard| self.load(*shard)).sum();
        let quota = |position| total / live.len() + usize::from(position < total % live.len());
        let quotas: BTreeMap<_, _> =
            live.iter().enumerate().map(|(position, shard)| (*shard, quota(position))).collect();
        let is_over = |this: &Self, shard: Index| quotas.get(&shard).is_some_and(|quota| this.load(shard) > *quota);
        let mut targets: Vec<Index> = live.iter().copied().filter(|shard| self.load(*shard) < quotas[shard]).collect();
        if targets.is_empty() {
            return false;
        }
        let preferred = |key: Key, targets: &[Index]| targets.iter().copied().max_by_key(|shard| key.score(*shard));
        // The keys that lose the least score by moving go first.
        let mut candidates: Vec<_> = (self.keys.iter())
            .filter_map(|(key, entry)| {
                let from = entry.shard.filter(|shard| is_over(self, *shard))?;
                let score_loss = (key.score(from) >> 1) as i64 - (key.score(preferred(*key, &targets)?) >> 1) as i64;
                Some((score_loss, *key, from))
            })
            .collect();
        candidates.sort_unstable();
        for (_, key, from) in candidates {
            if is_over(self, from) {
                self.assign(key, preferred(key, &targets));
                targets.retain(|shard| self.load(*shard) < quotas[shard]);
            }
        }
        true
    }

    /// A starting shard with no keys may be new or restarting. Each bound takes the reading that moves nothing.
    fn is_within_bounds(&self, live: &[Index], starting: &[Index]) -> bool {
        let loaded = live.len() + starting.iter().filter(|shard| self.load(**shard) > 0).count();
        let least = self.keys.len() * 9 / (10 * (live.len() + starting.len()));
        let most = (self.keys.len() * 11).div_ceil(10 * loaded);
        live.iter().all(|shard| (least..=most).contains(&self.load(*shard)))
    }

    fn load(&self, shard: Index) -> usize {
        self.loads.get(&shard).copied().unwrap_or_default()
    }

    fn assign(&mut self, key: Key, shard: Option<Index>) {
        let Some(entry) = self.keys.get_mut(&key) else { return };
        entry.provisional = false;
        if let Some(old) = std::mem::replace(&mut entry.shard, shard) {
            match self.load(old) {
                0 | 1 => self.loads.remove(&old),
                load => self.loads.insert(old, load - 1),
            };
        }
        if let Some(new) = shard {
            *self.loads.entry(new).or_default() += 1;
        }
    }
}

fn in_state(shards: &[ShardState], wanted: ShardState) -> Vec<Index> {
    (0..).zip(shards).filter(|(_, state)| **state == wanted).map(|(index, _)| index).collect()
}
