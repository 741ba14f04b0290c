//! Postgres images as users have them, and volumes that others wrote. The lab has Debian 13's image for this suite.

#[path = "../features/checks.rs"]
#[allow(dead_code, reason = "the features suite uses the rest")]
mod checks;
mod collations;
mod entry_point;
mod import;
mod kubedb;
mod lab;
mod restores;
mod takeover;
mod users;

use anyhow::{Context, ensure};
use holdfast_testkit::postgres::Database;
use holdfast_testkit::{Lab, wait_for};
use serde_json::{Value, json};

/// Such as `17.12-trixie`, as the lab takes whichever minor version Debian ships.
async fn trixie(lab: &Lab) -> String {
    wait_for("a node to list Debian's image", async || {
        let images =
            lab.kubectl(&["get", "nodes", "-ojsonpath={.items[*].status.images[*].names[*]}"]).await.result()?;
        let mut tags = images.split(' ').filter_map(|image| image.strip_prefix("docker.io/library/postgres:"));
        tags.find(|tag| tag.ends_with("-trixie")).map(String::from).context(images.clone())
    })
    .await
}

/// A `podTemplate` with these variables.
fn with_env(variables: &[(&str, &str)]) -> Value {
    let env: Vec<_> = variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    checks::server_with(json!({"env": env}))
}

/// Runs bash in a member's container.
async fn shell(lab: &Lab, pod: &str, script: &str) -> String {
    lab.kubectl(&["exec", pod, "--", "bash", "-ec", script]).await.success()
}

/// Waits until the first member's problem has these words and it is not ready. Returns the message.
async fn wait_problem(db: &Database<'_>, words: &str) -> String {
    wait_for(&format!("{} to report {words:?}", db.name), async || {
        let member = db.member(&format!("{}-0", db.name)).await?;
        let said = member.report.problem.map(|problem| problem.message).unwrap_or_default();
        ensure!(said.contains(words) && !member.ready, "it reports {said:?}");
        Ok(said)
    })
    .await
}

async fn put_scripts(lab: &Lab, scripts: Value) {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "scripts"}, "data": scripts});
    lab.apply(&object.to_string()).await;
}
