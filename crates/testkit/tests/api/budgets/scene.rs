use anyhow::{Context, ensure};
use holdfast_testkit::{Lab, wait_for};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ListParams;
use kube::{Api, Client, Config, ResourceExt};
use serde_json::{Value, json};

use crate::harness::{Operator, grant, launch};

pub const CLASS: &str = "pdboperator.io/availability-class";

pub struct Scene {
    pub operator: Operator,
    pub lab: Lab,
}

pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// It selects every workload unless `spec` says otherwise.
pub fn policy(name: &str, class: &str, spec: Value) -> Value {
    let spec = merged(json!({"availabilityClass": class, "workloadSelector": {}}), spec);
    json!({"apiVersion": "availability.pdboperator.io/v1alpha1", "kind": "PDBPolicy", "metadata": {"name": name}, "spec": spec})
}

/// Its pods have the label `app=NAME`.
pub fn workload(lab: &Lab, kind: &str, name: &str, replicas: u32, patch: Value) -> Value {
    let mut workload = lab.sharded_workload(kind, name, "").0;
    workload["spec"]["replicas"] = replicas.into();
    if kind == "StatefulSet" {
        workload["spec"]["podManagementPolicy"] = "Parallel".into();
        // Kubernetes 1.31 requires it.
        workload["spec"]["serviceName"] = name.into();
    }
    merged(workload, patch)
}

pub fn users_budget(name: &str, least: u32, labels: Value) -> Value {
    let spec = json!({"minAvailable": least, "selector": {"matchLabels": labels}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
}

pub async fn apply(lab: &Lab, objects: &[Value]) {
    lab.apply(&json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).await;
}

/// Installs the chart's rights for the lab's namespace, with these further values.
pub async fn prepare(lab: &Lab, values: &str) {
    lab.repair_with(&["run", &Lab::holdfast_binary(), "release", "--namespace", &lab.namespace]);
    grant(lab, &format!("namespaces={{{}}},{values}", lab.namespace), &["rbac", "budgets"]).await;
    // The rights for databases overlap with those under test.
    lab.kubectl(&["delete", "rolebinding", &format!("{}-databases", lab.namespace)]).await.success();
}

/// Waits for exactly these budgets, each like `web-pdb min 50%`.
pub async fn wait_budgets(lab: &Lab, want: &[&str]) -> Vec<PodDisruptionBudget> {
    let describe = |budget: &PodDisruptionBudget| {
        let spec = budget.spec.clone().unwrap_or_default();
        let word = if spec.min_available.is_some() { "min" } else { "max" };
        match spec.min_available.or(spec.max_unavailable).expect("a figure") {
            IntOrString::Int(count) => format!("{} {word} {count}", budget.name_any()),
            IntOrString::String(percent) => format!("{} {word} {percent}", budget.name_any()),
        }
    };
    wait_for(&format!("the budgets {want:?}"), async || {
        let budgets = lab.api::<PodDisruptionBudget>().list(&Default::default()).await?.items;
        let found: Vec<_> = budgets.iter().map(describe).collect();
        ensure!(found == want, "{found:?}");
        Ok(budgets)
    })
    .await
}

/// Waits for a policy's condition to hold these words.
pub async fn wait_condition(lab: &Lab, name: &str, kind: &str, words: &str) -> Value {
    wait_for(&format!("{name} to be {kind} with {words:?}"), async || {
        let status = lab.object("pdbp", name).await?["status"].take();
        let found = status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == kind);
        ensure!(found.is_some_and(|it| it.to_string().contains(words)), "{status}");
        Ok(status)
    })
    .await
}

impl Scene {
    pub async fn start(namespace: &str) -> Self {
        let lab = Lab::shared(namespace).await;
        prepare(&lab, "").await;
        Self::launch(lab, &[]).await
    }

    pub async fn launch(lab: Lab, arguments: &[&str]) -> Self {
        let arguments = [&["--apis", "budgets", "--namespaces", &lab.namespace], arguments].concat();
        Self { operator: launch(&lab, &arguments).await, lab }
    }

    pub async fn wait_event(&self, object: &str, reason: &str) {
        let selector = format!("--field-selector=involvedObject.name={object},reason={reason}");
        wait_for(&format!("the event {reason} on {object}"), async || {
            ensure!(!self.lab.kubectl(&["get", "events", &selector, "-oname"]).await.result()?.is_empty());
            Ok(())
        })
        .await;
    }

    /// Waits for this many pods with the label `app=NAME`, and makes them ready.
    pub async fn ready_pods(&self, name: &str, count: usize) -> Vec<String> {
        self.pods(&format!("app={name}"), count).await;
        self.lab.pretend_ready(name).await.unwrap()
    }

    pub async fn pods(&self, selector: &str, count: usize) -> Vec<Pod> {
        wait_for(&format!("{count} pods with {selector}"), async || {
            let pods = self.lab.api::<Pod>().list(&ListParams::default().labels(selector)).await?.items;
            ensure!(pods.len() == count, "there are {}", pods.len());
            Ok(pods)
        })
        .await
    }

    /// Waits until Kubernetes has counted this many healthy and expected pods under a budget.
    pub async fn wait_counted(&self, name: &str, healthy: i32, expected: i32) {
        wait_for(&format!("{name} to count {healthy} of {expected}"), async || {
            let budget = self.lab.api::<PodDisruptionBudget>().get(name).await?;
            let status = budget.status.context("no status")?;
            let counts = (status.observed_generation, status.current_healthy, status.expected_pods);
            ensure!(counts == (budget.metadata.generation, healthy, expected), "{status:?}");
            Ok(())
        })
        .await;
    }

    /// The HTTP status of each pod's eviction, in turn.
    pub async fn evict(&self, pods: &[String]) -> Vec<u16> {
        // By default the client would wait and try again on a refusal.
        let mut config = Config::infer().await.unwrap();
        config.default_retry = false;
        let (api, mut codes) =
            (Api::<Pod>::namespaced(Client::try_from(config).unwrap(), &self.lab.namespace), Vec::new());
        for pod in pods {
            codes.push(match api.evict(pod, &Default::default()).await {
                Ok(_) => 201,
                Err(kube::Error::Api(status)) => status.code,
                Err(error) => panic!("{error}"),
            });
        }
        codes
    }
}
