//! A `MongoDBOpsManager` whose pods run the stand-in of `crates/stand-ins`.

use std::ops::Deref;
use std::os::unix::fs::symlink;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{ReplicaSet, application_database, put_administrator};
use crate::resource::ensure_observed;
use crate::{Lab, OPERATOR_NAMESPACE, run, wait_for};

/// Not the version of [`application_database`], whose tests want no application.
pub const FIRST_RELEASE: &str = "8.0.30";
pub const SECOND_RELEASE: &str = "8.0.31";
const PARTS: [&str; 3] = ["applicationDatabase", "opsManager", "backup"];

pub struct OpsManager<'a> {
    pub database: ReplicaSet<'a>,
}

impl<'a> Deref for OpsManager<'a> {
    type Target = crate::Resource<'a>;

    fn deref(&self) -> &Self::Target {
        &self.database
    }
}

impl<'a> OpsManager<'a> {
    /// Loads the stand-in's images, and makes the Secrets `ops-manager-admin` and `bucket-keys`.
    pub async fn prepare(lab: &'a Lab, name: &str) -> Self {
        let root = Lab::dir().join(format!("{}-stand-in", lab.namespace));
        std::fs::create_dir_all(root.join("mongodb-ops-manager/bin")).unwrap();
        symlink("/ops-manager", root.join("mongodb-ops-manager/bin/mongodb-mms")).unwrap();
        std::fs::create_dir_all(root.join("agent")).unwrap();
        symlink("/ops-manager", root.join("agent/mongodb-agent")).unwrap();
        let root = root.display().to_string();
        run(&["strip", "-o", &format!("{root}/ops-manager"), &format!("{}/ops-manager", Lab::binaries())], "")
            .await
            .success();
        for (image, version) in [
            ("mongodb-kubernetes-init-ops-manager", "1.10.1"),
            ("mongodb-agent", "108.0.26.9062-1"),
            ("mongodb-enterprise-ops-manager-ubi", FIRST_RELEASE),
            ("mongodb-enterprise-ops-manager-ubi", SECOND_RELEASE),
        ] {
            let config =
                json!({"Entrypoint": ["/ops-manager", "install"], "Env": [format!("OPS_MANAGER_VERSION={version}")]});
            let image = format!("quay.io/mongodb/{image}:{version}");
            lab.control(&["load-folder", &root, &image, &config.to_string()]).await.success();
        }
        put_administrator(lab).await;
        lab.put_secret("bucket-keys", json!({"accessKey": "access", "secretKey": "first"})).await;
        Self { database: ReplicaSet::of_ops_manager(lab, name) }
    }

    pub async fn apply(&self, spec: &Value) {
        self.lab.apply(&self.manifest(spec).to_string()).await;
    }

    /// Small pods with backup on, and `spec` laid over that as a JSON merge patch.
    pub fn manifest(&self, spec: &Value) -> Value {
        let small = |name: &str| {
            let container = json!({
                "name": name, "imagePullPolicy": "Never", "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
                "startupProbe": {"periodSeconds": 1}, "readinessProbe": {"periodSeconds": 2},
            });
            json!({"spec": {"template": {"spec": {"containers": [container]}}}})
        };
        let backup =
            json!({"enabled": true, "headDB": {"storage": "100Mi"}, "statefulSet": small("mongodb-backup-daemon")});
        let base = json!({"version": FIRST_RELEASE, "statefulSet": small("mongodb-ops-manager"), "backup": backup});
        let mut manifest = application_database(&self.name, json!({}));
        [&base, spec].into_iter().for_each(|patch| json_patch::merge(&mut manifest["spec"], patch));
        manifest
    }

    /// An S3 store with the keys of `bucket-keys`.
    pub fn bucket(name: &str) -> Value {
        json!({"name": name, "s3BucketName": name, "s3BucketEndpoint": "s3.invalid", "s3SecretRef": {"name": "bucket-keys"}})
    }

    /// Waits until the database, the application and backup have these phases for the latest spec. Returns the status.
    pub async fn wait_phases(&self, phases: [&str; 3]) -> Value {
        wait_for(&format!("{} to be {phases:?}", self.name), async || {
            let mut object = self.get().await?;
            ensure_observed(&object)?;
            let status = object["status"].take();
            let parts = PARTS.map(|part| json!([status[part]["phase"], status[part]["message"]]));
            ensure!(parts.iter().zip(phases).all(|(part, phase)| part[0] == phase), "the parts are {}", json!(parts));
            Ok(status)
        })
        .await
    }

    pub async fn wait_running(&self) -> Value {
        self.wait_phases(["Running"; 3]).await
    }

    /// Follows a new resource until all is Running. No part's pod may start until the part before it is Running.
    pub async fn wait_running_in_order(&self) -> Value {
        for (part, set) in [(0, "mongodb-ops-manager"), (1, "mongodb-backup-daemon")] {
            wait_for(&format!("{} to be Running", PARTS[part]), async || {
                let mut containers = String::new();
                for cluster in self.lab.live_clusters() {
                    let path = "--output=jsonpath={.items[*].status.containerStatuses[?(@.containerID)].name}";
                    containers += &cluster.kubectl(&["get", "pods", path]).await.result()?;
                }
                let status = self.get().await?["status"].take();
                let is_running = status[PARTS[part]]["phase"] == "Running";
                assert!(is_running || !containers.contains(set), "{set} came too early: {status}");
                ensure!(is_running, "it is {}", status[PARTS[part]]);
                Ok(())
            })
            .await;
        }
        self.wait_running().await
    }

    /// `publicKey:privateKey`.
    pub async fn api_key(&self) -> Result<String> {
        let name = format!("{}-{}-admin-key", self.lab.namespace, self.name);
        let template = "--output=go-template={{.data.publicKey | base64decode}}:{{.data.privateKey | base64decode}}";
        run(&["kubectl", "--namespace", OPERATOR_NAMESPACE, "get", "secret", &name, template], "").await.result()
    }

    /// Calls a path under `/admin/backup` as a person would, with curl, on a ready pod of the first cluster.
    pub async fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        self.call_api(method, &format!("admin/backup/{path}"), body).await
    }

    /// The same for any path of the API.
    pub async fn call_api(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        let selector = format!("--selector=app={}-svc", self.name);
        let address = self.lab.kubectl(&["get", "pods", &selector, "--output=jsonpath={.items[0].status.podIP}"]).await;
        let url = format!("http://{}:8080/api/public/v1.0/{path}", address.result()?);
        let (key, body) = (self.api_key().await?, body.map(Value::to_string).unwrap_or_default());
        let words = [
            "curl",
            "-sS",
            "--noproxy",
            "*",
            "--fail-with-body",
            "--digest",
            "-u",
            &key,
            "-X",
            method,
            "-d",
            &body,
            &url,
        ];
        Ok(serde_json::from_str(&run(&words, "").await.result()?)?)
    }

    /// Waits until a list has exactly these values at a JSON pointer, in order.
    pub async fn wait_listed(&self, path: &str, pointer: &str, want: &[&str]) {
        wait_for(&format!("{path} to have {want:?}"), async || {
            let mut got = Vec::new();
            for page in 1.. {
                let answer = self.call("GET", &format!("{path}?pageNum={page}"), None).await?;
                let results = answer["results"].as_array().context("no results")?;
                if results.is_empty() {
                    break;
                }
                got.extend(results.iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()));
            }
            ensure!(got == want, "it has {}", json!(got));
            Ok(())
        })
        .await;
    }

    /// The name, uid and restarts of each pod of the application and the daemons.
    pub async fn pods(&self) -> Vec<String> {
        let fields = "{range .items[*]}{.metadata.name} {.metadata.uid} {..restartCount}{'\\n'}{end}";
        let mut pods = Vec::new();
        for cluster in self.lab.live_clusters() {
            let selector = "--selector=holdfast.dev/engine=opsmanager";
            let listed =
                cluster.kubectl(&["get", "pods", selector, &format!("--output=jsonpath={fields}")]).await.success();
            pods.extend(listed.lines().filter(|line| !line.contains("-db-")).map(String::from));
        }
        pods
    }
}
