//! Short ways to read and write a test's objects.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::Lab;

impl Lab {
    /// An object of any kind in this test's namespace.
    pub async fn object(&self, kind: &str, name: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.kubectl(&["get", kind, name, "--output=json"]).await.result()?)?)
    }

    /// The sorted names of this namespace's objects of some kinds, such as `service/db`.
    pub async fn names(&self, kinds: &str) -> Result<Vec<String>> {
        let listed = self.kubectl(&["get", kinds, "--output=name"]).await.result()?;
        let mut names: Vec<_> = listed.lines().map(String::from).collect();
        names.sort();
        Ok(names)
    }

    pub async fn put_secret(&self, name: &str, entries: Value) {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": entries});
        self.apply(&secret.to_string()).await;
    }

    pub async fn secret_text(&self, name: &str, key: &str) -> Result<String> {
        let secret = self.api::<Secret>().get(name).await?;
        let bytes = secret.data.unwrap_or_default().remove(key).with_context(|| format!("{name} has no {key}"))?;
        Ok(String::from_utf8(bytes.0)?)
    }
}
