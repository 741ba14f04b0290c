//! Telling a database that is not ours to run.

use holdfast_runtime::Error;

use crate::database::Database;
use crate::inputs::{Attempt, Inputs};
use crate::issue::Issue;
use crate::object_ref::ObjectRef;
use crate::reason::Reason;

pub(crate) enum Ownership {
    Ours,
    /// Somebody else's object has a name that the database needs.
    NameTaken(Issue),
    /// Another operator manages it.
    Foreign(Issue),
}

pub(crate) fn check(database: &dyn Database, inputs: &Inputs) -> Attempt<Ownership> {
    if let Some(finalizer) = database.foreign_finalizer() {
        return Ok(Ownership::Foreign(managed_elsewhere(&format!("it has the finalizer {finalizer}"))));
    }
    if database.is_deleted() {
        return Ok(Ownership::Ours);
    }
    let (identity, mut taken) = (&inputs.identity, None);
    for object in database.claimed_names(inputs)? {
        let Some(found) = inputs.metadata(object.clone())?.filter(|found| !identity.is_labelled(found)) else {
            continue;
        };
        let ObjectRef { resource, key, .. } = object;
        if identity.owns(found) || database.is_foreign_child(found) {
            let issue = managed_elsewhere(&format!("Holdfast did not make its {} {}", resource.kind, key.name()));
            // What already runs under Holdfast is still looked after.
            let has_set = database.member_sets(inputs)?.iter().any(|set| set.children.set.is_some());
            return Ok(if has_set { Ownership::NameTaken(issue) } else { Ownership::Foreign(issue) });
        }
        taken.get_or_insert(Error::NotOurs { kind: resource.kind, name: key.name().into() });
    }
    Ok(taken.map_or(Ownership::Ours, |error| Ownership::NameTaken(Issue::from(&error))))
}

fn managed_elsewhere(evidence: &str) -> Issue {
    let message = format!(
        "Holdfast leaves this database alone, because another operator manages it: {evidence}. Holdfast acts once \
         that operator's finalizer, pods and Services are gone"
    );
    Issue::new(Reason::ManagedByAnotherOperator, message)
}
