//! The catalog as a command knows it: from the files that it was given, and from the cluster.

use anyhow::{Context, Result};
use holdfast_reconciler::Catalog;
use holdfast_runtime::Deadline;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use crate::engine::ENGINES;
use crate::manifests::Manifest;

/// Whether the object is of a kind that some engine reads as its catalog.
pub fn is_entry(object: &Value) -> bool {
    let mut resources = ENGINES.iter().filter_map(|engine| engine.catalog_kind()).map(Catalog::resource);
    resources.any(|resource| object["kind"] == resource.kind && object["apiVersion"] == resource.api_version)
}

pub fn in_files<'a>(manifests: impl IntoIterator<Item = &'a Manifest>) -> Catalog {
    manifests.into_iter().map(|manifest| &manifest.object).collect()
}

/// As for the operator, a kind that is not installed or not granted has no entries.
pub async fn in_cluster(client: &Client) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    for kind in ENGINES.iter().filter_map(|engine| engine.catalog_kind()) {
        let api = Api::<DynamicObject>::all_with(client.clone(), &Catalog::resource(kind));
        let entries = match api.list(&Default::default()).deadline().await {
            Err(error) if matches!(error.code(), Some(403 | 404)) => continue,
            listed => listed.with_context(|| format!("cannot list the {kind}s"))?,
        };
        entries.iter().for_each(|entry| catalog.insert(kind, &entry.name_any(), entry.data["spec"].clone()));
    }
    Ok(catalog)
}
