//! Watches one entry of `spec.controllers`: its workload, and that workload's pods.

use std::collections::BTreeMap;

use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Selector};
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::{Updates, snapshots};
use crate::api::Controller;
use crate::pod_index::{self, MAX_SHARDS, Workload};
use crate::problem::Problem;
use crate::reason;

type Pods = BTreeMap<String, pod_index::Pod>;

#[derive(Clone)]
struct WorkloadSpec {
    size: usize,
    first_ordinal: Option<u64>,
    selector: String,
}

struct WorkloadWatch {
    client: Client,
    controller: Controller,
    specs: Updates<BTreeMap<String, WorkloadSpec>>,
    spec: Option<WorkloadSpec>,
    pod_updates: Updates<Pods>,
    pods: Option<Pods>,
}

/// Yields `None` while the workload does not exist.
pub fn follow(client: Client, controller: Controller) -> Updates<Option<Workload>> {
    if let Some((field, message)) = controller.validation_error() {
        return stream::iter([Err(Problem::new(reason::INVALID_REFERENCE, format!("{field}: {message}")))]).boxed();
    }
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", &controller.kind));
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), &controller.namespace, &resource);
    let kind = controller.kind.clone();
    let config = Config::default().fields(&format!("metadata.name={}", controller.name));
    let specs = snapshots(api, config, move |workload| spec_of(&kind, &workload));
    let state =
        WorkloadWatch { client, controller, specs, spec: None, pod_updates: stream::pending().boxed(), pods: None };
    stream::unfold(state, |mut state| async move { Some((state.next().await, state)) }).boxed()
}

impl WorkloadWatch {
    async fn next(&mut self) -> Result<Option<Workload>, Problem> {
        loop {
            tokio::select! {
                Some(specs) = self.specs.next() => self.update_spec(specs?.into_values().next()),
                Some(pods) = self.pod_updates.next() => self.pods = Some(pods?),
            }
            let Some(WorkloadSpec { size, first_ordinal, .. }) = self.spec else { return Ok(None) };
            if size > MAX_SHARDS {
                return Err(Problem::new(
                    reason::TOO_MANY_SHARDS,
                    format!("it has {size} pods; scale it to {MAX_SHARDS} or fewer"),
                ));
            }
            if let Some(pods) = self.pods.clone() {
                return Ok(Some(Workload { size, first_ordinal, pods }));
            }
        }
    }

    fn update_spec(&mut self, spec: Option<WorkloadSpec>) {
        let selector = spec.as_ref().map(|spec| &spec.selector);
        if selector != self.spec.as_ref().map(|spec| &spec.selector) {
            // Untyped, because the deserializers of a whole `Pod` would be a third of this crate's code.
            let api =
                Api::namespaced_with(self.client.clone(), &self.controller.namespace, &ApiResource::erase::<Pod>(&()));
            let controller = self.controller.clone();
            self.pods = None;
            self.pod_updates = match selector {
                Some(selector) => {
                    snapshots(api, Config::default().labels(selector), move |pod| trim(&controller, &pod))
                }
                None => stream::pending().boxed(),
            };
        }
        self.spec = spec;
    }
}

fn spec_of(kind: &str, workload: &DynamicObject) -> Option<WorkloadSpec> {
    let spec = &workload.data["spec"];
    let size = if kind == "DaemonSet" { &workload.data["status"]["desiredNumberScheduled"] } else { &spec["replicas"] };
    let selector: LabelSelector = serde_json::from_value(spec["selector"].clone()).ok()?;
    Some(WorkloadSpec {
        size: size.as_u64().unwrap_or_default().try_into().ok()?,
        first_ordinal: (kind == "StatefulSet").then(|| spec["ordinals"]["start"].as_u64().unwrap_or_default()),
        selector: Selector::try_from(selector).ok()?.to_string(),
    })
}

/// Nothing unless the pod is this controller's and is not terminating.
fn trim(controller: &Controller, pod: &DynamicObject) -> Option<pod_index::Pod> {
    let owner = pod.owner_references().iter().find(|owner| owner.controller == Some(true))?;
    let is_ours = match &*controller.kind {
        "Deployment" => {
            owner.kind == "ReplicaSet"
                && owner.name == format!("{}-{}", controller.name, pod.labels().get("pod-template-hash")?)
        }
        kind => owner.kind == kind && owner.name == controller.name,
    };
    let status = pod.data.get("status")?;
    let items = |field: &str| status[field].as_array().into_iter().flatten();
    let has_ended =
        pod.metadata.deletion_timestamp.is_some() || matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"));
    let started = |container: &Value| container["state"]["running"]["startedAt"].as_str()?.parse().ok();
    let starts: Option<Vec<_>> = items("containerStatuses").map(started).collect();
    let revision = ["pod-template-hash", "controller-revision-hash"].iter().find_map(|key| pod.labels().get(*key));
    (is_ours && !has_ended).then_some(pod_index::Pod {
        ready: items("conditions").any(|it| it["type"] == "Ready" && it["status"] == "True"),
        created: pod.creation_timestamp()?.0,
        revision: revision.cloned().unwrap_or_default(),
        running_since: starts.and_then(|starts| starts.into_iter().max()),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_runs_since_its_last_container_started() {
        let controller = Controller { kind: "StatefulSet".into(), name: "a".into(), ..Controller::default() };
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "a", "uid": "", "controller": true});
        let running = |second: u8| json!({"state": {"running": {"startedAt": format!("1970-01-01T00:00:0{second}Z")}}});
        let ready = json!([{"type": "Initialized", "status": "True"}, {"type": "Ready", "status": "True"}]);
        for (case, status, want) in [
            ("pending", json!({"phase": "Pending"}), Some((false, None))),
            (
                "ready",
                json!({"conditions": ready, "containerStatuses": [running(7), running(3)]}),
                Some((true, Some(7))),
            ),
            ("one waits", json!({"containerStatuses": [running(7), {"state": {"waiting": {}}}]}), Some((false, None))),
            ("failed", json!({"phase": "Failed"}), None),
        ] {
            let metadata = json!({"ownerReferences": [owner], "creationTimestamp": "1970-01-01T00:00:00Z"});
            let pod = serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap();
            let got = trim(&controller, &pod).map(|pod| (pod.ready, pod.running_since.map(|since| since.as_second())));
            assert_eq!(got, want, "{case}");
        }
    }
}
