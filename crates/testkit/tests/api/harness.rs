use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use holdfast_protocol::layout::{BUNDLE_KEY, CONFIG_ANNOTATION, REPORT_ANNOTATION};
use holdfast_protocol::postgres::{Config, ROLE_LABEL};
use holdfast_protocol::{Bundle, Report, Role};
use holdfast_testkit::postgres::{Database, manifest};
use holdfast_testkit::simulated::Specimen;
use holdfast_testkit::{Audit, Lab, Resource, holds_for, run, wait_for};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use kube::api::Patch;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/holdfast");
/// Longer than the wait between two looks at a database that is still changing.
pub const QUIET: Duration = Duration::from_secs(6);

/// An operator process that serves one test's namespace.
pub struct Operator {
    namespace: String,
    pub kubeconfig: PathBuf,
    arguments: Vec<String>,
    environment: Vec<(&'static str, &'static str)>,
    process: Option<Child>,
}

pub async fn start(namespace: &str) -> (Lab, Operator) {
    let lab = Lab::shared(namespace).await;
    grant(&lab, &format!("namespaces={{{namespace}}}"), &["rbac"]).await;
    let operator = launch(&lab, &["--namespaces", namespace]).await;
    (lab, operator)
}

/// As [`start`], with the rights for every engine, and what their [specimens](holdfast_testkit::simulated::Specimen) need.
pub async fn start_all_engines(namespace: &str) -> (Lab, Operator) {
    let lab = Lab::shared(namespace).await;
    grant(&lab, &format!("namespaces={{{namespace}}}"), &["rbac", "mongodb", "aerospike"]).await;
    lab.put_secret("root-password", json!({"password": holdfast_testkit::mongodb::PASSWORD})).await;
    let operator = launch(&lab, &["--namespace", namespace, "--namespaces", namespace]).await;
    (lab, operator)
}

pub async fn apply_specimen(lab: &Lab, specimen: Specimen) -> Resource<'_> {
    let (kind, name) = (specimen.resource(), specimen.api());
    lab.apply(&specimen.manifest(name).to_string()).await;
    Resource::new(lab, &kind.api_version, &kind.kind, &kind.plural, name)
}

/// Installs the CRDs, and some of the chart's templates for a release that is named after the namespace.
pub async fn grant(lab: &Lab, values: &str, templates: &[&str]) {
    static DEFINITIONS: OnceCell<()> = OnceCell::const_new();
    DEFINITIONS.get_or_init(|| install_definitions(lab)).await;
    let shown: Vec<_> = templates.iter().map(|name| format!("--show-only=templates/{name}.yaml")).collect();
    let mut helm = vec!["helm", "template", &lab.namespace, CHART, "-n", &lab.namespace, "--set", values];
    helm.extend(shown.iter().map(String::as_str));
    run(&["kubectl", "apply", "-f", "-"], &run(&helm, "").await.success()).await.success();
}

pub async fn launch(lab: &Lab, arguments: &[&str]) -> Operator {
    let namespace = &*lab.namespace;
    let kubeconfig = lab.kubeconfig_of(namespace).await;
    let arguments = arguments.iter().map(|word| word.to_string()).collect();
    let mut operator =
        Operator { namespace: namespace.into(), kubeconfig, arguments, environment: Vec::new(), process: None };
    operator.restart();
    operator
}

async fn install_definitions(lab: &Lab) {
    let definitions = run(&[&Lab::holdfast_binary(), "crds"], "").await.success();
    let applied = run(&["kubectl", "apply", "--server-side", "-oname", "-f", "-"], &definitions).await.success();
    let kinds = applied.lines().filter_map(|line| line.strip_prefix("customresourcedefinition.apiextensions.k8s.io/"));
    let kinds = kinds.collect::<Vec<_>>().join(",");
    wait_for("the kinds", async || lab.kubectl(&["get", &kinds]).await.result()).await;
}

impl Operator {
    pub fn restart(&mut self) {
        self.stop();
        let log = File::options().create(true).append(true).open(self.log_path()).unwrap();
        let mut command = Command::new(Lab::holdfast_binary());
        command
            .arg("run")
            .args(&self.arguments)
            .envs(self.environment.iter().copied())
            .env("KUBECONFIG", &self.kubeconfig);
        self.process = Some(command.env("RUST_LOG", "info,holdfast=debug").stderr(log).spawn().unwrap());
    }

    /// The variable stays set for later restarts.
    pub fn restart_with(&mut self, variable: &'static str, value: &'static str) {
        self.environment.push((variable, value));
        self.restart();
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).expect("the operator can be killed");
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log_path()).unwrap_or_default()
    }

    fn log_path(&self) -> PathBuf {
        Lab::dir().join(format!("log/operator-{}.log", self.namespace))
    }

    /// Its writes since the audit began, such as `patch services db`.
    pub fn writes(&self, audit: &Audit) -> Vec<String> {
        let ours = audit.writes().into_iter().filter(|write| write.user.ends_with(&format!(":{}", self.namespace)));
        ours.map(|write| format!("{} {} {}", write.verb, write.resource, write.name)).collect()
    }

    /// Checks that it writes nothing for a while, nor after a restart, in which it is seen to read `secret` again.
    pub async fn assert_at_rest(&mut self, lab: &Lab, secret: &str) {
        // The status that ended the test's wait is followed by its event.
        wait_for("the last event", async || {
            ensure!(event_reasons(lab).await?.iter().any(|reason| reason == "Provisioned"));
            Ok(())
        })
        .await;
        let audit = lab.audit();
        self.assert_silent(&audit).await;
        self.restart();
        wait_for("a reconcile after the restart", async || {
            audit.requests().into_iter().find(|request| request.name == secret).context("none yet")
        })
        .await;
        self.assert_silent(&audit).await;
    }

    pub async fn assert_silent(&self, audit: &Audit) {
        holds_for(QUIET, "the operator writes nothing", async || {
            let writes = self.writes(audit);
            ensure!(writes.is_empty(), "{writes:?}");
            Ok(())
        })
        .await;
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.stop();
        if std::thread::panicking() {
            let log = self.log();
            println!("The operator's last lines:\n{}", log.lines().rev().take(30).collect::<Vec<_>>().join("\n"));
        }
    }
}

pub async fn bundle(db: &Database<'_>) -> Result<Bundle<Config>> {
    Ok(serde_json::from_str(&db.lab.secret_text(&format!("{}-bundle", db.name), BUNDLE_KEY).await?)?)
}

pub async fn event_reasons(lab: &Lab) -> Result<Vec<String>> {
    let arguments = ["get", "events", "--field-selector=involvedObject.kind=Postgres", "-ojsonpath={.items[*].reason}"];
    Ok(lab.kubectl(&arguments).await.result()?.split_whitespace().map(String::from).collect())
}

pub async fn create<'a>(lab: &'a Lab, name: &str, spec: Value) -> Database<'a> {
    let db = Database::apply(lab, name, spec).await;
    settle(&db).await;
    db
}

pub async fn apply_with_metadata<'a>(lab: &'a Lab, metadata: Value, spec: Value) -> Database<'a> {
    let name = metadata["name"].as_str().unwrap().to_owned();
    let mut manifest = manifest(&name, spec);
    manifest["metadata"] = metadata;
    lab.apply(&manifest.to_string()).await;
    Database::named(lab, &name)
}

/// Plays healthy members until the operator has nothing left to do.
pub async fn settle(db: &Database<'_>) {
    wait_for(&format!("{} to settle", db.name), async || {
        play_members(db).await?;
        let object = db.get().await?;
        let status = &object["status"];
        let done = status["conditions"].as_array().into_iter().flatten().any(|it| it["reason"] == "UpToDate");
        ensure!(
            done && status["phase"] == "Ready" && status["observedGeneration"] == object["metadata"]["generation"],
            "{status}"
        );
        Ok(())
    })
    .await;
}

/// Does what a provisioner, the kubelets and the agents would: binds the claims, and reports the first pod as primary.
async fn play_members(db: &Database<'_>) -> Result<()> {
    let (bundle, pods, claims) = (bundle(db).await?, db.lab.api::<Pod>(), db.lab.api::<PersistentVolumeClaim>());
    for (ordinal, member) in db.members().await?.into_iter().enumerate() {
        let claim = format!("data-{}", member.name);
        if !bundle.ephemeral {
            claims.patch(&claim, &Default::default(), &Patch::Merge(json!({"spec": {"volumeName": claim}}))).await?;
        }
        let (role, label) = if ordinal == 0 { (Role::Primary, "primary") } else { (Role::Standby, "standby") };
        let report = Report {
            capabilities: holdfast_protocol::postgres::CAPABILITIES.into(),
            role,
            bundle: bundle.digest.clone(),
            config: member.pod.annotations()[CONFIG_ANNOTATION].clone(),
            members: (0..bundle.replicas).collect(),
            streaming: (1..bundle.replicas).collect(),
            ..Report::default()
        };
        let metadata =
            json!({"labels": {ROLE_LABEL: label}, "annotations": {REPORT_ANNOTATION: serde_json::to_string(&report)?}});
        pods.patch(&member.name, &Default::default(), &Patch::Merge(json!({"metadata": metadata}))).await?;
        let container = json!({"name": "postgres", "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]});
        pods.patch_status(&member.name, &Default::default(), &Patch::Merge(json!({"status": status}))).await?;
    }
    Ok(())
}

/// Waits for a condition to be true for this reason, and returns its message.
pub async fn wait_reason(db: &Database<'_>, kind: &str, reason: &str) -> String {
    wait_for(&format!("{} to be {kind} because of {reason}", db.name), async || {
        let object = db.get().await?;
        let conditions = object["status"]["conditions"].as_array().context("it has no status")?;
        let found = conditions.iter().find(|it| it["type"] == kind && it["status"] == "True" && it["reason"] == reason);
        let found = found.filter(|it| it["observedGeneration"] == object["metadata"]["generation"]);
        Ok(found.with_context(|| format!("{conditions:?}"))?["message"].as_str().unwrap_or_default().to_owned())
    })
    .await
}

pub async fn wait_names(lab: &Lab, kinds: &str, want: &[&str]) {
    wait_for(&format!("the {kinds} to be {want:?}"), async || {
        let names = lab.names(kinds).await?;
        ensure!(names.iter().filter_map(|name| Some(name.split_once('/')?.1)).eq(want.iter().copied()), "{names:?}");
        Ok(())
    })
    .await;
}

pub async fn delete(db: &Database<'_>) {
    db.lab.kubectl(&["delete", "postgres", &db.name, "--timeout=120s"]).await.success();
}

pub async fn pod_uids(db: &Database<'_>) -> Vec<String> {
    db.members().await.unwrap().into_iter().map(|member| member.uid).collect()
}
