//! Asking the API server what RBAC lets the caller do.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::core::ApiResource;
use kube::{Api, Client};

use crate::error::{Deadline, Result};
use crate::key::Key;

/// Tells a 403 for want of a permission from one that an admission policy or a quota gave.
pub async fn is_allowed(client: &Client, verb: &str, resource: &ApiResource, object: &Key) -> Result<bool> {
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(ResourceAttributes {
        verb: Some(verb.into()),
        group: Some(resource.group.clone()),
        resource: Some(resource.plural.clone()),
        namespace: Some(object.namespace().into()),
        // A create is authorized before its name is known.
        name: (verb != "create").then(|| object.name().into()),
        ..ResourceAttributes::default()
    });
    let review = Api::all(client.clone()).create(&Default::default(), &review).deadline().await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}
