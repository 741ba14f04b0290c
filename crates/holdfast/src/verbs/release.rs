//! `release [NAME]`

use anyhow::{Result, ensure};
use holdfast_runtime::Deadline;
use kube::api::{Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::json;

use crate::database::{Database, Selection};
use crate::output::{describe, say};

const FINALIZER_PREFIX: &str = "holdfast.dev/";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let (mut released, mut failed) = (0, 0);
    for database in args.selection.find(client).await? {
        match release(&database).await {
            Ok(false) => {}
            Ok(true) => {
                say(format!("{database} released"));
                released += 1;
            }
            Err(error) => {
                eprintln!("error: {database}: {}", describe(&error));
                failed += 1;
            }
        }
    }
    ensure!(failed == 0, "{released} released, {failed} failed; run the command again");
    say(match released {
        0 => "No database has a finalizer of Holdfast's.",
        _ => "Deleting a released database keeps its claims and Secrets. A running operator adds the finalizers again.",
    });
    Ok(())
}

/// Returns whether there was anything to remove. The patch fails if the finalizers have changed meanwhile.
async fn release(database: &Database) -> Result<bool> {
    let present = database.object.finalizers();
    let kept: Vec<&String> = present.iter().filter(|finalizer| !finalizer.starts_with(FINALIZER_PREFIX)).collect();
    if kept.len() == present.len() {
        return Ok(false);
    }
    let patch = Patch::<()>::Json(serde_json::from_value(json!([
        {"op": "test", "path": "/metadata/finalizers", "value": present},
        {"op": "replace", "path": "/metadata/finalizers", "value": kept},
    ]))?);
    database.api().patch(&database.name(), &PatchParams::default(), &patch).deadline().await?;
    Ok(true)
}
