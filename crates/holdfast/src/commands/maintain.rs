//! `maintain NAME`

use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_reconciler::annotations::{MAINTAIN_UNTIL, MAINTENANCE_POLICY};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::cluster::Clusters;
use crate::find;
use crate::flags::parse_duration;
use crate::output::say;

#[derive(clap::Args)]
pub struct Args {
    /// The database, as NAME or KIND/NAME
    name: String,
    /// How long the window stays open
    #[arg(long = "for", default_value = "1h", value_parser = parse_duration, value_name = "DURATION")]
    duration: Duration,
}

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let mut database = find::one(clusters, &args.name).await?;
    let name = database.argument();
    ensure!(
        database.object.annotations().contains_key(MAINTENANCE_POLICY),
        "{database} names no MaintenancePolicy, so nothing waits for a window"
    );
    ensure!(!database.is_paused(), "{database} is paused; first run `kubectl holdfast resume {name}`");
    let until = format!("{:.0}", Timestamp::now().checked_add(args.duration)?);
    database.annotate(MAINTAIN_UNTIL, Some(&until)).await?;
    say(format!("{database} has a maintenance window until {until}. Follow it with `kubectl holdfast status {name}`."));
    Ok(())
}
