//! `pause NAME` and `resume NAME`

use anyhow::Result;
use holdfast_members::marks::PAUSED;
use kube::Client;

use crate::database::Database;
use crate::output::say;

#[derive(clap::Args)]
pub struct Args {
    /// The database
    name: String,
}

pub async fn run(args: Args, client: &Client, paused: bool) -> Result<()> {
    let mut database = Database::find(client, &args.name).await?;
    database.annotate(PAUSED, paused.then_some("true")).await?;
    say(if paused {
        format!("Paused {database}. A step that has begun will finish, and failover still works.")
    } else {
        format!("Resumed {database}.")
    });
    Ok(())
}
