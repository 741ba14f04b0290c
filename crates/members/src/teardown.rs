//! Halting and deleting a database. Everything here goes by live reads, and deletes by uid.
//!
//! Our labels never suffice, as people copy objects whole, and above all claims before a deletion.

use std::time::Duration;

use holdfast_runtime::object::Kind;
use holdfast_runtime::{Deadline, Result, Watched, delete_exactly};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use kube::api::ListParams;
use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use kube::{Api, Client, Resource, ResourceExt};

use crate::certificates::certificate_resource;
use crate::secrets::bundle_name;
use crate::status::Activity;
use crate::{Identity, Turn, lease_name, selector_text};

/// The watches usually wake us sooner, but a live read may have found what they have yet to see.
const STOP_POLL: Duration = Duration::from_secs(5);

/// What a deletion removes besides the running objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Removal {
    Nothing,
    Claims,
    ClaimsAndSecrets,
}

impl<K: Kind> Turn<'_, K> {
    /// Whether the deletion asks for the members to be kept.
    pub async fn keeps_orphans(&self, identity: &Identity) -> Result<bool> {
        let is_asked = self.object.finalizers().iter().any(|finalizer| finalizer == "orphan");
        Ok(is_asked || Teardown { client: self.client(), identity }.is_orphaned().await?)
    }

    /// Returns whether they are all gone. Until then, the status says which are left.
    pub async fn stop_members(&mut self, identity: &Identity, reason: &'static str) -> Result<bool> {
        let left = Teardown { client: self.client(), identity }.stop_members().await?;
        if !left.is_empty() {
            let message = format!("waiting for {} to stop", left.join(", "));
            self.outcome.activity = Activity::Stopping { reason, message };
            self.look_again(STOP_POLL);
        }
        Ok(left.is_empty())
    }
}

pub struct Teardown<'a> {
    pub client: Client,
    pub identity: &'a Identity,
}

impl Teardown<'_> {
    /// Whether `kubectl delete --cascade=orphan` has cut the members loose, which asks for them to be kept.
    async fn is_orphaned(&self) -> Result<bool> {
        let sets = self.list(&self.api::<StatefulSet>()).await?;
        Ok(sets.iter().any(|set| self.is_set(set) && set.deletion_timestamp.is_none() && !self.identity.owns(set)))
    }

    /// Deletes the StatefulSet and the pods. Returns the names of those that are not gone yet.
    pub async fn stop_members(&self) -> Result<Vec<String>> {
        let mut left = self.delete_where(&self.api::<StatefulSet>(), |set| self.is_set(set)).await?;
        // Pods have no owner for a moment while their StatefulSet is replaced.
        left.extend(self.delete_where(&self.api::<Pod>(), |pod| self.identity.is_member(name(pod))).await?);
        Ok(left)
    }

    /// To be called once no member is left.
    pub async fn remove(&self, removal: Removal) -> Result<()> {
        // The garbage collector would be too late for a new database of this name, which must not find an old record.
        self.delete_where(&self.api::<Lease>(), |lease| name(lease) == lease_name(self.identity)).await?;
        if removal == Removal::Nothing {
            return Ok(());
        }
        self.delete_where(&self.api::<PersistentVolumeClaim>(), |claim| self.identity.is_members_claim(name(claim)))
            .await?;
        if removal == Removal::ClaimsAndSecrets {
            // First, or cert-manager would issue the Secrets again.
            match self.delete_where(&self.untyped(&certificate_resource()), |it| self.identity.owns(it)).await {
                Err(error) if !matches!(error.code(), Some(403 | 404)) => return Err(error),
                _ => {}
            }
        }
        let bundle = bundle_name(self.identity);
        let goes = |secret: &ObjectMeta| {
            name(secret) == bundle || (removal == Removal::ClaimsAndSecrets && self.identity.generated(secret))
        };
        self.delete_where(&self.api::<Secret>(), goes).await?;
        Ok(())
    }

    fn is_set(&self, set: &ObjectMeta) -> bool {
        self.identity.sets.iter().any(|ours| ours == name(set))
    }

    /// Returns the names that it found, including those that were already being deleted.
    async fn delete_where<K: Watched>(
        &self,
        api: &Api<K>,
        chosen: impl Fn(&ObjectMeta) -> bool,
    ) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for object in self.list(api).await?.into_iter().filter(chosen) {
            let Some((name, uid)) = object.name.zip(object.uid) else { continue };
            if object.deletion_timestamp.is_none() {
                delete_exactly(api, &name, &uid).await?;
            }
            found.push(name);
        }
        Ok(found)
    }

    async fn list<K: Watched>(&self, api: &Api<K>) -> Result<Vec<ObjectMeta>> {
        let ours = ListParams::default().labels(&selector_text(&self.identity.selector));
        Ok(api.list_metadata(&ours).deadline().await?.into_iter().map(|object| object.metadata).collect())
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<DynamicObject> {
        self.untyped(&ApiResource::erase::<K>(&()))
    }

    fn untyped(&self, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), self.identity.key.namespace(), resource)
    }
}

fn name(object: &ObjectMeta) -> &str {
    object.name.as_deref().unwrap_or_default()
}
