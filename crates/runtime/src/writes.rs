//! Writes that can only land on the object, or the absence, that was read.

use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};
use serde::Serialize;

use crate::{Deadline, Result, Watched, posting};

/// Creates the object or, if it has a resource version, replaces exactly that version.
pub async fn put<K: Watched + Serialize>(api: &Api<K>, object: &K) -> Result<K> {
    match object.meta().resource_version {
        Some(_) => api.replace(&object.name_any(), &posting(), object).deadline().await,
        None => api.create(&posting(), object).deadline().await,
    }
}

/// Deletes the object with this uid, and never a later one of the same name. One that is gone already is no error.
pub async fn delete_exactly<K: Watched>(api: &Api<K>, name: &str, uid: &str) -> Result<()> {
    delete_with_grace(api, name, uid, None).await.map(drop)
}

/// The same, with a grace period in seconds. Returns whether the object was still there.
pub async fn delete_with_grace<K: Watched>(api: &Api<K>, name: &str, uid: &str, grace: Option<u32>) -> Result<bool> {
    let options = DeleteParams { grace_period_seconds: grace, ..DeleteParams::background() }
        .preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
    match api.delete(name, &options).deadline().await {
        Err(error) if error.is_not_found() || error.is_conflict() => Ok(false),
        deleted => deleted.map(|_| true),
    }
}
