//! The agent's few calls to the API server.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_plan::election::{LeaseCall, LeaseOutcome, Record};
use holdfast_protocol::layout::RECORD_ANNOTATION;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use kube::{Api, Client, Config};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::pod::Pod;

const DEADLINE: Duration = Duration::from_secs(2);
pub const FIELD_MANAGER: &str = "holdfast-agent";

#[derive(Clone)]
pub struct ApiClient {
    pod: Pod,
    client: Arc<Mutex<Option<Client>>>,
}

impl ApiClient {
    pub fn new(pod: Pod) -> Self {
        Self { pod, client: Arc::default() }
    }

    pub async fn call_lease(&self, name: &str, call: LeaseCall) -> Result<LeaseOutcome> {
        self.with_client(async |client| {
            let leases = Api::<Lease>::namespaced(client, &self.pod.namespace);
            let mut lease = leases.get(name).await?;
            let annotations = lease.metadata.annotations.get_or_insert_default();
            // A record that someone has garbled is as good as none, and the members put theirs back.
            let stored = annotations.get(RECORD_ANNOTATION).and_then(|json| serde_json::from_str::<Record>(json).ok());
            let stored = stored.filter(|record| record.roster.volumes.contains_key(&record.primary));
            match call {
                LeaseCall::Swap { expected, record } if expected == stored.as_ref().map(Record::version) => {
                    annotations.insert(RECORD_ANNOTATION.into(), serde_json::to_string(&record)?);
                    let holder = record.released.is_none().then(|| self.pod.name_of(record.primary));
                    lease.spec.get_or_insert_default().holder_identity = holder;
                    let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
                    leases.replace(name, &params, &lease).await?;
                    Ok(LeaseOutcome::Swapped)
                }
                _ => Ok(LeaseOutcome::Found(stored.map(Box::new))),
            }
        })
        .await
    }

    pub async fn patch_own_metadata(&self, metadata: Value) -> Result<()> {
        self.patch_pod(self.pod.ordinal, Patch::Merge(json!({ "metadata": metadata }))).await
    }

    /// Removes the label if the pod is there and the label has this value.
    pub async fn strip_label(&self, ordinal: u32, label: &str, value: &str) -> Result<()> {
        let path = format!("/metadata/labels/{}", label.replace('/', "~1"));
        let patch = json!([{ "op": "test", "path": path, "value": value }, { "op": "remove", "path": path }]);
        self.patch_pod(ordinal, Patch::Json(serde_json::from_value(patch)?)).await.or_else(|error| {
            match error.downcast_ref() {
                Some(kube::Error::Api(status)) if matches!(status.code, 403 | 404 | 422) => Ok(()),
                _ => Err(error),
            }
        })
    }

    async fn patch_pod(&self, ordinal: u32, patch: Patch<Value>) -> Result<()> {
        let pods = Request::new(format!("/api/v1/namespaces/{}/pods", self.pod.namespace));
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let request = pods.patch(&self.pod.name_of(ordinal), &params, &patch)?;
        self.with_client(async |client| Ok(client.request::<IgnoredAny>(request).await.map(drop)?)).await
    }

    pub async fn with_client<T>(&self, call: impl AsyncFnOnce(Client) -> Result<T>) -> Result<T> {
        let slot = || self.client.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = slot().clone();
        let client = match kept {
            Some(client) => client,
            None => {
                let mut config = Config::incluster()?;
                config.default_retry = false;
                slot().insert(Client::try_from(config)?).clone()
            }
        };
        let outcome = tokio::time::timeout(DEADLINE, call(client)).await;
        if outcome.is_err() {
            // Its other idle connections may lead to the same dead API server.
            slot().take();
        }
        outcome.context("the API server did not answer in time")?
    }
}
