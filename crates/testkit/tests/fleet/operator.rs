//! The operator's processes, with every API on.

use std::fmt;
use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_protocol::layout::POD_NAME_VARIABLE;
use holdfast_testkit::bench::process::Process;
use holdfast_testkit::simulated::Specimen;
use holdfast_testkit::{Lab, run, wait_for};
use serde_json::json;

use crate::cluster::Cluster;

const DEPLOYMENT: &str = "holdfast";
const TEMPLATE_HASH: &str = "only";

pub struct Replica {
    pub process: Process,
    /// Absent for one that runs alone.
    shard: Option<u32>,
    idle_mib: f64,
}

fn pod_name(shard: u32) -> String {
    format!("{DEPLOYMENT}-{shard}")
}

/// In the lab's own network.
fn address(shard: Option<u32>) -> String {
    format!("127.0.0.1:{}", 18090 + shard.unwrap_or_default())
}

impl Replica {
    pub async fn alone(cluster: &Cluster<'_>) -> Self {
        Self::start(cluster, None).await
    }

    /// With the Deployment and the ready pods that the processes stand for.
    pub async fn shards(cluster: &Cluster<'_>, count: u32) -> Vec<Self> {
        let (lab, mut replicas) = (cluster.lab, Vec::new());
        let mut deployment = lab.sharded_workload("Deployment", DEPLOYMENT, "").0;
        deployment["spec"]["replicas"] = count.into();
        lab.apply(&deployment.to_string()).await;
        let name = format!("{DEPLOYMENT}-{TEMPLATE_HASH}");
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true});
        for shard in 0..count {
            let labels = json!({"pod-template-hash": TEMPLATE_HASH});
            let metadata = json!({"name": pod_name(shard), "labels": labels, "ownerReferences": [owner]});
            let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
            json_patch::merge(&mut pod, &deployment["spec"]["template"]);
            lab.apply(&pod.to_string()).await;
        }
        lab.pretend_ready(DEPLOYMENT).await.unwrap();
        for shard in 0..count {
            replicas.push(Self::start(cluster, Some(shard)).await);
        }
        replicas
    }

    pub async fn restart(self, cluster: &Cluster<'_>) -> Self {
        let shard = self.shard;
        drop(self);
        Self::start(cluster, shard).await
    }

    /// Returns once its caches are filled.
    async fn start(cluster: &Cluster<'_>, shard: Option<u32>) -> Self {
        let mut command = Command::new(Lab::holdfast_binary());
        command.args(["run", "--namespace", &cluster.lab.namespace, "--listen", &address(shard)]);
        if let Some(shard) = shard {
            command.args(["--leader-elect", "--shard-deployment", DEPLOYMENT]).env(POD_NAME_VARIABLE, pod_name(shard));
        }
        let log = Lab::dir().join(format!("log/fleet-{}.log", shard.map_or("alone".into(), pod_name)));
        let process = Process::spawn(command, &cluster.kubeconfig, &log);
        wait_for("its caches", async || {
            let log = fs::read_to_string(&log)?;
            let is_filled = |it: &Specimen| log.contains(&format!(r#"caches are filled controller="{}""#, it.api()));
            ensure!(Specimen::ALL.iter().all(is_filled), "{log}");
            Ok(())
        })
        .await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        Self { idle_mib: process.anonymous_mib(), process, shard }
    }

    /// The databases that it has reconciled, by its own metrics.
    pub async fn counted(&self) -> Result<u32> {
        let url = format!("http://{}/metrics", address(self.shard));
        let metrics = run(&["busybox", "wget", "-qO-", &url], "").await.result()?;
        let counts = metrics.lines().filter(|line| line.starts_with("holdfast_databases{"));
        counts.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<u32>()?)).sum()
    }

    pub async fn wait_counted(&self, databases: u32) {
        wait_for("a look at each database", async || {
            let counted = self.counted().await?;
            ensure!(counted == databases, "it has looked at {counted} of {databases}");
            Ok(())
        })
        .await;
    }
}

impl fmt::Display for Replica {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { process, idle_mib, .. } = self;
        let (cpu, now, peak) = (process.cpu_seconds(), process.anonymous_mib(), process.peak_mib());
        write!(formatter, "{cpu:.1} s of CPU; anonymous memory from {idle_mib:.1} to {now:.1} MiB; peak {peak:.1} MiB")
    }
}
