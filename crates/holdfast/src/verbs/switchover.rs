//! `switchover NAME`

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use holdfast_protocol::Action;
use kube::Client;

use crate::database::Database;
use crate::member;
use crate::output::say;
use crate::request::{self, parse_duration};

#[derive(clap::Args)]
pub struct Args {
    /// The database
    name: String,
    /// The next primary, by pod name or ordinal [default: the furthest standby]
    #[arg(long, value_name = "MEMBER")]
    to: Option<String>,
    /// How long to wait
    #[arg(long, default_value = "2m", value_parser = parse_duration)]
    timeout: Duration,
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let database = Database::find(client, &args.name).await?;
    let members = database.members().await?;
    let is_alone = members.len() == 1 && database.absent(&members).is_empty();
    ensure!(!is_alone, "{database} has one member, so no standby to hand over to; first raise spec.replicas");
    let to = args.to.map(|name| member::named(&members, &name)).transpose()?;
    let primary = member::primary(&members).with_context(|| {
        format!("{database} has no primary to hand over; see `kubectl holdfast status {}`", args.name)
    })?;
    if to.is_some_and(|to| to.ordinal == primary.ordinal) {
        say(format!("{} is the primary already", primary.name));
        return Ok(());
    }
    say(format!("Asking {} to hand over to {}", primary.name, to.map_or("the furthest standby", |to| &to.name)));
    let action = Action::Switchover { to: to.map(|to| to.ordinal) };
    let message = request::send(&database, primary, action, args.timeout).await?;
    say(if message.is_empty() { "Done".into() } else { format!("Done: {message}") });
    Ok(())
}
