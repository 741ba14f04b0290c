//! Telling a database that is not ours to run.

use std::time::Duration;

use holdfast_runtime::object::Kind;
use holdfast_runtime::{Deadline, Error, Result};
use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use kube::{Api, Client};

use crate::{Identity, Refusal, Turn};

pub const MANAGED_ELSEWHERE: &str = "ManagedByAnotherOperator";
/// Objects that are not ours are not watched, so their going wakes nobody.
const POLL: Duration = Duration::from_secs(60);

impl<K: Kind> Turn<'_, K> {
    /// Leaves the database to another operator. `is_watched` if the evidence is on the database's own object.
    pub async fn cede(&mut self, refusal: Refusal, is_watched: bool) -> Result<()> {
        if self.is_deleted() {
            return self.set_finalizer(false).await;
        }
        if !is_watched {
            self.look_again(POLL);
        }
        self.leave_alone(refusal).await
    }

    /// Refuses the database for as long as somebody else's object has a name that it needs.
    pub fn wait_for_name(&mut self, refusal: Refusal) {
        self.refuse(refusal);
        self.look_again(POLL);
    }
}

/// Somebody else's object under one of these names. `is_rivals` knows the other operator's work by its labels.
pub async fn occupied(
    client: &Client,
    identity: &Identity,
    names: Vec<(ApiResource, String)>,
    is_rivals: impl Fn(&ObjectMeta) -> bool,
) -> Result<Option<Refusal>> {
    let mut taken = None;
    for (resource, name) in names {
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), identity.key.namespace(), &resource);
        let found = api.get_metadata_opt(&name).deadline().await?;
        let Some(found) = found.filter(|found| !identity.made(&found.metadata)) else { continue };
        if identity.owns(&found.metadata) || is_rivals(&found.metadata) {
            return Ok(Some(managed_elsewhere(&format!("Holdfast did not make its {} {name}", resource.kind))));
        }
        taken.get_or_insert(Error::NotOurs { kind: resource.kind, name });
    }
    Ok(taken.as_ref().map(Refusal::from))
}

pub fn managed_elsewhere(evidence: &str) -> Refusal {
    let message = format!(
        "Holdfast leaves this database alone, because another operator manages it: {evidence}. Holdfast acts once \
         that operator's finalizer, pods and Services are gone"
    );
    Refusal::new(MANAGED_ELSEWHERE, message)
}
