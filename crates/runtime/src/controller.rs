use std::future::Future;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use kube::{Client, Resource};
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use crate::queue::{Priority, Queue};
use crate::recent_events::Recent;
use crate::share::ShardState;
use crate::{Key, Metrics, Next, Result, Tally, Term, lock};

#[cfg(panic = "abort")]
compile_error!("a panic in one object's reconcile must unwind, or it would stop all the others");

/// Reconciles mostly wait for the API server.
const CONCURRENCY: usize = 16;
const RECHECK: Duration = Duration::from_secs(1);

/// One controller's watches and work queue. Set up the watches, then [`run`](Self::run) it.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub name: &'static str,
    pub client: Client,
    pub namespaces: Vec<String>,
    pub metrics: Metrics,
    pub recent_events: Mutex<Recent>,
    pub watches: Mutex<Vec<PendingWatch>>,
    pub share: Option<ShardState>,
    queue: Arc<Mutex<Queue>>,
    woken: Arc<Notify>,
}

pub(crate) struct PendingWatch {
    pub task: BoxFuture<'static, ()>,
    pub listed: oneshot::Receiver<()>,
    /// It says which databases are this shard's, so the other watches wait for its listing.
    pub leads: bool,
}

/// Databases that this process has stopped looking after are counted by another.
struct Uncount<'a>(&'a Shared);

impl Drop for Uncount<'_> {
    fn drop(&mut self) {
        self.0.metrics.count_none(self.0.name);
    }
}

impl Runtime {
    /// An empty list of namespaces means all of them. With a `term`, it serves one shard's databases.
    pub fn new(
        name: &'static str,
        client: Client,
        namespaces: &[String],
        metrics: Metrics,
        term: Option<Term>,
    ) -> Self {
        let mut namespaces = namespaces.to_vec();
        namespaces.sort();
        namespaces.dedup();
        Self(Arc::new(Shared {
            name,
            client,
            namespaces,
            metrics,
            recent_events: Mutex::default(),
            watches: Mutex::default(),
            share: term.map(ShardState::new),
            queue: Arc::default(),
            woken: Arc::default(),
        }))
    }

    /// For one namespace of another cluster. Its watches wake this runtime's reconciles, once [`fill`](Self::fill) runs.
    pub fn elsewhere(&self, client: Client, namespace: &str) -> Self {
        Self(Arc::new(Shared {
            name: self.0.name,
            client,
            namespaces: vec![namespace.into()],
            metrics: self.0.metrics.clone(),
            recent_events: Mutex::default(),
            watches: Mutex::default(),
            share: None,
            queue: self.0.queue.clone(),
            woken: self.0.woken.clone(),
        }))
    }

    pub fn client(&self) -> Client {
        self.0.client.clone()
    }

    /// Asks for a reconcile of this object.
    pub fn wake(&self, key: &Key) {
        self.wake_with(key, Priority::Change);
    }

    pub(crate) fn wake_with(&self, key: &Key, priority: Priority) {
        lock(&self.0.queue).wake(key, priority);
        self.0.woken.notify_one();
    }

    /// Counts a database in the metrics, or with `None` stops counting it.
    pub fn count(&self, key: &Key, tally: Option<Tally>) {
        self.0.metrics.count(self.0.name, key, tally);
    }

    /// Runs `reconcile`, but in a shard only while the database is its own.
    ///
    /// No `database` means that it was deleted or has moved away, and `reconcile` must then write nothing. One that
    /// `is_new` has no status yet.
    pub async fn as_owner<K: Resource<DynamicType = ()>>(
        &self,
        key: &Key,
        database: Option<&K>,
        is_new: bool,
        reconcile: impl Future<Output = Result<Next>>,
    ) -> Result<Next> {
        match (&self.0.share, database) {
            (None, _) => reconcile.await,
            (Some(share), None) => reconcile.await.inspect(|_| share.dismiss(key)),
            (Some(share), Some(database)) => {
                let work = async {
                    share.admit(key, is_new).await?;
                    reconcile.await
                };
                // Passing it on can lose to a change that wakes nobody.
                share.term.guard(database, work).await?.unwrap_or(Ok(Next::After(RECHECK)))
            }
        }
    }

    /// Starts the watches, and waits until each has listed. They run until the result is dropped.
    pub async fn fill(&self) -> JoinSet<()> {
        let mut watches = JoinSet::new();
        let pending = std::mem::take(&mut *lock(&self.0.watches));
        let mut start = |pending: Vec<PendingWatch>| {
            futures::future::join_all(pending.into_iter().map(|watch| {
                watches.spawn(watch.task);
                watch.listed
            }))
        };
        let (leading, others) = pending.into_iter().partition(|watch| watch.leads);
        start(leading).await;
        self.0.share.iter().for_each(ShardState::start_watching_children);
        start(others).await;
        watches
    }

    /// Fills the caches, then reconciles for ever. Dropping the future stops the watches and every reconcile.
    pub async fn run<F>(&self, reconcile: impl Fn(Key) -> F)
    where
        F: Future<Output = Result<Next>> + Send + 'static,
    {
        let mut watches = self.fill().await;
        let _uncount = Uncount(&self.0);
        tracing::info!(controller = self.0.name, "caches are filled");

        let mut running = JoinSet::new();
        loop {
            let timer = {
                let mut queue = lock(&self.0.queue);
                while running.len() < CONCURRENCY
                    && let Some(key) = queue.start(Instant::now())
                {
                    let span = tracing::info_span!("reconcile", controller = self.0.name, object = %key);
                    running.spawn(self.clone().attempt(key.clone(), reconcile(key)).instrument(span));
                }
                self.0.metrics.queued(self.0.name, queue.depth());
                queue.next_timer().filter(|_| running.len() < CONCURRENCY)
            };
            tokio::select! {
                Some(_) = running.join_next() => {}
                () = self.0.woken.notified() => {}
                () = tokio::time::sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {}
                Some(ended) = watches.join_next() => panic!("a watch ended, so its cache is stale: {ended:?}"),
            }
        }
    }

    async fn attempt(self, key: Key, reconcile: impl Future<Output = Result<Next>>) {
        let started = Instant::now();
        let outcome = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(reconcile)).await;
        let (next, result) = match outcome {
            Ok(Ok(Next::Retry)) | Err(_) => (Next::Retry, "error"),
            Ok(Ok(next)) => (next, "ok"),
            Ok(Err(error)) if error.is_stale() => {
                tracing::debug!(%error, "the observation was stale");
                (Next::Retry, "conflict")
            }
            Ok(Err(error)) => {
                tracing::warn!(%error, "the reconcile failed");
                (Next::Retry, "error")
            }
        };
        self.0.metrics.reconciled(self.0.name, result, started.elapsed());
        lock(&self.0.queue).finish(&key, next, Instant::now());
    }
}
