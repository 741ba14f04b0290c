//! What the members need in each cluster: a copy of their bundle, RBAC, a budget and Services.

use std::collections::BTreeSet;

use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_reconciler::secrets::{bundle_name, data};
use holdfast_reconciler::{AgentRbac, Cluster, DependentKind, Dependents, Identity, Observed};
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use super::services::services;
use super::set::SetState;
use super::stored::StoredBundle;
use crate::model::{ReplicaSet, ResourceKind};

pub struct GroupObjects<'a> {
    /// The whole replica set's.
    pub identity: &'a Identity,
    pub stored: &'a StoredBundle,
    /// Absent if the manifest is refused.
    pub accepted: Option<&'a ReplicaSet>,
    pub observed: &'a Observed,
    /// The member clusters whose budgets are to admit no eviction.
    pub undrainable: BTreeSet<&'a str>,
}

impl GroupObjects<'_> {
    /// For each cluster that answers and has one of the `active` sets.
    pub fn render(&self, sets: &[SetState], active: &[&SetState]) -> Vec<Dependents> {
        let mut all = Vec::new();
        for sets in sets.chunk_by(|one, other| one.layout.cluster == other.layout.cluster) {
            let cluster = &sets[0].layout.cluster;
            if sets[0].is_reachable() && active.iter().any(|set| set.layout.cluster == *cluster) {
                all.extend(self.of_cluster(sets).into_iter().map(|mut objects| {
                    // A failure in one member cluster must not stop the steps in the others.
                    objects.required &= cluster.is_none();
                    objects.in_cluster(cluster.as_deref())
                }));
            }
        }
        all
    }

    /// `sets` are all those of one cluster, the one with the data first.
    fn of_cluster(&self, sets: &[SetState]) -> Vec<Dependents> {
        let SetState { layout, identity, cluster, .. } = &sets[0];
        let mut objects = Vec::new();
        if matches!(cluster, Cluster::Member(_)) {
            let text = serde_json::to_string(self.stored).expect("a bundle is plain data");
            let metadata = self.identity.kept(&bundle_name(self.identity));
            let copy = Secret { metadata, data: data([(BUNDLE_KEY, &text)]), ..Secret::default() };
            objects.push(Dependents::one(DependentKind::Secret, json!(copy)));
        }

        let span = |name: &String| self.observed.sizes.iter().find(|size| size.set == *name).map_or(0, |it| it.span);
        let placement = self.accepted.and_then(|model| layout.placement(model));
        let running = sets.iter().flat_map(|set| &set.children.pods).map(|pod| pod.service_account.clone());
        let named = placement.and_then(|it| it.workload.template.spec.as_ref()?.service_account_name.clone());
        let spans = identity.sets.iter().map(span).collect();
        objects.extend(
            AgentRbac { spans, accounts: running.chain(named).collect(), ..Default::default() }.render(identity),
        );

        // Members that have yet to come up are no reason to rewrite the budgets of a new set.
        let is_closed =
            self.stored.bundle.founded && layout.cluster.as_deref().is_some_and(|it| self.undrainable.contains(it));
        objects.push(Dependents::budget(identity, (self.observed.size > 1).then_some(u32::from(!is_closed))));

        if let Some((model, placement)) = self.accepted.zip(placement) {
            let services = services(model, placement, layout, identity, span(&layout.name));
            // Ops Manager's own Services, and those of a cluster's other parts, have the same owner.
            let is_part = model.kind == ResourceKind::ApplicationDatabase || model.kind.cluster_role().is_some();
            let scope = is_part.then(|| identity.clone());
            let in_scope = move |name: &str| scope.as_ref().is_none_or(|identity| identity.covers(name));
            objects.push(Dependents::new(DependentKind::Service, services).within(in_scope));
        }
        objects
    }
}
