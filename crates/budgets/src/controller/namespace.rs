//! A look at one namespace: plan it, write for a moment, and look again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_runtime::{Error, Event, Key, Next};
use jiff::Timestamp;
use tokio::time::Instant;

use super::coverage::{Coverage, Refresh};
use super::write::{Write, error_type, reference};
use super::{Controller, all_policies, revision};
use crate::plan::{Absence, Outcome, Plan, Scene, Step, plan};
use crate::resolve::INVALID;
use crate::status::Report;
use crate::traces::Span;
use crate::{hash, lock};

/// Half of all turns, so that a namespace whose writes hang leaves room for the others.
const AT_ONCE: usize = super::WORKLOADS_AT_ONCE / 2;
/// No write starts from an older plan.
const PLAN_LIFE: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// Also bounds the wait for a window, because timers do not follow a clock that is set.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Saves calls and repeated events. Nothing in it decides what a budget should be.
#[derive(Default)]
pub(super) struct Memory {
    /// By a workload's uid: a hash of what was last said about it.
    told: HashMap<Box<str>, u64>,
    /// By the uid of a workload, or of an orphaned budget.
    failures: HashMap<Box<str>, Failure>,
    /// Budgets that are deleted, but still in the cache.
    deleted: HashSet<Box<str>>,
    coverage: Coverage,
}

struct Failure {
    aim: u64,
    count: u32,
    due: Instant,
    /// Only for a failure that is more than a stale observation.
    message: Option<String>,
}

/// What there is to do for one object.
struct Chore<'a> {
    uid: &'a str,
    outcome: Option<&'a Outcome>,
    writes: Vec<Write<'a>>,
    notices: Vec<Event>,
    /// Hashes of what the writes should lead to, and of all that there is to say.
    aim: u64,
    story: u64,
}

impl Controller {
    /// Also returns whether every write succeeded.
    pub(super) async fn reconcile_namespace(&self, key: &Key) -> (Next, bool) {
        if let Some(pause) = self.pause() {
            return (Next::After(pause), true);
        }
        let span = Span::default().child("reconcile namespace", &[("k8s.namespace.name", key.namespace())]);
        let mut memory = lock(&self.memories).remove(key).unwrap_or_default();
        let policies = self.policies.owned_by(&all_policies());
        self.metrics.count("cache_hits", &["policy"]);
        let workloads: Vec<_> = self.workloads.iter().flat_map(|(_, cache)| cache.owned_by(key)).collect();
        let (gone, budgets): (Vec<_>, _) =
            self.budgets.owned_by(key).into_iter().partition(|budget| memory.deleted.contains(&budget.uid));
        memory.deleted = gone.iter().map(|budget| budget.uid.clone()).collect();
        let (literal, now) = (self.literal, Timestamp::now());
        let pods = &memory.coverage.pods;
        let plan = plan(Scene { workloads: &workloads, budgets: &budgets, policies: &policies, pods, literal, now });

        let Refresh { has_news, is_blind, mut next } =
            memory.coverage.refresh(&self.runtime.client(), &plan.unexplained).await;
        let chores =
            if has_news { Vec::new() } else { self.chores(&plan, !policies.is_empty(), is_blind, &mut memory) };
        let succeeded = self.work(&chores, &mut memory, &span).await;
        let is_busy = has_news || !chores.is_empty();
        let failures: HashMap<_, _> =
            memory.failures.iter().filter_map(|(uid, it)| Some((uid.clone(), it.message.clone()?))).collect();

        let edges = plan.outcomes.iter().filter_map(|outcome| outcome.resolution.terms?.window.until);
        if let Some(edge) = edges.min() {
            let wait = Duration::try_from(edge.duration_since(Timestamp::now())).unwrap_or_default();
            next = next.or(Next::After(wait.min(LONGEST_WAIT)));
        }
        if let Some(due) = memory.failures.values().map(|failure| failure.due).min() {
            next = next.or(Next::After(due.saturating_duration_since(Instant::now())));
        }
        if !is_busy && workloads.is_empty() && memory.failures.is_empty() && memory.deleted.is_empty() {
            lock(&self.metrics.board).reports.remove(key);
        } else {
            // Work that goes well is reported when it is done. Work that fails may never be.
            if !is_busy || !failures.is_empty() {
                let report = Report::new(revision(&policies), plan.outcomes, failures);
                lock(&self.metrics.board).reports.insert(key.clone(), Arc::new(report));
            }
            lock(&self.memories).insert(key.clone(), memory);
        }
        self.runtime.wake(&all_policies());
        (if is_busy { Next::After(Duration::ZERO) } else { next }, succeeded)
    }

    /// All that is to be done now. A write that has failed waits for its time, unless its aim has changed.
    fn chores<'a>(&self, plan: &'a Plan, has_policies: bool, is_blind: bool, memory: &mut Memory) -> Vec<Chore<'a>> {
        let (mut chores, told) = (Vec::new(), std::mem::take(&mut memory.told));
        for outcome in &plan.outcomes {
            let (workload, resolution) = (&outcome.workload, &outcome.resolution);
            let may_create = !outcome.is_held && !is_blind;
            let steps = outcome.steps().into_iter().filter(|step| may_create || !matches!(step, Step::Create(_)));
            let writes: Vec<_> = (steps.map(|step| Write::Budget(outcome, step)))
                .chain(workload.unreleased.is_some().then_some(Write::Release(workload)))
                .collect();
            let mut notices = outcome.notices();
            let notes: Vec<_> = notices.iter().map(|notice| &notice.note).collect();
            let story = hash((notes, resolution.decision, resolution.policy().map(|policy| &policy.id)));
            let last = told.get(&workload.uid).copied();
            if last == Some(story) {
                notices.clear();
            } else if (last.is_none() && writes.is_empty() && workload.created < self.started.as_second())
                || (!has_policies && outcome.wanted.as_ref().err() == Some(&Absence::Unmanaged))
            {
                // A restart is no news, and neither is the lack of a budget where nobody uses policies.
                notices.retain(|notice| notice.reason == INVALID);
            }
            if writes.is_empty() && notices.is_empty() {
                memory.told.insert(workload.uid.clone(), story);
            } else {
                memory.told.extend(last.map(|last| (workload.uid.clone(), last)));
                let aim = hash((&outcome.wanted, story));
                chores.push(Chore { uid: &workload.uid, outcome: Some(outcome), writes, notices, aim, story });
            }
        }
        for budget in &plan.orphans {
            let writes = vec![Write::Orphan(budget)];
            chores.push(Chore { uid: &budget.uid, outcome: None, writes, notices: Vec::new(), aim: 0, story: 0 });
        }
        let aims: HashMap<_, _> = chores.iter().map(|chore| (chore.uid, chore.aim)).collect();
        memory.failures.retain(|uid, failure| aims.get(&**uid) == Some(&failure.aim));
        chores.retain(|chore| memory.failures.get(chore.uid).is_none_or(|failure| failure.due <= Instant::now()));
        chores.sort_by_key(|chore| memory.failures.contains_key(chore.uid));
        chores
    }

    /// Does as many chores as the plan's life allows, and returns whether all of those succeeded.
    async fn work(&self, chores: &[Chore<'_>], memory: &mut Memory, span: &Span) -> bool {
        let end = Instant::now() + PLAN_LIFE;
        let attempts = stream::iter(0..chores.len()).take_while(|_| std::future::ready(Instant::now() < end));
        let mut attempts = attempts.map(|index| self.attend(&chores[index], end, span)).buffer_unordered(AT_ONCE);
        let mut succeeded = true;
        while let Some(attempt) = attempts.next().await {
            let Some((chore, done, error)) = attempt else { continue };
            memory.deleted.extend(chore.writes[..done].iter().filter_map(Write::deletes).map(|it| it.uid.clone()));
            if let Some(outcome) = chore.outcome
                && memory.told.insert(chore.uid.into(), chore.story) != Some(chore.story)
            {
                self.metrics.decided(outcome);
            }
            let count = memory.failures.remove(chore.uid).map_or(1, |failure| failure.count.saturating_add(1));
            let attempt = count.min(5).to_string();
            match (error, chore.writes.first()) {
                (Some(error), _) => {
                    self.metrics.count("retry_attempts", &[chore.writes[done].verb(), error_type(&error), &attempt]);
                    let due = Instant::now() + (FIRST_RETRY * (1 << (count - 1).min(8))).min(LONGEST_WAIT);
                    let message = chore.writes[done].complaint(&error).map(|event| event.note);
                    succeeded &= message.is_none();
                    memory.failures.insert(chore.uid.into(), Failure { aim: chore.aim, count, due, message });
                }
                (None, Some(write)) if count > 1 => {
                    self.metrics.count("retry_success_after_retry", &[write.verb(), &attempt])
                }
                (None, _) => {}
            }
        }
        succeeded
    }

    /// Returns how many writes were made and what stopped the next, or nothing if the chore has to wait.
    async fn attend<'a>(
        &self,
        chore: &'a Chore<'a>,
        end: Instant,
        span: &Span,
    ) -> Option<(&'a Chore<'a>, usize, Option<Error>)> {
        let _turn = self.turns.acquire().await.ok()?;
        if Instant::now() >= end || self.pause().is_some() {
            return None;
        }
        let (mut done, mut failure) = (0, None);
        while failure.is_none() && done < chore.writes.len() {
            failure = self.write(chore.writes[done], span).await.err();
            done += usize::from(failure.is_none());
        }
        if let Some(outcome) = chore.outcome {
            for notice in &chore.notices {
                if let Err(error) = self.runtime.publish_once(&reference(&outcome.workload), notice.clone()).await {
                    tracing::debug!(%error, "the event was not published");
                }
            }
        }
        Some((chore, done, failure))
    }
}
