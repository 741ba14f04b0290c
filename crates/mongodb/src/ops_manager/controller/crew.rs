//! One StatefulSet of the application or of the daemons, in a cluster that answers.
//!
//! These pods hold no replicated data, so Kubernetes' own rolling update restarts them.

use std::sync::Arc;

use holdfast_members::sites::Site;
use holdfast_members::{Children, ClaimView, PodView, Refusal};
use holdfast_runtime::{Deadline, Result, patching, shorten};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::Api;
use kube::api::{DeleteParams, Patch, Preconditions};
use serde_json::json;

use super::Attempt;
use super::report::Part;
use crate::ops_manager::model::{Installation, Placement};
use crate::ops_manager::render::{Group, Inputs, Rendered};
use crate::ops_manager::status::{ClaimStatus, NotReady, ResourceError};
use crate::ops_manager::tunnel::Tunnel;

/// For a daemon whose database has been migrated under it. Its own stop would wait for jobs that cannot finish.
const SHORT_GRACE_SECONDS: u32 = 30;

pub struct Crew<'a> {
    pub group: Group,
    pub site: Arc<Site>,
    pub placement: &'a Placement,
    pub children: Children,
    /// As many as it is to have for now.
    pub replicas: u32,
    /// Otherwise its StatefulSet stays as it is for now.
    pub may_apply: bool,
    rendered: Rendered,
}

impl<'a> Crew<'a> {
    pub fn new(group: Group, site: Arc<Site>, inputs: &Inputs<'a>) -> Self {
        let (placement, children) = (inputs.placement, site.watches.children(&group.identity, group.name()));
        let replicas = placement.pods(group.role).replicas;
        Self { rendered: group.render(inputs), group, site, placement, children, replicas, may_apply: true }
    }

    pub fn wanted(&self) -> u32 {
        self.placement.pods(self.group.role).replicas
    }

    pub fn ready(&self) -> u32 {
        self.children.pods.iter().filter(|pod| is_ready(pod)).count() as u32
    }

    pub fn current(&self) -> u32 {
        self.children.pods.iter().filter(|pod| is_ready(pod) && pod.revision.pod == self.rendered.revision).count()
            as u32
    }

    pub fn is_settled(&self) -> bool {
        self.current() == self.wanted() && self.children.pods.len() as u32 == self.wanted() && self.has_template()
    }

    fn has_template(&self) -> bool {
        self.children.set.as_ref().is_some_and(|set| set.template.pod == self.rendered.revision && !set.deleting)
    }

    /// Its pods are on their way to the wanted template.
    pub fn is_rolling(&self) -> bool {
        self.has_template() && self.current() < self.wanted()
    }

    /// An apply would restart pods that all serve.
    pub fn would_disturb(&self) -> bool {
        let serves =
            self.children.set.as_ref().is_some_and(|set| self.replicas > 0 && self.ready() >= set.replicas.max(1));
        serves && !self.has_template()
    }

    pub fn would_create(&self) -> bool {
        self.may_apply && !self.site.appliers().sets.has(&self.group.identity.key, self.group.name())
    }

    /// The Services and the budget, which restart nothing. One that is refused holds up no pod.
    pub async fn surround(&self, installation: &Installation) -> Result<()> {
        let (group, support) = (&self.group, &self.site.support);
        let (key, budget) = (&group.identity.key, group.budget(self.wanted()));
        let services = group.services(installation, self.placement);
        let budget = support.budgets.sync_where(key, budget.as_slice(), |name| name == group.name()).await;
        support.services.sync_where(key, &services, |name| group.has_service(name)).await.and(budget)
    }

    pub async fn apply(&self) -> Attempt<()> {
        let (appliers, key) = (self.site.appliers(), &self.group.identity.key);
        self.grow_claims().await?;
        appliers.secrets.apply(key, &self.rendered.secret).await?;
        match &self.children.set {
            Some(set) if set.deleting => {}
            // Claim templates cannot be edited, so the set is replaced around its running pods.
            Some(set) if set.claims != self.rendered.claims => {
                let sets = Api::<StatefulSet>::namespaced(self.site.runtime.client(), key.namespace());
                sets.delete(self.group.name(), &DeleteParams::orphan().preconditions(exactly(&set.uid)))
                    .deadline()
                    .await?;
            }
            _ => {
                let mut set = self.rendered.set.clone();
                set["spec"]["replicas"] = self.replicas.into();
                appliers.sets.apply(key, &set).await?;
            }
        }
        Ok(())
    }

    /// Each bound claim, with its template.
    fn claims(&self) -> Vec<(Arc<ClaimView>, ClaimView)> {
        let templates = self.placement.pods(self.group.role).workload.claims.iter().map(ClaimView::from);
        let of = |template: ClaimView| {
            let prefix = format!("{}-{}-", template.name, self.group.name());
            let claims =
                self.children.claims.iter().filter(move |it| it.name.starts_with(&prefix) && it.capacity_bytes > 0);
            claims.map(move |claim| (claim.clone(), template.clone()))
        };
        templates.flat_map(of).collect()
    }

    async fn grow_claims(&self) -> Attempt<()> {
        let api =
            Api::<PersistentVolumeClaim>::namespaced(self.site.runtime.client(), self.group.identity.key.namespace());
        for (claim, template) in self.claims() {
            let before = self.children.set.as_ref().and_then(|set| set.claim_bytes.get(&template.name));
            if before.is_some_and(|before| template.requested_bytes < claim.requested_bytes.min(*before)) {
                let message = format!(
                    "claim {} has {}, and volumes cannot shrink to {}; ask for that much or more",
                    claim.name, claim.requested, template.requested
                );
                return Err(Refusal::new("VolumeShrinkRefused", message).into());
            }
            if claim.requested_bytes < template.requested_bytes && !claim.deleting {
                let size = json!({"resources": {"requests": {"storage": template.requested}}});
                let patch = Patch::Merge(json!({"metadata": {"uid": claim.uid}, "spec": size}));
                api.patch_metadata(&claim.name, &patching(), &patch).deadline().await?;
            }
        }
        Ok(())
    }

    /// Cuts short the stop of pods that the StatefulSet has already deleted.
    pub async fn hurry(&self) -> Result<()> {
        let pods = Api::<Pod>::namespaced(self.site.runtime.client(), self.group.identity.key.namespace());
        // Twice the grace, as our clock and the API server's may differ.
        let soon = jiff::Timestamp::now() + std::time::Duration::from_secs((2 * SHORT_GRACE_SECONDS).into());
        for pod in self.children.pods.iter().filter(|pod| pod.gone_by > Some(soon)) {
            let hurried = DeleteParams::default().grace_period(SHORT_GRACE_SECONDS).preconditions(exactly(&pod.uid));
            pods.delete(&pod.name, &hurried).deadline().await?;
        }
        Ok(())
    }

    /// To a pod that is ready.
    pub fn tunnel(&self, installation: &Installation) -> Option<Tunnel> {
        let (pod, key) = (self.children.pods.iter().find(|pod| is_ready(pod))?, &self.group.identity.key);
        Some(Tunnel {
            pods: Api::namespaced(self.site.runtime.client(), key.namespace()),
            pod: pod.name.clone(),
            url: installation.inner_url(key.name(), key.namespace(), &self.placement.domain),
        })
    }

    /// Why a pod cannot be created, or get its volumes or its network.
    pub async fn obstacle(&self, now: jiff::Timestamp) -> Result<Option<Refusal>> {
        let (client, namespace) = (self.site.runtime.client(), self.group.identity.key.namespace());
        let found = self.children.clone().read_obstacles(&client, namespace, now).await?;
        Ok(found
            .first()
            .map(|(name, it)| Refusal::new("PodCannotStart", format!("{name}: {}: {}", it.reason, it.message))))
    }

    /// Adds what it has and what it lacks to its part's status.
    pub fn describe(&self, part: &mut Part) {
        let name = self.group.name();
        part.ready.push((self.placement.cluster.clone(), self.ready()));
        let is_growing = |(claim, wanted): &(Arc<ClaimView>, ClaimView)| {
            let is_used = self.children.pods.iter().any(|pod| claim.name.ends_with(&format!("-{}", pod.name)));
            is_used && claim.capacity_bytes < wanted.requested_bytes
        };
        if self.claims().iter().any(is_growing) {
            part.claims
                .push(ClaimStatus { phase: "PVC Resize - PVC Is Resizing".into(), statefulset_name: name.into() });
        }
        if self.is_settled() {
            return;
        }
        let obstacles = self.children.pods.iter().filter_map(|pod| Some((&pod.name, pod.obstacle.as_ref()?)));
        // A container's last words may quote the connection string.
        let errors = obstacles.take(5).map(|(pod, problem)| {
            let message = match problem.reason.as_str() {
                "CrashLoopBackOff" => format!("{pod} keeps failing; see its log"),
                _ => shorten(&format!("{pod}: {}", problem.message), 500),
            };
            ResourceError { reason: problem.reason.clone(), message }
        });
        let errors: Vec<_> = errors.collect();
        let (current, wanted) = (self.current(), self.wanted());
        let message = match self.children.pods.len() as u32 {
            pods if pods > wanted && current >= wanted => format!("{} of its pods have yet to stop", pods - wanted),
            _ => format!("{current} of {wanted} pods are ready and up to date"),
        };
        let cause = errors.first().map(|error| format!("; {}", error.message)).unwrap_or_default();
        part.hold_up(Refusal::waiting("WaitingForPods", format!("StatefulSet {name}: {message}{cause}")));
        part.not_ready.push(NotReady { kind: "StatefulSet".into(), name: name.into(), message, errors });
    }
}

fn is_ready(pod: &PodView) -> bool {
    pod.ready && pod.gone_by.is_none()
}

fn exactly(uid: &str) -> Preconditions {
    Preconditions { uid: Some(uid.into()), resource_version: None }
}
