//! Waits that several features' tests share.

use anyhow::ensure;
use holdfast_testkit::postgres::Database;
use holdfast_testkit::wait_for;
use serde_json::{Value, json};

/// Waits until SQL from another pod, through a Service, gives this answer.
pub async fn wait_answer(db: &Database<'_>, service: &str, sql: &str, want: &str) {
    wait_for(&format!("`{sql}` through {service} to give {want:?}"), async || {
        let got = db.sql_via(service, sql).await?;
        ensure!(got == want, "it gives {got:?}");
        Ok(())
    })
    .await;
}

/// Deletes a member's pod, and waits until its successor is in service.
pub async fn replace_pod(db: &Database<'_>, name: &str) {
    let old = db.member(name).await.unwrap().uid;
    db.lab.delete_pod(name).await;
    wait_for(&format!("a new {name}"), async || {
        let member = db.member(name).await?;
        ensure!(member.uid != old && member.ready);
        Ok(())
    })
    .await;
    db.wait_ready().await;
}

/// A `podTemplate` whose database container has these fields, and is small.
pub fn server_with(mut fields: Value) -> Value {
    fields["name"] = "postgres".into();
    fields["resources"] = json!({"requests": {"cpu": "50m", "memory": "128Mi"}});
    json!({"spec": {"containers": [fields]}})
}
