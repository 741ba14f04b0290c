//! `status [NAME]`

mod text;
mod view;

use anyhow::{Result, ensure};
use futures::StreamExt;
use holdfast_protocol::Role;
use serde_json::json;

use self::view::Status;
use crate::cluster::Clusters;
use crate::database::{CONCURRENCY, Database};
use crate::find::Selection;
use crate::fleet::{self, Entry};
use crate::member::Member;
use crate::membership::Membership;
use crate::output::{Format, Output, describe, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: Output,
    /// Give each database one line, from what the operator last saw. It asks no pod, and so suits a large fleet
    #[arg(long)]
    brief: bool,
}

/// An unreachable member or member cluster is part of the status, so only a failure to list the members fails the command.
pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    if args.brief {
        return brief(&args, clusters).await;
    }
    let mut databases = args.selection.find(clusters).await?;
    databases.sort_by_cached_key(Entry::of);
    let mut gathered = futures::stream::iter(&databases).map(gather).buffered(CONCURRENCY);
    let mut statuses = Vec::new();
    let mut incomplete = 0;
    while let Some((status, is_complete)) = gathered.next().await {
        if args.output.format == Format::Text {
            say(format!("{}{}", if statuses.is_empty() { "" } else { "\n" }, text::render(&status)));
        }
        statuses.push(status);
        incomplete += usize::from(!is_complete);
    }
    match (args.output.format, statuses.as_slice()) {
        (Format::Json, all) => say(args.selection.json(all)?),
        (Format::Text, []) => say_none(&args.selection, clusters),
        (Format::Text, _) => {}
    }
    ensure!(incomplete == 0, "the members of {incomplete} of {} databases could not be listed", statuses.len());
    Ok(())
}

async fn brief(args: &Args, clusters: &Clusters) -> Result<()> {
    let entries = fleet::list(&args.selection, clusters).await?;
    match args.output.format {
        Format::Json => say(serde_json::to_string_pretty(&json!({"items": entries}))?),
        Format::Text if entries.is_empty() => say_none(&args.selection, clusters),
        Format::Text => say(fleet::render(&entries)),
    }
    Ok(())
}

fn say_none(selection: &Selection, clusters: &Clusters) {
    let place = selection.namespace(clusters).map(|namespace| format!(" in the namespace {namespace}"));
    eprintln!("There are no databases{}.", place.unwrap_or_default());
}

/// What `status NAME` prints.
pub async fn text_of(database: &Database) -> String {
    text::render(&gather(database).await.0)
}

/// A terminating standby's agent may have stopped, and asking it would only wait out the timeout.
fn is_worth_asking(member: &Member) -> bool {
    !member.terminating || member.report.role == Role::Primary
}

async fn gather(database: &Database) -> (Status, bool) {
    let engine = database.engine;
    let conditions = database.conditions();
    match Membership::read_live(database, is_worth_asking).await {
        Ok(membership) => (Status::new(engine, &database.object, conditions, &membership), true),
        Err(error) => {
            let status = Status::new(engine, &database.object, conditions, &Membership::default());
            (Status { errors: vec![describe(&error)], ..status }, false)
        }
    }
}
