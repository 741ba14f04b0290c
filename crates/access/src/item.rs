//! What is cached of one object.

use holdfast_runtime::Key;
use holdfast_runtime::findings::Invalid;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde::Deserialize;

use crate::api::{Kind, Status};
use crate::validate::{self, Wanted};

/// On an object whose role has been declared.
pub const FINALIZER: &str = "holdfast.dev/access";

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    pub version: String,
    pub generation: Option<i64>,
    pub created: Option<Time>,
    pub finalizers: Vec<String>,
    pub is_deleted: bool,
    /// It holds for an invalid spec too.
    pub asks_to_drop: bool,
    pub wanted: Result<Wanted, Invalid>,
    pub status: Status,
}

impl Item {
    /// With the Postgres that it names.
    pub fn read(kind: Kind, object: &DynamicObject) -> (Key, Self) {
        let spec = &object.data["spec"];
        let item = Self {
            kind,
            name: object.name_any(),
            uid: object.uid().unwrap_or_default(),
            version: object.resource_version().unwrap_or_default(),
            generation: object.metadata.generation,
            created: object.creation_timestamp(),
            finalizers: object.finalizers().into(),
            is_deleted: object.metadata.deletion_timestamp.is_some(),
            asks_to_drop: spec["deletionPolicy"] == "Delete",
            wanted: validate::wanted(kind, &object.name_any(), spec.clone()),
            status: Status::deserialize(&object.data["status"]).unwrap_or_default(),
        };
        (Key::of(&object.metadata).sibling(spec["postgres"].as_str().unwrap_or_default()), item)
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|found| found == finalizer)
    }

    pub fn as_owner(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.kind.resource().api_version,
            kind: self.kind.name().into(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        }
    }
}
