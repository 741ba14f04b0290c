//! What the tasks share: how long a result holds, and their writes to Kubernetes.

use std::sync::Arc;
use std::time::Duration;

use holdfast_reconciler::{Issue, TaskResult};
use holdfast_runtime::{Deadline, Error, Watched, posting};
use kube::{Api, ResourceExt};
use serde::Serialize;

/// How often Ops Manager is asked whether somebody else has changed something.
const POLL: Duration = Duration::from_secs(30);
/// How soon to look again at what should pass by itself.
pub const RETRY: Duration = Duration::from_secs(3);

pub fn result(value: impl Send + Sync + 'static, should_retry: bool) -> TaskResult {
    TaskResult { value: Arc::new(value), holds_for: if should_retry { RETRY } else { POLL } }
}

/// Replaces exactly the version that was read, or creates an object that has none.
pub async fn write<K: Watched + Serialize>(api: &Api<K>, object: &K) -> Result<K, Error> {
    match object.meta().resource_version {
        Some(_) => api.replace(&object.name_any(), &posting(), object).deadline().await,
        None => api.create(&posting(), object).deadline().await,
    }
}

pub fn request_failed(error: Error) -> Issue {
    Issue::from(&error)
}
