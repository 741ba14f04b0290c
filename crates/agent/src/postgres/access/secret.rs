//! The Secret through which the operator declares databases and roles, and the agent says what came of them.

use anyhow::Result;
use futures::StreamExt;
use futures::stream::BoxStream;
use holdfast_protocol::access::{DECLARATION_KEY, Declaration, OUTCOME_KEY, Outcome};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::api_client::{ApiClient, FIELD_MANAGER};

pub struct AccessSecret {
    namespace: String,
    name: String,
    versions: BoxStream<'static, Result<Option<Secret>, watcher::Error>>,
    declaration: Option<Declaration>,
    outcome: Option<Outcome>,
}

impl AccessSecret {
    pub async fn watch(api: &ApiClient, namespace: &str, name: &str) -> Result<Self> {
        let client = api.with_client(async |client| Ok(client)).await?;
        let versions = watcher::watch_object(Api::namespaced(client, namespace), name).default_backoff().boxed();
        Ok(Self { namespace: namespace.into(), name: name.into(), versions, declaration: None, outcome: None })
    }

    /// Absent until it has been read, and while there is none. Nothing is then changed.
    pub fn declaration(&self) -> Option<&Declaration> {
        self.declaration.as_ref()
    }

    /// Waits for another declaration, and skips those that have been replaced meanwhile.
    pub async fn changed(&mut self) {
        loop {
            let Some(versions) = (&mut self.versions).ready_chunks(64).next().await else {
                return std::future::pending().await;
            };
            if let Some(Err(error)) = versions.last() {
                tracing::warn!("cannot watch the Secret {}: {error}", self.name);
            }
            let Some(secret) = versions.into_iter().flatten().next_back() else { continue };
            self.outcome = parse(secret.as_ref(), OUTCOME_KEY);
            let declaration = parse(secret.as_ref(), DECLARATION_KEY);
            if std::mem::replace(&mut self.declaration, declaration) != self.declaration {
                return;
            }
        }
    }

    pub async fn report(&mut self, api: &ApiClient, outcome: &Outcome) -> Result<()> {
        if self.outcome.as_ref() != Some(outcome) {
            let patch = Patch::Merge(json!({"data": {OUTCOME_KEY: ByteString(serde_json::to_vec(outcome)?)}}));
            let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
            let write = async |client| {
                Ok(Api::<Secret>::namespaced(client, &self.namespace)
                    .patch_metadata(&self.name, &params, &patch)
                    .await?)
            };
            api.with_client(write).await?;
            self.outcome = Some(outcome.clone());
        }
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(secret: Option<&Secret>, key: &str) -> Option<T> {
    serde_json::from_slice(&secret?.data.as_ref()?.get(key)?.0).ok()
}
