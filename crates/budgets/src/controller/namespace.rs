//! Reconciles one namespace's budgets: plans them, writes for a bounded time, and requeues.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, stream};
use holdfast_runtime::{Error, Event, Key, Next, lock};
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::context::{Context, all_policies, error_type, revision};
use super::coverage::{Coverage, Refresh};
use super::write::{self, Write, reference};
use crate::change::hash;
use crate::plan::{Absence, Outcome, Plan, Scene, Step, plan};
use crate::reason;
use crate::status::Report;
use crate::traces::Span;

const WORKLOADS_AT_ONCE: usize = 16;
/// Half of all permits, so that a namespace whose writes hang leaves room for the others.
const AT_ONCE: usize = WORKLOADS_AT_ONCE / 2;
/// No write starts from an older plan.
const PLAN_LIFETIME: Duration = Duration::from_secs(2);
/// Also bounds the wait for a window, because timers do not follow a clock that is set.
const MAX_WAIT: Duration = Duration::from_secs(60);
const RETRY: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_delay(MAX_WAIT).without_max_times();

/// Saves calls and repeated events. Nothing in it decides what a budget should be.
#[derive(Default)]
struct NamespaceState {
    /// By a workload's uid: a hash of its last events.
    published: HashMap<Box<str>, u64>,
    /// By the uid of a workload, or of an orphaned budget.
    failures: HashMap<Box<str>, Failure>,
    /// Budgets that are deleted, but still in the cache.
    deleted: HashSet<Box<str>>,
    coverage: Coverage,
}

struct Failure {
    desired_hash: u64,
    count: usize,
    due: Instant,
    /// Only for a failure that is more than a stale observation.
    message: Option<String>,
}

/// What there is to do for one object.
struct Task<'a> {
    uid: &'a str,
    outcome: Option<&'a Outcome>,
    writes: Vec<Write<'a>>,
    notices: Vec<Event>,
    /// Hashes of the desired budget, and of the decision and its events.
    desired_hash: u64,
    events_hash: u64,
}

pub(super) struct NamespaceReconciler {
    context: Arc<Context>,
    literal: bool,
    started: Timestamp,
    states: Mutex<HashMap<Key, NamespaceState>>,
    /// Bounds the workloads that are written at once, over all namespaces.
    permits: Semaphore,
}

impl NamespaceReconciler {
    pub fn new(context: Arc<Context>, literal: bool) -> Self {
        let permits = Semaphore::new(WORKLOADS_AT_ONCE);
        Self { context, literal, started: Timestamp::now(), states: Mutex::default(), permits }
    }

    /// Also returns whether every write succeeded.
    pub async fn reconcile(&self, key: &Key) -> (Next, bool) {
        if let Some(pause) = self.context.pause() {
            return (Next::After(pause), true);
        }
        let span = Span::default().child("reconcile namespace", &[("k8s.namespace.name", key.namespace())]);
        let mut state = lock(&self.states).remove(key).unwrap_or_default();
        let policies = self.context.policies.owned_by(&all_policies());
        self.context.metrics.count("cache_hits", &["policy"]);
        let workloads = self.context.workloads_in(key);
        let (gone, budgets): (Vec<_>, _) =
            self.context.budgets.owned_by(key).into_iter().partition(|budget| state.deleted.contains(&budget.uid));
        state.deleted = gone.iter().map(|budget| budget.uid.clone()).collect();
        let literal = self.literal;
        let now = Timestamp::now();
        let pods = &state.coverage.pods;
        let plan = plan(Scene { workloads: &workloads, budgets: &budgets, policies: &policies, pods, literal, now });

        let Refresh { has_changed, is_unknown, mut next } =
            state.coverage.refresh(&self.context.runtime.client(), &plan.unexplained).await;
        let tasks =
            if has_changed { Vec::new() } else { self.tasks(&plan, !policies.is_empty(), is_unknown, &mut state) };
        let succeeded = self.run_tasks(&tasks, &mut state, &span).await;
        let is_busy = has_changed || !tasks.is_empty();
        let failures: HashMap<_, _> =
            state.failures.iter().filter_map(|(uid, it)| Some((uid.clone(), it.message.clone()?))).collect();

        let window_changes = plan.outcomes.iter().filter_map(|outcome| outcome.resolution.terms?.window.until);
        if let Some(change) = window_changes.min() {
            let wait = Duration::try_from(change.duration_since(Timestamp::now())).unwrap_or_default();
            next = next.or(Next::After(wait.min(MAX_WAIT)));
        }
        if let Some(due) = state.failures.values().map(|failure| failure.due).min() {
            next = next.or(Next::After(due.saturating_duration_since(Instant::now())));
        }
        if !is_busy && workloads.is_empty() && state.failures.is_empty() && state.deleted.is_empty() {
            lock(&self.context.metrics.snapshot).reports.remove(key);
        } else {
            // Work that goes well is reported when it is done. Work that fails may never be.
            if !is_busy || !failures.is_empty() {
                let report = Report::new(revision(&policies), plan.outcomes, failures);
                lock(&self.context.metrics.snapshot).reports.insert(key.clone(), Arc::new(report));
            }
            lock(&self.states).insert(key.clone(), state);
        }
        self.context.runtime.wake(&all_policies());
        (if is_busy { Next::After(Duration::ZERO) } else { next }, succeeded)
    }

    /// All that is to be done now. A write that has failed waits for its time, unless the desired budget has changed.
    fn tasks<'a>(
        &self,
        plan: &'a Plan,
        has_policies: bool,
        is_unknown: bool,
        state: &mut NamespaceState,
    ) -> Vec<Task<'a>> {
        let mut tasks = Vec::new();
        let published = std::mem::take(&mut state.published);
        for outcome in &plan.outcomes {
            let Outcome { workload, resolution, .. } = outcome;
            let may_create = !outcome.is_held && !is_unknown;
            let steps = outcome.steps().into_iter().filter(|step| may_create || !matches!(step, Step::Create(_)));
            let writes: Vec<_> = (steps.map(|step| Write::Budget(outcome, step)))
                .chain(workload.old_finalizer.is_some().then_some(Write::Release(workload)))
                .collect();
            let mut notices = outcome.notices();
            let notes: Vec<_> = notices.iter().map(|notice| &notice.note).collect();
            let events_hash = hash((notes, resolution.decision, resolution.policy().map(|policy| &policy.id)));
            let last = published.get(&workload.uid).copied();
            if last == Some(events_hash) {
                notices.clear();
            } else if (last.is_none() && writes.is_empty() && workload.created < self.started.as_second())
                || (!has_policies && outcome.wanted.as_ref().err() == Some(&Absence::Unmanaged))
            {
                // No event for a restart of the operator, nor for a missing budget where nobody uses policies.
                notices.retain(|notice| notice.reason == reason::INVALID_CONFIGURATION);
            }
            if writes.is_empty() && notices.is_empty() {
                state.published.insert(workload.uid.clone(), events_hash);
            } else {
                state.published.extend(last.map(|last| (workload.uid.clone(), last)));
                let desired_hash = hash((&outcome.wanted, events_hash));
                tasks.push(Task {
                    uid: &workload.uid,
                    outcome: Some(outcome),
                    writes,
                    notices,
                    desired_hash,
                    events_hash,
                });
            }
        }
        for budget in &plan.orphans {
            let writes = vec![Write::Orphan(budget)];
            tasks.push(Task {
                uid: &budget.uid,
                outcome: None,
                writes,
                notices: Vec::new(),
                desired_hash: 0,
                events_hash: 0,
            });
        }
        let desired: HashMap<_, _> = tasks.iter().map(|task| (task.uid, task.desired_hash)).collect();
        state.failures.retain(|uid, failure| desired.get(&**uid) == Some(&failure.desired_hash));
        tasks.retain(|task| state.failures.get(task.uid).is_none_or(|failure| failure.due <= Instant::now()));
        tasks.sort_by_key(|task| state.failures.contains_key(task.uid));
        tasks
    }

    /// Runs as many tasks as start before the plan expires, and returns whether all of those succeeded.
    async fn run_tasks(&self, tasks: &[Task<'_>], state: &mut NamespaceState, span: &Span) -> bool {
        let end = Instant::now() + PLAN_LIFETIME;
        let attempts = stream::iter(0..tasks.len()).take_while(|_| std::future::ready(Instant::now() < end));
        let mut attempts = attempts.map(|index| self.run_task(&tasks[index], end, span)).buffer_unordered(AT_ONCE);
        let mut succeeded = true;
        while let Some(attempt) = attempts.next().await {
            let Some((task, done, error)) = attempt else { continue };
            state.deleted.extend(task.writes[..done].iter().filter_map(Write::deletes).map(|it| it.uid.clone()));
            if let Some(outcome) = task.outcome
                && state.published.insert(task.uid.into(), task.events_hash) != Some(task.events_hash)
            {
                self.context.metrics.decided(outcome);
            }
            let count = state.failures.remove(task.uid).map_or(1, |failure| failure.count.saturating_add(1));
            let attempt = count.min(5).to_string();
            match (error, task.writes.first()) {
                (Some(error), _) => {
                    self.context
                        .metrics
                        .count("retry_attempts", &[task.writes[done].verb(), error_type(&error), &attempt]);
                    let due = Instant::now() + RETRY.build().nth(count - 1).unwrap_or(MAX_WAIT);
                    let message = task.writes[done].failure_event(&error).map(|event| event.note);
                    succeeded &= message.is_none();
                    state
                        .failures
                        .insert(task.uid.into(), Failure { desired_hash: task.desired_hash, count, due, message });
                }
                (None, Some(write)) if count > 1 => {
                    self.context.metrics.count("retry_success_after_retry", &[write.verb(), &attempt])
                }
                (None, _) => {}
            }
        }
        succeeded
    }

    /// Returns how many writes were made and what stopped the next, or nothing if the task has to wait.
    async fn run_task<'a>(
        &self,
        task: &'a Task<'a>,
        end: Instant,
        span: &Span,
    ) -> Option<(&'a Task<'a>, usize, Option<Error>)> {
        let _permit = self.permits.acquire().await.ok()?;
        if Instant::now() >= end || self.context.pause().is_some() {
            return None;
        }
        let (mut done, mut failure) = (0, None);
        while failure.is_none() && done < task.writes.len() {
            failure = write::execute(&self.context, task.writes[done], span).await.err();
            done += usize::from(failure.is_none());
        }
        if let Some(outcome) = task.outcome {
            for notice in &task.notices {
                if let Err(error) =
                    self.context.runtime.publish_once(&reference(&outcome.workload), notice.clone()).await
                {
                    tracing::debug!(%error, "the event was not published");
                }
            }
        }
        Some((task, done, failure))
    }
}
