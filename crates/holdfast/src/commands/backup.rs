//! `backup NAME`

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use holdfast_reconciler::backups::POLICY_ANNOTATION;
use holdfast_reconciler::backups::api::{Backup, BackupStatus, Phase, backup_of};
use holdfast_runtime::Deadline;
use kube::{Api, ResourceExt};

use crate::backups::ensure_has_backups;
use crate::cluster::Clusters;
use crate::find;
use crate::flags::parse_duration;
use crate::output::say;
use crate::progress::{Progress, follow};

#[derive(clap::Args)]
pub struct Args {
    /// The database, as NAME or KIND/NAME
    name: String,
    /// Create the Backup, and do not wait for it
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,
    /// How long to wait [default: until it ends]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
}

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let database = find::preferring(clusters, &args.name, |engine| engine.has_backups()).await?;
    ensure_has_backups(database.engine)?;
    let namespace = database.namespace();
    let name = database.name();
    ensure!(
        database.object.annotations().contains_key(POLICY_ANNOTATION),
        "{database} has no backup policy; create a BackupPolicy, and run: kubectl annotate {} {name} {POLICY_ANNOTATION}=NAME",
        database.engine.profile().short_name
    );
    let mut backup = backup_of(&namespace, &database.engine.resource().kind, &name);
    backup.metadata.generate_name = Some(format!("{name}-"));
    let api = Api::<Backup>::namespaced(clusters.own.clone(), &namespace);
    let created = api.create(&Default::default(), &backup).deadline().await;
    let name = created.context("cannot create a Backup")?.name_any();
    say(format!("Backup {name} is created."));
    if args.no_wait {
        return Ok(());
    }
    let hint = format!("kubectl holdfast backups {}", database.argument());
    follow(args.timeout, &hint, async || Ok(progress(api.get(&name).deadline().await?.status))).await
}

fn progress(status: Option<BackupStatus>) -> Result<Progress> {
    let Some(status) = status else { return Ok(Progress::Running("waiting for the operator".into())) };
    let BackupStatus { member, size, stored_size, duration, message, .. } = &status;
    Ok(match status.phase {
        Phase::Failed => bail!("the backup failed: {message}"),
        Phase::Succeeded => {
            Progress::Done(format!("Copied {size} from {member} in {duration}; stored as {stored_size}."))
        }
        Phase::Pending => Progress::Running(message.clone()),
        Phase::Running if size.is_empty() => Progress::Running(format!("waiting for the agent in {member}")),
        Phase::Running if message.is_empty() => Progress::Running(format!("{member}: copied {size}")),
        Phase::Running => Progress::Running(format!("{member}: copied {size}: {message}")),
    })
}
