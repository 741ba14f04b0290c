//! The records on a claim, as the API server holds them.

use anyhow::Result;
use holdfast_protocol::aerospike::{FIRST_USE_ANNOTATION, NEW_CLAIM_ANNOTATION, STORES_ANNOTATION};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::first_use::{Claim, Claims};
use crate::api_client::{ApiClient, FIELD_MANAGER};

fn claims(client: Client) -> Api<PersistentVolumeClaim> {
    Api::default_namespaced(client)
}

impl Claims for ApiClient {
    async fn read(&self, name: &str) -> Result<Claim> {
        let metadata = self.with_client(async |client| Ok(claims(client).get(name).await?.metadata)).await?;
        let mut annotations = metadata.annotations.unwrap_or_default();
        Ok(Claim {
            uid: metadata.uid.unwrap_or_default(),
            is_new: annotations.contains_key(NEW_CLAIM_ANNOTATION),
            first_use: annotations.remove(FIRST_USE_ANNOTATION),
            stores: annotations.remove(STORES_ANNOTATION),
        })
    }

    async fn record(&self, name: &str, uid: &str, first_use: &str) -> Result<()> {
        annotate(self, name, uid, json!({ NEW_CLAIM_ANNOTATION: null, FIRST_USE_ANNOTATION: first_use })).await
    }

    async fn record_stores(&self, name: &str, uid: &str, stores: &str) -> Result<()> {
        annotate(self, name, uid, json!({ STORES_ANNOTATION: stores })).await
    }
}

async fn annotate(api: &ApiClient, name: &str, uid: &str, annotations: Value) -> Result<()> {
    let patch = Patch::Merge(json!({ "metadata": { "uid": uid, "annotations": annotations } }));
    let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    api.with_client(async |client| Ok(claims(client).patch(name, &params, &patch).await.map(drop)?)).await
}
