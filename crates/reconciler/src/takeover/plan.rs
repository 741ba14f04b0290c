//! From what was found and what the manifest asks for to the blockers and the steps. Pure.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_runtime::{DATABASE_LABEL, ENGINE_LABEL};
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;
use kube::core::{ApiResource, ObjectMeta};
use serde_json::{Value, json};

use super::found::{Child, Found};
use super::{Assessment, Original, Running, TAKEN_OVER_FROM, Topic};
use crate::annotations::label;
use crate::commands::SetInfo;
use crate::dependents::DependentKind;
use crate::desired::Desired;
use crate::identity::{Identity, is_member_of};
use crate::issue::Issues;
use crate::reason::Reason;

/// What the database would have under Holdfast.
#[derive(Default)]
pub(super) struct Wanted {
    pub sets: Vec<SetInfo>,
    pub member_clusters: Vec<String>,
    /// Those on the database object, and whether each is the original's.
    pub finalizers: Vec<(String, bool)>,
    /// The names of the members' claim templates. A halted database renders none.
    pub volumes: BTreeSet<String>,
    /// Of a member's pod.
    pub containers: Vec<Container>,
    pub dependents: Vec<(DependentKind, String)>,
    pub issues: Issues,
}

impl Wanted {
    pub fn add(&mut self, desired: Desired) {
        let sets = desired.groups.iter().flat_map(|group| &group.sets);
        for target in sets.filter_map(|set| set.spec.target.as_ref()) {
            self.volumes.extend(target.claims.iter().map(ResourceExt::name_any));
            self.containers.extend(target.template.spec.iter().flat_map(|spec| spec.containers.clone()));
        }
        let of_groups = desired.groups.iter().flat_map(|group| &group.objects);
        let of_workloads = desired.workloads.iter().flat_map(|workload| &workload.objects);
        for dependents in desired.objects.iter().chain(of_groups).chain(of_workloads) {
            let names = dependents.objects.iter().filter_map(|object| object["metadata"]["name"].as_str());
            self.dependents.extend(names.map(|name| (dependents.kind, name.to_owned())));
        }
        self.issues = desired.issues;
    }

    fn is_member(&self, pod: &str) -> bool {
        self.sets.iter().any(|set| is_member_of(&set.name, pod))
    }
}

/// The whole answer, where there is nothing to take over or no way to tell.
pub(super) fn without_rendering(found: &Found, wanted: &Wanted, original: Original) -> Option<Assessment> {
    if found.is_ours {
        let mut assessment = Assessment::default();
        assessment.note(Topic::TakenOver, "Holdfast runs it already");
        Some(assessment)
    } else if found.is_deleted {
        let message = format!("it is being deleted, and would go with {}'s finalizer", original.name);
        Some(Assessment::blocked(Topic::Deleting, message))
    } else if !wanted.member_clusters.is_empty() {
        let message = "it spans Kubernetes clusters, and only a database in one cluster can be taken over in place";
        Some(Assessment::blocked(Topic::MultiCluster, message))
    } else {
        None
    }
}

pub(super) fn running(found: &Found, wanted: &Wanted) -> Running {
    let pods: Vec<Pod> = found.pods.iter().filter(|pod| wanted.is_member(&pod.name_any())).cloned().collect();
    let last_part = |image: &str| image.split('@').next().and_then(|it| it.rsplit('/').next()).map(String::from);
    // The server's container comes first.
    let image_change = wanted.containers.first().and_then(|server| {
        let containers = pods.iter().flat_map(|pod| &pod.spec).flat_map(|spec| &spec.containers);
        let mut images = containers.filter(|it| it.name == server.name).filter_map(|it| it.image.clone());
        let new = server.image.clone()?;
        Some((images.find(|old| last_part(old) != last_part(&new))?, new))
    });
    Running { pods, image_change }
}

/// `assessment` has what the engine has to say.
pub(super) fn assess(
    identity: &Identity,
    found: &Found,
    wanted: &Wanted,
    running: &Running,
    original: Original,
    mut assessment: Assessment,
) -> Assessment {
    let plan = Plan { identity, found, wanted, original };
    plan.judge_manifest(running, &mut assessment);
    plan.judge_members(&mut assessment);
    plan.hand_over_data(&mut assessment);
    plan.stop_pods(&mut assessment);
    plan.hand_over_dependents(&mut assessment);
    // Following them would stop a database that Holdfast cannot start.
    if !assessment.blockers.is_empty() {
        assessment.steps.clear();
    }
    assessment
}

struct Plan<'a> {
    identity: &'a Identity,
    found: &'a Found,
    wanted: &'a Wanted,
    original: Original,
}

impl Plan<'_> {
    fn judge_manifest(&self, running: &Running, assessment: &mut Assessment) {
        let Issues { refusal, unfinished, warnings, ignored, .. } = &self.wanted.issues;
        refusal.iter().for_each(|issue| assessment.block(Topic::Refused, &issue.message));
        // The steps hand those Secrets over.
        let warnings = warnings.iter().filter(|issue| issue.reason != Reason::SecretTaken);
        let lacking = unfinished.iter().filter(|it| matches!(it.reason, Reason::SecretMissing | Reason::InvalidSecret));
        warnings.chain(lacking).for_each(|issue| assessment.note(Topic::Warning, &issue.message));
        ignored.iter().for_each(|finding| assessment.note(Topic::FieldIgnored, format!("not acted on: {finding}")));
        if let Some((old, new)) = &running.image_change {
            let message = format!("the image changes from {old} to {new}, unless the operator's flags pin another");
            assessment.note(Topic::ImageChanges, message);
        }
    }

    fn judge_members(&self, assessment: &mut Assessment) {
        let Self { identity, found, wanted, original } = self;
        let data = identity.volumes.first().copied().unwrap_or_default();
        if let Some(set) = wanted.sets.first().filter(|set| set.replicas > 0) {
            let claims = claims_of(set, data);
            let missing: Vec<_> = claims.iter().filter(|name| self.live_claim(name).is_none()).cloned().collect();
            let names = missing.join(", ");
            if missing.len() == claims.len() {
                let remedy = "copy the data to a new database instead";
                let message = format!("there is no PVC {names}, so Holdfast would start with no data; {remedy}");
                assessment.block(Topic::ClaimMissing, message);
            } else if let Some(doomed) = missing.iter().find(|name| self.is_mounted(name)) {
                let message = format!(
                    "the PVC {doomed} is being deleted, and would go when its pod stops, perhaps with the latest \
                     writes; let {} replace that member first",
                    original.name
                );
                assessment.block(Topic::ClaimMissing, message);
            } else if !missing.is_empty() {
                assessment
                    .note(Topic::ClaimMissing, format!("there is no PVC {names}, so the data is copied anew there"));
            }
        }
        for Child { resource, object, is_originals } in &found.workloads {
            let (name, replicas) = (object.name_any(), object.data["spec"]["replicas"].as_u64());
            let set = wanted.sets.iter().find(|set| set.name == name);
            if !is_originals {
                assessment.block(Topic::NameTaken, name_taken(resource, &name, *original));
            } else if let Some((set, replicas)) = set.zip(replicas).filter(|(set, now)| *now > set.replicas.into()) {
                let message = format!(
                    "{} {name} has {replicas} members and the manifest {}, so the primary could be left out; let {} \
                     finish scaling",
                    resource.kind, set.replicas, original.name
                );
                assessment.block(Topic::Scaling, message);
            }
        }
        let claims: BTreeSet<String> = wanted.sets.iter().flat_map(|set| self.claims_of(set)).collect();
        for pod in self.other_pods().filter(|pod| !wanted.is_member(&pod.name_any()) && !has_ended(pod)) {
            if let Some(claim) = mounted_claims(pod).find(|claim| claims.contains(*claim)) {
                let message = format!("the pod {} mounts {claim}, and no step stops it; remove it", pod.name_any());
                assessment.block(Topic::ClaimInUse, message);
            }
        }
    }

    /// Claims and Secrets outlive the database object under Holdfast, so they lose their owners.
    fn hand_over_data(&self, assessment: &mut Assessment) {
        let Self { identity, found, wanted, original } = self;
        let policy = |workload: &&Child<kube::core::DynamicObject>| {
            workload.object.data["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        };
        let retain = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}});
        let retentions = found.workloads.iter().filter(policy);
        let retentions = retentions.flat_map(|it| patch(&kind(&it.resource), [it.object.name_any()], &retain));
        assessment.step(Topic::ClaimRetention, "Keep the PVCs from being deleted with the pods.", retentions);

        let mut annotations = identity.kept("").annotations.unwrap_or_default();
        annotations.insert(TAKEN_OVER_FROM.into(), original.name.into());
        let (mut commands, mut members) = (Vec::new(), BTreeSet::new());
        for set in &wanted.sets {
            let is_due = |name: &String| {
                let lacks_labels = |claim| set.selector.iter().any(|(key, it)| label(claim, key).as_ref() != Some(it));
                self.live_claim(name).is_some_and(|claim| has_owner(claim) || lacks_labels(claim))
            };
            members.extend(self.claims_of(set));
            let due = self.claims_of(set).into_iter().filter(is_due);
            commands.extend(patch("pvc", due, &without_owner(&set.selector, &annotations)));
        }
        let others = found.claims.iter().filter(|it| self.goes_with_pods(&it.metadata)).map(ResourceExt::name_any);
        let disown = json!({"metadata": {"ownerReferences": null}});
        commands.extend(patch("pvc", others.filter(|name| !members.contains(name)), &disown));
        assessment.step(Topic::Claims, "Hand over the PVCs.", commands);

        let is_free = |secret: &&ObjectMeta| label(secret, DATABASE_LABEL).is_none();
        let secrets = found.secrets.iter().filter(is_free).filter_map(|secret| secret.name.clone()).flat_map(|name| {
            let annotations = identity.secret(&name).annotations.unwrap_or_default();
            patch("secret", [name], &without_owner(&identity.selector, &annotations))
        });
        assessment.step(Topic::Secrets, "Hand over the generated Secrets.", secrets);
    }

    fn stop_pods(&self, assessment: &mut Assessment) {
        let workloads =
            self.found.workloads.iter().map(|it| format!("{}/{}", kind(&it.resource), it.object.name_any()));
        let strays = self.other_pods().map(ResourceExt::name_any).filter(|name| self.wanted.is_member(name));
        let doomed: Vec<String> = workloads.chain(strays.map(|name| format!("pod/{name}"))).collect();
        let command = (!doomed.is_empty()).then(|| [words(["delete", "--cascade=foreground"]), doomed].concat());
        assessment.step(
            Topic::Pods,
            "Stop the pods. The database is down from here until Holdfast starts it.",
            command,
        );
    }

    fn hand_over_dependents(&self, assessment: &mut Assessment) {
        let Self { identity, found, wanted, original } = self;
        let mut objects = Vec::new();
        for Child { resource, object, is_originals } in &found.dependents {
            let name = object.name.as_deref().unwrap_or_default();
            if self.goes_with_pods(object) {
                continue;
            } else if *is_originals {
                objects.push(format!("{}/{name}", kind(resource)));
            } else if *resource != DependentKind::AppBinding.resource() {
                // Somebody else's AppBinding stays, and the database does without one.
                assessment.block(Topic::NameTaken, name_taken(resource, name, *original));
            }
        }
        let labels = [ENGINE_LABEL, DATABASE_LABEL].map(|key| format!("{key}={}", identity.labels[key]));
        let command = (!objects.is_empty()).then(|| [words(["label", "--overwrite"]), objects, labels.into()].concat());
        assessment.step(
            Topic::Dependents,
            "Hand over the Services, which keep their addresses, and the rest.",
            command,
        );

        let kept: Vec<_> =
            wanted.finalizers.iter().filter(|(_, is_foreign)| !is_foreign).map(|(name, _)| name).collect();
        let database = identity.owner.iter().filter(|_| kept.len() < wanted.finalizers.len()).flat_map(|owner| {
            let group = owner.api_version.split('/').next().unwrap_or_default();
            let kind = format!("{}.{group}", owner.kind.to_lowercase());
            patch(&kind, [owner.name.clone()], &json!({"metadata": {"finalizers": kept}}))
        });
        assessment.step(Topic::Finalizer, &format!("Remove {}'s finalizer.", original.name), database);
    }

    fn claims_of(&self, set: &SetInfo) -> Vec<String> {
        let volumes = self.identity.volumes.iter().copied().chain(self.wanted.volumes.iter().map(String::as_str));
        BTreeSet::from_iter(volumes).into_iter().flat_map(|volume| claims_of(set, volume)).collect()
    }

    fn live_claim(&self, name: &str) -> Option<&ObjectMeta> {
        let mut claims = self.found.claims.iter().map(|claim| &claim.metadata);
        claims.find(|claim| claim.name.as_deref() == Some(name) && claim.deletion_timestamp.is_none())
    }

    fn is_mounted(&self, claim: &str) -> bool {
        let exists = self.found.claims.iter().any(|it| it.metadata.name.as_deref() == Some(claim));
        exists && self.found.pods.iter().flat_map(mounted_claims).any(|name| name == claim)
    }

    /// One of the original's workloads owns it.
    fn goes_with_pods(&self, object: &ObjectMeta) -> bool {
        let mut owners = object.owner_references.iter().flatten();
        owners.any(|owner| self.found.workloads.iter().any(|it| it.object.metadata.uid.as_ref() == Some(&owner.uid)))
    }

    fn other_pods(&self) -> impl Iterator<Item = &Pod> {
        self.found.pods.iter().filter(|pod| !self.goes_with_pods(&pod.metadata))
    }
}

fn claims_of(set: &SetInfo, volume: &str) -> Vec<String> {
    // The spec need not be valid.
    const MOST_MEMBERS: u32 = 256;
    (0..set.replicas.min(MOST_MEMBERS)).map(|ordinal| format!("{volume}-{}-{ordinal}", set.name)).collect()
}

fn mounted_claims(pod: &Pod) -> impl Iterator<Item = &String> {
    let volumes = pod.spec.iter().flat_map(|spec| &spec.volumes).flatten();
    volumes.filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.claim_name))
}

fn has_owner(object: &ObjectMeta) -> bool {
    object.owner_references.as_ref().is_some_and(|owners| !owners.is_empty())
}

fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

fn name_taken(resource: &ApiResource, name: &str, original: Original) -> String {
    format!(
        "Holdfast needs the name of the {} {name}, which is not {}'s for this database; rename or delete that",
        resource.kind, original.name
    )
}

fn without_owner(labels: &BTreeMap<String, String>, annotations: &BTreeMap<String, String>) -> Value {
    json!({"metadata": {"labels": labels, "annotations": annotations, "ownerReferences": null}})
}

/// As kubectl takes it.
fn kind(resource: &ApiResource) -> String {
    format!("{}.{}", resource.kind.to_lowercase(), resource.group).trim_end_matches('.').into()
}

/// Absent if there are no names.
fn patch(kind: &str, names: impl IntoIterator<Item = String>, patch: &Value) -> Option<Vec<String>> {
    let names = Some(Vec::from_iter(names)).filter(|names| !names.is_empty())?;
    Some([words(["patch", kind]), names, words(["--type=merge", "--patch", &patch.to_string()])].concat())
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).into()
}
