//! Single writes, each with its span, its event, its count and its word to the breaker.

use holdfast_runtime::{Deadline, Error, Event, Key, Result, delete_exactly, patching, posting};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::api::{DynamicObject, Patch};
use serde_json::json;
use tokio::time::Instant;

use super::Controller;
use crate::breaker::is_strain;
use crate::budget::Budget;
use crate::plan::{Absence, Outcome, Step};
use crate::traces::Span;
use crate::workload::Workload;
use crate::{hash, lock};

#[derive(Clone, Copy)]
pub(super) enum Write<'a> {
    Budget(&'a Outcome, Step<'a>),
    Orphan(&'a Budget),
    /// Removes PDB Operator's finalizer.
    Release(&'a Workload),
}

impl Write<'_> {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Budget(_, Step::Create(_)) => "create",
            Self::Budget(_, Step::Update(..)) => "update",
            Self::Budget(_, Step::Delete(_)) | Self::Orphan(_) => "delete",
            Self::Release(_) => "release",
        }
    }

    pub fn deletes(&self) -> Option<&Budget> {
        if let Self::Budget(_, Step::Delete(budget)) | Self::Orphan(budget) = self { Some(budget) } else { None }
    }

    /// What to tell the user, unless the error is routine.
    pub fn complaint(&self, error: &Error) -> Option<Event> {
        if error.is_stale() || error.message().contains("is being terminated") {
            return None;
        }
        Some(match self.verb() {
            "create" => Event::warning("PDBCreationFailed", error.message()),
            "update" => Event::warning("PDBUpdateFailed", error.message()),
            "delete" => Event::warning("PDBDeletionFailed", error.message()),
            _ => Event::warning("FinalizerNotRemoved", format!("{error}; see the chart's value budgets.takeOver")),
        })
    }
}

impl Controller {
    pub(super) async fn write(&self, write: Write<'_>, parent: &Span) -> Result<()> {
        let (key, workload) = match write {
            Write::Budget(outcome, _) => (&outcome.workload.key, Some(&*outcome.workload)),
            Write::Release(workload) => (&workload.key, Some(workload)),
            Write::Orphan(budget) => (&budget.key, None),
        };
        let kind = workload.map_or("PodDisruptionBudget", |workload| &workload.kind.resource.kind);
        let span = parent.child(write.verb(), &[("kind", kind), ("name", key.name())]);
        let api = Api::namespaced(self.runtime.client(), key.namespace());
        let result = match write {
            Write::Budget(outcome, step) => self.take(outcome, step, &api).await.map(Some),
            Write::Orphan(budget) => self.delete(budget, "deployment_deleted", &api).await.map(|()| None),
            Write::Release(workload) => self.release(workload).await.map(|()| None),
        };
        self.observe("deployment", key, result.as_ref().err(), &span);
        match (&result, workload) {
            (Ok(Some(event)), Some(workload)) => self.runtime.announce(&reference(workload), event.clone()).await,
            // An API server under strain is not sent more.
            (Err(error), Some(workload)) if !is_strain(error) => {
                if let Some(event) = write.complaint(error) {
                    self.runtime.publish_once(&reference(workload), event).await.ok();
                }
            }
            _ => {}
        }
        result.map(drop)
    }

    async fn take(&self, outcome: &Outcome, step: Step<'_>, api: &Api<PodDisruptionBudget>) -> Result<Event> {
        let current = match step {
            Step::Create(_) => None,
            Step::Update(budget, _) => Some(budget),
            Step::Delete(budget) => {
                let reason = match &outcome.wanted {
                    Ok(_) => "duplicate",
                    Err(Absence::Terminating) => "deployment_deleted",
                    Err(Absence::Unmanaged) => "unmanaged",
                    Err(Absence::TooSmall) => "insufficient_replicas",
                    Err(Absence::Window) => "maintenance_window",
                    Err(_) => "overlap",
                };
                self.delete(budget, reason, api).await?;
                let why =
                    outcome.wanted.as_ref().map_or_else(Absence::to_string, |it| format!("it duplicates {}", it.name));
                return Ok(Event::normal("PDBDeleted", format!("deleted {}: {why}", budget.key.name())));
            }
        };
        let draft = outcome.draft().expect("only a wanted budget is written");
        let (object, name) = (draft.render(current, Timestamp::now()), &draft.wanted.name);
        let live = match current {
            Some(_) => api.patch(name, &patching(), &Patch::Merge(object)).deadline().await?,
            // Unlike an apply, this cannot take over a budget that a user has just made.
            None => {
                let parameters = posting();
                api.create(&parameters, &serde_json::from_value(object)?).deadline().await?
            }
        };
        self.budgets.record(&live);
        if !draft.is_met_by(&Budget::read(&live)) {
            let cause = format!("an admission webhook or policy alters the budget {name}; exempt it there");
            return Err(Error::Api(kube::core::Status::failure(&cause, "Invalid").with_code(422).boxed()));
        }
        let (namespace, class) = (draft.workload.key.namespace(), draft.terms.class.name());
        let source = draft.policy.map_or("its annotation", |policy| &policy.id);
        let note = format!("{name} has {}: the class is {class}, under {source}", draft.wanted.limit);
        if current.is_some() {
            self.metrics.count("pdbs_updated", &[namespace, class]);
            return Ok(Event::normal("PDBUpdated", note));
        }
        self.metrics.count("pdbs_created", &[namespace, class, draft.terms.function.name()]);
        Ok(Event::normal("PDBCreated", note))
    }

    async fn delete(&self, budget: &Budget, reason: &str, api: &Api<PodDisruptionBudget>) -> Result<()> {
        delete_exactly(api, budget.key.name(), &budget.uid).await?;
        self.metrics.count("pdbs_deleted", &[budget.key.namespace(), reason]);
        Ok(())
    }

    async fn release(&self, Workload { kind, key, unreleased, .. }: &Workload) -> Result<()> {
        let Some((others, version)) = unreleased else { return Ok(()) };
        let api = Api::<DynamicObject>::namespaced_with(self.runtime.client(), key.namespace(), &kind.resource);
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version.0, "finalizers": others}}));
        let live = api.patch(key.name(), &patching(), &patch).deadline().await?;
        self.workloads.iter().filter(|(watched, _)| watched == kind).for_each(|(_, cache)| cache.record(&live));
        Ok(())
    }

    /// Notes how a write for `object` ended.
    pub(super) fn observe(&self, controller: &str, object: &Key, error: Option<&Error>, span: &Span) {
        if let Some(error) = error.filter(|error| !error.is_stale()) {
            tracing::warn!(%object, %error, "a write failed");
            self.metrics.count("reconciliation_errors", &[controller, error_type(error)]);
            span.fail(error.message());
        }
        let mut breaker = lock(&self.breaker);
        breaker.record(hash(object), error.is_some_and(is_strain), Instant::now());
        let is_open = breaker.is_open();
        if std::mem::replace(&mut lock(&self.metrics.board).is_breaker_open, is_open) != is_open {
            let state = if is_open { "open" } else { "closed" };
            tracing::warn!("the circuit breaker is {state}");
            self.metrics.count("circuit_breaker_transitions", &[state]);
        }
    }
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

pub(super) fn reference(Workload { kind, key, uid, .. }: &Workload) -> ObjectReference {
    ObjectReference {
        api_version: Some(kind.resource.api_version.clone()),
        kind: Some(kind.resource.kind.clone()),
        namespace: Some(key.namespace().into()),
        name: Some(key.name().into()),
        uid: Some(uid.to_string()),
        ..ObjectReference::default()
    }
}
