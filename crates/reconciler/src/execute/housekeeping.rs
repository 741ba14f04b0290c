//! Small writes that disturb no member, and so need no plan.

use holdfast_protocol::layout::REQUEST_ANNOTATION;
use holdfast_runtime::{Deadline, Result, digest, patching};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::Patch;
use kube::{Api, Client};
use serde_json::json;

use super::spread;
use super::step::annotate;
use crate::observe::member::REQUEST_PREFIX;
use crate::observe::views::ordinal;
use crate::volumes::location::VolumeLocation;
use crate::{Children, Member, MemberSet, Observed, Published, SetSpec, annotations};

/// The kubelet refreshes a pod's mounted files when the pod changes, and otherwise once a minute or so. It can miss a
/// change that follows another closely, or see it before the new Secret, so a poke is repeated a few times.
const POKES: u32 = 5;
const SECONDS_BETWEEN_POKES: i64 = 1;

/// Returns whether a poke will soon be due.
pub(crate) async fn run(
    client: &Client,
    member_set: &MemberSet,
    observed: &Observed,
    published: &Published,
    now: Timestamp,
) -> bool {
    let (MemberSet { spec, children, .. }, mut poking) = (member_set, false);
    let pods = Api::<Pod>::namespaced(client.clone(), &spec.namespace);
    for member in observed.of(spec.group) {
        let Some(pod) = member.pod.as_deref().filter(|pod| pod.gone_by.is_none()) else { continue };
        let poke = next_poke(member, &published.digest, now);
        poking |= poke.is_some();
        if let Some(poke) = poke.flatten() {
            note(annotate(&pods, pod, annotations::BUNDLE_POKE, &poke).await);
        }
        note(clear_request(&pods, member, now).await);
        note(mark_stranded(&pods, member, children.volume_locations.get(&member.name), now).await);
    }
    note(mark_retired(client, spec, children).await);
    note(spread::forget_success(client, member_set, observed).await);
    poking
}

/// A write that fails is tried again by the next reconcile, and must not hold up a step.
fn note(result: Result<()>) {
    if let Err(error) = result {
        tracing::debug!(%error, "a housekeeping write failed");
    }
}

pub(crate) fn lacks_bundle(member: &Member, digest: &str) -> bool {
    member.report().is_some_and(|report| report.bundle != digest)
}

/// Whether the agent has yet to see something and pokes remain. If one is due, its value: `subject.attempt.time`.
fn next_poke(member: &Member, bundle: &str, now: Timestamp) -> Option<Option<String>> {
    let (pod, report) = (member.pod.as_deref()?, member.report()?);
    let request = pod.request.as_ref().map(|request| &request.id);
    let lacks_config = !report.config.is_empty() && report.config != pod.revision.config;
    let lacks_request = request.is_some() && report.answer.as_ref().map(|answer| &answer.id) != request;
    let lacks_order = pod.copy.as_ref() != report.copy.as_ref().map(|copy| &copy.id);
    if !(lacks_bundle(member, bundle) || lacks_config || lacks_request || lacks_order) {
        return None;
    }
    let subject = digest(&(bundle, &pod.revision.config, request, &pod.copy));
    let last = pod.poke.as_deref().and_then(|poke| {
        let (attempt, time) = poke.strip_prefix(&subject)?.strip_prefix('.')?.split_once('.')?;
        Some((attempt.parse::<u32>().ok()?, time.parse::<i64>().ok()?))
    });
    let (attempt, time) = last.unwrap_or_default();
    let due = now.as_second().saturating_sub(time) >= SECONDS_BETWEEN_POKES << attempt.min(POKES);
    (attempt < POKES).then(|| due.then(|| format!("{subject}.{}.{}", attempt + 1, now.as_second())))
}

/// Removes a request of ours that has ended, so that no agent can act on it at a later time.
async fn clear_request(pods: &Api<Pod>, member: &Member, now: Timestamp) -> Result<()> {
    let request = member.pod.as_ref().and_then(|pod| pod.request.as_ref());
    let is_over = !member.is_switching_over(now) && !member.is_amid_restart();
    let ended = request.filter(|request| request.id.starts_with(REQUEST_PREFIX) && is_over);
    let Some(request) = ended else { return Ok(()) };
    let path = format!("/metadata/annotations/{}", REQUEST_ANNOTATION.replace('/', "~1"));
    let patch = serde_json::from_value(json!([
        { "op": "test", "path": path, "value": serde_json::to_string(request)? },
        { "op": "remove", "path": path },
    ]))?;
    pods.patch_metadata(&member.name, &patching(), &Patch::<()>::Json(patch)).deadline().await.map(drop)
}

/// Starts a lost volume's grace period, or ends it. It is kept on the pod, so a node that returns for long enough to
/// take the pod ends it even while the operator is down.
///
/// The mark outlasts a claim that is being deleted. Removing it then wakes the StatefulSet controller, which makes a new
/// claim: that completes a rebuild which was cut short before it deleted the pod.
async fn mark_stranded(
    pods: &Api<Pod>,
    member: &Member,
    location: Option<&VolumeLocation>,
    now: Timestamp,
) -> Result<()> {
    let Some(pod) = &member.pod else { return Ok(()) };
    let stranded = matches!(location, Some(VolumeLocation::Gone { .. }));
    if stranded == pod.stranded_since.is_some() || member.claims.iter().any(|claim| claim.deleting) {
        return Ok(());
    }
    let annotations = json!({ annotations::STRANDED: stranded.then(|| format!("{} {now:.0}", pod.uid)) });
    let patch = Patch::Merge(json!({ "metadata": { "uid": pod.uid, "annotations": annotations } }));
    pods.patch_metadata(&pod.name, &patching(), &patch).deadline().await.map(drop)
}

/// Labels the claims of members that were scaled away, and unlabels those that have come back.
async fn mark_retired(client: &Client, spec: &SetSpec, children: &Children) -> Result<()> {
    let Some(set) = &children.set else { return Ok(()) };
    let wanted = spec.replicas();
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &spec.namespace);
    for claim in children.claims.iter().filter(|claim| !claim.deleting) {
        let retired = ordinal(&claim.name, &spec.name).and_then(|ordinal| is_retired(ordinal, set.replicas, wanted));
        if let Some(retired) = retired.filter(|retired| *retired != claim.retired) {
            let labels = json!({ annotations::RETIRED: retired.then_some("true") });
            let patch = Patch::Merge(json!({ "metadata": { "uid": claim.uid, "labels": labels } }));
            claims.patch_metadata(&claim.name, &patching(), &patch).deadline().await?;
        }
    }
    Ok(())
}

/// People delete claims by this label, so only the manifest can retire one: not a StatefulSet that was scaled by hand.
fn is_retired(ordinal: u32, present: u32, wanted: Option<u32>) -> Option<bool> {
    if ordinal < present { Some(false) } else { wanted.map(|wanted| ordinal >= wanted) }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::Report;

    use super::*;
    use crate::{PodView, Revision};

    /// The seconds at which a pod is poked, if its agent never gets further than this.
    fn pokes(bundle: &str, config: &str) -> Vec<i64> {
        let report = Some(Report { bundle: bundle.into(), config: config.into(), ..Report::default() });
        let revision = Revision { pod: "p".into(), config: "new".into() };
        let mut pod = PodView { report, revision, running: true, ..PodView::default() };
        let poked = |second: &i64| {
            let member = Member { pod: Some(pod.clone().into()), ..Member::default() };
            let poke = next_poke(&member, "new", Timestamp::from_second(1000 + second).unwrap()).flatten();
            poke.map(|poke| pod.poke = Some(poke)).is_some()
        };
        (0..600).filter(poked).collect()
    }

    #[test]
    fn a_claim_is_retired_only_when_both_the_manifest_and_the_set_have_dropped_its_member() {
        for (case, present, wanted, want) in [
            ("scaled in", 2, Some(2), Some(true)),
            ("still leaving", 3, Some(2), Some(false)),
            ("scaled by hand", 0, Some(3), Some(false)),
            ("scaled by hand while the manifest is refused", 0, None, None),
        ] {
            assert_eq!(is_retired(2, present, wanted), want, "{case}");
        }
    }

    #[test]
    fn a_pod_is_poked_a_few_times_while_its_agent_is_behind_and_never_at_rest() {
        assert_eq!(pokes("old", "new"), [0, 2, 6, 14, 30]);
        assert_eq!(pokes("new", "old"), [0, 2, 6, 14, 30]);
        assert_eq!(pokes("new", "new"), [0; 0]);
    }
}
