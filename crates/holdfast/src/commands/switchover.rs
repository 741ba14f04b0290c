//! `switchover NAME`

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use holdfast_protocol::{Action, Role};

use crate::cluster::Clusters;
use crate::find;
use crate::flags::parse_duration;
use crate::member;
use crate::membership::Membership;
use crate::output::say;
use crate::request;

#[derive(clap::Args)]
pub struct Args {
    /// The database, as NAME or KIND/NAME
    name: String,
    /// The next primary, by pod name or number [default: the most up-to-date standby]
    #[arg(long, value_name = "MEMBER")]
    to: Option<String>,
    /// In a sharded cluster: the shard or the config servers, by their StatefulSet's name
    #[arg(long, value_name = "SET")]
    part: Option<String>,
    /// How long to wait
    #[arg(long, default_value = "2m", value_parser = parse_duration)]
    timeout: Duration,
}

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let database = find::one(clusters, &args.name).await?;
    database.ensure_has_primary()?;
    let membership = Membership::read(&database).await?.part(args.part.as_deref(), args.to.as_deref())?;
    let is_alone = membership.members.len() == 1 && membership.absent().is_empty() && membership.unseen.is_empty();
    let size = database.engine.profile().replicas_field;
    ensure!(!is_alone, "{database} has one member, so no standby to hand over to; first raise spec.{size}");
    let to = args.to.map(|name| membership.named(&name)).transpose()?;
    let primary = member::primary(&membership.members).ok_or_else(|| {
        membership.with_cluster_errors(anyhow!(
            "{database} has no primary to hand over; see `kubectl holdfast status {}`",
            args.name
        ))
    })?;
    if let Some(to) = to.filter(|to| to.report.passive || to.report.role == Role::Arbiter) {
        bail!("{} cannot be the primary: it is an arbiter, or has no vote or has priority 0", to.name);
    }
    if to.is_some_and(|to| to.number == primary.number) {
        say(format!("{} is the primary already", primary.name));
        return Ok(());
    }
    say(format!("Asking {} to hand over to {}", primary.name, to.map_or("the most up-to-date standby", |to| &to.name)));
    let action = Action::Switchover { to: to.map(|to| to.number) };
    let message = request::send(&database, primary, action, args.timeout).await?;
    say(if message.is_empty() { "Done".into() } else { format!("Done: {message}") });
    Ok(())
}
