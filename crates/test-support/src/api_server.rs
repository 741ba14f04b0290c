//! A stand-in for the Kubernetes API server, in memory, on which a test runs a real controller in milliseconds.
//!
//! It stores any JSON under any plural, with versions, preconditions, finalizers, a status subresource and watches. It
//! has no schemas, defaults, admission, RBAC or paging, collects no garbage, and weighs no eviction against a budget.
//! The suites that run on a real API server are therefore the proof.
//!
//! Objects are named by their plural and a path, which is `NAMESPACE/NAME`, or `NAME` for a cluster-scoped one.

mod apply;
mod request;
mod selector;
mod stateful_sets;
mod store;

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};

pub use self::request::{Request, Verb};
use self::store::{Failure, Store};

/// More turns of the scheduler than a request or an event needs to reach its task.
const QUIET_TURNS: usize = 32;
const MOST_RECONCILES: usize = 20;

type Rule = (u16, Box<dyn Fn(&Request) -> bool + Send>);

#[derive(Clone, Default)]
pub struct ApiServer(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    store: Store,
    log: Vec<Request>,
    failing: Vec<Rule>,
}

impl ApiServer {
    /// Call it inside a tokio runtime.
    pub fn client(&self) -> Client {
        let server = self.clone();
        let serve = move |request: http::Request<Body>| {
            let server = server.clone();
            async move {
                let (head, body) = request.into_parts();
                let request = Request::parse(&head, &body.collect_bytes().await.unwrap());
                let (sender, lines) = unbounded();
                let code = server.state().serve(request, sender);
                let frames = lines.map(|line| Ok::<_, Infallible>(Frame::data(Bytes::from(format!("{line}\n")))));
                http::Response::builder().status(code).body(StreamBody::new(frames))
            }
        };
        Client::new(tower::service_fn(serve), "default")
    }

    /// Like the four below, it acts for a user or for Kubernetes, and is not logged. It keeps the object's status.
    pub fn create(&self, plural: &str, object: Value) -> Value {
        self.state().store.create(plural, object, false).unwrap()
    }

    pub fn get(&self, plural: &str, path: &str) -> Option<Value> {
        self.state().store.get(plural, path).ok()
    }

    pub fn list(&self, plural: &str) -> Vec<Value> {
        self.state().store.all(plural).cloned().collect()
    }

    /// A JSON merge patch, which may set the status too.
    pub fn patch(&self, plural: &str, path: &str, patch: Value) {
        let store = &mut self.state().store;
        let mut object = store.get(plural, path).unwrap();
        json_patch::merge(&mut object, &patch);
        store.update(plural, path, object, false).unwrap();
    }

    pub fn delete(&self, plural: &str, path: &str) {
        self.state().store.delete(plural, path, &Value::Null, false).unwrap();
    }

    /// Answers the requests that `picks` with this HTTP status, until [`recover`](Self::recover).
    pub fn fail(&self, code: u16, picks: impl Fn(&Request) -> bool + Send + 'static) {
        self.state().failing.push((code, Box::new(picks)));
    }

    pub fn recover(&self) {
        self.state().failing.clear();
    }

    /// The clients' requests since the last call, in order.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state().log)
    }

    /// Lets watches start and deliver what has happened. It relies on a runtime with one thread, as `tokio::test` has.
    pub async fn deliver_events(&self) {
        loop {
            let before = self.state().log.len();
            for _ in 0..QUIET_TURNS {
                tokio::task::yield_now().await;
            }
            if self.state().log.len() == before {
                return;
            }
        }
    }

    /// Reconciles on fresh caches until that changes nothing. Returns every request of those reconciles.
    pub async fn converge<T>(&self, reconcile: impl AsyncFn() -> T) -> Vec<Request> {
        self.deliver_events().await;
        self.take_requests();
        for _ in 0..MOST_RECONCILES {
            let before = self.state().store.version();
            reconcile().await;
            self.deliver_events().await;
            if self.state().store.version() == before {
                return self.take_requests();
            }
        }
        panic!("it never comes to rest: {:#?}", writes(&self.take_requests()));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

/// Those that are meant to change something, but for events, each as `VERB PLURAL[/SUBRESOURCE] NAME`.
pub fn writes(requests: &[Request]) -> Vec<String> {
    requests.iter().filter(|request| request.is_write() && request.plural != "events").map(Request::to_string).collect()
}

impl State {
    fn serve(&mut self, mut request: Request, body: UnboundedSender<Value>) -> u16 {
        let answer = match self.failing.iter().find(|(_, picks)| picks(&request)) {
            Some((code, _)) => Err(Failure::new(*code, "Injected", format!("the test fails `{request}`"))),
            None if request.verb == Verb::Watch => {
                self.store.watch(request.clone(), body.clone());
                Ok(None)
            }
            None => self.answer(&request).map(Some),
        };
        request.code = answer.as_ref().map_or_else(|failure| failure.code, |_| 200);
        if let Some(answer) = answer.unwrap_or_else(|failure| Some(failure.status())) {
            body.unbounded_send(answer).expect("the response is not sent yet");
        }
        let code = request.code;
        self.log.push(request);
        code
    }

    fn answer(&mut self, request: &Request) -> Result<Value, Failure> {
        let Request { verb, plural, body, dry_run, .. } = request;
        let (store, path) = (&mut self.store, &request.path());
        let object = match verb {
            Verb::Get => store.get(plural, path)?,
            Verb::List | Verb::Watch => {
                let items = store.all(plural).filter(|object| request.selects(object));
                let items: Value = items.map(|object| request.view(object)).collect();
                return Ok(json!({"metadata": {"resourceVersion": store.version().to_string()}, "items": items}));
            }
            Verb::Delete => store.delete(plural, path, body, *dry_run)?,
            Verb::Evict => {
                store.delete(plural, path, &body["deleteOptions"], *dry_run)?;
                return Ok(json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "code": 201}));
            }
            Verb::Create => store.create(plural, request.confine(&Value::Null, body.clone()), *dry_run)?,
            Verb::Apply if store.get(plural, path).is_err() => {
                if body["metadata"]["uid"].is_string() {
                    return Err(Failure::conflict(path));
                }
                store.create(plural, request.confine(&Value::Null, request.edit(&json!({}))?), *dry_run)?
            }
            Verb::Replace | Verb::Patch | Verb::Apply => {
                let old = store.get(plural, path)?;
                store.update(plural, path, request.confine(&old, request.edit(&old)?), *dry_run)?
            }
        };
        Ok(request.view(&object))
    }
}
