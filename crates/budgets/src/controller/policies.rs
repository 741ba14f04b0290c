//! A look at all policies: it passes their changes on to the namespaces, and keeps their finalizers and statuses.

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_runtime::{Deadline, Event, Next, Result};
use jiff::Timestamp;
use kube::api::{DynamicObject, Patch};
use kube::{Api, Resource};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::write::as_ourselves;
use super::{Controller, all_policies, revision};
use crate::api::{self, FINALIZER};
use crate::lock;
use crate::policy::Policy;
use crate::status::{events, selections, status};
use crate::traces::Span;
use crate::window::Phase;

const OLD_FINALIZER: &str = "pdbpolicy.pdboperator.io/finalizer";
/// Statuses rest between two rounds, and longer after many writes, so that a stream of changes is reported in batches.
const REST: Duration = Duration::from_millis(500);
const REST_PER_WRITE: Duration = Duration::from_millis(100);

impl Controller {
    pub(super) async fn reconcile_policies(&self) -> Result<Next> {
        let policies = self.policies.owned_by(&all_policies());
        let (leaving, staying): (Vec<_>, Vec<_>) = policies.iter().partition(|policy| policy.is_terminating());
        let (reports, revision) = (lock(&self.metrics.board).reports.clone(), revision(&policies));
        lock(&self.metrics.board).policies = staying.iter().map(|policy| policy.key.clone()).collect();
        let namespaces = self.workloads.iter().flat_map(|(_, cache)| cache.owners_where(|_| true));
        let mut behind: BTreeSet<_> = namespaces.chain(reports.keys().cloned()).collect();
        behind.retain(|namespace| reports.get(namespace).is_none_or(|report| report.revision != revision));
        behind.iter().for_each(|namespace| self.runtime.wake(namespace));

        let (span, mut result) = (Span::default().child("reconcile policies", &[]), Ok(()));
        for policy in &staying {
            result = result.and(self.set_finalizer(policy, true, &span).await);
        }
        // Each namespace asks for another look when it has caught up.
        if !behind.is_empty() {
            return result.map(|()| self.pause().map_or(Next::Rest, Next::After));
        }
        let rest = lock(&self.next_statuses).saturating_duration_since(Instant::now());
        if !rest.is_zero() {
            return result.map(|()| Next::After(rest));
        }
        for policy in leaving {
            let mut budgets = reports.values().flat_map(|report| &report.outcomes).flat_map(|outcome| &outcome.current);
            if !budgets.any(|budget| budget.policy.as_deref() == Some(&policy.id)) {
                result = result.and(self.set_finalizer(policy, false, &span).await);
            }
        }
        let (selections, now) = (selections(reports.values().map(|report| &**report)), Timestamp::now());
        let mut writes = 0;
        for policy in &staying {
            let status = status(policy, selections.get(&*policy.id).map_or(&[], Vec::as_slice), now);
            if status != policy.status {
                let patch = json!({"metadata": {"uid": policy.metadata.uid}, "status": status});
                result = result.and(self.patch(policy, patch, events(&policy.status, &status), &span).await);
                writes += 1;
            }
        }
        *lock(&self.next_statuses) = Instant::now() + REST + REST_PER_WRITE * writes;
        let edge = staying.iter().filter_map(|policy| Phase::of(&policy.windows, now).until).min();
        let edge = edge.map(|edge| Duration::try_from(edge.duration_since(Timestamp::now())).unwrap_or_default());
        result.map(|()| self.pause().or(edge).map_or(Next::Rest, Next::After))
    }

    /// Either way, PDB Operator's finalizer goes.
    async fn set_finalizer(&self, policy: &Policy, is_wanted: bool, span: &Span) -> Result<()> {
        let present = policy.metadata.finalizers.as_deref().unwrap_or_default();
        let mut wanted = present.to_vec();
        wanted.retain(|finalizer| finalizer != OLD_FINALIZER && (is_wanted || finalizer != FINALIZER));
        if is_wanted && !wanted.iter().any(|finalizer| finalizer == FINALIZER) {
            wanted.push(FINALIZER.into());
        }
        if wanted == present {
            return Ok(());
        }
        let patch = json!({"metadata": {"resourceVersion": policy.metadata.resource_version, "finalizers": wanted}});
        let farewell = (!is_wanted).then(|| Event::normal("PolicyRemoved", "none of its budgets is left"));
        self.patch(policy, patch, farewell.into_iter().collect(), span).await
    }

    /// Does nothing while the breaker holds writes back.
    async fn patch(&self, policy: &Policy, patch: Value, events: Vec<Event>, parent: &Span) -> Result<()> {
        if self.pause().is_some() {
            return Ok(());
        }
        let (resource, key) = (api::resource(), &policy.key);
        let span = parent.child("update", &[("kind", &resource.kind), ("name", &policy.id)]);
        let api = Api::<DynamicObject>::namespaced_with(self.runtime.client(), key.namespace(), &resource);
        let result = match patch.get("status") {
            Some(_) => api.patch_status(key.name(), &as_ourselves(), &Patch::Merge(&patch)).deadline().await,
            None => api.patch(key.name(), &as_ourselves(), &Patch::Merge(&patch)).deadline().await,
        };
        self.observe("pdbpolicy", key, result.as_ref().err(), &span);
        let live = result?;
        self.policies.record(&live);
        for event in events {
            self.runtime.announce(&live.object_ref(&resource), event).await;
        }
        Ok(())
    }
}
