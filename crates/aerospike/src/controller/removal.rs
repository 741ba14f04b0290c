//! Everything that deletes a claim or a rack. Each deletion goes by live reads, and by uid.

use std::collections::BTreeSet;

use holdfast_members::secrets::bundle_name;
use holdfast_members::{Children, ClaimView, Member, Observed, observe, selector_text};
use holdfast_runtime::{Deadline, Event, Result, delete_exactly};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use kube::api::ListParams;
use kube::{Api, Resource, ResourceExt};

use super::{Pass, blocked};
use crate::render::shape::Shape;
use crate::render::{Racks, number_after, rack_selector, set_name};
use crate::validate::Cluster;

impl Pass<'_> {
    /// Removes what departed nodes have left behind, once the cluster is known to have all its records without it.
    pub(super) async fn tidy(&mut self, cluster: &Cluster, observed: &Observed) -> Result<()> {
        let client = self.turn.client();
        let stranded = blocked::stranded(&client, cluster, &self.racks).await?.unwrap_or_default();
        let is_due = leftovers(cluster, &self.racks, observed).next().is_some()
            || stranded.iter().any(|stranded| observed.does_without(&stranded.pod.name));
        if !is_due || !self.turn.is_current().await? {
            return Ok(());
        }
        let mut racks = Racks::new();
        for (&id, set) in self.racks.keys().zip(&self.identity.sets) {
            let selector = rack_selector(self.identity.name(), id);
            racks.insert(id, Children::read(&client, self.identity.key.namespace(), set, &selector).await?);
        }
        let observed = observe(&self.wanted(Some(cluster)).parts(&racks), self.turn.now);
        let stranded = blocked::stranded(&client, cluster, &racks).await?.unwrap_or_default();
        if let Some(stranded) = stranded.iter().find(|stranded| observed.does_without(&stranded.pod.name)) {
            for claim in &stranded.claims {
                self.delete_claim(claim, "its volume is on a blocked node").await?;
            }
            delete_exactly(&self.api::<Pod>(), &stranded.pod.name, &stranded.pod.uid).await?;
        }
        for leftover in leftovers(cluster, &racks, &observed).collect::<Vec<_>>() {
            match leftover {
                Leftover::Claim(claim) => {
                    self.delete_claim(claim, "its node has left, and cascadeDelete is set").await?
                }
                Leftover::Set { name, uid } => delete_exactly(&self.api::<StatefulSet>(), name, uid).await?,
            }
        }
        Ok(())
    }

    async fn delete_claim(&self, claim: &ClaimView, why: &str) -> Result<()> {
        delete_exactly(&self.api::<PersistentVolumeClaim>(), &claim.name, &claim.uid).await?;
        let event = Event::normal("DeleteClaim", format!("delete the claim {}: {why}", claim.name));
        self.turn.runtime.announce(&self.turn.object.object_ref(&()), event).await;
        Ok(())
    }

    /// Only a valid manifest can say that a claim goes, so every claim of an invalid one is kept.
    pub(super) async fn delete(&mut self, cluster: Option<&Cluster>) -> Result<()> {
        let identity = self.identity.clone();
        if self.turn.keeps_orphans(&identity).await? {
            return self.turn.set_finalizer(false).await;
        }
        if !self.turn.is_current().await? || !self.turn.stop_members(&identity, "Deleting").await? {
            return Ok(());
        }
        let mut stems = BTreeSet::new();
        for (cluster, rack) in
            cluster.into_iter().flat_map(|cluster| cluster.racks.iter().map(move |rack| (cluster, rack)))
        {
            let set = set_name(&cluster.name, rack.id);
            stems.extend(Shape::of(cluster, rack).cascade.iter().map(|volume| format!("{volume}-{set}")));
        }
        let (claims, ours) =
            (self.api::<PersistentVolumeClaim>(), ListParams::default().labels(&selector_text(&identity.selector)));
        let mut any_kept = false;
        for claim in claims.list_metadata(&ours).deadline().await? {
            if stems.iter().any(|stem| number_after(stem, &claim.name_any()).is_some()) {
                delete_exactly(&claims, &claim.name_any(), &claim.uid().unwrap_or_default()).await?;
            } else {
                any_kept |= claim.metadata.deletion_timestamp.is_none();
            }
        }
        // Kept volumes hold the users, so the agents' password must outlive the resource with them.
        let bundle = self.turn.secrets.get(&bundle_name(&identity)).await?;
        if let Some(bundle) = bundle.filter(|bundle| !any_kept && identity.made(&bundle.metadata)) {
            delete_exactly(&self.api::<Secret>(), &bundle.name_any(), &bundle.uid().unwrap_or_default()).await?;
        }
        self.turn.set_finalizer(false).await
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.turn.client(), self.identity.key.namespace())
    }
}

enum Leftover<'a> {
    Claim(&'a ClaimView),
    Set { name: &'a str, uid: &'a str },
}

/// A removed rack's StatefulSet goes after its claims, as it holds the record of which of them go.
fn leftovers<'a>(cluster: &'a Cluster, racks: &'a Racks, observed: &Observed) -> impl Iterator<Item = Leftover<'a>> {
    let is_whole = !observed.members.is_empty() && observed.members.iter().all(Member::is_healthy);
    let racks = racks
        .iter()
        .filter(move |_| is_whole)
        .filter_map(|(id, children)| Some((*id, children, children.set.as_deref()?)));
    racks.flat_map(|(id, children, set)| {
        let rack = cluster.racks.iter().find(|rack| rack.id == id);
        let shape = rack.map(|rack| Shape::of(cluster, rack)).or_else(|| Shape::recorded(children)).unwrap_or_default();
        let has_left = |ordinal: u32| {
            ordinal >= set.replicas.max(rack.map_or(0, |rack| rack.size))
                && children.pods.iter().all(|pod| number_after(&set.name, &pod.name) != Some(ordinal))
        };
        let goes = |claim: &ClaimView| {
            let ordinal =
                shape.cascade.iter().find_map(|volume| number_after(&format!("{volume}-{}", set.name), &claim.name));
            !claim.deleting && ordinal.is_some_and(has_left)
        };
        let mut leftovers: Vec<_> =
            children.claims.iter().filter(|claim| goes(claim)).map(|it| Leftover::Claim(it)).collect();
        if rack.is_none() && set.replicas == 0 && children.pods.is_empty() && !set.deleting {
            leftovers.push(Leftover::Set { name: &set.name, uid: &set.uid });
        }
        leftovers
    })
}
