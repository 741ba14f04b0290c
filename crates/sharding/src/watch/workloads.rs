//! Following one controller: its workload, and that workload's pods.

use std::collections::BTreeMap;

use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Selector};
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};

use super::{Feed, snapshots};
use crate::Problem;
use crate::api::Controller;
use crate::roster::{self, MAX_SHARDS, Workload};

type Pods = BTreeMap<String, roster::Pod>;

#[derive(Clone)]
struct Shape {
    size: usize,
    first_ordinal: Option<u64>,
    selector: String,
}

struct Follower {
    client: Client,
    controller: Controller,
    shapes: Feed<BTreeMap<String, Shape>>,
    shape: Option<Shape>,
    pod_feed: Feed<Pods>,
    pods: Option<Pods>,
}

/// Yields `None` while the workload does not exist.
pub fn follow(client: Client, controller: Controller) -> Feed<Option<Workload>> {
    if let Some((field, message)) = controller.mistake() {
        return stream::iter([Err(Problem::new("InvalidReference", format!("{field}: {message}")))]).boxed();
    }
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", &controller.kind));
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), &controller.namespace, &resource);
    let kind = controller.kind.clone();
    let config = Config::default().fields(&format!("metadata.name={}", controller.name));
    let shapes = snapshots(api, config, move |workload| shape_of(&kind, &workload));
    let follower =
        Follower { client, controller, shapes, shape: None, pod_feed: stream::pending().boxed(), pods: None };
    stream::unfold(follower, |mut follower| async move { Some((follower.next().await, follower)) }).boxed()
}

impl Follower {
    async fn next(&mut self) -> Result<Option<Workload>, Problem> {
        loop {
            tokio::select! {
                Some(shapes) = self.shapes.next() => self.reshape(shapes?.into_values().next()),
                Some(pods) = self.pod_feed.next() => self.pods = Some(pods?),
            }
            let Some(Shape { size, first_ordinal, .. }) = self.shape else { return Ok(None) };
            if size > MAX_SHARDS {
                return Err(Problem::new(
                    "TooManyShards",
                    format!("it has {size} pods; scale it to {MAX_SHARDS} or fewer"),
                ));
            }
            if let Some(pods) = self.pods.clone() {
                return Ok(Some(Workload { size, first_ordinal, pods }));
            }
        }
    }

    fn reshape(&mut self, shape: Option<Shape>) {
        let selector = shape.as_ref().map(|shape| &shape.selector);
        if selector != self.shape.as_ref().map(|shape| &shape.selector) {
            let (api, controller) =
                (Api::namespaced(self.client.clone(), &self.controller.namespace), self.controller.clone());
            self.pods = None;
            self.pod_feed = match selector {
                Some(selector) => {
                    snapshots(api, Config::default().labels(selector), move |pod| trim(&controller, &pod))
                }
                None => stream::pending().boxed(),
            };
        }
        self.shape = shape;
    }
}

fn shape_of(kind: &str, workload: &DynamicObject) -> Option<Shape> {
    let spec = &workload.data["spec"];
    let size = if kind == "DaemonSet" { &workload.data["status"]["desiredNumberScheduled"] } else { &spec["replicas"] };
    let selector: LabelSelector = serde_json::from_value(spec["selector"].clone()).ok()?;
    Some(Shape {
        size: size.as_u64().unwrap_or_default().try_into().ok()?,
        first_ordinal: (kind == "StatefulSet").then(|| spec["ordinals"]["start"].as_u64().unwrap_or_default()),
        selector: Selector::try_from(selector).ok()?.to_string(),
    })
}

/// Nothing unless the pod is this controller's and is not ending.
fn trim(controller: &Controller, pod: &Pod) -> Option<roster::Pod> {
    let owner = pod.owner_references().iter().find(|owner| owner.controller == Some(true))?;
    let is_ours = match &*controller.kind {
        "Deployment" => {
            owner.kind == "ReplicaSet"
                && owner.name == format!("{}-{}", controller.name, pod.labels().get("pod-template-hash")?)
        }
        kind => owner.kind == kind && owner.name == controller.name,
    };
    let status = pod.status.as_ref()?;
    let is_ending =
        pod.metadata.deletion_timestamp.is_some() || matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
    let starts = status.container_statuses.iter().flatten();
    let starts: Option<Vec<_>> =
        starts.map(|it| Some(it.state.as_ref()?.running.as_ref()?.started_at.as_ref()?.0)).collect();
    let revision = ["pod-template-hash", "controller-revision-hash"].iter().find_map(|key| pod.labels().get(*key));
    let ready = status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True");
    (is_ours && !is_ending).then_some(roster::Pod {
        ready,
        created: pod.creation_timestamp()?.0,
        revision: revision.cloned().unwrap_or_default(),
        running_since: starts.and_then(|starts| starts.into_iter().max()),
    })
}
