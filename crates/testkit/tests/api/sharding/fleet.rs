//! A configuration, its workload and its objects. The test plays the kubelets.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use holdfast_shard::names;
use holdfast_testkit::{Audit, Lab, run, wait_for};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::harness::{Operator, grant, launch};

/// In the lab's own network, and these tests run one at a time.
const ADDRESS: &str = "127.0.0.1:18080";

pub struct Fleet {
    pub manager: Operator,
    pub lab: Lab,
    /// Of the test's own kinds, and the only one that the manager has rights on.
    pub group: String,
}

impl Fleet {
    pub async fn start(namespace: &str) -> Self {
        let (lab, group) = (Lab::exclusive(namespace).await, format!("{namespace}.example.com"));
        lab.repair_with(&["run", "kubectl", "delete", "shardconfigurations", "--all", "--wait=false"]);
        lab.install_kind(&group, "Widget").await;
        grant(&lab, &format!("sharding.apiGroups={{{group}}}"), &["rbac", "sharding"]).await;
        Self { manager: launch(&lab, &["--apis", "sharding", "--listen", ADDRESS]).await, lab, group }
    }

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(&self.group, "v1", kind));
        Api::namespaced_with(self.lab.client.clone(), &self.lab.namespace, &resource)
    }

    pub async fn create(&self, kind: &str, name: &str, spec: Value) {
        let object =
            json!({"apiVersion": format!("{}/v1", self.group), "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.api(kind).create(&Default::default(), &serde_json::from_value(object).unwrap()).await.unwrap();
    }

    pub async fn create_widgets(&self, count: usize) {
        for number in 0..count {
            self.create("Widget", &format!("w{number}"), json!({})).await;
        }
    }

    /// A workload and a configuration, both called `name`. `spec` is a merge patch over the latter's.
    pub async fn configure(&self, kind: &str, name: &str, replicas: usize, spec: Value) {
        let (mut workload, mut configuration) = self.lab.sharded_workload(kind, name, &self.group);
        if kind != "DaemonSet" {
            workload["spec"]["replicas"] = replicas.into();
        }
        json_patch::merge(&mut configuration["spec"], &spec);
        self.lab.apply(&format!("{workload}\n{configuration}")).await;
    }

    pub fn reference(&self, kind: &str, name: &str) -> Value {
        json!({"apiGroup": "apps", "kind": kind, "name": name, "namespace": self.lab.namespace})
    }

    pub async fn scale(&self, kind: &str, name: &str, replicas: usize) {
        self.lab.kubectl(&["scale", kind, name, &format!("--replicas={replicas}")]).await.success();
    }

    pub async fn status(&self, name: &str) -> Result<Value> {
        let kind = GroupVersionKind::gvk("operator.k8s.appscode.com", "v1alpha1", "ShardConfiguration");
        let api = Api::<DynamicObject>::all_with(self.lab.client.clone(), &ApiResource::from_gvk(&kind));
        Ok(api.get(name).await?.data["status"].take())
    }

    pub async fn listed(&self, name: &str) -> Result<Vec<String>> {
        let pods = self.status(name).await?["controllers"][0]["pods"].clone();
        Ok(serde_json::from_value::<Option<_>>(pods)?.unwrap_or_default())
    }

    pub async fn wait_listed(&self, name: &str, count: usize) -> Vec<String> {
        wait_for(&format!("{name} to list {count} pods"), async || {
            let pods = self.listed(name).await?;
            ensure!(pods.len() == count, "it lists {pods:?}");
            Ok(pods)
        })
        .await
    }

    /// Each object's value of a label, which is empty where it is missing.
    pub async fn labelled(&self, kind: &str, label: &str) -> Result<BTreeMap<String, String>> {
        let objects = self.api(kind).list_metadata(&Default::default()).await?;
        Ok(objects.iter().map(|it| (it.name_any(), it.labels().get(label).cloned().unwrap_or_default())).collect())
    }

    pub async fn owners(&self, name: &str) -> Result<BTreeMap<String, String>> {
        self.labelled("Widget", &names::owner_label(name)).await
    }

    /// Waits until the Widgets are spread evenly over exactly these shards.
    pub async fn wait_spread(&self, name: &str, shards: &[usize]) -> BTreeMap<String, String> {
        wait_for(&format!("{name} to use the shards {shards:?}"), async || self.spread(name, shards).await).await
    }

    pub async fn spread(&self, name: &str, shards: &[usize]) -> Result<BTreeMap<String, String>> {
        let owners = self.owners(name).await?;
        let load = |shard: &usize| owners.values().filter(|owner| **owner == shard.to_string()).count();
        ensure!(
            shards.iter().all(|shard| load(shard) * shards.len() == owners.len()),
            "{owners:?}, {}",
            self.status(name).await?
        );
        Ok(owners)
    }

    /// Waits for a true condition with these words in its reason or message.
    pub async fn wait_condition(&self, name: &str, kind: &str, words: &[&str]) {
        wait_for(&format!("{name} to be {kind} with {words:?}"), async || {
            let status = self.status(name).await?;
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            let found =
                conditions.find(|it| it["type"] == kind && it["status"] == "True").context(status.to_string())?;
            ensure!(words.iter().all(|word| found.to_string().contains(word)), "{found}");
            Ok(())
        })
        .await;
    }

    pub async fn wait_metrics(&self, lines: &[&str]) {
        wait_for(&format!("the metrics {lines:?}"), async || {
            let metrics = run(&["busybox", "wget", "-qO-", &format!("http://{ADDRESS}/metrics")], "").await.result()?;
            ensure!(lines.iter().all(|want| metrics.lines().any(|line| line == *want)), "{metrics}");
            Ok(())
        })
        .await;
    }

    pub async fn assert_at_rest(&self, name: &str) {
        let version =
            async || self.lab.object("shardconfiguration", name).await.unwrap()["metadata"]["resourceVersion"].take();
        let before = version().await;
        self.manager.assert_silent(&self.lab.audit()).await;
        assert_eq!(version().await, before, "the status was written");
    }

    pub fn widget_writes(&self, audit: &Audit) -> usize {
        self.manager.writes(audit).iter().filter(|write| write.contains(" widgets ")).count()
    }
}
