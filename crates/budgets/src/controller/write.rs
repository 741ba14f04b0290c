//! Makes one write to a budget or a workload, with its span, event and metrics.

use holdfast_runtime::{Deadline, Error, Event, Result, delete_exactly, patching, posting};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::api::{DynamicObject, Patch};
use serde_json::json;

use super::context::Context;
use crate::breaker::is_overload;
use crate::budget::Budget;
use crate::plan::{Absence, Outcome, Step};
use crate::reason;
use crate::traces::Span;
use crate::workload::Workload;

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
    pub fn failure_event(&self, error: &Error) -> Option<Event> {
        if error.is_stale() || error.message().contains("is being terminated") {
            return None;
        }
        Some(match self {
            Self::Budget(_, Step::Create(_)) => Event::warning(reason::PDB_CREATION_FAILED, error.message()),
            Self::Budget(_, Step::Update(..)) => Event::warning(reason::PDB_UPDATE_FAILED, error.message()),
            Self::Budget(_, Step::Delete(_)) | Self::Orphan(_) => {
                Event::warning(reason::PDB_DELETION_FAILED, error.message())
            }
            Self::Release(_) => Event::warning(
                reason::FINALIZER_NOT_REMOVED,
                format!("{error}; see the chart's value budgets.takeOver"),
            ),
        })
    }
}

pub(super) async fn execute(context: &Context, write: Write<'_>, parent: &Span) -> Result<()> {
    let (key, workload) = match write {
        Write::Budget(outcome, _) => (&outcome.workload.key, Some(&*outcome.workload)),
        Write::Release(workload) => (&workload.key, Some(workload)),
        Write::Orphan(budget) => (&budget.key, None),
    };
    let kind = workload.map_or("PodDisruptionBudget", |workload| &workload.kind.resource.kind);
    let span = parent.child(write.verb(), &[("kind", kind), ("name", key.name())]);
    let api = Api::namespaced(context.runtime.client(), key.namespace());
    let result = match write {
        Write::Budget(outcome, step) => write_budget(context, outcome, step, &api).await.map(Some),
        Write::Orphan(budget) => delete(context, budget, "deployment_deleted", &api).await.map(|()| None),
        Write::Release(workload) => release(context, workload).await.map(|()| None),
    };
    context.record_write("deployment", key, result.as_ref().err(), &span);
    match (&result, workload) {
        (Ok(Some(event)), Some(workload)) => context.runtime.announce(&reference(workload), event.clone()).await,
        // An API server that is overloaded gets no event.
        (Err(error), Some(workload)) if !is_overload(error) => {
            if let Some(event) = write.failure_event(error) {
                context.runtime.publish_once(&reference(workload), event).await.ok();
            }
        }
        _ => {}
    }
    result.map(drop)
}

async fn write_budget(
    context: &Context,
    outcome: &Outcome,
    step: Step<'_>,
    api: &Api<PodDisruptionBudget>,
) -> Result<Event> {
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
            delete(context, budget, reason, api).await?;
            let why =
                outcome.wanted.as_ref().map_or_else(Absence::to_string, |it| format!("it duplicates {}", it.name));
            return Ok(Event::normal(reason::PDB_DELETED, format!("deleted {}: {why}", budget.key.name())));
        }
    };
    let draft = outcome.draft().expect("only a wanted budget is written");
    let object = draft.render(current, Timestamp::now());
    let name = &draft.wanted.name;
    let live = match current {
        Some(_) => api.patch(name, &patching(), &Patch::Merge(object)).deadline().await?,
        // Unlike an apply, this cannot take over a budget that a user has just made.
        None => {
            let parameters = posting();
            api.create(&parameters, &serde_json::from_value(object)?).deadline().await?
        }
    };
    context.budgets.record(&live);
    if !draft.is_met_by(&Budget::read(&live)) {
        let cause = format!("an admission webhook or policy alters the budget {name}; exempt it there");
        return Err(Error::Api(kube::core::Status::failure(&cause, "Invalid").with_code(422).boxed()));
    }
    let namespace = draft.workload.key.namespace();
    let class = draft.terms.class.name();
    let source = draft.policy.map_or("its annotation", |policy| &policy.id);
    let note = format!("{name} has {}: the class is {class}, under {source}", draft.wanted.limit);
    if current.is_some() {
        context.metrics.count("pdbs_updated", &[namespace, class]);
        return Ok(Event::normal(reason::PDB_UPDATED, note));
    }
    context.metrics.count("pdbs_created", &[namespace, class, draft.terms.function.name()]);
    Ok(Event::normal(reason::PDB_CREATED, note))
}

async fn delete(context: &Context, budget: &Budget, reason: &str, api: &Api<PodDisruptionBudget>) -> Result<()> {
    delete_exactly(api, budget.key.name(), &budget.uid).await?;
    context.metrics.count("pdbs_deleted", &[budget.key.namespace(), reason]);
    Ok(())
}

async fn release(context: &Context, Workload { kind, key, old_finalizer, .. }: &Workload) -> Result<()> {
    let Some((others, version)) = old_finalizer else { return Ok(()) };
    let api = Api::<DynamicObject>::namespaced_with(context.runtime.client(), key.namespace(), &kind.resource);
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version.0, "finalizers": others}}));
    let live = api.patch(key.name(), &patching(), &patch).deadline().await?;
    context.workloads.iter().filter(|(watched, _)| watched == kind).for_each(|(_, cache)| cache.record(&live));
    Ok(())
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
