//! Stand-ins for a sharded operator's pods. No scheduler takes them, and the test says when they are ready.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ListParams, Patch};
use serde_json::{Value, json};

use crate::Lab;

impl Lab {
    /// A workload, and a configuration that shares an API group among its pods. Both are called `name`.
    pub fn sharded_workload(&self, kind: &str, name: &str, group: &str) -> (Value, Value) {
        let security = json!({
            "allowPrivilegeEscalation": false, "runAsNonRoot": true,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        });
        let pod = json!({
            "containers": [{"name": "main", "image": "none", "securityContext": security}],
            "schedulerName": "none", "tolerations": [{"operator": "Exists"}],
        });
        let labels = json!({"app": name});
        let workload = json!({
            "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        });
        let controller = json!({"apiGroup": "apps", "kind": kind, "name": name, "namespace": self.namespace});
        let configuration = json!({
            "apiVersion": "operator.k8s.appscode.com/v1alpha1", "kind": "ShardConfiguration", "metadata": {"name": name},
            "spec": {"controllers": [controller], "resources": [{"apiGroup": group}]},
        });
        (workload, configuration)
    }

    /// Makes such a workload's pods ready, and returns their names.
    pub async fn pretend_ready(&self, name: &str) -> Result<Vec<String>> {
        let (api, selector) = (self.api::<Pod>(), ListParams::default().labels(&format!("app={name}")));
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        let pods: Vec<_> = api.list(&selector).await?.iter().map(ResourceExt::name_any).collect();
        for pod in &pods {
            api.patch_status(pod, &Default::default(), &Patch::Merge(&ready)).await?;
        }
        Ok(pods)
    }
}
