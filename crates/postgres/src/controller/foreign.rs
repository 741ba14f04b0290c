//! Telling a database that is not ours to run.

use holdfast_members::foreign::{managed_elsewhere, occupied};
use holdfast_members::{Identity, Refusal};
use holdfast_runtime::Result;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::core::{ApiResource, ObjectMeta};
use kube::{Client, ResourceExt};

use crate::FINALIZER;
use crate::api::{GROUP, Postgres};
use crate::render::kubedb_selector;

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
    if postgres.finalizers().iter().any(|it| it == FINALIZER) || identity.name().len() > crate::validate::MAX_NAME_CHARS
    {
        return Ok(None);
    }
    let names = [
        (ApiResource::erase::<Service>(&()), identity.name().to_owned()),
        (ApiResource::erase::<Service>(&()), identity.suffixed("pods")),
        (ApiResource::erase::<StatefulSet>(&()), identity.name().to_owned()),
        (ApiResource::erase::<Pod>(&()), identity.suffixed("0")),
    ];
    occupied(client, identity, names.into(), |found| has_kubedbs_labels(identity, found)).await
}

fn has_kubedbs_labels(identity: &Identity, object: &ObjectMeta) -> bool {
    let labels = object.labels.clone().unwrap_or_default();
    kubedb_selector(identity.name()).iter().all(|(key, value)| labels.get(key) == Some(value))
}
