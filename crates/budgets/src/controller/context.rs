//! What the reconcilers share: the caches, the metrics and the circuit breaker.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use holdfast_runtime::{Cache, Error, Key, Runtime, lock};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::{DynamicObject, ObjectMeta};
use tokio::time::Instant;

use crate::api;
use crate::breaker::{Breaker, is_overload};
use crate::budget::Budget;
use crate::change::hash;
use crate::metrics::Metrics;
use crate::policy::Policy;
use crate::settings::Settings;
use crate::traces::Span;
use crate::workload::{Kind, Workload};

pub(super) struct Context {
    pub runtime: Runtime,
    pub metrics: Metrics,
    pub policies: Cache<DynamicObject, Policy>,
    pub budgets: Cache<PodDisruptionBudget, Budget>,
    pub workloads: Vec<(Arc<Kind>, Cache<DynamicObject, Workload>)>,
    breaker: Mutex<Breaker>,
}

impl Context {
    pub fn new(runtime: Runtime, kinds: &[Arc<Kind>], settings: &Settings, metrics: Metrics) -> Self {
        let watch = |kind: &Arc<Kind>| {
            let own = kind.clone();
            let read = move |it: &DynamicObject| Some((namespace_of(&it.metadata), Workload::read(&own, it)));
            (kind.clone(), runtime.watch_untyped(&kind.resource, "", !kind.is_built_in(), read))
        };
        let settings = settings.clone();
        let read_policy = move |it: &DynamicObject| Some((all_policies(), Policy::read(it, &settings)));
        Self {
            policies: runtime.watch_untyped(&api::resource(), "", false, read_policy),
            budgets: runtime.watch("", |it: &PodDisruptionBudget| Some((namespace_of(&it.metadata), Budget::read(it)))),
            workloads: kinds.iter().map(watch).collect(),
            runtime,
            metrics,
            breaker: Mutex::default(),
        }
    }

    pub fn workloads_in(&self, namespace: &Key) -> Vec<Arc<Workload>> {
        self.workloads.iter().flat_map(|(_, cache)| cache.owned_by(namespace)).collect()
    }

    /// How much longer the breaker holds writes back.
    pub fn pause(&self) -> Option<Duration> {
        lock(&self.breaker).wait(Instant::now())
    }

    /// Reports how a write for `object` ended to the log, the metrics, the trace and the breaker.
    pub fn record_write(&self, controller: &str, object: &Key, error: Option<&Error>, span: &Span) {
        if let Some(error) = error.filter(|error| !error.is_stale()) {
            tracing::warn!(%object, %error, "a write failed");
            self.metrics.count("reconciliation_errors", &[controller, error_type(error)]);
            span.fail(error.message());
        }
        let mut breaker = lock(&self.breaker);
        breaker.record(hash(object), error.is_some_and(is_overload), Instant::now());
        let is_open = breaker.is_open();
        if std::mem::replace(&mut lock(&self.metrics.snapshot).is_breaker_open, is_open) != is_open {
            let state = if is_open { "open" } else { "closed" };
            tracing::warn!("the circuit breaker is {state}");
            self.metrics.count("circuit_breaker_transitions", &[state]);
        }
    }
}

/// The queue's key for all policies together.
pub(super) fn all_policies() -> Key {
    Key::new("", "policies")
}

/// The queue's key for the workloads and budgets of an object's namespace.
fn namespace_of(metadata: &ObjectMeta) -> Key {
    Key::new(metadata.namespace.as_deref().unwrap_or_default(), "")
}

/// Changes with all that a plan takes from the policies.
pub(super) fn revision(policies: &[Arc<Policy>]) -> u64 {
    hash(policies.iter().map(|it| (&it.metadata.uid, it.metadata.generation, it.is_terminating())).collect::<Vec<_>>())
}

pub(super) fn error_type(error: &Error) -> &'static str {
    match error.code() {
        Some(403) => "forbidden",
        Some(404) => "not_found",
        Some(409) => "conflict",
        Some(429) => "throttled",
        Some(500..) => "server_error",
        Some(_) => "invalid",
        None => "unreachable",
    }
}
