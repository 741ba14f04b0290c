//! Faults. Each is repaired when the test ends, if the test has not done so.

use std::sync::atomic::Ordering;

use anyhow::ensure;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;

use crate::{Lab, OPERATOR_NAMESPACE, run, wait_for};

/// `lab/lab` calls node3 "3".
fn number(node: &str) -> &str {
    node.trim_start_matches("node")
}

impl Lab {
    async fn inject_and_repair_later(&self, fault: &[&str], repair: &[&str]) {
        self.require_exclusive();
        self.repair_with(repair);
        self.inject(fault).await;
    }

    async fn inject(&self, command: &[&str]) {
        self.control(command).await.success();
        println!("{} lab {}", jiff::Timestamp::now().strftime("%T%.3f"), command.join(" "));
    }

    fn qualified(&self, pod: &str) -> String {
        format!("{}/{pod}", self.namespace)
    }

    pub async fn power_off(&self, node: &str) {
        self.inject_and_repair_later(&["off", number(node)], &["on", number(node)]).await;
    }

    pub async fn power_on(&self, node: &str) {
        self.inject(&["on", number(node)]).await;
    }

    /// Unplugs a node from the other nodes, the API server and DNS.
    pub async fn isolate(&self, node: &str) {
        self.inject_and_repair_later(&["cut", number(node)], &["heal", number(node)]).await;
    }

    pub async fn reconnect(&self, node: &str) {
        self.inject(&["heal", number(node)]).await;
    }

    /// Drops what passes between a node and `other`: another node, or `"api"`.
    pub async fn cut_link(&self, node: &str, other: &str) {
        self.inject_and_repair_later(&["cut", number(node), number(other)], &["heal", number(node), number(other)])
            .await;
    }

    pub async fn heal_link(&self, node: &str, other: &str) {
        self.inject(&["heal", number(node), number(other)]).await;
    }

    /// Delays what a node sends, and loses a part of it.
    pub async fn degrade(&self, node: &str, milliseconds: u32, percent: u32) {
        let fault = ["degrade", number(node), &milliseconds.to_string(), &percent.to_string()];
        self.inject_and_repair_later(&fault, &["restore", number(node)]).await;
    }

    pub async fn stop_api_server(&self) {
        self.inject_and_repair_later(&["api", "stop"], &["api", "start"]).await;
    }

    pub async fn start_api_server(&self) {
        self.inject(&["api", "start"]).await;
    }

    /// Cuts the power of a whole cluster, counted from 1: its control plane and its node.
    pub async fn switch_off_cluster(&self, cluster: usize) {
        let name = cluster.to_string();
        self.cluster(cluster).switched_off.store(true, Ordering::Relaxed);
        self.inject_and_repair_later(&["cluster", "off", &name], &["cluster", "on", &name]).await;
    }

    pub async fn switch_on_cluster(&self, cluster: usize) {
        self.inject(&["cluster", "on", &cluster.to_string()]).await;
        self.cluster(cluster).switched_off.store(false, Ordering::Relaxed);
    }

    pub async fn cordon(&self, node: &str) {
        self.inject_and_repair_later(&["run", "kubectl", "cordon", node], &["run", "kubectl", "uncordon", node]).await;
    }

    pub async fn uncordon(&self, node: &str) {
        self.inject(&["run", "kubectl", "uncordon", node]).await;
    }

    /// Empties a node of everybody's pods, the operator's too, and leaves it cordoned.
    pub async fn drain(&self, node: &str) {
        let drain = ["run", "kubectl", "drain", node, "--delete-emptydir-data", "--force", "--timeout=240s"];
        self.inject_and_repair_later(&drain, &["run", "kubectl", "uncordon", node]).await;
    }

    /// Cuts a node's power, and deletes its Node object and what its local volumes hold.
    pub async fn remove_node(&self, node: &str) {
        self.inject_and_repair_later(&["remove", number(node)], &["add", number(node)]).await;
    }

    pub async fn add_node(&self, node: &str) {
        self.inject(&["add", number(node)]).await;
    }

    /// Stops a pod's processes, but for those whose command line matches the regular expression `spared`.
    pub async fn freeze(&self, pod: &str, spared: Option<&str>) {
        let pod = self.qualified(pod);
        self.repair_with(&["thaw", &pod]);
        self.inject(&["freeze", &pod, spared.unwrap_or_default()]).await;
    }

    /// Stops only the processes whose command line matches.
    pub async fn freeze_only(&self, pod: &str, pattern: &str) {
        self.repair_with(&["thaw", &self.qualified(pod)]);
        let pids = self.processes(pod, pattern).await;
        assert!(!pids.is_empty(), "no process in {pod} matches {pattern}");
        for pid in pids {
            run(&["kill", "-STOP", &pid.to_string()], "").await.success();
        }
    }

    pub async fn thaw(&self, pod: &str) {
        self.inject(&["thaw", &self.qualified(pod)]).await;
    }

    /// Kills the processes of a pod whose command line matches; `"."` matches all.
    pub async fn crash(&self, pod: &str, pattern: &str) {
        self.inject(&["crash", &self.qualified(pod), pattern]).await;
    }

    /// The processes of a pod whose command line matches, by the ids that the test sees in `/proc`.
    pub async fn processes(&self, pod: &str, pattern: &str) -> Vec<u32> {
        let pids = self.control(&["pids", &self.qualified(pod), pattern]).await.success();
        pids.lines().map(|pid| pid.parse().expect("a process id")).collect()
    }

    /// Starts a graceful deletion, and does not wait for it.
    pub async fn delete_pod(&self, pod: &str) {
        self.api::<Pod>().delete(pod, &Default::default()).await.expect("the pod can be deleted");
    }

    /// Scales the operator, and waits until exactly that many of its pods are left.
    pub async fn scale_operator(&self, replicas: usize) {
        let deployments = Api::<Deployment>::namespaced(self.client.clone(), OPERATOR_NAMESPACE);
        let scale = deployments.get_scale("holdfast").await.expect("the operator is installed");
        let [before, after] = [scale.spec.and_then(|spec| spec.replicas).unwrap_or(0) as usize, replicas]
            .map(|count| format!("--replicas={count}"));
        let command = |replicas| ["run", "kubectl", "-n", OPERATOR_NAMESPACE, "scale", "deployment/holdfast", replicas];
        self.inject_and_repair_later(&command(&after), &command(&before)).await;
        let pods = Api::<Pod>::namespaced(self.client.clone(), OPERATOR_NAMESPACE);
        wait_for(&format!("{replicas} operator pods"), async || {
            let count = pods.list_metadata(&ListParams::default()).await?.items.len();
            ensure!(count == replicas, "there are {count}");
            Ok(())
        })
        .await;
    }
}
