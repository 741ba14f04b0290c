//! What a resource leaves beyond the garbage collector's reach, and its removal.
//!
//! It is recorded on the resource itself, because a namespace that is being deleted loses its Secrets and ConfigMaps first.

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_reconciler::annotations::FOOTPRINT;
use holdfast_reconciler::clusters::Unavailable;
use holdfast_reconciler::{
    Attempt, DependentKind, Dependents, Desired, Identity, Inputs, ObjectRef, Removal, Teardown, catch,
};
use holdfast_runtime::Key;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::indexes;

/// On a connection Secret: its database. Labels would not tell two namespaces' databases apart.
pub(crate) const CONNECTION_OF: &str = "holdfast.dev/connection-of";
/// How soon to look again for something that is being removed, as no watch may tell of it.
pub(crate) const REMOVAL_POLL: Duration = Duration::from_secs(3);

/// Secrets, by namespace and name.
pub(crate) type Exports = BTreeSet<(String, String)>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Footprint {
    /// The member clusters that may hold the replica set's objects.
    pub database: BTreeSet<String>,
    /// Those that may hold Ops Manager's.
    pub application: BTreeSet<String>,
    /// The names under which the operator's own cluster is a member.
    pub own: BTreeSet<String>,
    /// Connection Secrets in other namespaces.
    pub exported: Exports,
}

impl Footprint {
    pub fn of(resource: &ObjectMeta) -> Self {
        let text = resource.annotations.as_ref().and_then(|annotations| annotations.get(FOOTPRINT));
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub(crate) fn follow_clusters(&mut self, before: &BTreeSet<String>, after: &BTreeSet<String>) {
        follow(&mut self.database, before, after);
    }

    /// Those in `own_namespace` have an owner.
    pub(crate) fn follow_exports(&mut self, before: &Exports, after: &Exports, own_namespace: &str) {
        follow(&mut self.exported, before, after);
        self.exported.retain(|(namespace, _)| namespace != own_namespace);
    }

    /// Asks for the annotation and our finalizer, or for neither if the footprint is empty.
    pub fn render(mut self, inputs: &Inputs, desired: &mut Desired) -> Attempt<()> {
        let mut own = BTreeSet::new();
        for name in self.database.union(&self.application) {
            if inputs.cluster(Some(name))?.map_or(self.own.contains(name), |state| state.is_own) {
                own.insert(name.clone());
            }
        }
        self.own = own;
        let text = (self != Self::default()).then(|| serde_json::to_string(&self).expect("a footprint is plain data"));
        desired.finalizer = Some(text.is_some());
        desired.annotations.insert(FOOTPRINT, text);
        Ok(())
    }

    /// Claims, keys and passwords stay. It stops the resource's pods in each cluster that answers.
    pub fn teardown(&self, inputs: &Inputs) -> Attempt<Teardown> {
        let mut teardown = Teardown::default();
        for (namespace, name) in &self.exported {
            teardown.removals.extend(remove_export(inputs, &inputs.identity, Key::new(namespace, name))?);
        }
        // The record of a cluster's index may be gone, so this names the sets of every index.
        let name = inputs.identity.key.name();
        let sets = (0..=indexes::LAST)
            .flat_map(|it| [format!("{name}-db-{it}"), format!("{name}-{it}"), format!("{name}-{it}-backup-daemon")]);
        let identity = Identity { stem: name.into(), sets: sets.collect(), owner: None, ..inputs.identity.clone() };
        for name in self.database.union(&self.application) {
            // The RBAC that our own cluster grants us as a member may have gone with the namespace.
            let cluster = Some(name.as_str()).filter(|_| !self.own.contains(name));
            match inputs.cluster(cluster)? {
                Ok(_) => {
                    let copies =
                        [DependentKind::Secret, DependentKind::ConfigMap].map(|kind| Dependents::new(kind, []));
                    let objects = Dependents::withdraw(&identity).into_iter().chain(copies);
                    teardown.objects.extend(objects.map(|objects| objects.in_cluster(cluster)));
                    teardown.stop.push((cluster.map(String::from), identity.clone()));
                }
                Err(Unavailable::Unknown) => {}
                Err(_) => teardown.waits.push(format!(
                    "the cluster {name} (if it is gone for good: kubectl holdfast clusters remove {name})"
                )),
            }
        }
        Ok(teardown)
    }
}

/// Drops only what has just left the bundle's list, as that list may have been lost with its Secret.
fn follow<T: Clone + Ord>(footprint: &mut BTreeSet<T>, before: &BTreeSet<T>, after: &BTreeSet<T>) {
    footprint.retain(|it| !before.contains(it));
    footprint.extend(after.iter().cloned());
}

/// Whether a connection Secret is this database's. The original operator's name the same owner.
pub(crate) fn is_export_of(identity: &Identity, secret: &ObjectMeta) -> bool {
    let source = secret.annotations.as_ref().and_then(|annotations| annotations.get(CONNECTION_OF));
    source == Some(&identity.key.to_string()) || identity.owns(secret)
}

/// Absent if the Secret is gone or going, is somebody else's, or is where we may no longer read.
pub(crate) fn remove_export(inputs: &Inputs, identity: &Identity, key: Key) -> Attempt<Option<Removal>> {
    let object = ObjectRef::new::<Secret>(key);
    let ours = read_if_allowed(inputs, object.clone())?
        .filter(|it| is_export_of(identity, it) && it.deletion_timestamp.is_none());
    Ok(ours.and_then(|secret| secret.uid.as_deref()).map(|uid| Removal::new(object, uid)))
}

/// A live read outside the database's namespace. An object that we may not read counts as absent.
pub(crate) fn read_if_allowed(inputs: &Inputs, object: ObjectRef) -> Attempt<Option<&ObjectMeta>> {
    match catch(inputs.metadata(object))? {
        Err(issue) if !issue.temporary => Ok(None),
        found => Ok(found?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_bundle_takes_nothing_out_of_the_footprint() {
        let mut footprint = BTreeSet::from(["forgotten", "emptied", "kept"]);
        follow(&mut footprint, &["emptied", "kept"].into(), &["kept", "new"].into());
        assert_eq!(footprint, BTreeSet::from(["forgotten", "kept", "new"]));
    }
}
