//! `release [NAME]`

use anyhow::{Result, ensure};
use holdfast_access::api::Kind;
use holdfast_runtime::{Deadline, Key};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::cluster::Clusters;
use crate::find::Selection;
use crate::output::{describe, say};
use crate::pagination::list_all;

const FINALIZER_PREFIX: &str = "holdfast.dev/";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let mut released = 0;
    let mut failed = 0;
    let databases = args.selection.find(clusters).await?;
    let mut objects: Vec<_> = databases.into_iter().map(|database| (database.api(), database.object)).collect();
    for resource in Kind::ALL.map(Kind::resource).into_iter().chain([holdfast_budgets::api::resource()]) {
        objects.extend(all_of(&resource, &args.selection, &clusters.own).await?);
    }
    for (api, object) in objects {
        let key = Key::of(&object.metadata);
        match release(&api, &object).await {
            Ok(false) => {}
            Ok(true) => {
                say(format!("{key} released"));
                released += 1;
            }
            Err(error) => {
                eprintln!("error: {key}: {}", describe(&error));
                failed += 1;
            }
        }
    }
    ensure!(failed == 0, "{released} released, {failed} failed; run the command again");
    say(match released {
        0 => "No database or policy has a finalizer of Holdfast's.",
        _ => "Deleting a released database keeps its claims and Secrets. A running operator adds the finalizers again.",
    });
    Ok(())
}

/// None where a database is named, or the user may not see any.
async fn all_of(
    resource: &ApiResource,
    selection: &Selection,
    client: &Client,
) -> Result<Vec<(Api<DynamicObject>, DynamicObject)>> {
    let api = |namespace: &str| Api::<DynamicObject>::namespaced_with(client.clone(), namespace, resource);
    let scope = match (&selection.name, selection.all_namespaces) {
        (Some(_), _) => return Ok(Vec::new()),
        (None, true) => Api::all_with(client.clone(), resource),
        (None, false) => api(client.default_namespace()),
    };
    match list_all(&scope, Default::default()).await {
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(Vec::new()),
        listed => Ok(listed?.into_iter().map(|it| (api(&it.namespace().unwrap_or_default()), it)).collect()),
    }
}

/// Returns whether there was anything to remove. The patch fails if the finalizers have changed meanwhile.
async fn release(api: &Api<DynamicObject>, object: &DynamicObject) -> Result<bool> {
    let present = object.finalizers();
    let kept: Vec<&String> = present.iter().filter(|finalizer| !finalizer.starts_with(FINALIZER_PREFIX)).collect();
    if kept.len() == present.len() {
        return Ok(false);
    }
    let patch = Patch::<()>::Json(serde_json::from_value(json!([
        {"op": "test", "path": "/metadata/finalizers", "value": present},
        {"op": "replace", "path": "/metadata/finalizers", "value": kept},
    ]))?);
    api.patch(&object.name_any(), &PatchParams::default(), &patch).deadline().await?;
    Ok(true)
}
