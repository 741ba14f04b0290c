//! The `ShardConfiguration` kind. Doc comments here become the CRD's descriptions.

use std::collections::BTreeSet;

use holdfast_runtime::crd::{Definition, object_schema, schema_of};
use holdfast_runtime::findings::Findings;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use kube::core::ApiResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The API's name in `run --apis`.
pub const API: &str = "sharding";
/// The name becomes part of a label's key.
const MAX_NAME_CHARS: usize = 63;
const NAME_TOO_LONG: &str = "the name becomes part of a label, so it can have 63 characters at most; shorten it";
const ONE_CONTROLLER: &str =
    "needs exactly one controller, as only one can let go; give each a configuration of its own";

/// Which pods share which objects.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operator.k8s.appscode.com", version = "v1alpha1", kind = "ShardConfiguration")]
#[kube(status = "Status", schema = "disabled")]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The workloads whose pods are the shards. If their sizes differ, the smallest decides how many there are.
    #[serde(default)]
    pub controllers: Vec<Controller>,
    /// What to label, in every namespace.
    #[serde(default)]
    pub resources: Vec<Resources>,
    /// Moves an object only after its owner has let go or lost its Lease. The pods must follow the protocol in
    /// docs/reference/shard-protocol.md. `{}` turns it on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub safe_handoff: Option<SafeHandoff>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Controller {
    /// Must be `apps`.
    #[serde(default)]
    pub api_group: String,
    /// `StatefulSet`, `Deployment` or `DaemonSet`.
    #[serde(default)]
    pub kind: String,
    /// The workload's name.
    pub name: String,
    /// The workload's namespace.
    #[serde(default)]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Resources {
    /// Empty means the core group.
    pub api_group: String,
    /// Empty means every kind of the group, also those installed later. An entry that names a kind wins over this.
    pub kind: String,
    /// One path, tried after `shardKeyCandidates`.
    pub shard_key: String,
    /// Paths such as `.spec.databaseRef.name`. The first that exists gives the key, in place of the object's name.
    /// Objects with one key in one namespace share a shard.
    pub shard_key_candidates: Vec<String>,
    /// Sets the `next` label and leaves the move to the owner, unless its shard has been removed.
    pub use_cooperative_shard_migration: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SafeHandoff {
    /// How long a shard's Lease lasts. Default: 15.
    #[schemars(range(min = 3, max = 3600))]
    pub lease_seconds: u16,
    /// How long objects wait for their shard after its Lease has run out. It should cover a pod's restart. Default: 45.
    #[schemars(range(min = 0, max = 3600))]
    pub grace_seconds: u16,
}

impl Default for SafeHandoff {
    fn default() -> Self {
        Self { lease_seconds: 15, grace_seconds: 45 }
    }
}

/// What the manager last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// `Current`, `Pending` while objects move or lack a live owner, or `Failed` while something needs a person.
    pub phase: String,
    /// The workloads that exist, in the spec's order.
    pub controllers: Vec<Allocation>,
    /// One entry for each index.
    pub shards: Vec<ShardStatus>,
    /// Objects that have yet to reach the shard that they belong to.
    pub moving: u32,
    /// Objects whose label names no live shard.
    pub unowned: u32,
    /// `Ready`, `Reconciling` and `Stalled`, and one for each kind of trouble while it lasts.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Allocation {
    #[serde(flatten)]
    pub controller: Controller,
    /// A pod's position is its shard's index. One that has gone is listed until another takes its place.
    #[serde(default)]
    pub pods: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShardStatus {
    /// The value of the label on its objects.
    pub index: u32,
    /// Whether its pod is ready or, with safe hand-off, holds its Lease.
    pub live: bool,
    /// How many objects have its label.
    pub objects: u32,
}

impl Controller {
    /// The field that is wrong, and why.
    pub(crate) fn validation_error(&self) -> Option<(&'static str, &'static str)> {
        let is_known = ["StatefulSet", "Deployment", "DaemonSet"].contains(&&*self.kind);
        let checks = [
            (self.api_group == "apps", "apiGroup", "only workloads can be sharded; write apps"),
            (is_known, "kind", "is not a known workload; write StatefulSet, Deployment or DaemonSet"),
            (
                holdfast_runtime::syntax::is_dns_subdomain(&self.name),
                "name",
                "is not a valid name; give the workload's",
            ),
            (
                holdfast_runtime::syntax::is_dns_label(&self.namespace),
                "namespace",
                "is not a valid namespace; give the workload's",
            ),
        ];
        checks.into_iter().find(|(holds, ..)| !holds).map(|(_, field, message)| (field, message))
    }
}

impl Spec {
    /// What makes the whole configuration unusable. Our CRD refuses it, but another installer's may not.
    pub(crate) fn validation_error(&self, name: &str) -> Option<(&'static str, &'static str)> {
        if name.len() > MAX_NAME_CHARS {
            return Some(("metadata.name", NAME_TOO_LONG));
        }
        let handoff = self.safe_handoff?;
        let checks = [
            (self.controllers.len() == 1, "spec.safeHandoff", ONE_CONTROLLER),
            ((3..=3600).contains(&handoff.lease_seconds), "spec.safeHandoff.leaseSeconds", "must be from 3 to 3600"),
            (handoff.grace_seconds <= 3600, "spec.safeHandoff.graceSeconds", "must be from 0 to 3600"),
        ];
        checks.into_iter().find(|(holds, ..)| !holds).map(|(_, field, message)| (field, message))
    }
}

/// Validates a manifest without a cluster.
pub fn check(name: &str, spec: Value, findings: &mut Findings) {
    findings.object_name("metadata.name", name);
    let Some(spec) = findings.decode::<Spec>("spec", if spec.is_null() { json!({}) } else { spec }) else { return };
    if let Some((field, message)) = spec.validation_error(name) {
        findings.refuse(field, message);
    }
    for (position, controller) in spec.controllers.iter().enumerate() {
        if let Some((field, message)) = controller.validation_error() {
            findings.refuse(format!("spec.controllers[{position}].{field}"), message);
        }
    }
    let mut named = BTreeSet::new();
    for (position, entry) in spec.resources.iter().enumerate() {
        if !named.insert((&entry.api_group, &entry.kind)) {
            findings.ignore(format!("spec.resources[{position}]"), "an earlier entry names the same objects, and wins");
        }
    }
}

pub fn definitions() -> Vec<Value> {
    let mut spec = schema_of::<Spec>();
    spec["x-kubernetes-validations"] = json!([{
        "rule": "!has(self.safeHandoff) || has(self.controllers) && size(self.controllers) == 1",
        "fieldPath": ".safeHandoff",
        "message": ONE_CONTROLLER,
    }]);
    let description = "Shares objects among the pods of an operator, by labelling each with the index of one pod.";
    let mut schema = object_schema::<Status>(description, spec);
    schema["x-kubernetes-validations"] =
        json!([{"rule": format!("size(self.metadata.name) <= {MAX_NAME_CHARS}"), "message": NAME_TOO_LONG}]);
    let definition = Definition {
        api: API,
        resource: ApiResource::erase::<ShardConfiguration>(&()),
        namespaced: false,
        short_names: &[],
        categories: &[],
        columns: &[
            ["Phase", "string", ".status.phase"],
            ["Moving", "integer", ".status.moving"],
            ["Unowned", "integer", ".status.unowned"],
        ],
        schema,
    };
    vec![definition.to_value()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_by_its_field() {
        let good = json!({"apiGroup": "apps", "kind": "Deployment", "name": "a", "namespace": "b"});
        let keyed = json!({"apiGroup": "x", "shardKey": ".a", "shardKeyCandidates": [".b"]});
        for (name, spec, want) in [
            ("a", json!({"controllers": [good], "resources": [keyed], "safeHandoff": {}}), None),
            (&"a".repeat(64), json!({}), Some("metadata.name")),
            (
                "a",
                json!({"controllers": [{"apiGroup": "apps", "kind": "Job", "name": "a"}]}),
                Some("spec.controllers[0].kind"),
            ),
            ("a", json!({"controllers": [good, good], "safeHandoff": {}}), Some("spec.safeHandoff")),
            (
                "a",
                json!({"controllers": [good], "safeHandoff": {"leaseSeconds": 1}}),
                Some("spec.safeHandoff.leaseSeconds"),
            ),
            ("a", json!({"resources": [{"shardkey": ".a"}]}), Some("spec.resources[0].shardkey")),
        ] {
            let mut findings = Findings::default();
            check(name, spec, &mut findings);
            assert_eq!(findings.errors.first().map(|finding| &*finding.field), want, "{findings:?}");
        }
    }

    #[test]
    fn nonsense_is_refused_or_gives_labels_that_fit() {
        holdfast_test_support::try_manifests(
            holdfast_test_support::nonsense::of_kind("ShardConfiguration"),
            |manifest| {
                let (name, mut findings) = (manifest["metadata"]["name"].as_str().unwrap(), Findings::default());
                check(name, manifest["spec"].clone(), &mut findings);
                if let Some(error) = findings.errors.first() {
                    return Err(error.to_string());
                }
                let read: ShardConfiguration =
                    serde_json::from_value(manifest.clone()).expect("the manager reads it too");
                assert_eq!(read.spec.validation_error(name), None);
                let [owner, next] = [holdfast_shard::names::owner_label(name), holdfast_shard::names::next_label(name)];
                Ok(json!({"metadata": {"labels": {owner: "0", next: "1"}}, "spec": read.spec}))
            },
        );
    }
}
