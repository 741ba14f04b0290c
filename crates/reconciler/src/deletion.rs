//! What a database's deletion removes, beyond what the garbage collector does.
//!
//! Our labels never suffice, as people copy objects whole, and above all claims before a deletion.

use kube::Resource;
use kube::core::ObjectMeta;

use crate::attachment::StatusUpdate;
use crate::dependents::Dependents;
use crate::identity::{Identity, selector_text};
use crate::inputs::{Attempt, Inputs};
use crate::issue::Issue;
use crate::object_ref::Removal;
use crate::object_ref::{ClusterName, ObjectRef};

/// On a database whose deletion takes more than the garbage collector.
pub const FINALIZER: &str = "holdfast.dev/database";

pub enum Deletion {
    /// The finalizer holds the database, which is looked after as before.
    Refused(Issue),
    /// Unless the request was `--cascade=orphan`, which keeps everything.
    Proceed(Teardown),
}

/// Acted on in the order of its fields. The finalizer goes last.
#[derive(Default)]
pub struct Teardown {
    /// The StatefulSets and pods of these identities are deleted. Nothing else happens until all are gone.
    pub stop: Vec<(ClusterName, Identity)>,
    pub removals: Vec<Removal>,
    pub objects: Vec<Dependents>,
    pub statuses: Vec<StatusUpdate>,
    /// What else the finalizer waits for, in words, such as a cluster that does not answer.
    pub waits: Vec<String>,
}

/// The objects of one kind that have the database's labels, from a live list.
pub fn labelled<'a, K: Resource<DynamicType = ()>>(
    inputs: &'a Inputs,
    identity: &Identity,
) -> Attempt<&'a [ObjectMeta]> {
    inputs.list_metadata(ObjectRef::new::<K>(identity.key.sibling(&selector_text(&identity.selector))))
}

/// Removes those of [`labelled`] that `goes` picks, by name and metadata.
pub fn remove_where<K: Resource<DynamicType = ()>>(
    inputs: &Inputs,
    identity: &Identity,
    goes: impl Fn(&str, &ObjectMeta) -> bool,
) -> Attempt<Vec<Removal>> {
    let removal = |object: &ObjectMeta| {
        let name = object.name.as_deref().filter(|name| object.deletion_timestamp.is_none() && goes(name, object))?;
        Some(Removal::new(ObjectRef::new::<K>(identity.key.sibling(name)), object.uid.as_deref()?))
    };
    Ok(labelled::<K>(inputs, identity)?.iter().filter_map(removal).collect())
}
