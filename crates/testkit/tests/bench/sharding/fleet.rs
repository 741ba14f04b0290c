//! The objects, of about 1 KiB each, and the StatefulSet whose pods share them.

use std::time::{Duration, Instant};

use anyhow::ensure;
use futures::{StreamExt, stream};
use holdfast_runtime::patching;
use holdfast_shard::names::owner_label;
use holdfast_testkit::{Lab, client_from, run, wait_for};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

/// As many writes as the manager has in flight.
const CONCURRENCY: usize = 64;

pub struct Fleet {
    pub lab: Lab,
    pub size: usize,
    group: String,
    widgets: Api<DynamicObject>,
}

fn widget(group: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", "Widget"))
}

impl Fleet {
    pub async fn new(namespace: &str) -> Self {
        let (lab, group) = (Lab::exclusive(namespace).await, format!("{namespace}.example.com"));
        let definitions = run(&[&Lab::holdfast_binary(), "crds"], "").await.success();
        let ours = definitions.split("---\n").find(|document| document.contains("shardconfigurations"));
        lab.apply(ours.expect("the sharding CRD")).await;
        lab.install_kind(&group, "Widget").await;
        let account = format!("--serviceaccount={namespace}:default");
        lab.kubectl(&["create", "clusterrolebinding", namespace, "--clusterrole=cluster-admin", &account])
            .await
            .success();
        Self { widgets: Api::namespaced_with(lab.client.clone(), namespace, &widget(&group)), lab, size: 0, group }
    }

    async fn create(&self, name: &str) -> DynamicObject {
        let (version, spec) = (format!("{}/v1", self.group), json!({"padding": "x".repeat(600)}));
        let object = json!({"apiVersion": version, "kind": "Widget", "metadata": {"name": name}, "spec": spec});
        self.widgets.create(&Default::default(), &serde_json::from_value(object).unwrap()).await.unwrap()
    }

    pub async fn grow_to(&mut self, size: usize) {
        let create = async |number| drop(self.create(&format!("db-{number}")).await);
        stream::iter(self.size..size).for_each_concurrent(CONCURRENCY, create).await;
        self.size = size;
    }

    /// The garbage collector finds a new kind up to 30 s late, and from then on adds to the cost of every write.
    /// Without this wait, that cost would fall on whichever of two compared runs comes later.
    pub async fn wait_until_watched(&self) {
        let series = format!(r#"apiserver_longrunning_requests{{component="apiserver",group="{}""#, self.group);
        wait_for("the garbage collector's watch", async || {
            let metrics = self.lab.kubectl(&["get", "--raw", "/metrics"]).await.result()?;
            ensure!(metrics.lines().any(|line| line.starts_with(&series) && !line.ends_with(" 0")), "nothing watches");
            Ok(())
        })
        .await;
    }

    /// It sends a manager's own request: under its account, and with a field manager other than the creator's. It takes
    /// its label off again, untimed, so that a manager finds the objects as the loop did.
    pub async fn bare_loop(&self) -> Duration {
        let client = client_from(&self.lab.kubeconfig_of("default").await).await;
        let widgets = Api::namespaced_with(client, &self.lab.namespace, &widget(&self.group));
        let start = Instant::now();
        self.label_all(&widgets, Some("0")).await;
        let took = start.elapsed();
        self.label_all(&widgets, None).await;
        took
    }

    async fn label_all(&self, widgets: &Api<DynamicObject>, value: Option<&str>) {
        let patch = Patch::Merge(json!({"metadata": {"labels": {owner_label("bare"): value}}}));
        let label = async |number| {
            widgets.patch_metadata(&format!("db-{number}"), &patching(), &patch).await.unwrap();
        };
        stream::iter(0..self.size).for_each_concurrent(CONCURRENCY, label).await;
    }

    /// Three shards, whose pods no scheduler takes.
    pub async fn configure(&self, name: &str) {
        let (mut workload, configuration) = self.lab.sharded_workload("StatefulSet", name, &self.group);
        workload["spec"]["podManagementPolicy"] = "Parallel".into();
        self.lab.apply(&format!("{workload}\n{configuration}")).await;
        self.scale(name, 3).await;
    }

    pub async fn unconfigure(&self, name: &str) {
        let release =
            ["patch", "shardconfiguration", name, "--type=merge", "-p", r#"{"metadata":{"finalizers":null}}"#];
        self.lab.kubectl(&release).await.success();
        self.lab.kubectl(&["delete", "shardconfiguration", name]).await.success();
    }

    pub async fn scale(&self, name: &str, count: usize) {
        self.lab.kubectl(&["scale", "statefulset", name, &format!("--replicas={count}")]).await.success();
        wait_for(&format!("{count} pods"), async || {
            ensure!(self.lab.pretend_ready(name).await?.len() == count);
            Ok(())
        })
        .await;
    }

    /// In the order of the objects' names. Each must be one of `count` shards.
    pub async fn owners(&self, name: &str, count: usize) -> Vec<usize> {
        let objects = self.widgets.list_metadata(&ListParams::default()).await.unwrap();
        let owners: Vec<usize> = objects.iter().map(|it| it.labels()[&owner_label(name)].parse().unwrap()).collect();
        assert_eq!((owners.len(), owners.iter().max()), (self.size, Some(&(count - 1))));
        owners
    }

    /// From sending a new object until a watch shows its label.
    pub async fn time_newcomer(&self, configuration: &str, number: usize) -> Duration {
        let (name, label) = (format!("new-{number}"), owner_label(configuration));
        let only = WatchParams::default().fields(&format!("metadata.name={name}"));
        let start = Instant::now();
        let version = self.create(&name).await.resource_version().unwrap();
        let mut events = self.widgets.watch(&only, &version).await.unwrap().boxed();
        let labelled = async {
            loop {
                match events.next().await {
                    Some(Ok(WatchEvent::Modified(object))) if object.labels().contains_key(&label) => break,
                    Some(Ok(WatchEvent::Modified(_) | WatchEvent::Bookmark(_))) => {}
                    other => panic!("the watch on {name} gave {other:?}"),
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(240), labelled).await.expect("a label on a new object");
        let wait = start.elapsed();
        self.widgets.delete(&name, &Default::default()).await.unwrap();
        wait
    }
}
