//! The writes to one policy: its finalizers and its status. Each policy has its own turn, so a slow one delays no other.

use holdfast_runtime::{Deadline, Event, Key, Next, Result};
use kube::api::{DynamicObject, Patch};
use kube::{Api, Resource};
use serde_json::{Value, json};

use super::Controller;
use crate::api::{self, FINALIZER};
use crate::budget::{Budget, Origin};
use crate::lock;
use crate::policy::Policy;
use crate::status::events;
use crate::traces::Span;

const OLD_FINALIZER: &str = "pdbpolicy.pdboperator.io/finalizer";

impl Controller {
    pub(super) async fn reconcile_policy(&self, key: &Key) -> Result<Next> {
        if let Some(pause) = self.pause() {
            return Ok(Next::After(pause));
        }
        let due = lock(&self.statuses).remove(key);
        let Some(policy) = self.policies.get(key) else { return Ok(Next::Rest) };
        let (span, mut result) = (Span::default().child("reconcile policy", &[("name", &policy.id)]), Ok(()));
        let version = &policy.metadata.resource_version;
        if let Some(finalizers) = self.new_finalizers(&policy) {
            let patch = json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
            let farewell =
                policy.is_terminating().then(|| Event::normal("PolicyRemoved", "none of its budgets is left"));
            result = self.patch(&policy, patch, farewell.into_iter().collect(), &span).await;
        }
        // A newer version has asked for another look at all policies, which works the status out again.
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
    pub(super) fn new_finalizers(&self, policy: &Policy) -> Option<Vec<String>> {
        let present = policy.metadata.finalizers.as_deref().unwrap_or_default();
        let is_wanted = !policy.is_terminating();
        let mut wanted = present.to_vec();
        wanted.retain(|finalizer| finalizer != OLD_FINALIZER && (is_wanted || finalizer != FINALIZER));
        if is_wanted && !wanted.iter().any(|finalizer| finalizer == FINALIZER) {
            wanted.push(FINALIZER.into());
        }
        (wanted != present && (is_wanted || !self.has_budgets(policy))).then_some(wanted)
    }

    /// Only those count that a look at their namespace would delete or pass on.
    fn has_budgets(&self, policy: &Policy) -> bool {
        let is_ours = |budget: &Budget| match &budget.origin {
            Origin::For(owner) => self.workloads.iter().any(|(kind, cache)| {
                kind.is(&owner.api_version, &owner.kind) && cache.get(&budget.key.sibling(&owner.name)).is_some()
            }),
            Origin::Orphan => true,
            Origin::Foreign => false,
        };
        let namespaces = self.budgets.owners_where(|it| it.policy.as_deref() == Some(&*policy.id) && is_ours(it));
        !namespaces.is_empty()
    }

    async fn patch(&self, policy: &Policy, patch: Value, events: Vec<Event>, parent: &Span) -> Result<()> {
        let (resource, key) = (api::resource(), &policy.key);
        let span = parent.child("update", &[("kind", &resource.kind), ("name", &policy.id)]);
        let api = Api::<DynamicObject>::namespaced_with(self.runtime.client(), key.namespace(), &resource);
        let result = match patch.get("status") {
            Some(_) => {
                api.patch_status(key.name(), &holdfast_runtime::patching(), &Patch::Merge(&patch)).deadline().await
            }
            None => api.patch(key.name(), &holdfast_runtime::patching(), &Patch::Merge(&patch)).deadline().await,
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
