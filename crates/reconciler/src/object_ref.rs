//! Names one object in any cluster, to read or to delete.

use holdfast_runtime::{Event, Key};
use kube::Resource;
use kube::core::ApiResource;

/// A member cluster's name, or `None` for the cluster that holds the database object.
pub type ClusterName = Option<String>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectRef {
    pub cluster: ClusterName,
    pub resource: ApiResource,
    /// Its namespace is empty for a cluster-scoped kind.
    pub key: Key,
}

impl ObjectRef {
    pub fn new<K: Resource<DynamicType = ()>>(key: Key) -> Self {
        Self { cluster: None, resource: ApiResource::erase::<K>(&()), key }
    }

    pub fn in_cluster(self, cluster: Option<&str>) -> Self {
        Self { cluster: cluster.map(String::from), ..self }
    }
}

/// The deletion of one object, and never of a later one of its name.
#[derive(Clone, Debug)]
pub struct Removal {
    pub object: ObjectRef,
    pub uid: String,
    /// Shortens a pod's own.
    pub grace_seconds: Option<u32>,
    pub event: Option<Event>,
}

impl Removal {
    pub fn new(object: ObjectRef, uid: &str) -> Self {
        Self { object, uid: uid.into(), grace_seconds: None, event: None }
    }
}
