//! The real reconciler of one engine on the in-memory API server, with one database: `db` in the namespace `demo`.
//!
//! The engines' own tests include this file too.
#![allow(dead_code, reason = "no one test binary uses all of it")]

use holdfast_protocol::Report;
use holdfast_protocol::layout::{BUNDLE_KEY, CONFIG_ANNOTATION, REPORT_ANNOTATION};
use holdfast_reconciler::secrets::{data, value_of};
use holdfast_reconciler::{Engine, Images, Platform, Reconciler, Settings};
use holdfast_runtime::object::Object;
use holdfast_runtime::{Key, Metrics, Runtime};
use holdfast_test_support::api_server::{ApiServer, Request, writes};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::task::JoinSet;

const MOST_ROUNDS: usize = 40;

/// What a healthy agent reports, given its pod's ordinal and the size of its StatefulSet.
pub type Agent = fn(u32, u32) -> Report;

pub struct Operator<E: Engine> {
    pub server: ApiServer,
    agent: Agent,
    reconciler: Reconciler<E>,
    _watches: JoinSet<()>,
}

impl<E: Engine> Operator<E> {
    /// Nothing is reconciled yet.
    pub async fn start(spec: Value, agent: Agent) -> Self {
        let server = ApiServer::default();
        server.create(E::PLURAL, json!(Object::<E>::new("demo", "db", spec)));
        Self::start_on(server, agent, Settings::default()).await
    }

    /// As a new process would, with nothing in memory.
    pub async fn restart(self) -> Self {
        self.restart_on(Platform::default()).await
    }

    /// The same, with other flags.
    pub async fn restart_on(self, platform: Platform) -> Self {
        let settings = Settings { images: Images { platform, ..Images::default() }, ..Settings::default() };
        Self::start_on(self.server, self.agent, settings).await
    }

    async fn start_on(server: ApiServer, agent: Agent, settings: Settings) -> Self {
        let runtime =
            Runtime::new(E::TRAITS.name, server.client(), &[], Metrics::register(&mut Default::default()), None);
        let reconciler = Reconciler::new(&runtime, settings);
        Self { _watches: runtime.fill().await, server, agent, reconciler }
    }

    /// Reconciles until that changes nothing, while the pods stay as they are.
    pub async fn converge(&self) -> Vec<Request> {
        self.server.converge(async || self.reconciler.reconcile(&Key::new("demo", "db")).await).await
    }

    /// The same, while pods start and their agents report.
    pub async fn roll_out(&self) -> Vec<Request> {
        let mut requests = self.converge().await;
        for _ in 0..MOST_ROUNDS {
            self.server.run_stateful_sets();
            self.report();
            let round = self.converge().await;
            let is_done = !round.iter().any(|request| request.is_write() && request.code == 200);
            requests.extend(round);
            if is_done {
                return requests;
            }
        }
        panic!("the rollout never ends: {:#?}", writes(&requests));
    }

    fn report(&self) {
        for pod in self.server.list("pods") {
            let pod: Pod = serde_json::from_value(pod).unwrap();
            let name = pod.name_any();
            let (set, ordinal) = name.rsplit_once('-').unwrap();
            let size = self.get("statefulsets", set)["spec"]["replicas"].as_u64().unwrap_or_default();
            let mut volumes = pod.spec.iter().flat_map(|spec| &spec.volumes).flatten();
            let bundle =
                volumes.find_map(|it| it.secret.as_ref()?.secret_name.as_ref().filter(|it| it.ends_with("-bundle")));
            let report = Report {
                bundle: bundle.and_then(|name| Some(self.bundle(name)["digest"].as_str()?.into())).unwrap_or_default(),
                config: pod.annotations().get(CONFIG_ANNOTATION).cloned().unwrap_or_default(),
                ..(self.agent)(ordinal.parse().unwrap(), size as u32)
            };
            self.patch(
                "pods",
                &name,
                json!({"metadata": {"annotations": {REPORT_ANNOTATION: json!(report).to_string()}}}),
            );
        }
    }

    /// Null if there is no such object.
    pub fn get(&self, plural: &str, name: &str) -> Value {
        self.server.get(plural, &format!("demo/{name}")).unwrap_or_default()
    }

    pub fn pod_uids(&self) -> Vec<Value> {
        self.server.list("pods").iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
    }

    pub fn names(&self, plural: &str) -> Vec<String> {
        self.server.list(plural).iter().map(|object| object["metadata"]["name"].as_str().unwrap().into()).collect()
    }

    pub fn create(&self, plural: &str, name: &str, mut object: Value) {
        object["metadata"]["namespace"] = "demo".into();
        object["metadata"]["name"] = name.into();
        self.server.create(plural, object);
    }

    pub fn patch(&self, plural: &str, name: &str, patch: Value) {
        self.server.patch(plural, &format!("demo/{name}"), patch);
    }

    pub fn delete(&self, plural: &str, name: &str) {
        self.server.delete(plural, &format!("demo/{name}"));
    }

    /// Merges this into the database's spec.
    pub fn edit(&self, spec: Value) {
        self.patch(E::PLURAL, "db", json!({"spec": spec}));
    }

    /// The reason of the database's condition of this type, if it holds.
    pub fn holds(&self, condition: &str) -> Option<String> {
        let database: Object<E> = serde_json::from_value(self.get(E::PLURAL, "db")).unwrap();
        Some(E::summary(database.status.as_ref()?).holds(condition)?.reason.clone())
    }

    pub fn event_reasons(&self) -> Vec<String> {
        self.server.list("events").iter().map(|event| event["reason"].as_str().unwrap().into()).collect()
    }

    /// Null if it does not parse.
    pub fn bundle(&self, name: &str) -> Value {
        let secret: Secret = serde_json::from_value(self.get("secrets", name)).unwrap_or_default();
        serde_json::from_slice(value_of(&secret, BUNDLE_KEY).unwrap_or_default()).unwrap_or_default()
    }
}

/// A Secret with one entry, or a patch that sets it.
pub fn secret(key: &str, text: &str) -> Value {
    json!({"data": data([(key, text)])})
}

/// Each of these writes was made, and in this order, judged by its first time.
#[track_caller]
pub fn assert_order(requests: &[Request], expected: &[&str]) {
    let writes = writes(requests);
    let positions: Option<Vec<_>> = expected.iter().map(|write| writes.iter().position(|it| it == write)).collect();
    assert!(positions.is_some_and(|positions| positions.is_sorted()), "{expected:#?} are not in order in {writes:#?}");
}

#[track_caller]
pub fn assert_at_most(requests: &[Request], budget: usize) {
    assert!(
        requests.len() <= budget,
        "{} requests: {:#?}",
        requests.len(),
        Vec::from_iter(requests.iter().map(Request::to_string))
    );
}

/// A cluster with a domain of its own, which assigns user ids.
pub fn unusual_platform() -> Platform {
    Platform { cluster_domain: "corp.example".into(), assigns_user_ids: true }
}
