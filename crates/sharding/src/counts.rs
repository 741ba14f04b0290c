//! Running counts of one configuration's objects, so that a status costs no pass over them.

use std::collections::{BTreeMap, BTreeSet};

use crate::object::ObjectId;
use crate::placement::Index;

/// How one object is counted.
#[derive(Clone, Copy, PartialEq)]
pub struct Counted {
    pub owner: Option<Index>,
    pub leaving: bool,
    pub refused: bool,
    pub keyless: bool,
}

#[derive(Default)]
pub struct Counts {
    /// No entry of these two is zero.
    pub by_owner: BTreeMap<Option<Index>, u32>,
    /// By the shard that they have to leave, and whether their last write was refused.
    leaving: BTreeMap<(Index, bool), u32>,
    pub keyless: BTreeSet<ObjectId>,
}

impl Counts {
    pub fn replace(&mut self, id: &ObjectId, old: Option<Counted>, new: Option<Counted>) {
        if old == new {
            return;
        }
        for (count, change) in old.map(|old| (old, -1)).into_iter().chain(new.map(|new| (new, 1))) {
            adjust(&mut self.by_owner, count.owner, change);
            if let Some(owner) = count.owner.filter(|_| count.leaving) {
                adjust(&mut self.leaving, (owner, count.refused), change);
            }
        }
        if new.is_some_and(|new| new.keyless) {
            self.keyless.insert(id.clone())
        } else {
            self.keyless.remove(id)
        };
    }

    pub fn moving(&self) -> u32 {
        self.leaving.values().sum()
    }

    /// The shards that some object has to leave.
    pub fn sources(&self) -> BTreeSet<Index> {
        self.leaving.keys().map(|(shard, _)| *shard).collect()
    }

    /// Whether only refused objects are left to leave this shard.
    pub fn is_stuck(&self, source: Index) -> bool {
        !self.leaving.contains_key(&(source, false))
    }
}

fn adjust<K: Ord + Copy>(counts: &mut BTreeMap<K, u32>, key: K, change: i32) {
    match counts.get(&key).copied().unwrap_or_default().saturating_add_signed(change) {
        0 => counts.remove(&key),
        count => counts.insert(key, count),
    };
}
