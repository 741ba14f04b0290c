//! Telling a database that is not ours to run.

use holdfast_members::{Identity, Refusal};
use holdfast_runtime::{Deadline, Result};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use kube::{Api, Client, ResourceExt};

use super::is_adopted;
use crate::api::{GROUP, Postgres};
use crate::render::kubedb_selector;

pub const MANAGED_ELSEWHERE: &str = "ManagedByAnotherOperator";

pub fn finalizer(postgres: &Postgres) -> Option<&str> {
    let in_kubedbs_domain = |finalizer: &&str| {
        let domain = finalizer.split('/').next().unwrap_or_default();
        domain.strip_suffix(GROUP).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    postgres.finalizers().iter().map(String::as_str).find(in_kubedbs_domain)
}

/// Another operator's finalizer or, before we first act, somebody else's object under a name that we need.
pub async fn obstacle(client: &Client, postgres: &Postgres, identity: &Identity) -> Result<Option<Refusal>> {
    if let Some(finalizer) = finalizer(postgres) {
        return Ok(Some(managed_elsewhere(&format!("it has the finalizer {finalizer}"))));
    }
    // A name that no child can have is for validation to refuse.
    if is_adopted(postgres) || identity.name().len() > crate::validate::MAX_NAME_CHARS {
        return Ok(None);
    }
    let mut taken = None;
    for (resource, name) in [
        (ApiResource::erase::<Service>(&()), identity.name().to_owned()),
        (ApiResource::erase::<Service>(&()), identity.suffixed("pods")),
        (ApiResource::erase::<StatefulSet>(&()), identity.name().to_owned()),
        (ApiResource::erase::<Pod>(&()), identity.suffixed("0")),
    ] {
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), identity.key.namespace(), &resource);
        let found = api.get_metadata_opt(&name).deadline().await?;
        let Some(found) = found.filter(|found| !identity.made(&found.metadata)) else { continue };
        if identity.owns(&found.metadata) || has_kubedbs_labels(identity, &found.metadata) {
            return Ok(Some(managed_elsewhere(&format!("Holdfast did not make its {} {name}", resource.kind))));
        }
        taken.get_or_insert(holdfast_runtime::Error::NotOurs { kind: resource.kind, name });
    }
    Ok(taken.as_ref().map(Refusal::from))
}

fn has_kubedbs_labels(identity: &Identity, object: &ObjectMeta) -> bool {
    let labels = object.labels.clone().unwrap_or_default();
    kubedb_selector(identity.name()).iter().all(|(key, value)| labels.get(key) == Some(value))
}

fn managed_elsewhere(evidence: &str) -> Refusal {
    let message = format!(
        "Holdfast leaves this database alone, because another operator manages it: {evidence}. Holdfast acts once \
         that operator's finalizer, pods and Services are gone"
    );
    Refusal::new(MANAGED_ELSEWHERE, message)
}
