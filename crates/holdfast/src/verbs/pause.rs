//! `pause NAME` and `resume NAME`

use anyhow::Result;
use holdfast_members::marks::PAUSED;

use crate::cluster::Clusters;
use crate::database::Database;
use crate::output::say;

#[derive(clap::Args)]
pub struct Args {
    /// The database, as NAME or KIND/NAME
    name: String,
}

pub async fn run(args: Args, clusters: &Clusters, paused: bool) -> Result<()> {
    let mut database = Database::find(clusters, &args.name).await?;
    database.annotate(PAUSED, paused.then_some("true")).await?;
    if !paused && database.is_paused_by_spec() {
        database.patch(serde_json::json!({"spec": {"paused": null}})).await?;
    }
    say(if paused {
        format!("Paused {database}. A step that has begun will finish, and failover still works.")
    } else {
        format!("Resumed {database}.")
    });
    Ok(())
}
