//! The record of first use, as the API server holds it.

use anyhow::Result;
use holdfast_protocol::aerospike::{FIRST_USE_ANNOTATION, NEW_CLAIM_ANNOTATION};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use super::first_use::{Claim, Claims};
use crate::cluster::{Cluster, FIELD_MANAGER};

fn claims(client: Client) -> Api<PersistentVolumeClaim> {
    Api::default_namespaced(client)
}

impl Claims for Cluster {
    async fn read(&self, name: &str) -> Result<Claim> {
        let metadata = self.with_client(async |client| Ok(claims(client).get(name).await?.metadata)).await?;
        let mut annotations = metadata.annotations.unwrap_or_default();
        Ok(Claim {
            uid: metadata.uid.unwrap_or_default(),
            is_new: annotations.contains_key(NEW_CLAIM_ANNOTATION),
            first_use: annotations.remove(FIRST_USE_ANNOTATION),
        })
    }

    async fn record(&self, name: &str, uid: &str, first_use: &str) -> Result<()> {
        let annotations = json!({ NEW_CLAIM_ANNOTATION: null, FIRST_USE_ANNOTATION: first_use });
        let patch = Patch::Merge(json!({ "metadata": { "uid": uid, "annotations": annotations } }));
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        self.with_client(async |client| Ok(claims(client).patch(name, &params, &patch).await.map(drop)?)).await
    }
}
