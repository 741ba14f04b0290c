//! `rebuild MEMBER`

mod peers;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use holdfast_protocol::{Action, Role};
use holdfast_reconciler::commands::SetInfo;
use holdfast_reconciler::dead_node_remedy;
use holdfast_runtime::delete_exactly;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::Api;

use crate::cluster::Clusters;
use crate::database::Database;
use crate::find;
use crate::flags::parse_duration;
use crate::member::{self, Member};
use crate::membership::Membership;
use crate::output::say;
use crate::request;
use crate::sets;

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

pub async fn run(args: Args, clusters: &Clusters) -> Result<()> {
    let (database, set) = owner(clusters, &args.member).await?;
    let name = database.argument();
    // No agent checks for a primary when its volume is replaced, and a replica set's agent cannot while its server is down.
    let needs_proof = args.new_volume || database.engine.is_replica_set();
    let membership = Membership::read_live(&database, if needs_proof { |_| true } else { |_| false }).await?;
    let membership = membership.part(set.part.as_deref(), None)?;
    let member = membership.named(&args.member)?;
    let new_volume = async || {
        let replaced = tokio::time::timeout(args.timeout, replace_volume(&database, &set, member)).await;
        replaced.with_context(|| format!("not done after {:?}; see `kubectl holdfast status {name}`", args.timeout))?
    };
    database.ensure_holds_data()?;
    if !database.engine.has_primary() {
        ensure!(args.new_volume, "a node of {database} is rebuilt only on new volumes; add --new-volume");
        peers::ensure_redundant(&database, &membership, member)?;
        new_volume().await?;
        say(format!("Done: {} has its share of the records again", member.name));
        return Ok(());
    }
    let primary = member::primary(&membership.members).ok_or_else(|| {
        membership.with_cluster_errors(anyhow!(
            "{database} has no primary to copy from, so {} may hold data that is needed",
            member.name
        ))
    })?;
    ensure!(
        primary.name != member.name,
        "{} is the primary; first run `kubectl holdfast switchover {name}`",
        member.name
    );

    if needs_proof {
        // A report outlives its node, so only the primary's live status will do.
        let serving = primary.live.as_ref().is_some_and(|live| live.ready);
        let cause = member::unasked(std::slice::from_ref(primary)).map(|it| format!("; {it}")).unwrap_or_default();
        ensure!(serving, "the primary {} does not answer or is not ready, so nothing was deleted{cause}", primary.name);
    }
    if args.new_volume {
        new_volume().await?;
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

/// The database that a pod belongs to, and its StatefulSet.
async fn owner(clusters: &Clusters, pod: &str) -> Result<(Database, SetInfo)> {
    let (name, _) = (pod.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok()))
        .with_context(|| format!("{pod:?} is not a member; name its pod, as in DATABASE-1"))?;
    let mut owners = Vec::new();
    for database in find::by_set(clusters, name).await? {
        let Membership { sets, members, .. } = Membership::read(&database).await?;
        let has_pod = members.iter().any(|member| member.name == pod);
        owners.extend(sets.into_iter().find(|set| set.name == name).map(|set| (has_pod, (database, set))));
    }
    // Of two kinds with one name, only one has made the pod.
    let owner = owners.into_iter().max_by_key(|(has_pod, _)| *has_pod).map(|(_, owner)| owner);
    let namespace = clusters.own.default_namespace();
    owner.with_context(|| {
        format!("there is no database with a member {pod:?} in the namespace {namespace}; check the name")
    })
}

async fn replace_volume(database: &Database, set: &SetInfo, member: &Member) -> Result<()> {
    let client = database.clusters.client(set.cluster.as_deref()).await?;
    let claims = Api::<PersistentVolumeClaim>::namespaced(client, &database.namespace());
    let suffix = format!("-{}", member.name);
    for claim in sets::children(database, set).await?.claims.iter().filter(|claim| claim.name.ends_with(&suffix)) {
        delete_exactly(&claims, &claim.name, &claim.uid)
            .await
            .with_context(|| format!("cannot delete {}", claim.name))?;
        say(format!("Deleted the claim {}", claim.name));
    }
    let deleted = delete_exactly(&database.pods(member.cluster.as_deref()).await?, &member.name, &member.uid).await;
    deleted.with_context(|| format!("cannot delete the pod {}, which keeps its claim from going", member.name))?;
    say(format!("Deleted the pod {}; waiting for the new one to copy the data", member.name));
    let rebuilt = |new: &Member| new.name == member.name && new.uid != member.uid && new.ready;
    let follows = |new: &Member| matches!(new.report.role, Role::Standby | Role::Arbiter);
    while !Membership::read(database).await?.members.iter().any(|new| rebuilt(new) && follows(new)) {
        let old = sets::children(database, set).await?.pods.into_iter().find(|pod| pod.uid == member.uid);
        if old.and_then(|old| old.gone_by).is_some_and(|due| Timestamp::now() > due + STOP_MARGIN) {
            let remedy = dead_node_remedy(member.node.as_deref());
            bail!("the old pod {} has not stopped; {remedy}. The rebuild then goes on by itself", member.name);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
