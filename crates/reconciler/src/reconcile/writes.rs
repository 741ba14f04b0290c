//! The writes that a reconcile and a deletion share: dependents, removals and attached objects' statuses.

use holdfast_runtime::{Deadline, Key, Result, delete_with_grace, patching};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::Patch;
use serde_json::json;

use super::caches::Reader;
use crate::attachment::StatusUpdate;
use crate::dependents::Dependents;
use crate::execute::rollout::is_outdated;
use crate::issue::Issue;
use crate::object_ref::Removal;
use crate::source;

/// Applies all of them, whichever fail. Returns whether the required ones are in place.
pub(super) async fn sync(
    reader: &Reader<'_>,
    owner: &Key,
    all: &[Dependents],
    failure: &mut Option<Issue>,
) -> Result<bool> {
    let mut has_required = true;
    for dependents in all {
        let synced = async { reader.cluster(dependents.cluster.as_deref())?.sync(owner, dependents).await };
        if let Err(issue) = reader.tolerate(synced.await)? {
            has_required &= !dependents.required;
            issue.record_in(failure);
        }
    }
    Ok(has_required)
}

/// In order, up to the first that fails. An object that is gone, or is a later one of its name, is no failure.
pub(super) async fn remove(reader: &Reader<'_>, database: &ObjectReference, removals: Vec<Removal>) -> Result<()> {
    for Removal { object, uid, grace_seconds, event } in removals {
        let api = source::api(&reader.cluster(object.cluster.as_deref())?.runtime.client(), &object);
        if !delete_with_grace(&api, object.key.name(), &uid, grace_seconds).await? {
            continue;
        }
        tracing::info!(kind = object.resource.kind, name = object.key.name(), cluster = object.cluster, "deleted");
        if let Some(event) = event {
            reader.cluster(None)?.runtime.announce(database, event).await;
        }
    }
    Ok(())
}

/// An object that is gone, or is a later one of its name, is no failure.
pub(super) async fn set_statuses(reader: &Reader<'_>, updates: Vec<StatusUpdate>) -> Result<()> {
    for StatusUpdate { object, uid, status } in updates {
        let api = source::api(&reader.cluster(None)?.runtime.client(), &object);
        let patch = Patch::Merge(json!({"metadata": {"uid": uid}, "status": status}));
        match api.patch_status(object.key.name(), &patching(), &patch).deadline().await {
            Err(error) if is_outdated(&error) => {}
            written => drop(written?),
        }
    }
    Ok(())
}
