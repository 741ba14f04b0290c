//! The operator's side of backups. No bucket exists: the tests play the agents' reports.

mod copies;
mod installation;
mod settings;

use anyhow::{Context, Result, ensure};
use holdfast_protocol::backup::Backups;
use holdfast_protocol::layout::{BASE_BACKUP_ANNOTATION, BUNDLE_KEY, REPORT_ANNOTATION};
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::Patch;
use serde_json::{Value, json};

use crate::harness::{apply_with_metadata, settle};

const POLICY: &str = "holdfast.dev/backup-policy";
const SECRET_KEY: &str = "the-secret-access-key";
const START: &str = "2020-01-01T00:00:00Z";

fn ours(kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": "holdfast.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}

/// The policy `vault`, with a merge patch over its spec. Its time comes once in four years.
fn policy(changes: Value) -> String {
    let s3 = json!({"bucket": "vault", "prefix": "all", "credentialsSecret": "login"});
    let mut spec = json!({"storage": {"s3": s3}, "schedule": "0 0 29 2 *"});
    json_patch::merge(&mut spec, &changes);
    ours("BackupPolicy", "vault", spec)
}

fn backup(name: &str, database: &str) -> String {
    ours("Backup", name, json!({"database": {"kind": "Postgres", "name": database}}))
}

async fn put_login(lab: &Lab, key: &str) {
    lab.put_secret("login", json!({"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": key})).await;
}

/// A database of two healthy members, whose primary reports a window.
async fn backed_up<'a>(lab: &'a Lab, name: &str) -> Database<'a> {
    put_login(lab, SECRET_KEY).await;
    lab.apply(&policy(json!({}))).await;
    let db =
        apply_with_metadata(lab, json!({"name": name, "annotations": {POLICY: "vault"}}), json!({"replicas": 2})).await;
    wait_settings(lab, name, |settings| settings.storage.is_some()).await;
    settle(&db).await;
    reports(lab, &format!("{name}-0"), json!({"archive": {"history": "h1", "start": START}})).await;
    wait_backed_up(&db, "Archiving").await;
    db
}

/// Lays a merge patch over a pod's report.
async fn reports(lab: &Lab, pod: &str, changes: Value) {
    let pods = lab.api::<Pod>();
    let found = pods.get(pod).await.unwrap();
    let mut report =
        found.annotations().get(REPORT_ANNOTATION).map_or(json!({}), |it| serde_json::from_str(it).unwrap());
    json_patch::merge(&mut report, &changes);
    let patch = Patch::Merge(json!({"metadata": {"annotations": {REPORT_ANNOTATION: report.to_string()}}}));
    pods.patch(pod, &Default::default(), &patch).await.unwrap();
}

async fn settings(lab: &Lab, stem: &str) -> Result<Option<Backups>> {
    let mut bundle: Value = serde_json::from_str(&lab.secret_text(&format!("{stem}-bundle"), BUNDLE_KEY).await?)?;
    Ok(serde_json::from_value(bundle["backups"].take())?)
}

async fn wait_settings(lab: &Lab, stem: &str, is_wanted: impl Fn(&Backups) -> bool) -> Backups {
    wait_for(&format!("the settings of {stem}"), async || {
        let settings = settings(lab, stem).await?.context("there are none")?;
        ensure!(is_wanted(&settings), "{settings:?}");
        Ok(settings)
    })
    .await
}

/// Waits for the condition `BackedUp` to have this reason. Returns its message, and `status.backups`.
async fn wait_backed_up(db: &Database<'_>, reason: &str) -> (String, Value) {
    wait_for(&format!("BackedUp of {} to be {reason}", db.name), async || {
        let status = db.get().await?["status"].take();
        let found = status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == "BackedUp");
        let found = found.filter(|it| it["reason"] == reason).with_context(|| format!("{status}"))?;
        assert_eq!(found["status"] == "True", reason == "Archiving");
        Ok((found["message"].as_str().unwrap_or_default().to_owned(), status["backups"].clone()))
    })
    .await
}

/// Waits for a Backup's status to hold these words, and returns it.
async fn wait_status(lab: &Lab, name: &str, phase: &str, words: &str) -> Value {
    wait_for(&format!("Backup {name} to be {phase} with {words:?}"), async || {
        let status = lab.object("hfb", name).await?["status"].take();
        ensure!(status["phase"] == phase && status.to_string().contains(words), "{status}");
        Ok(status)
    })
    .await
}

async fn order_on(lab: &Lab, pod: &str) -> Result<Option<String>> {
    Ok(lab.api::<Pod>().get(pod).await?.annotations().get(BASE_BACKUP_ANNOTATION).cloned())
}

/// Waits until a pod has the order of a running Backup, and returns that.
async fn wait_order(lab: &Lab, pod: &str) -> Value {
    wait_for(&format!("an order on {pod}"), async || {
        let id = order_on(lab, pod).await?.context("none yet")?;
        let listed: Value = serde_json::from_str(&lab.kubectl(&["get", "hfb", "-ojson"]).await.result()?)?;
        let mut backups = listed["items"].as_array().into_iter().flatten();
        let found = backups.find(|it| it["metadata"]["uid"] == id && it["status"]["phase"] == "Running");
        found.cloned().context("it is no running Backup's")
    })
    .await
}

async fn wait_no_order(lab: &Lab, pod: &str) {
    wait_for(&format!("no order on {pod}"), async || {
        ensure!(order_on(lab, pod).await?.is_none());
        Ok(())
    })
    .await;
}

/// Has the Backup's member report on its copy.
async fn answer(lab: &Lab, backup: &Value, outcome: &str, message: &str) {
    let copy = json!({"id": backup["metadata"]["uid"], "outcome": outcome, "message": message, "bytes": 3 << 20, "storedBytes": 1024});
    reports(lab, backup["status"]["member"].as_str().unwrap(), json!({"copy": copy})).await;
}

fn name_of(backup: &Value) -> &str {
    backup["metadata"]["name"].as_str().unwrap()
}
