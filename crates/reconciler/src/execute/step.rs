//! Takes one step. Each write is conditional on the objects that the step was planned from.

use std::time::Duration;

use holdfast_plan::rollout::{Action, Claim, Step};
use holdfast_protocol::layout::{CONFIG_ANNOTATION, REQUEST_ANNOTATION};
use holdfast_protocol::{self as protocol, Request};
use holdfast_runtime::{Deadline, Error, Result, Watched, delete_exactly, patching, posting};
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, EvictParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::observe::member::REQUEST_PREFIX;
use crate::observe::snapshot::Snapshot;
use crate::stateful_set::{Rendered, edit};
use crate::volumes::locate::find_node;
use crate::volumes::location::VolumeLocation;
use crate::volumes::needs;
use crate::volumes::rebuilds::{Admission, Slot};
use crate::{ClaimView, Member, Observed, PodView, Rebuilds, SetSpec, annotations};

/// kube retries an eviction that a budget refuses, and by then the decision would be stale.
const EVICTION_DEADLINE: Duration = Duration::from_secs(4);

pub(crate) enum Executed {
    Done,
    /// The same, with the StatefulSet as the step left it.
    Wrote(Box<StatefulSet>),
    /// A disruption budget does not allow the eviction now.
    Deferred,
    /// These members hold every slot for rebuilds.
    Queued(Vec<String>),
    /// The reason for the step went away at the last moment.
    Overtaken,
}

pub(crate) struct Executor<'a> {
    pub client: &'a Client,
    pub spec: &'a SetSpec,
    pub observed: &'a Observed,
    pub live: &'a Snapshot,
    pub rebuilds: &'a Rebuilds,
    pub now: Timestamp,
}

impl Executor<'_> {
    pub async fn take(&self, step: &Step) -> Result<Executed> {
        let rendered = Rendered::of(self.spec);
        let ordinals: Vec<_> = step.members.iter().map(|member| member.ordinal).collect();
        let members = || self.observed.members.iter().filter(|member| step.members.contains(&member.id));
        let pods: Vec<_> = members().filter_map(|member| self.pod(member)).collect();
        let sets = self.api::<StatefulSet>();
        match (&step.action, &rendered, self.live.set()) {
            (Action::Create, Some(rendered), _) => {
                return Ok(Executed::Wrote(self.create(rendered, ordinals.len(), false).await?.into()));
            }
            (Action::ReplaceSet, Some(rendered), Some(set)) => {
                // Admission comes before the clash of names. A quota counts the set that is about to go.
                match self.create(rendered, self.observed.of(step.group).count(), true).await {
                    Err(error) if !error.is_conflict() && !error.message().contains("exceeded quota") => {
                        return Err(error);
                    }
                    _ => self.delete(set, DeleteParams::orphan()).await?,
                }
            }
            (Action::Grow, rendered, _) => self.grow(rendered.as_ref(), members().collect(), false).await?,
            (Action::DiscardClaims, Some(rendered), _) => {
                for (member, claim) in self.claims(Some(rendered), members().collect(), Claim::Misfit) {
                    self.delete(claim, DeleteParams::default()).await?;
                    if let Some(pod) = self.pod(member).filter(|pod| !PodView::from(*pod).started) {
                        self.delete(pod, DeleteParams::default()).await?;
                    }
                }
            }
            (Action::Rebuild, ..) => {
                if let Some(member) = members().next() {
                    return self.rebuild(member).await;
                }
            }
            (Action::Reload(config), ..) => {
                for pod in pods {
                    annotate(&self.api(), &pod.into(), CONFIG_ANNOTATION, config).await?;
                }
            }
            (Action::RestartServer(config), ..) => return self.restart_servers(&pods, config).await,
            (Action::Switchover { to }, ..) => {
                let id = format!("{REQUEST_PREFIX}{}", self.now.as_second());
                let to = self.observed.member(*to).map(|member| member.number);
                let request = Request { id, action: protocol::Action::Switchover { to } };
                for pod in pods {
                    annotate(&self.api(), &pod.into(), REQUEST_ANNOTATION, &serde_json::to_string(&request)?).await?;
                }
            }
            (Action::Restart, ..) => {
                let Some((first, rest)) = pods.split_first() else { return Ok(Executed::Done) };
                if let Executed::Deferred = self.remove(first).await? {
                    return Ok(Executed::Deferred);
                }
                // The first has used up the budget, which now keeps drains away from the whole batch.
                for pod in rest {
                    delete_exactly(&self.api::<Pod>(), &pod.name_any(), &pod.uid().unwrap_or_default()).await?;
                }
                // After the pods, so that an interruption leaves a member its volumes.
                for member in members().filter(|member| self.spec.discards_volumes(member)) {
                    self.discard_volumes(member).await?;
                }
            }
            (action, rendered, Some(set)) => {
                let edited = edit(set.clone(), action, &ordinals, rendered.as_ref(), self.now)?;
                let written = sets.patch(&set.name_any(), &patching(), &changes(set, &edited)?).deadline().await?;
                return Ok(Executed::Wrote(written.into()));
            }
            (_, _, None) => {}
        }
        Ok(Executed::Done)
    }

    pub async fn patch_set(&self, operations: Value) -> Result<Executed> {
        let patch = Patch::<()>::Json(serde_json::from_value(operations)?);
        Ok(Executed::Wrote(
            self.api::<StatefulSet>().patch(&self.spec.name, &patching(), &patch).deadline().await?.into(),
        ))
    }

    async fn create(&self, rendered: &Rendered<'_>, replicas: usize, dry_run: bool) -> Result<StatefulSet> {
        let options = PostParams { dry_run, ..posting() };
        self.api::<StatefulSet>().create(&options, &rendered.create(replicas as u32, self.now)?).deadline().await
    }

    pub async fn grow(&self, rendered: Option<&Rendered<'_>>, members: Vec<&Member>, dry_run: bool) -> Result<()> {
        for (member, claim) in self.claims(rendered, members, Claim::Small) {
            let Some(wanted) = needs::wanted(self.spec, rendered, &claim.into(), &member.name) else { continue };
            let grown_from = wanted.grown_from.map(|bytes| bytes.to_string());
            let patch = json!({
                "metadata": { "uid": claim.uid(), "annotations": { crate::annotations::GROWN_FROM: grown_from } },
                "spec": { "resources": { "requests": { "storage": wanted.requested } } },
            });
            let (claims, options) = (self.api::<PersistentVolumeClaim>(), PatchParams { dry_run, ..patching() });
            claims.patch_metadata(&claim.name_any(), &options, &Patch::Merge(patch)).deadline().await?;
        }
        Ok(())
    }

    async fn rebuild(&self, member: &Member) -> Result<Executed> {
        let (Some(VolumeLocation::Gone { affinity, claims, .. }), Some(pod)) =
            (self.observed.volume_locations.get(&member.name), &member.pod)
        else {
            return Ok(Executed::Overtaken);
        };
        let Some(slot) = Slot::wanted_by(self.spec, self.observed, member, self.now) else {
            return Ok(Executed::Overtaken);
        };
        let lost: Vec<_> =
            self.live.claims.iter().filter(|claim| claim.uid().is_some_and(|uid| claims.contains(&uid))).collect();
        match self.rebuilds.ask(self.client, slot).await? {
            Admission::Full(queue) => return Ok(Executed::Queued(queue.holders)),
            Admission::Held => {}
            Admission::Open(vacancy) => {
                // A claim that may not be deleted must not keep a slot from other databases.
                for &claim in &lost {
                    self.delete(claim, DeleteParams::default().dry_run()).await?;
                }
                vacancy.take(self.client).await?;
            }
        }
        // Getting a slot takes time, and no precondition can say that a node is still absent.
        if find_node(self.client, affinity).await?.is_some() {
            return Ok(Executed::Overtaken);
        }
        for claim in lost {
            self.delete(claim, DeleteParams::default()).await?;
        }
        delete_exactly(&self.api::<Pod>(), &pod.name, &pod.uid).await.map(|()| Executed::Done)
    }

    /// Kubernetes keeps each claim until the pod has stopped.
    async fn discard_volumes(&self, member: &Member) -> Result<()> {
        let is_local = |claim: &&PersistentVolumeClaim| {
            let class = claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_ref());
            class.zip(self.spec.peers()).is_some_and(|(class, peers)| peers.discarded_classes.contains(class))
        };
        for claim in self.live.claims.iter().filter(is_local) {
            if let Some(own) = member.claims.iter().find(|own| claim.metadata.uid.as_ref() == Some(&own.uid)) {
                delete_exactly(&self.api::<PersistentVolumeClaim>(), &own.name, &own.uid).await?;
            }
        }
        Ok(())
    }

    /// One patch carries the configuration and the request, so that the agent sees both at once.
    async fn restart_servers(&self, pods: &[&Pod], config: &str) -> Result<Executed> {
        if !self.drains_wait() {
            return Ok(Executed::Deferred);
        }
        let action = protocol::Action::RestartServer { batch: pods.iter().map(|pod| pod.name_any()).collect() };
        let request = Request { id: format!("{REQUEST_PREFIX}{:.3}", self.now), action };
        let template = self.spec.target.as_ref().and_then(|target| target.template.metadata.as_ref());
        let annotations = json!({
            CONFIG_ANNOTATION: config,
            REQUEST_ANNOTATION: serde_json::to_string(&request)?,
            annotations::OPERATION: template.and_then(|template| annotations::annotation(template, annotations::OPERATION)),
        });
        for pod in pods {
            let patch = Patch::Merge(json!({ "metadata": { "uid": pod.uid(), "annotations": annotations } }));
            self.api::<Pod>().patch_metadata(&pod.name_any(), &patching(), &patch).deadline().await?;
        }
        Ok(Executed::Done)
    }

    /// A Ready pod is evicted, so that the API server arbitrates between us and a drain. Any other is deleted, because
    /// the budget that it has used up would protect it for ever. So would one that we have closed.
    async fn remove(&self, pod: &Pod) -> Result<Executed> {
        if !PodView::from(pod).ready || self.drains_wait() {
            return self.delete(pod, DeleteParams::default()).await.map(|()| Executed::Done);
        }
        let same_pod = DeleteParams::default().preconditions(Preconditions { uid: pod.uid(), resource_version: None });
        let options = EvictParams { delete_options: Some(same_pod), ..Default::default() };
        let (pods, name) = (self.api::<Pod>(), pod.name_any());
        match tokio::time::timeout(EVICTION_DEADLINE, pods.evict(&name, &options).deadline()).await {
            Ok(Err(error)) if error.code() != Some(429) => Err(error),
            Ok(Ok(_)) => Ok(Executed::Done),
            _ => Ok(Executed::Deferred),
        }
    }

    async fn delete<K>(&self, object: &K, options: DeleteParams) -> Result<()>
    where
        K: Watched + Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        let unchanged = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
        self.api::<K>().delete(&object.name_any(), &options.preconditions(unchanged)).deadline().await.map(drop)
    }

    fn drains_wait(&self) -> bool {
        self.spec.peers().is_some_and(|peers| peers.drains_wait)
    }

    fn pod(&self, member: &Member) -> Option<&Pod> {
        self.live.pods.iter().find(|pod| pod.metadata.name.as_ref() == Some(&member.name))
    }

    fn claims<'m>(
        &self,
        rendered: Option<&Rendered>,
        members: Vec<&'m Member>,
        need: Claim,
    ) -> Vec<(&'m Member, &PersistentVolumeClaim)> {
        let pairs = members.into_iter().flat_map(|member| self.live.claims.iter().map(move |claim| (member, claim)));
        pairs
            .filter(|(member, claim)| needs::need(self.spec, rendered, &ClaimView::from(*claim), &member.name) == need)
            .collect()
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.spec.namespace)
    }
}

/// Sets an annotation on this pod, and not on a later one of the same name.
pub(crate) async fn annotate(pods: &Api<Pod>, pod: &PodView, key: &str, value: &str) -> Result<()> {
    let patch = json!({ "metadata": { "uid": pod.uid, "annotations": { key: value } } });
    pods.patch_metadata(&pod.name, &patching(), &Patch::Merge(patch)).deadline().await.map(drop)
}

/// A patch that fails with a conflict if the set has changed since it was read.
fn changes(old: &StatefulSet, new: &StatefulSet) -> Result<Patch<Value>, Error> {
    let (old_spec, new_spec) = (old.spec.as_ref(), new.spec.as_ref());
    let template = new_spec.map(|spec| &spec.template);
    let mut fields = vec![
        ("/metadata/resourceVersion", json!(old.metadata.resource_version)),
        ("/metadata/labels", json!(new.labels())),
        ("/metadata/annotations", json!(new.annotations())),
        ("/metadata/ownerReferences", json!(new.owner_references())),
        ("/spec/replicas", json!(new_spec.and_then(|spec| spec.replicas))),
    ];
    fields.extend((template != old_spec.map(|spec| &spec.template)).then(|| ("/spec/template", json!(template))));
    let strategy = new_spec.map(|spec| &spec.update_strategy);
    let has_new_strategy = strategy != old_spec.map(|spec| &spec.update_strategy);
    fields.extend(has_new_strategy.then(|| ("/spec/updateStrategy", json!(strategy))));
    let operations = fields.into_iter().map(|(path, value)| json!({ "op": "add", "path": path, "value": value }));
    Ok(Patch::Json(serde_json::from_value(operations.collect())?))
}
