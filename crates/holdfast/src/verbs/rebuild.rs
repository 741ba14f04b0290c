//! `rebuild MEMBER`

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use holdfast_protocol::{Action, Role};
use holdfast_runtime::delete_exactly;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Api, Client};

use crate::database::Database;
use crate::member::{self, Member};
use crate::output::say;
use crate::request::{self, parse_duration};

/// Past its grace period by this much, a pod is on a node that does not answer.
const STOP_MARGIN: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    /// The standby's pod, such as orders-2
    member: String,
    /// Also replace its volume and pod: for a broken disk, or a volume on a node that is gone
    #[arg(long)]
    new_volume: bool,
    /// How long to wait
    #[arg(long, default_value = "1h", value_parser = parse_duration)]
    timeout: Duration,
}

pub async fn run(args: Args, client: &Client) -> Result<()> {
    let (name, _) = (args.member.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok()))
        .with_context(|| format!("{:?} is not a member; name its pod, as in DATABASE-1", args.member))?;
    let database = Database::find(client, name).await?;
    let members = if args.new_volume { database.live_members().await? } else { database.members().await? };
    let member = member::named(&members, &args.member)?;
    let primary = member::primary(&members).with_context(|| {
        format!("{database} has no primary to copy from, so {} may hold data that is needed", member.name)
    })?;
    ensure!(
        primary.name != member.name,
        "{} is the primary; first run `kubectl holdfast switchover {name}`",
        member.name
    );

    if args.new_volume {
        // No agent checks this for us here, so only the primary's own, current word will do.
        let serving = primary.live.as_ref().is_some_and(|live| live.ready);
        ensure!(serving, "the primary {} does not answer or is not ready, so nothing was deleted", primary.name);
        let replaced = tokio::time::timeout(args.timeout, replace_volume(&database, member)).await;
        replaced
            .with_context(|| format!("not done after {:?}; see `kubectl holdfast status {name}`", args.timeout))??;
    } else {
        if let Some(why) = &member.waiting {
            bail!("{} is not running ({why}); if its volume is the cause, add --new-volume", member.name);
        }
        say(format!("Asking {} to copy its data from {}", member.name, primary.name));
        request::send(&database, member, Action::Rebuild, args.timeout).await?;
    }
    say(format!("Done: {} streams from a fresh copy", member.name));
    Ok(())
}

async fn replace_volume(database: &Database, member: &Member) -> Result<()> {
    let claims = Api::<PersistentVolumeClaim>::namespaced(database.client.clone(), &database.namespace());
    let suffix = format!("-{}", member.name);
    for claim in database.children().await?.claims.iter().filter(|claim| claim.name.ends_with(&suffix)) {
        delete_exactly(&claims, &claim.name, &claim.uid)
            .await
            .with_context(|| format!("cannot delete {}", claim.name))?;
        say(format!("Deleted the claim {}", claim.name));
    }
    let deleted = delete_exactly(&database.pods(), &member.name, &member.uid).await;
    deleted.with_context(|| format!("cannot delete the pod {}, which keeps its claim from going", member.name))?;
    say(format!("Deleted the pod {}; waiting for the new one to copy the data", member.name));
    let rebuilt = |new: &Member| new.name == member.name && new.uid != member.uid && new.ready;
    while !database.members().await?.iter().any(|new| rebuilt(new) && new.report.role == Role::Standby) {
        let old = database.children().await?.pods.into_iter().find(|pod| pod.uid == member.uid);
        if old.and_then(|old| old.gone_by).is_some_and(|due| Timestamp::now() > due + STOP_MARGIN) {
            let node = member.node.as_deref().unwrap_or_default();
            bail!(
                "the old pod {} has not stopped; if its node is gone for good, run `kubectl delete node {node}`, and \
                 the rebuild goes on by itself",
                member.name
            );
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
