//! What the other operator has left in a database's namespace.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use kube::Resource;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use serde::de::DeserializeOwned;

use super::Original;
use crate::database::Database;
use crate::dependents::DependentKind;
use crate::inputs::{Attempt, Inputs};
use crate::issue::Issue;
use crate::object_ref::ObjectRef;
use crate::observe::ClusterState;
use crate::reason::Reason;

#[derive(Default)]
pub(super) struct Found {
    /// Holdfast has made a StatefulSet for it, or has put its finalizer on it.
    pub is_ours: bool,
    pub is_deleted: bool,
    /// Those that have the name of one of the database's StatefulSets, or that are the original's for it.
    pub workloads: Vec<Child<DynamicObject>>,
    /// All in the namespace, as `claims` are.
    pub pods: Vec<Pod>,
    pub claims: Vec<PersistentVolumeClaim>,
    /// The original's Services, and whatever has a name that Holdfast needs. None has Holdfast's labels.
    pub dependents: Vec<Child<ObjectMeta>>,
    /// Those that the engine would inherit.
    pub secrets: Vec<ObjectMeta>,
}

pub(super) struct Child<T> {
    pub resource: ApiResource,
    pub object: T,
    /// The database owns it, or it has the labels that the original gives the database's children.
    pub is_originals: bool,
}

impl Found {
    pub fn read(database: &dyn Database, original: Original, inputs: &Inputs) -> Attempt<Self> {
        let identity = &inputs.identity;
        let mut found = Self { is_ours: inputs.has_finalizer, is_deleted: database.is_deleted(), ..Self::default() };
        let others =
            original.workloads.iter().map(|[group, version, kind]| GroupVersionKind::gvk(group, version, kind));
        for resource in others.map(|kind| ApiResource::from_gvk(&kind)).chain([ApiResource::erase::<StatefulSet>(&())])
        {
            for workload in inputs.list(named(&resource, "", inputs))? {
                let is_originals = is_originals(database, &workload.metadata, inputs);
                let has_name = workload.metadata.name.as_ref().is_some_and(|name| identity.sets.contains(name));
                if identity.is_labelled(&workload.metadata) {
                    found.is_ours |= has_name;
                } else if is_originals || has_name {
                    found.workloads.push(Child { resource: resource.clone(), object: workload.clone(), is_originals });
                }
            }
        }
        (found.pods, found.claims) = (all(inputs)?, all(inputs)?);
        Ok(found)
    }

    /// Adds what only rendering could name.
    pub fn read_named(
        &mut self,
        database: &dyn Database,
        dependents: &[(DependentKind, String)],
        secrets: &[String],
        inputs: &Inputs,
    ) -> Attempt<()> {
        let services = inputs.list_metadata(ObjectRef::new::<Service>(inputs.identity.key.sibling("")))?;
        let services = services.iter().filter(|service| is_originals(database, service, inputs));
        let mut wanted = Vec::from_iter(services.filter_map(|it| Some((DependentKind::Service, it.name.clone()?))));
        wanted.extend_from_slice(dependents);
        // The Services go last: once they are Holdfast's, it starts.
        wanted.sort_by_key(|(kind, name)| (*kind == DependentKind::Service, *kind, name.clone()));
        wanted.dedup();
        self.dependents.clear();
        for (kind, name) in wanted {
            let resource = kind.resource();
            let object = inputs.metadata(named(&resource, &name, inputs))?;
            self.dependents.extend(object.filter(|object| !inputs.identity.is_labelled(object)).map(|object| Child {
                resource,
                object: object.clone(),
                is_originals: is_originals(database, object, inputs),
            }));
        }
        self.secrets.clear();
        for name in secrets {
            self.secrets.extend(inputs.secret(name)?.map(|secret| secret.metadata.clone()));
        }
        Ok(())
    }

    /// An engine picks its members' claims from these by name.
    pub fn as_handed_over(&self) -> ClusterState {
        let claims = self.claims.iter().map(|claim| Arc::new(claim.into())).collect();
        ClusterState { is_own: true, claims, ..ClusterState::default() }
    }
}

fn is_originals(database: &dyn Database, object: &ObjectMeta, inputs: &Inputs) -> bool {
    inputs.identity.owns(object) || database.is_foreign_child(object)
}

fn named(resource: &ApiResource, name: &str, inputs: &Inputs) -> ObjectRef {
    ObjectRef { cluster: None, resource: resource.clone(), key: inputs.identity.key.sibling(name) }
}

fn all<K: Resource<DynamicType = ()> + DeserializeOwned>(inputs: &Inputs) -> Attempt<Vec<K>> {
    let listed = inputs.list(ObjectRef::new::<K>(inputs.identity.key.sibling("")))?;
    let parsed: Result<_, _> = listed.iter().map(|object| object.clone().try_parse()).collect();
    Ok(parsed.map_err(|error| Issue::waiting(Reason::RequestFailed, error))?)
}
