//! `pause NAME` and `resume NAME`

use anyhow::Result;
use holdfast_reconciler::annotations::PAUSED;

use crate::cluster::Clusters;
use crate::find;
use crate::output::say;

#[derive(clap::Args)]
pub struct Args {
    /// The database, as NAME or KIND/NAME
    name: String,
}

pub async fn run(args: Args, clusters: &Clusters, paused: bool) -> Result<()> {
    let mut database = find::one(clusters, &args.name).await?;
    database.annotate(PAUSED, paused.then_some("true")).await?;
    if !paused && let Some(field) = database.pausing_field() {
        database.patch(serde_json::json!({"spec": {field: null}})).await?;
    }
    say(if paused {
        format!("Paused {database}. A step that has begun will finish, failover still works, and volumes still grow.")
    } else {
        format!("Resumed {database}.")
    });
    Ok(())
}
