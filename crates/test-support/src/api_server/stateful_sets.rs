//! The StatefulSet controller, the storage driver and the kubelet, for a test that calls on them. All succeed at once.

use serde_json::{Value, json};

use super::ApiServer;

impl ApiServer {
    /// Gives each StatefulSet its bound claims and ready pods, and no pod beyond those. It replaces none.
    pub fn run_stateful_sets(&self) {
        for set in self.list("statefulsets") {
            let [namespace, name] = ["namespace", "name"].map(|field| set["metadata"][field].as_str().unwrap());
            let replicas = set["spec"]["replicas"].as_u64().unwrap();
            let path = |ordinal| format!("{namespace}/{name}-{ordinal}");
            for ordinal in (0..replicas).filter(|ordinal| self.get("pods", &path(*ordinal)).is_none()) {
                self.start_pod(&set, namespace, &format!("{name}-{ordinal}"));
            }
            for path in (replicas..).map(path).take_while(|path| self.get("pods", path).is_some()) {
                self.delete("pods", &path);
            }
            let status = json!({"observedGeneration": set["metadata"]["generation"], "replicas": replicas});
            self.patch("statefulsets", &format!("{namespace}/{name}"), json!({"status": status}));
        }
        for claim in self.list("persistentvolumeclaims") {
            let [namespace, name] = ["namespace", "name"].map(|field| claim["metadata"][field].as_str().unwrap());
            let status = json!({"phase": "Bound", "capacity": claim["spec"]["resources"]["requests"]});
            let bound = json!({"spec": {"volumeName": name}, "status": status});
            self.patch("persistentvolumeclaims", &format!("{namespace}/{name}"), bound);
        }
    }

    fn start_pod(&self, set: &Value, namespace: &str, name: &str) {
        let instance = |template: &Value, kind: &str, name: &str| {
            let metadata =
                json!({"namespace": namespace, "name": name, "labels": set["spec"]["selector"]["matchLabels"]});
            let mut object = template.clone();
            json_patch::merge(&mut object, &json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}));
            object
        };
        for template in set["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
            let claim = format!("{}-{name}", template["metadata"]["name"].as_str().unwrap());
            if self.get("persistentvolumeclaims", &format!("{namespace}/{claim}")).is_none() {
                self.create("persistentvolumeclaims", instance(template, "PersistentVolumeClaim", &claim));
            }
        }
        let mut pod = instance(&set["spec"]["template"], "Pod", name);
        let running = |container: &Value| json!({"name": container["name"], "ready": true, "state": {"running": {}}});
        let containers: Value = pod["spec"]["containers"].as_array().unwrap().iter().map(running).collect();
        // Each has a node to itself, of its own name.
        pod["spec"]["nodeName"] = name.into();
        pod["status"] = json!({
            "phase": "Running", "podIP": "192.0.2.1", "hostIP": "192.0.2.2", "containerStatuses": containers,
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        self.create("pods", pod);
    }
}
