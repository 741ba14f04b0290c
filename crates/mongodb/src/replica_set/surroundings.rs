//! What stands around the members in each cluster: their bundle, rights, budget and Services.

use std::collections::BTreeSet;

use holdfast_members::secrets::bundle_name;
use holdfast_members::sites::Site;
use holdfast_members::{Identity, Observed, Teardown};
use holdfast_protocol::layout::BUNDLE_KEY;
use holdfast_runtime::{Result, delete_exactly};
use k8s_openapi::ByteString;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde_json::json;

use super::bundle::Stored;
use super::place::Place;
use super::services::services;
use crate::model::{Flavour, ReplicaSet};

pub struct Surroundings<'a> {
    pub whole: &'a Identity,
    pub stored: &'a Stored,
    /// Absent if the manifest is refused.
    pub accepted: Option<&'a ReplicaSet>,
    pub observed: &'a Observed,
    /// The member clusters whose budgets are to admit no eviction.
    pub closed: BTreeSet<&'a str>,
}

impl Surroundings<'_> {
    /// `places` are all those of one cluster, the one with the data first.
    pub async fn keep(&self, site: &Site, places: &[Place]) -> Result<()> {
        let Place { set, identity, .. } = &places[0];
        let span =
            |name: &String| self.observed.extents.iter().find(|extent| extent.set == *name).map_or(0, |it| it.span);
        let spans: Vec<_> = identity.sets.iter().map(span).collect();
        if !site.is_own {
            let data = [(BUNDLE_KEY.into(), ByteString(serde_json::to_vec(self.stored)?))].into();
            let copy =
                Secret { metadata: self.whole.kept(&bundle_name(self.whole)), data: Some(data), ..Secret::default() };
            site.appliers().secrets.apply(&identity.key, &json!(copy)).await?;
        }
        let placement = self.accepted.and_then(|wanted| set.placement(wanted));
        let running = places.iter().flat_map(|place| &place.children.pods).map(|pod| pod.service_account.clone());
        let named = placement.and_then(|it| it.workload.template.spec.as_ref()?.service_account_name.clone());
        let accounts: BTreeSet<_> = running.chain(named).filter(|name| !name.is_empty()).collect();
        site.support.admit_reporters(identity, &spans, accounts).await?;

        // Members that have yet to come up are no reason to rewrite the budgets of a new set.
        let spare = !self.stored.bundle.founded || set.cluster.as_deref().is_none_or(|it| !self.closed.contains(it));
        site.support.keep_budget_of(identity, (self.observed.size > 1).then_some(spare.into())).await?;
        let Some((wanted, placement)) = self.accepted.zip(placement) else { return Ok(()) };
        // Ops Manager's own Services have the same owner.
        let in_scope = |name: &str| wanted.flavour == Flavour::Community || identity.covers(name);
        site.support
            .services
            .sync_where(&identity.key, &services(wanted, placement, set, identity, spans[0]), in_scope)
            .await
    }
}

/// Deletes a StatefulSet that has no members and is to get none.
pub async fn drop_empty_set(site: &Site, Place { set, identity, children, .. }: &Place) -> Result<()> {
    let Some(empty) = children.set.as_ref().filter(|it| !it.deleting) else { return Ok(()) };
    let sets = Api::<StatefulSet>::namespaced(site.runtime.client(), identity.key.namespace());
    // The cache may be behind a step that has just given it members.
    let live = holdfast_runtime::Deadline::deadline(sets.get_opt(&set.name)).await?;
    if live.and_then(|live| live.spec?.replicas) == Some(0) {
        delete_exactly(&sets, &set.name, &empty.uid).await?;
    }
    Ok(())
}

/// Removes all but the claims from a member cluster. Returns the names of what has yet to stop.
pub async fn vacate(site: &Site, whole: &Identity, identity: &Identity) -> Result<Vec<String>> {
    let left = Teardown { client: site.runtime.client(), identity }.stop_members().await?;
    if left.is_empty() {
        site.support.withdraw(identity).await?;
        if !site.is_own {
            site.appliers().secrets.sync_where(&whole.key, &[], |name| name == bundle_name(whole)).await?;
        }
    }
    Ok(left)
}
