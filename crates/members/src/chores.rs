//! Small writes that disturb no member, and so need no plan.

use holdfast_protocol::layout::REQUEST_ANNOTATION;
use holdfast_runtime::{Deadline, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::Patch;
use kube::{Api, Client};
use serde_json::json;

use crate::act::{annotate, patching};
use crate::observe::{REQUEST_PREFIX, is_handing_over, ordinal};
use crate::{Children, Desired, Member, Observed, Published, marks};

/// The first poke can reach the kubelet before the new Secret does. After the last, its own sync takes over.
const POKES: u32 = 4;
const SECONDS_BETWEEN_POKES: i64 = 2;

pub(crate) async fn run(
    client: &Client,
    desired: &Desired,
    children: &Children,
    observed: &Observed,
    published: &Published,
    now: Timestamp,
) {
    let pods = Api::<Pod>::namespaced(client.clone(), &desired.namespace);
    for member in &observed.members {
        let Some(pod) = member.pod.as_deref().filter(|pod| pod.gone_by.is_none()) else { continue };
        if let Some(poke) = next_poke(member, &published.digest, now) {
            note(annotate(&pods, pod, marks::BUNDLE_POKE, &poke).await);
        }
        note(clear_request(&pods, member, now).await);
    }
    note(mark_retired(client, desired, children).await);
}

/// A chore that fails is tried again by the next reconcile, and must not hold up a step.
fn note(result: Result<()>) {
    if let Err(error) = result {
        tracing::debug!(%error, "a chore failed");
    }
}

pub(crate) fn lacks_bundle(member: &Member, digest: &str) -> bool {
    member.report().is_some_and(|report| report.bundle != digest)
}

/// The annotation's next value, `digest.attempt.time`, if a poke is due.
fn next_poke(member: &Member, digest: &str, now: Timestamp) -> Option<String> {
    let pod = member.pod.as_deref().filter(|_| lacks_bundle(member, digest))?;
    let last = pod.poke.as_deref().and_then(|poke| {
        let (attempt, time) = poke.strip_prefix(digest)?.strip_prefix('.')?.split_once('.')?;
        Some((attempt.parse::<u32>().ok()?, time.parse::<i64>().ok()?))
    });
    let (attempt, time) = last.unwrap_or_default();
    let due = attempt < POKES && now.as_second().saturating_sub(time) >= SECONDS_BETWEEN_POKES << attempt;
    due.then(|| format!("{digest}.{}.{}", attempt + 1, now.as_second()))
}

/// Removes a request of ours that has ended, so that no agent can act on it at a later time.
async fn clear_request(pods: &Api<Pod>, member: &Member, now: Timestamp) -> Result<()> {
    let request = member.pod.as_ref().and_then(|pod| pod.request.as_ref());
    let ended = request.filter(|request| request.id.starts_with(REQUEST_PREFIX) && !is_handing_over(member, now));
    let Some(request) = ended else { return Ok(()) };
    let path = format!("/metadata/annotations/{}", REQUEST_ANNOTATION.replace('/', "~1"));
    let patch = serde_json::from_value(json!([
        { "op": "test", "path": path, "value": serde_json::to_string(request)? },
        { "op": "remove", "path": path },
    ]))?;
    pods.patch_metadata(&member.name, &patching(), &Patch::<()>::Json(patch)).deadline().await.map(drop)
}

/// Labels the claims of members that were scaled away, and unlabels those that have come back.
async fn mark_retired(client: &Client, desired: &Desired, children: &Children) -> Result<()> {
    let Some(set) = &children.set else { return Ok(()) };
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &desired.namespace);
    for claim in children.claims.iter().filter(|claim| !claim.deleting) {
        let retired = ordinal(&claim.name, &desired.name).is_some_and(|ordinal| ordinal >= set.replicas);
        if retired != claim.retired {
            let labels = json!({ marks::RETIRED: retired.then_some("true") });
            let patch = Patch::Merge(json!({ "metadata": { "uid": claim.uid, "labels": labels } }));
            claims.patch_metadata(&claim.name, &patching(), &patch).deadline().await?;
        }
    }
    Ok(())
}
