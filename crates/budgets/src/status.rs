//! A policy's status, from what the namespaces last reported.

use std::collections::HashMap;

use holdfast_runtime::findings::Invalid;
use holdfast_runtime::{Conditions, Event};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::api::Status;
use crate::plan::{Absence, Outcome};
use crate::policy::Policy;
use crate::reason;
use holdfast_runtime::window::Phase;

/// Keeps the object well under etcd's limit.
const MAX_LISTED: usize = 2000;
const MAX_NAMED: usize = 10;

/// A namespace's outcomes, once its reconcile has nothing left to do, or only writes that keep failing.
#[derive(Debug)]
pub(crate) struct Report {
    /// Of the policies that it was planned with.
    pub revision: u64,
    pub outcomes: Vec<Outcome>,
    /// Why a write keeps failing, by the workload's uid.
    pub failures: HashMap<Box<str>, String>,
}

impl Report {
    /// Leaves out the workloads that no status or metric speaks of, such as a whole fleet of databases.
    pub fn new(revision: u64, mut outcomes: Vec<Outcome>, failures: HashMap<Box<str>, String>) -> Self {
        outcomes.retain(|Outcome { resolution, current, .. }| {
            !resolution.contenders.is_empty() || resolution.terms.is_some() || !current.is_empty()
        });
        outcomes.shrink_to_fit();
        Self { revision, outcomes, failures }
    }
}

/// A workload that a policy selects, and why a write for it keeps failing.
pub(crate) type Selected<'a> = (&'a Outcome, Option<&'a String>);

pub(crate) fn selections<'a>(reports: impl Iterator<Item = &'a Report>) -> HashMap<&'a str, Vec<Selected<'a>>> {
    let mut selections = HashMap::<_, Vec<_>>::new();
    for report in reports {
        for outcome in &report.outcomes {
            for (policy, _) in &outcome.resolution.contenders {
                selections.entry(&*policy.id).or_default().push((outcome, report.failures.get(&outcome.workload.uid)));
            }
        }
    }
    selections
}

/// Equal to the policy's present status unless something has changed.
pub(crate) fn status(policy: &Policy, selected: &[Selected], now: Timestamp) -> Status {
    let won: Vec<_> =
        selected.iter().filter(|(it, _)| it.resolution.policy().is_some_and(|it| it.id == policy.id)).collect();
    let about = |remark: &dyn Fn(&Selected) -> Option<String>| {
        let remarks: Vec<_> = won.iter().filter_map(|it| Some(format!("{}: {}", it.0.workload, remark(it)?))).collect();
        let more =
            remarks.get(MAX_NAMED..).filter(|rest| !rest.is_empty()).map(|rest| format!("And {} more", rest.len()));
        remarks.into_iter().take(MAX_NAMED).chain(more).collect::<Vec<_>>().join(". ")
    };
    let budgets: Vec<_> = won.iter().filter_map(|(outcome, _)| outcome.current.first()).collect();
    let (errors, failures) =
        (Invalid(policy.findings.errors.clone()).to_string(), about(&|(_, failure)| failure.cloned()));
    let problem = [(reason::POLICY_INVALID, &errors), (reason::WRITE_FAILED, &failures)]
        .into_iter()
        .find(|(_, text)| !text.is_empty());

    let mut conditions = Conditions::new(&policy.status.conditions, policy.metadata.generation, now);
    let matched = if selected.is_empty() { reason::NO_COMPONENTS_MATCHED } else { reason::COMPONENTS_MATCHED };
    let summary = format!("{} selected, {} won, {} with a budget", selected.len(), won.len(), budgets.len());
    conditions.set("Ready", problem.is_none(), problem.map_or(matched, |(reason, _)| reason), &summary);
    conditions.set(
        "Validated",
        errors.is_empty(),
        if errors.is_empty() { reason::POLICY_VALID } else { reason::POLICY_INVALID },
        &errors,
    );
    if let Some((reason, message)) = problem {
        conditions.set("Stalled", true, reason, message);
    }
    let relaxed = about(&|(it, _)| {
        let limit = it.resolution.terms.filter(|_| it.is_relaxed())?.limit;
        Some(format!("{limit} of {} would allow no eviction, so one is allowed", it.workload.replicas))
    });
    let absent = about(&|(it, _)| match &it.wanted {
        Err(absence @ (Absence::Covered(_) | Absence::SameLabels(_) | Absence::NoSelector)) => {
            Some(absence.to_string())
        }
        _ => None,
    });
    let mistyped = about(&|(it, _)| {
        Some(it.resolution.notices.iter().find(|it| it.reason == reason::INVALID_CONFIGURATION)?.note.clone())
    });
    let window = Phase::of(&policy.windows, now);
    let window = window.until.filter(|_| window.open).map(|end| format!("the budgets are removed until {end}"));
    let namespaces = &policy.spec.workload_selector.namespaces;
    let is_confined =
        !policy.trusted && (namespaces.is_empty() || namespaces.iter().any(|it| it != policy.key.namespace()));
    let confined = is_confined.then(|| {
        format!("it covers only {}; to reach further, add that to budgets.trustedNamespaces", policy.key.namespace())
    });
    for (kind, reason, message) in [
        ("Relaxed", reason::FIGURE_ALLOWS_NO_EVICTION, relaxed),
        ("Withdrawn", reason::BUDGET_WOULD_OVERLAP, absent),
        ("AnnotationsInvalid", reason::INVALID_CONFIGURATION, mistyped),
        ("MaintenanceWindowActive", reason::WINDOW_OPEN, window.unwrap_or_default()),
        ("Confined", reason::NAMESPACE_NOT_TRUSTED, confined.unwrap_or_default()),
        ("FieldsIgnored", reason::NOT_ACTED_ON, Invalid(policy.findings.ignored.clone()).to_string()),
    ] {
        if !message.is_empty() {
            conditions.set(kind, true, reason, &message);
        }
    }
    let name = |(Outcome { workload, .. }, _): &Selected| match &*workload.kind.resource.kind {
        "Deployment" => workload.key.to_string(),
        kind => format!("{}/{kind}/{}", workload.key.namespace(), workload.key.name()),
    };
    let mut status = Status {
        observed_generation: policy.metadata.generation.unwrap_or_default(),
        applied_to_workloads: selected.iter().take(MAX_LISTED).map(name).collect(),
        pdbs_managed: budgets.iter().take(MAX_LISTED).map(|budget| budget.key.to_string()).collect(),
        last_applied_time: policy.status.last_applied_time.clone(),
        conditions: conditions.finish(),
    };
    if status != policy.status {
        status.last_applied_time = Some(Time(now));
    }
    status
}

/// What a change of status is worth an event for.
pub(crate) fn events(before: &Status, after: &Status) -> Vec<Event> {
    let (was, is) = (before.applied_to_workloads.len(), after.applied_to_workloads.len());
    let reason = if is > was {
        reason::POLICY_APPLIED
    } else if is > 0 {
        reason::POLICY_UPDATED
    } else {
        reason::POLICY_REMOVED
    };
    let count = (is != was).then(|| Event::normal(reason, format!("it lists {is} workloads, and listed {was}")));
    let is_new = |kind: &str, reason: &str| !before.conditions.iter().any(|it| it.type_ == kind && it.reason == reason);
    let news = after.conditions.iter().filter(|it| is_new(&it.type_, &it.reason)).filter_map(|it| match &*it.type_ {
        "Stalled" => Some(Event::warning(&it.reason, &it.message)),
        "MaintenanceWindowActive" => Some(Event::normal(&it.type_, &it.message)),
        _ => None,
    });
    count.into_iter().chain(news).collect()
}
