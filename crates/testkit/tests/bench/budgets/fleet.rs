//! The Deployments and policies. Half of the former are in one namespace, and the rest in 25 others.

use std::path::PathBuf;

use futures::{StreamExt, stream};
use holdfast_testkit::{Lab, run};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Namespace, ObjectReference};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::{Api, Resource};
use serde_json::{from_value, json};

pub const POLICIES: usize = 100;
pub const PREFIX: &str = "bench-budgets";
const NAMESPACES: usize = 26;
const CONCURRENCY: usize = 16;
const OURS: &str = "pdboperator.io/managed-by";

pub struct Fleet {
    pub lab: Lab,
    pub kubeconfig: PathBuf,
}

/// Every other Deployment under a policy has a class of its own, which an edit of the policy's leaves alone.
fn has_own_class(number: usize) -> bool {
    number / POLICIES % 2 == 1
}

impl Fleet {
    pub async fn new() -> Self {
        let lab = Lab::exclusive(PREFIX).await;
        lab.scale_operator(0).await;
        let definitions = run(&[&Lab::holdfast_binary(), "crds"], "").await.success();
        lab.apply(definitions.split("---\n").find(|it| it.contains("shardconfigurations")).expect("the sharding CRD"))
            .await;
        let account = format!("--serviceaccount={PREFIX}:default");
        lab.kubectl(&["create", "clusterrolebinding", PREFIX, "--clusterrole=cluster-admin", &account]).await.success();
        // The benchmarks after this one need a quiet cluster.
        lab.repair_with(&["run", "kubectl", "delete", "namespaces", "-l", PREFIX]);
        Self { kubeconfig: lab.kubeconfig_of("default").await, lab }
    }

    /// The Deployments are paused, so that they make no pods.
    pub async fn create(&self, size: usize) -> Vec<ObjectReference> {
        for number in 0..NAMESPACES {
            let namespace = json!({"metadata": {"name": format!("{PREFIX}-{number}"), "labels": {PREFIX: ""}}});
            let api = Api::<Namespace>::all(self.lab.client.clone());
            api.create(&Default::default(), &from_value(namespace).unwrap()).await.unwrap();
        }
        let policy = |number: usize| {
            let selector = json!({"matchLabels": {"team": format!("t{number}")}});
            json!({
                "apiVersion": "availability.pdboperator.io/v1alpha1", "kind": "PDBPolicy", "metadata": {"name": format!("p{number}")},
                "spec": {"availabilityClass": "standard", "priority": number, "workloadSelector": selector},
            })
        };
        let policies: Vec<_> = (0..POLICIES).map(policy).collect();
        self.lab.apply(&json!({"apiVersion": "v1", "kind": "List", "items": policies}).to_string()).await;
        let create = async |number: usize| {
            let mut object = self.lab.sharded_workload("Deployment", &format!("w{number}"), "").0;
            let class = has_own_class(number).then_some("non-critical");
            let metadata = json!({
                "labels": {"team": format!("t{}", number % POLICIES)},
                "annotations": {"pdboperator.io/availability-class": class},
            });
            json_patch::merge(&mut object, &json!({"metadata": metadata, "spec": {"replicas": 4, "paused": true}}));
            let namespace = if number < size / 2 { 0 } else { 1 + number % (NAMESPACES - 1) };
            let api = Api::<Deployment>::namespaced(self.lab.client.clone(), &format!("{PREFIX}-{namespace}"));
            api.create(&Default::default(), &from_value(object).unwrap()).await.unwrap().object_ref(&())
        };
        stream::iter(0..size).map(create).buffered(CONCURRENCY).collect().await
    }

    /// Under the operator's account, with no more in a budget than makes it work.
    pub async fn bare_loop(&self, owners: &[ObjectReference]) {
        let client = holdfast_testkit::client_from(&self.kubeconfig).await;
        let write = async |owner: &ObjectReference| {
            let (namespace, name) = (owner.namespace.as_deref().unwrap(), owner.name.as_deref().unwrap());
            let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": owner.uid, "controller": true});
            let budget = json!({
                "metadata": {"name": format!("{name}-pdb"), "labels": {OURS: "bare"}, "ownerReferences": [reference]},
                "spec": {"minAvailable": "50%", "selector": {"matchLabels": {"app": name}}},
            });
            let event = json!({
                "metadata": {"name": format!("{name}.bare")}, "eventTime": format!("{:.6}", jiff::Timestamp::now()),
                "type": "Normal", "action": "Create", "reason": "PDBCreated", "note": "made a budget", "regarding": owner,
                "reportingController": "example.com/bare", "reportingInstance": "bare",
            });
            let budgets = Api::<PodDisruptionBudget>::namespaced(client.clone(), namespace);
            budgets.create(&Default::default(), &from_value(budget).unwrap()).await.unwrap();
            let events = Api::<Event>::namespaced(client.clone(), namespace);
            events.create(&Default::default(), &from_value(event).unwrap()).await.unwrap();
        };
        stream::iter(owners).for_each_concurrent(CONCURRENCY, write).await;
    }

    pub async fn clear(&self) {
        let clear = async |number| {
            let api = Api::<PodDisruptionBudget>::namespaced(self.lab.client.clone(), &format!("{PREFIX}-{number}"));
            api.delete_collection(&Default::default(), &Default::default()).await.unwrap();
        };
        stream::iter(0..NAMESPACES).for_each_concurrent(CONCURRENCY, clear).await;
    }

    /// Each budget's generation, in the order of their names.
    pub async fn versions(&self) -> Vec<Option<i64>> {
        let api = Api::<PodDisruptionBudget>::all(self.lab.client.clone());
        let budgets = api.list_metadata(&ListParams::default().labels(OURS)).await.unwrap();
        budgets.iter().map(|budget| budget.metadata.generation).collect()
    }

    /// Returns how many budgets that should change.
    pub async fn edit_policy(&self, size: usize) -> usize {
        let patch = r#"{"spec": {"availabilityClass": "high-availability"}}"#;
        self.lab.kubectl(&["patch", "pdbp", "p0", "--type=merge", "-p", patch]).await.success();
        (0..size).step_by(POLICIES).filter(|&number| !has_own_class(number)).count()
    }
}
