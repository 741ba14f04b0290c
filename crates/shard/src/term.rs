//! What a shard may do while it holds its Lease.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use kube::api::{Patch, PatchParams};
use kube::core::Request;
use kube::{Client, Resource, ResourceExt};
use serde_json::json;
use tokio::sync::RwLock;

use crate::names;

/// One unbroken holding of a shard's Lease. Clones are cheap, and none is of use once the term has ended.
#[derive(Clone)]
pub struct Term(Arc<Inner>);

struct Inner {
    client: Client,
    owner_label: String,
    next_label: String,
    index: usize,
    number: u32,
    length: Duration,
    state: Mutex<State>,
    /// Each reconcile holds it for reading.
    busy: RwLock<()>,
}

struct State {
    /// When the last successful renewal was sent. None once the term has ended.
    renewed: Option<Moment>,
    winding_down: bool,
}

/// Read from both clocks: the monotonic one stands still while the machine is suspended, and the other can be set back.
#[derive(Clone, Copy)]
pub(crate) struct Moment(Instant, SystemTime);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

impl Term {
    /// This shard's position in the configuration's `pods`.
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// The label selector of this shard's objects. To a watch with it, an object that moves away looks deleted.
    pub fn selector(&self) -> String {
        format!("{}={}", self.0.owner_label, self.0.index)
    }

    /// A fencing token for systems outside Kubernetes. For one object it never falls, and each new owner's is higher.
    pub fn epoch(&self, object: &impl Resource) -> (u64, u32) {
        (object.resource_version().and_then(|version| version.parse().ok()).unwrap_or_default(), self.0.number)
    }

    /// Runs `reconcile` if `object` is this shard's to work on, and returns its output.
    ///
    /// Returns `None` if the object is another shard's, if it was asked for and has now been passed on, or if the term
    /// is over. `reconcile` is never polled after the term's end. An error means that passing the object on failed,
    /// and should be retried.
    ///
    /// `object` must come from a watch that began in this term, and no two calls for one object may overlap. kube's
    /// `Controller` sees to both.
    pub async fn guard<K, T>(&self, object: &K, reconcile: impl Future<Output = T>) -> kube::Result<Option<T>>
    where
        K: Resource<DynamicType: Default>,
    {
        let Ok(_busy) = self.0.busy.try_read() else { return Ok(None) };
        let (labels, index) = (object.labels(), self.0.index.to_string());
        if self.state().winding_down || labels.get(&self.0.owner_label) != Some(&index) {
            return Ok(None);
        }
        match labels.get(&self.0.next_label).filter(|next| **next != index) {
            Some(next) => self.while_held(self.pass_on(object, next)).await.transpose().map(|_| None),
            None => Ok(self.while_held(reconcile).await),
        }
    }

    /// The version makes a stale cache harmless: every copy that is older than this write either asks for the same
    /// write, which then fails, or is older still and has been replaced.
    async fn pass_on<K: Resource<DynamicType: Default>>(&self, object: &K, next: &str) -> kube::Result<()> {
        let Inner { client, owner_label, next_label, .. } = &*self.0;
        let labels = json!({owner_label: next, next_label: null});
        let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "labels": labels}});
        let request = Request::new(K::url_path(&Default::default(), object.meta().namespace.as_deref()))
            .patch_metadata(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch))
            .map_err(kube::Error::BuildRequest)?;
        match tokio::time::timeout(self.0.length, client.request_text(request)).await {
            Ok(Ok(_)) => tracing::info!(to = next, "passed the object on"),
            // The watch is about to bring the change.
            Ok(Err(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => {}
            Ok(Err(error)) => return Err(error),
            Err(elapsed) => return Err(kube::Error::Service(elapsed.into())),
        }
        Ok(())
    }

    /// Reads the clock before every poll. A timer would not do: after a freeze, the work could be polled before it.
    async fn while_held<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|context| if self.left().is_zero() { Poll::Ready(None) } else { work.as_mut().poll(context).map(Some) })
            .await
    }

    pub(crate) fn new(client: Client, name: &str, index: usize, number: u32, sent: Moment, length: Duration) -> Self {
        Self(Arc::new(Inner {
            client,
            owner_label: names::owner_label(name),
            next_label: names::next_label(name),
            index,
            number,
            length,
            state: Mutex::new(State { renewed: Some(sent), winding_down: false }),
            busy: RwLock::new(()),
        }))
    }

    /// A term that has run out stays so, since its reconciles may have been cut short.
    pub(crate) fn extend(&self, sent: Moment) {
        let mut state = self.state();
        state.renewed = state.renewed.filter(|renewed| renewed.elapsed() < self.0.length).map(|_| sent);
    }

    pub(crate) fn end(&self) {
        self.state().renewed = None;
    }

    pub(crate) async fn expired(&self) {
        while !self.left().is_zero() {
            tokio::time::sleep(self.left()).await;
        }
    }

    /// Lets no reconcile start, and waits for those under way.
    pub(crate) async fn wind_down(&self) {
        self.state().winding_down = true;
        drop(self.0.busy.write().await);
    }

    fn left(&self) -> Duration {
        self.state().renewed.map_or(Duration::ZERO, |renewed| self.0.length.saturating_sub(renewed.elapsed()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use k8s_openapi::api::core::v1::ConfigMap;
    use tokio::task::yield_now;

    use super::*;

    const LENGTH: Duration = Duration::from_secs(3600);

    /// Its client is never used.
    fn term() -> Term {
        let client = Client::try_from(kube::Config::new("http://127.0.0.1:1".parse().unwrap())).unwrap();
        Term::new(client, "demo", 1, 1, Moment::now(), LENGTH)
    }

    fn owned_by(index: &str) -> ConfigMap {
        serde_json::from_value(json!({"metadata": {"labels": {names::owner_label("demo"): index}}})).unwrap()
    }

    #[tokio::test]
    async fn only_its_own_objects_are_reconciled() {
        for (label, want) in [("1", Some(())), ("0", None), ("01", None), ("", None)] {
            assert_eq!(term().guard(&owned_by(label), async {}).await.unwrap(), want, "{label:?}");
        }
    }

    #[tokio::test]
    async fn a_reconcile_that_slept_through_its_term_takes_no_further_step() {
        let term = term();
        let reconcile = async {
            term.state().renewed = Some(Moment(Instant::now(), SystemTime::now() - LENGTH));
            term.extend(Moment::now());
            yield_now().await;
            panic!("it was polled again");
        };
        assert_eq!(term.guard(&owned_by("1"), reconcile).await.unwrap(), None::<()>);
    }

    #[tokio::test]
    async fn winding_down_waits_for_running_reconciles_and_starts_no_more() {
        let (term, object) = (term(), owned_by("1"));
        let mut running = pin!(term.guard(&object, yield_now()));
        assert!(running.as_mut().now_or_never().is_none());
        assert!(term.wind_down().now_or_never().is_none());
        assert_eq!(term.guard(&object, async {}).await.unwrap(), None);
        assert_eq!(running.await.unwrap(), Some(()));
        term.wind_down().await;
    }
}
