//! Reconciles policies: their finalizers and statuses, and passing their changes on to the namespaces.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use holdfast_runtime::{Deadline, Event, Key, Next, Result, lock};
use jiff::Timestamp;
use kube::api::{DynamicObject, Patch};
use kube::{Api, Resource};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::context::{Context, all_policies, revision};
use crate::api::{self, FINALIZER, Function};
use crate::budget::{Budget, Origin};
use crate::policy::Policy;
use crate::reason;
use crate::status::{Report, events, selections, status};
use crate::traces::Span;
use holdfast_runtime::window::Phase;

const OLD_FINALIZER: &str = "pdbpolicy.pdboperator.io/finalizer";
/// The delay between two rounds of status writes. It grows with their number, so that many changes are batched.
const STATUS_DELAY: Duration = Duration::from_millis(500);
const STATUS_DELAY_PER_WRITE: Duration = Duration::from_millis(100);

pub(super) struct PolicyReconciler {
    context: Arc<Context>,
    /// The statuses that are yet to be written, each with the version of the policy that it follows from.
    statuses: Mutex<HashMap<Key, (Option<String>, api::Status)>>,
    next_statuses: Mutex<Instant>,
}

impl PolicyReconciler {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, statuses: Mutex::default(), next_statuses: Mutex::new(Instant::now()) }
    }

    /// Wakes the namespaces that are behind, and works out the statuses. It makes no API call, so nothing can block it.
    pub fn reconcile_all(&self) -> Next {
        let policies = self.context.policies.owned_by(&all_policies());
        let active: Vec<_> = policies.iter().filter(|policy| !policy.is_terminating()).map(|it| &**it).collect();
        let reports = lock(&self.context.metrics.snapshot).reports.clone();
        let revision = revision(&policies);
        lock(&self.context.metrics.snapshot).policies = active.iter().map(|policy| policy.key.clone()).collect();
        let namespaces = self.context.workloads.iter().flat_map(|(_, cache)| cache.owners_where(|_| true));
        let mut behind: BTreeSet<_> = namespaces.chain(reports.keys().cloned()).collect();
        behind.retain(|namespace| reports.get(namespace).is_none_or(|report| report.revision != revision));
        behind.iter().for_each(|namespace| self.context.runtime.wake(namespace));
        policies
            .iter()
            .filter(|it| self.new_finalizers(it).is_some())
            .for_each(|it| self.context.runtime.wake(&it.key));

        let delay = lock(&self.next_statuses).saturating_duration_since(Instant::now());
        if !delay.is_zero() {
            return Next::After(delay);
        }
        let selections = selections(reports.values().map(|report| &**report));
        let now = Timestamp::now();
        let mut writes = 0;
        // Each namespace queues another reconcile when it has caught up.
        for policy in self.unaffected_by(&behind, &reports, active.clone()) {
            let status = status(policy, selections.get(&*policy.id).map_or(&[], Vec::as_slice), now);
            if status == policy.status {
                lock(&self.statuses).remove(&policy.key);
            } else {
                lock(&self.statuses).insert(policy.key.clone(), (policy.metadata.resource_version.clone(), status));
                self.context.runtime.wake(&policy.key);
                writes += 1;
            }
        }
        *lock(&self.next_statuses) = Instant::now() + STATUS_DELAY + STATUS_DELAY_PER_WRITE * writes;
        let edge = active.iter().filter_map(|policy| Phase::of(&policy.windows, now).until).min();
        let wait = |edge: Timestamp| Duration::try_from(edge.duration_since(Timestamp::now())).unwrap_or_default();
        edge.map(wait).map_or(Next::Rest, Next::After)
    }

    /// The policies that select nothing in these namespaces, and did not at their last reports.
    fn unaffected_by<'a>(
        &self,
        namespaces: &BTreeSet<Key>,
        reports: &BTreeMap<Key, Arc<Report>>,
        mut policies: Vec<&'a Policy>,
    ) -> Vec<&'a Policy> {
        for namespace in namespaces {
            let outcomes = reports.get(namespace).into_iter().flat_map(|report| &report.outcomes);
            let listed: HashSet<_> = outcomes.flat_map(|it| &it.resolution.contenders).map(|(it, _)| &it.key).collect();
            let workloads = self.context.workloads_in(namespace);
            let may_select = |policy: &Policy| {
                workloads.iter().any(|it| Function::ALL.iter().any(|&function| policy.miss(it, function).is_none()))
            };
            policies.retain(|policy| !listed.contains(&policy.key) && !may_select(policy));
        }
        policies
    }

    /// Writes one policy's finalizers and status. Each policy has its own key, so a slow one delays no other.
    pub async fn reconcile_one(&self, key: &Key) -> Result<Next> {
        if let Some(pause) = self.context.pause() {
            return Ok(Next::After(pause));
        }
        let due = lock(&self.statuses).remove(key);
        let Some(policy) = self.context.policies.get(key) else { return Ok(Next::Rest) };
        let span = Span::default().child("reconcile policy", &[("name", &policy.id)]);
        let mut result = Ok(());
        let version = &policy.metadata.resource_version;
        if let Some(finalizers) = self.new_finalizers(&policy) {
            let patch = json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
            let removed =
                policy.is_terminating().then(|| Event::normal(reason::POLICY_REMOVED, "none of its budgets is left"));
            result = self.patch(&policy, patch, removed.into_iter().collect(), &span).await;
        }
        // A newer version has queued another reconcile of all policies, which works the status out again.
        if let Some(due) = due.filter(|(basis, _)| basis == version) {
            let patch = json!({"metadata": {"uid": policy.metadata.uid}, "status": due.1});
            if let Err(error) = self.patch(&policy, patch, events(&policy.status, &due.1), &span).await {
                lock(&self.statuses).entry(key.clone()).or_insert(due);
                return Err(error);
            }
        }
        result.map(|()| Next::Rest)
    }

    /// What its finalizers should become, if that is a change. Either way, PDB Operator's goes.
    fn new_finalizers(&self, policy: &Policy) -> Option<Vec<String>> {
        let present = policy.metadata.finalizers.as_deref().unwrap_or_default();
        let is_wanted = !policy.is_terminating();
        let mut wanted = present.to_vec();
        wanted.retain(|finalizer| finalizer != OLD_FINALIZER && (is_wanted || finalizer != FINALIZER));
        if is_wanted && !wanted.iter().any(|finalizer| finalizer == FINALIZER) {
            wanted.push(FINALIZER.into());
        }
        (wanted != present && (is_wanted || !self.has_budgets(policy))).then_some(wanted)
    }

    /// Only those count that a reconcile of their namespace would delete or pass on.
    fn has_budgets(&self, policy: &Policy) -> bool {
        let is_ours = |budget: &Budget| match &budget.origin {
            Origin::For(owner) => self.context.workloads.iter().any(|(kind, cache)| {
                kind.is(&owner.api_version, &owner.kind) && cache.get(&budget.key.sibling(&owner.name)).is_some()
            }),
            Origin::Orphan => true,
            Origin::Foreign => false,
        };
        let namespaces =
            self.context.budgets.owners_where(|it| it.policy.as_deref() == Some(&*policy.id) && is_ours(it));
        !namespaces.is_empty()
    }

    async fn patch(&self, policy: &Policy, patch: Value, events: Vec<Event>, parent: &Span) -> Result<()> {
        let resource = api::resource();
        let key = &policy.key;
        let span = parent.child("update", &[("kind", &resource.kind), ("name", &policy.id)]);
        let api = Api::<DynamicObject>::namespaced_with(self.context.runtime.client(), key.namespace(), &resource);
        let result = match patch.get("status") {
            Some(_) => {
                api.patch_status(key.name(), &holdfast_runtime::patching(), &Patch::Merge(&patch)).deadline().await
            }
            None => api.patch(key.name(), &holdfast_runtime::patching(), &Patch::Merge(&patch)).deadline().await,
        };
        self.context.record_write("pdbpolicy", key, result.as_ref().err(), &span);
        let live = result?;
        self.context.policies.record(&live);
        for event in events {
            self.context.runtime.announce(&live.object_ref(&resource), event).await;
        }
        Ok(())
    }
}
