//! A look at all policies: it passes their changes on to the namespaces, and works out their statuses. It makes no call
//! to the API server, so nothing can hold it up.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use holdfast_runtime::{Key, Next};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{Controller, all_policies, revision};
use crate::api::Function;
use crate::lock;
use crate::policy::Policy;
use crate::status::{Report, selections, status};
use crate::window::Phase;

/// Statuses rest between two rounds, and longer after many writes, so that a stream of changes is reported in batches.
const REST: Duration = Duration::from_millis(500);
const REST_PER_WRITE: Duration = Duration::from_millis(100);

impl Controller {
    pub(super) fn reconcile_policies(&self) -> Next {
        let policies = self.policies.owned_by(&all_policies());
        let staying: Vec<_> = policies.iter().filter(|policy| !policy.is_terminating()).map(|it| &**it).collect();
        let (reports, revision) = (lock(&self.metrics.board).reports.clone(), revision(&policies));
        lock(&self.metrics.board).policies = staying.iter().map(|policy| policy.key.clone()).collect();
        let namespaces = self.workloads.iter().flat_map(|(_, cache)| cache.owners_where(|_| true));
        let mut behind: BTreeSet<_> = namespaces.chain(reports.keys().cloned()).collect();
        behind.retain(|namespace| reports.get(namespace).is_none_or(|report| report.revision != revision));
        behind.iter().for_each(|namespace| self.runtime.wake(namespace));
        policies.iter().filter(|it| self.new_finalizers(it).is_some()).for_each(|it| self.runtime.wake(&it.key));

        let rest = lock(&self.next_statuses).saturating_duration_since(Instant::now());
        if !rest.is_zero() {
            return Next::After(rest);
        }
        let (selections, now) = (selections(reports.values().map(|report| &**report)), Timestamp::now());
        let mut writes = 0;
        // Each namespace asks for another look when it has caught up.
        for policy in self.unaffected_by(&behind, &reports, staying.clone()) {
            let status = status(policy, selections.get(&*policy.id).map_or(&[], Vec::as_slice), now);
            if status == policy.status {
                lock(&self.statuses).remove(&policy.key);
            } else {
                lock(&self.statuses).insert(policy.key.clone(), (policy.metadata.resource_version.clone(), status));
                self.runtime.wake(&policy.key);
                writes += 1;
            }
        }
        *lock(&self.next_statuses) = Instant::now() + REST + REST_PER_WRITE * writes;
        let edge = staying.iter().filter_map(|policy| Phase::of(&policy.windows, now).until).min();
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
            let workloads: Vec<_> = self.workloads.iter().flat_map(|(_, cache)| cache.owned_by(namespace)).collect();
            let may_select = |policy: &Policy| {
                workloads.iter().any(|it| Function::ALL.iter().any(|&function| policy.miss(it, function).is_none()))
            };
            policies.retain(|policy| !listed.contains(&policy.key) && !may_select(policy));
        }
        policies
    }
}
