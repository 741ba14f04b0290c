//! Running as one shard among several.
//!
//! Only databases carry the shard's label, so that a move is not a write to each child. Every shard therefore watches
//! all children and keeps those of its own databases, and lists a database's children when it arrives.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Weak};

use futures::future::BoxFuture;
use holdfast_shard::Term;

use crate::digest::fingerprint;
use crate::{Key, Result, lock};

/// A cache of databases' children.
pub(crate) trait Children: Send + Sync {
    fn fetch<'a>(&'a self, owner: &'a Key) -> BoxFuture<'a, Result<()>>;
    fn evict(&self, owner: &Key);
}

pub(crate) struct ShardState {
    pub term: Term,
    /// The databases whose children are kept, and whether the caches have them all.
    kept: Mutex<HashMap<Key, bool>>,
    /// Fingerprints of the databases of which a child was seen and not kept. Any other has none to list.
    passed_over: Mutex<HashSet<u64>>,
    children_watched: AtomicBool,
    pub caches: Mutex<Vec<Weak<dyn Children>>>,
}

impl ShardState {
    pub fn new(term: Term) -> Self {
        Self {
            term,
            kept: Mutex::default(),
            passed_over: Mutex::default(),
            children_watched: AtomicBool::new(false),
            caches: Mutex::default(),
        }
    }

    /// Whether a child of this database is kept. One that is not is noted.
    pub fn keeps(&self, owner: &Key) -> bool {
        let kept = lock(&self.kept);
        kept.contains_key(owner) || {
            lock(&self.passed_over).insert(fingerprint(&owner.to_string()));
            false
        }
    }

    /// A database that is seen before the children's watches start gets its children from their first listings.
    pub fn saw(&self, database: &Key) {
        if !self.children_watched.load(Ordering::Relaxed) {
            lock(&self.kept).insert(database.clone(), true);
        }
    }

    pub fn start_watching_children(&self) {
        self.children_watched.store(true, Ordering::Relaxed);
    }

    /// A database that has a status may have children that our watches have yet to show, so those are always listed.
    pub async fn admit(&self, database: &Key, is_new: bool) -> Result<()> {
        let has_children = |_: &Key| !is_new || lock(&self.passed_over).contains(&fingerprint(&database.to_string()));
        if !*lock(&self.kept).entry(database.clone()).or_insert_with_key(|key| !has_children(key)) {
            let caches: Vec<_> = lock(&self.caches).iter().filter_map(Weak::upgrade).collect();
            for cache in caches {
                cache.fetch(database).await?;
            }
            lock(&self.kept).insert(database.clone(), true);
            tracing::info!("took the database on");
        }
        Ok(())
    }

    pub fn dismiss(&self, database: &Key) {
        lock(&self.passed_over).insert(fingerprint(&database.to_string()));
        lock(&self.kept).remove(database);
        lock(&self.caches).iter().filter_map(Weak::upgrade).for_each(|cache| cache.evict(database));
    }
}
