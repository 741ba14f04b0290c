use std::any::Any;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Namespace, Node, ServiceAccount};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde_json::json;
use tokio::sync::RwLock;

use crate::{Audit, Output, run, wait_for};

pub const OPERATOR_NAMESPACE: &str = "holdfast-system";
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../lab/lab");

static CLUSTER: RwLock<()> = RwLock::const_new(());

/// One test's share of the lab: a namespace under restricted Pod Security, in each of the lab's clusters.
///
/// Dropping it prints diagnostics if the test failed, repairs what the test broke, and deletes the namespace.
pub struct Lab {
    pub client: Client,
    pub namespace: String,
    /// Its cluster's name in the kubeconfig.
    pub context: String,
    pub(crate) switched_off: AtomicBool,
    exclusive: bool,
    repairs: Mutex<Vec<Vec<String>>>,
    /// The same namespace in the clusters after the first.
    others: Vec<Lab>,
    _guard: Box<dyn Any + Send + Sync>,
}

impl Lab {
    /// For a test that runs beside others. `namespace` must be unique in its suite.
    pub async fn shared(namespace: &str) -> Self {
        Self::enter(namespace, false, Box::new(CLUSTER.read().await)).await
    }

    /// For a test that disturbs nodes, the control plane or the operator. It runs alone.
    pub async fn exclusive(namespace: &str) -> Self {
        Self::enter(namespace, true, Box::new(CLUSTER.write().await)).await
    }

    /// A second namespace for the same test. Drop it first.
    pub async fn neighbour(&self, namespace: &str) -> Self {
        Self::enter(namespace, self.exclusive, Box::new(())).await
    }

    async fn enter(namespace: &str, exclusive: bool, guard: Box<dyn Any + Send + Sync>) -> Self {
        // Also keeps the tests away from whichever cluster the user's own kubeconfig names.
        assert!(std::env::var_os("LAB_INSIDE").is_some(), "this test runs inside the lab: use scripts/lab-test");
        let count = std::fs::read_to_string(Self::dir().join("clusters")).expect("the number of clusters");
        let mut lab = Self::enter_cluster(1, namespace, exclusive, guard).await;
        for number in 2..=count.trim().parse().expect("a number") {
            lab.others.push(Self::enter_cluster(number, namespace, exclusive, Box::new(())).await);
        }
        lab
    }

    async fn enter_cluster(number: usize, namespace: &str, exclusive: bool, guard: Box<dyn Any + Send + Sync>) -> Self {
        let context = format!("cluster{number}");
        let options = KubeConfigOptions { context: Some(context.clone()), ..Default::default() };
        let config = Config::from_kubeconfig(&options).await.expect("the lab's kubeconfig");
        let lab = Self {
            client: Client::try_from(config).expect("a client"),
            namespace: namespace.into(),
            context,
            switched_off: AtomicBool::new(false),
            exclusive,
            repairs: Mutex::default(),
            others: Vec::new(),
            _guard: guard,
        };
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let object = serde_json::from_value(json!({"metadata": {"name": namespace, "labels": labels}})).unwrap();
        Api::<Namespace>::all(lab.client.clone()).create(&Default::default(), &object).await.expect("a new namespace");
        wait_for("a usable cluster", async || {
            lab.api::<ServiceAccount>().get("default").await?;
            for node in Api::<Node>::all(lab.client.clone()).list(&Default::default()).await? {
                let taints = node.spec.as_ref().and_then(|spec| spec.taints.clone()).unwrap_or_default();
                ensure!(taints.is_empty(), "{} has the taints {taints:?}", node.name_any());
            }
            Ok(())
        })
        .await;
        lab
    }

    /// This test's namespace in one of the clusters, counted from 1.
    pub fn cluster(&self, number: usize) -> &Self {
        if number == 1 { self } else { self.others.get(number.wrapping_sub(2)).expect("a lab with several clusters") }
    }

    /// The clusters that are not switched off.
    pub fn live_clusters(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.others).filter(|lab| !lab.switched_off.load(Ordering::Relaxed))
    }

    /// The lab's state folder.
    pub fn dir() -> PathBuf {
        std::env::var_os("LAB_INSIDE").expect("LAB_INSIDE is set inside the lab").into()
    }

    /// The `holdfast` binary under test.
    pub fn holdfast_binary() -> String {
        std::env::var("HOLDFAST_BIN").expect("scripts/in-lab sets HOLDFAST_BIN")
    }

    /// The folder of both binaries, as `lab load` and `lab deploy` take it.
    pub fn binaries() -> String {
        Path::new(&Self::holdfast_binary()).parent().expect("an absolute path").display().to_string()
    }

    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Runs kubectl in this test's namespace.
    pub async fn kubectl(&self, arguments: &[&str]) -> Output {
        run(&[&["kubectl", "--context", &self.context, "--namespace", &self.namespace], arguments].concat(), "").await
    }

    /// Applies YAML or JSON in this test's namespace.
    pub async fn try_apply(&self, manifests: &str) -> Output {
        run(&["kubectl", "--context", &self.context, "--namespace", &self.namespace, "apply", "-f", "-"], manifests)
            .await
    }

    pub async fn apply(&self, manifests: &str) {
        self.try_apply(manifests).await.success();
    }

    /// Runs a command of the plugin, the first argument, in this test's namespace.
    pub async fn holdfast(&self, arguments: &[&str]) -> Output {
        self.holdfast_with_input(arguments, "").await
    }

    pub async fn holdfast_with_input(&self, arguments: &[&str], input: &str) -> Output {
        let binary = Self::holdfast_binary();
        run(&[&[&binary, arguments[0], "--namespace", &self.namespace], &arguments[1..]].concat(), input).await
    }

    /// Runs a command of `lab/lab`.
    pub async fn control(&self, arguments: &[&str]) -> Output {
        run(&[&[SCRIPT], arguments].concat(), "").await
    }

    /// A program that runs in a node's network, where Service addresses work. It ends when its handle is dropped.
    pub fn command_at(node: &str, program: impl AsRef<std::ffi::OsStr>) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(SCRIPT);
        command.args(["at", node.trim_start_matches("node")]).arg(program).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// Has a command of `lab/lab` run when the test ends, however it ends. The latest runs first.
    pub fn repair_with(&self, arguments: &[&str]) {
        self.repairs.lock().unwrap().push(arguments.iter().map(|word| word.to_string()).collect());
    }

    /// Starts reading the audit log from now.
    pub fn audit(&self) -> Audit {
        self.audit_of(&self.namespace)
    }

    pub fn audit_of(&self, namespace: &str) -> Audit {
        let suffix = if self.is_first() { String::new() } else { self.context.replace("cluster", "-") };
        Audit::from_now(Self::dir().join(format!("log/audit{suffix}.log")), namespace)
    }

    /// Writes a kubeconfig for a service account of this namespace.
    pub async fn kubeconfig_of(&self, account: &str) -> PathBuf {
        let path = Self::dir().join(format!("{}.kubeconfig", self.namespace));
        let mut config: serde_json::Value =
            serde_json::from_str(&self.kubectl(&["config", "view", "--raw", "-ojson"]).await.success()).unwrap();
        config["users"][0]["user"] =
            json!({"token": self.kubectl(&["create", "token", account, "--duration=24h"]).await.success()});
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    fn is_first(&self) -> bool {
        self.context == "cluster1"
    }

    #[track_caller]
    pub(crate) fn require_exclusive(&self) {
        assert!(self.exclusive, "this would disturb other tests: use Lab::exclusive");
    }
}

/// For a file from [`Lab::kubeconfig_of`].
pub async fn client_from(kubeconfig: &Path) -> Client {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
    Client::try_from(Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap()).unwrap()
}

fn control_blocking<S: AsRef<std::ffi::OsStr>>(arguments: &[S]) -> String {
    match Command::new(SCRIPT).args(arguments).stdin(Stdio::null()).output() {
        Ok(output) => String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        Err(error) => format!("cannot run {SCRIPT}: {error}"),
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() && self.is_first() {
            println!("{}", control_blocking(&["diagnose", &self.namespace]));
            // The kubelet removes a pod's logs with the pod.
            let keep = r#"mkdir -p "$0/log/$1" && cp -r "$0"/node*/log/pods/"$1"_* "$0/log/$1""#;
            control_blocking(&["run", "sh", "-c", keep, &Self::dir().display().to_string(), &self.namespace]);
        }
        for repair in self.repairs.get_mut().unwrap().drain(..).rev() {
            control_blocking(&repair);
        }
        let delete =
            ["run", "kubectl", "--context", &self.context, "delete", "namespace", &self.namespace, "--wait=false"];
        control_blocking(&delete);
    }
}
