//! The one place where watches start, and so the one place that decides which objects this process sees.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use crate::controller::PendingWatch;
use crate::{Runtime, lock};

/// A page is held whole before it is trimmed, so its size sets the peak of memory.
const PAGE_SIZE: u32 = 100;
/// kube bounds a quiet watch, but not a list.
const PAGE_DEADLINE: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(5);
const ABSENT_RETRY: Duration = Duration::from_secs(10);

/// A kind of object that can be watched.
pub trait Watched: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static {}
impl<K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static> Watched for K {}

/// Receives a watch's events. `scope` is the watch's namespace, or empty when it covers all.
pub(crate) trait Sink<K>: Send + Sync + 'static {
    fn receive(&self, scope: &str, event: Event<K>);

    /// The optional kind is not there. A finished listing says that it has come.
    fn absent(&self, _scope: &str) {}
}

pub(crate) struct Source<K> {
    pub api: Api<K>,
    pub kind: String,
    pub selector: Option<String>,
    /// The kind may not be installed, or not be granted to us. It then counts as having no objects.
    pub optional: bool,
}

impl Runtime {
    /// One `Api` for all namespaces, or one for each that is listed.
    pub(crate) fn scopes<K>(&self, resource: &K::DynamicType) -> Vec<Api<K>>
    where
        K: Resource<Scope: kube::core::NamespaceScope>,
    {
        if self.0.namespaces.is_empty() {
            return vec![Api::all_with(self.client(), resource)];
        }
        self.0.namespaces.iter().map(|namespace| Api::all_with(self.client(), resource).constrain(namespace)).collect()
    }

    pub(crate) fn follow<K: Watched>(&self, source: Source<K>, sink: Arc<dyn Sink<K>>) {
        let (done, listed) = oneshot::channel();
        let task = follow(self.0.metrics.clone(), source, sink, done).boxed();
        lock(&self.0.watches).push(PendingWatch { task, listed, leads: false });
    }
}

async fn follow<K: Watched>(
    metrics: crate::Metrics,
    source: Source<K>,
    sink: Arc<dyn Sink<K>>,
    listed: oneshot::Sender<()>,
) {
    let Source { api, kind, selector, optional } = source;
    let scope = api.namespace().unwrap_or_default().to_owned();
    let config = watcher::Config { label_selector: selector, page_size: Some(PAGE_SIZE), ..Default::default() };
    let start = || watcher::watcher(api.clone(), config.clone()).boxed();
    let (mut events, mut listed, mut listing, mut retry) = (start(), Some(listed), false, FIRST_RETRY);
    loop {
        let next =
            if listing { tokio::time::timeout(PAGE_DEADLINE, events.next()).await } else { Ok(events.next().await) };
        let problem = match next {
            Ok(Some(Ok(event))) => {
                listing = matches!(event, Event::Init | Event::InitApply(_));
                sink.receive(&scope, event);
                if !listing {
                    retry = FIRST_RETRY;
                    listed.take();
                }
                continue;
            }
            Ok(Some(Err(error))) if optional && is_absent(&error) => {
                tracing::debug!(kind, "the kind is not available");
                sink.absent(&scope);
                listed.take();
                events = start();
                tokio::time::sleep(ABSENT_RETRY).await;
                continue;
            }
            Ok(Some(Err(error))) => error.to_string(),
            Ok(None) | Err(_) => {
                events = start();
                "the list got no answer".to_owned()
            }
        };
        tracing::warn!(kind, namespace = scope, problem, "the watch failed and will be retried");
        metrics.watch_failed(&kind);
        tokio::time::sleep(retry).await;
        retry = (retry * 2).min(LAST_RETRY);
    }
}

fn is_absent(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => matches!(status.code, 403 | 404),
        _ => false,
    }
}

/// Resource versions of one kind are integers that rise with each write.
pub(crate) fn version_of(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default()
}
