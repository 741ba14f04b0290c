//! The watches, and the three kinds of reconcile: of a namespace's budgets, of all policies, and of one policy.

mod coverage;
mod namespace;
mod policies;
mod policy;
mod write;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use holdfast_runtime::{Cache, Key, Next, Result, Runtime};
use jiff::Timestamp;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Client;
use kube::core::{DynamicObject, ObjectMeta};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::breaker::Breaker;
use crate::budget::Budget;
use crate::metrics::Board;
use crate::policy::Policy;
use crate::workload::{Kind, Workload};
use crate::{Metrics, Settings, api, hash, lock};

const WORKLOADS_AT_ONCE: usize = 16;
const REDISCOVERY: Duration = Duration::from_secs(30);
const DISCOVERY_RETRY: Duration = Duration::from_secs(3);

struct Controller {
    runtime: Runtime,
    metrics: Metrics,
    literal: bool,
    started: Timestamp,
    policies: Cache<DynamicObject, Policy>,
    budgets: Cache<PodDisruptionBudget, Budget>,
    workloads: Vec<(Arc<Kind>, Cache<DynamicObject, Workload>)>,
    memories: Mutex<HashMap<Key, namespace::Memory>>,
    /// The statuses that are yet to be written, each with the version of the policy that it follows from.
    statuses: Mutex<HashMap<Key, (Option<String>, api::Status)>>,
    next_statuses: Mutex<Instant>,
    breaker: Mutex<Breaker>,
    turns: Semaphore,
}

/// Runs the controller until the future is dropped. An empty list of namespaces means all of them.
pub async fn run(
    client: Client,
    namespaces: &[String],
    settings: &Settings,
    shared: holdfast_runtime::Metrics,
    metrics: Metrics,
) {
    let discover = async || loop {
        match Kind::discover(&client, &settings.workloads).await {
            Ok(found) => return found,
            Err(error) => tracing::warn!(%error, "cannot read the workloads' CRDs; retrying"),
        }
        tokio::time::sleep(DISCOVERY_RETRY).await;
    };
    loop {
        let (kinds, problems) = discover().await;
        problems.iter().for_each(|problem| tracing::warn!(problem, "--budget-workloads: a kind is left out for now"));
        let runtime = Runtime::new(api::API, client.clone(), namespaces, shared.clone(), None);
        let controller = Arc::new(Controller::new(runtime.clone(), &kinds, settings, metrics.clone()));
        let _wipe = Wipe(&metrics);
        let change_of_kinds = async {
            while discover().await.0 == kinds {
                tokio::time::sleep(REDISCOVERY).await;
            }
        };
        tokio::select! {
            () = runtime.run(|key| controller.clone().reconcile(key)) => {}
            () = change_of_kinds => {}
        }
    }
}

/// A replica that has stopped leading must not go on showing what it last saw.
struct Wipe<'a>(&'a Metrics);

impl Drop for Wipe<'_> {
    fn drop(&mut self) {
        *lock(&self.0.board) = Board::default();
    }
}

/// The queue's key for all policies together.
fn all_policies() -> Key {
    Key::new("", "policies")
}

/// The queue's key for the workloads and budgets of an object's namespace.
fn namespace_of(metadata: &ObjectMeta) -> Key {
    Key::new(metadata.namespace.as_deref().unwrap_or_default(), "")
}

/// Changes with all that a plan takes from the policies.
fn revision(policies: &[Arc<Policy>]) -> u64 {
    hash(policies.iter().map(|it| (&it.metadata.uid, it.metadata.generation, it.is_terminating())).collect::<Vec<_>>())
}

impl Controller {
    fn new(runtime: Runtime, kinds: &[Arc<Kind>], settings: &Settings, metrics: Metrics) -> Self {
        let watch = |kind: &Arc<Kind>| {
            let own = kind.clone();
            let read = move |it: &DynamicObject| Some((namespace_of(&it.metadata), Workload::read(&own, it)));
            (kind.clone(), runtime.watch_untyped(&kind.resource, "", !kind.is_built_in(), read))
        };
        let trust = settings.clone();
        let read_policy = move |it: &DynamicObject| Some((all_policies(), Policy::read(it, &trust)));
        Self {
            policies: runtime.watch_untyped(&api::resource(), "", false, read_policy),
            budgets: runtime.watch("", |it: &PodDisruptionBudget| Some((namespace_of(&it.metadata), Budget::read(it)))),
            workloads: kinds.iter().map(watch).collect(),
            runtime,
            metrics,
            literal: settings.literal,
            started: Timestamp::now(),
            memories: Mutex::default(),
            statuses: Mutex::default(),
            next_statuses: Mutex::new(Instant::now()),
            breaker: Mutex::default(),
            turns: Semaphore::new(WORKLOADS_AT_ONCE),
        }
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let start = Instant::now();
        if key == all_policies() {
            return Ok(self.reconcile_policies());
        } else if !key.name().is_empty() {
            let result = self.reconcile_policy(&key).await;
            self.metrics.reconciled("pdbpolicy", result.is_ok(), start.elapsed());
            return result;
        }
        let (next, succeeded) = self.reconcile_namespace(&key).await;
        self.metrics.reconciled("deployment", succeeded, start.elapsed());
        Ok(next)
    }

    /// How much longer the breaker holds writes back.
    fn pause(&self) -> Option<Duration> {
        lock(&self.breaker).wait(Instant::now())
    }
}
