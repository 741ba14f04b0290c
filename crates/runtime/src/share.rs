//! Running as one shard among several.
//!
//! Only databases carry the shard's label, so that a move is not a write to each child. Every shard therefore watches
//! all children and keeps those of its own databases, and lists a database's children when it arrives.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use holdfast_shard::Term;
use kube::Resource;

use crate::{Key, Next, Result, Runtime, lock};

const RECHECK: Duration = Duration::from_secs(1);

/// A cache of databases' children.
pub(crate) trait Children: Send + Sync {
    fn fetch<'a>(&'a self, owner: &'a Key) -> BoxFuture<'a, Result<()>>;
    fn evict(&self, owner: &Key);
}

pub(crate) struct Share {
    pub term: Term,
    /// The databases whose children are kept, and whether the caches have them all.
    kept: Mutex<HashMap<Key, bool>>,
    children_watched: AtomicBool,
    pub caches: Mutex<Vec<Weak<dyn Children>>>,
}

impl Share {
    pub fn new(term: Term) -> Self {
        Self { term, kept: Mutex::default(), children_watched: AtomicBool::new(false), caches: Mutex::default() }
    }

    pub fn keeps(&self, owner: &Key) -> bool {
        lock(&self.kept).contains_key(owner)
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

    async fn admit(&self, database: &Key) -> Result<()> {
        if !*lock(&self.kept).entry(database.clone()).or_default() {
            let caches: Vec<_> = lock(&self.caches).iter().filter_map(Weak::upgrade).collect();
            for cache in caches {
                cache.fetch(database).await?;
            }
            lock(&self.kept).insert(database.clone(), true);
            tracing::info!("took the database on");
        }
        Ok(())
    }

    fn dismiss(&self, database: &Key) {
        lock(&self.kept).remove(database);
        lock(&self.caches).iter().filter_map(Weak::upgrade).for_each(|cache| cache.evict(database));
    }
}

impl Runtime {
    /// Runs `reconcile`, but in a shard only while the database is its own.
    ///
    /// No `database` means that it was deleted or has moved away, and `reconcile` must then write nothing.
    pub async fn as_owner<K: Resource<DynamicType = ()>>(
        &self,
        key: &Key,
        database: Option<&K>,
        reconcile: impl Future<Output = Result<Next>>,
    ) -> Result<Next> {
        match (&self.0.share, database) {
            (None, _) => reconcile.await,
            (Some(share), None) => reconcile.await.inspect(|_| share.dismiss(key)),
            (Some(share), Some(database)) => {
                let work = async {
                    share.admit(key).await?;
                    reconcile.await
                };
                // Passing it on can lose to a change that wakes nobody.
                share.term.guard(database, work).await?.unwrap_or(Ok(Next::After(RECHECK)))
            }
        }
    }
}
