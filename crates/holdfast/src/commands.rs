//! One module for each command.

mod backup;
mod backups;
mod check;
mod clusters;
mod crds;
mod drain_check;
mod explain;
mod images;
mod maintain;
mod mongosh;
mod pause;
mod plan;
mod promote;
mod psql;
mod rebuild;
mod recover;
mod release;
mod render;
mod report;
mod restart;
mod restore;
mod run;
mod shards;
mod status;
mod switchover;
mod takeover_check;

use anyhow::Result;

use crate::cluster::Connection;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the operator
    Run(Box<run::Args>),
    /// Print the CRDs and their admission policies
    Crds(crds::Args),
    /// Validate manifests without a cluster, and list the fields that are not acted on
    Check(check::Args),
    /// Print the aerospike.conf of an AerospikeCluster, without a cluster
    Render(render::Args),
    /// List the images that these manifests would run, without a cluster
    Images(images::Args),
    /// Show members, roles, lag, recent failovers and the current step; of many databases, the worst first
    Status(status::Args),
    /// Collect a support bundle without secrets
    Report(report::Args),
    /// Show each reload, restart, switchover and deletion that applying these files would cause
    Plan(plan::Args),
    /// Stop taking rollout steps. Failover and the growth of volumes go on
    Pause(pause::Args),
    /// Take rollout steps again
    Resume(pause::Args),
    /// Open a maintenance window now, so that what waits for one runs
    Maintain(maintain::Args),
    /// Restart a database's members one at a time, standbys first, or all those that have an outdated agent
    Restart(restart::Args),
    /// Replace a standby's data with a fresh copy from the primary
    Rebuild(rebuild::Args),
    /// Make a standby the primary, with no data loss
    Switchover(switchover::Args),
    /// Open psql as the superuser, on the primary
    Psql(psql::Args),
    /// Open mongosh with every right, on the primary or on a router
    Mongosh(mongosh::Args),
    /// Promote a standby where failover refuses to, after showing what would be lost
    Promote(promote::Args),
    /// Bring a MongoDB replica set back from its survivors after a majority is lost, after showing what may be lost
    Recover(recover::Args),
    /// Take a base backup now, and wait for it
    Backup(backup::Args),
    /// Show what can be restored, and each Backup
    Backups(backups::Args),
    /// Create a new database from another's backups, with point-in-time recovery
    Restore(restore::Args),
    /// Manage the operator's access to member clusters
    #[command(subcommand)]
    Clusters(clusters::Args),
    /// Show objects per shard, moves in progress and objects with no live owner
    Shards(shards::Args),
    /// Show which PDBPolicy wins a workload and the budget that results, or every budget that would change
    Explain(explain::Args),
    /// List what would block a node's drain, with the cause and the remedy
    DrainCheck(drain_check::Args),
    /// List what stands in the way of taking over another operator's databases in place, and the steps
    TakeoverCheck(takeover_check::Args),
    /// Remove Holdfast's finalizers from databases and policies, after uninstalling the operator
    Release(release::Args),
}

impl Command {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        match self {
            Self::Run(args) => run::run(*args, connection).await,
            Self::Crds(args) => crds::run(&args),
            Self::Check(args) => check::run(&args),
            Self::Render(args) => render::run(&args),
            Self::Status(args) => status::run(args, &connection.clusters().await?).await,
            Self::Images(args) => images::run(&args),
            Self::Report(args) => report::run(args, &connection.clusters().await?).await,
            Self::Plan(args) => plan::run(args, &connection.clusters().await?).await,
            Self::Pause(args) => pause::run(args, &connection.clusters().await?, true).await,
            Self::Resume(args) => pause::run(args, &connection.clusters().await?, false).await,
            Self::Maintain(args) => maintain::run(args, &connection.clusters().await?).await,
            Self::Restart(args) => restart::run(args, &connection.clusters().await?).await,
            Self::Rebuild(args) => rebuild::run(args, &connection.clusters().await?).await,
            Self::Switchover(args) => switchover::run(args, &connection.clusters().await?).await,
            Self::Psql(args) => psql::run(args, connection).await,
            Self::Mongosh(args) => mongosh::run(args, connection).await,
            Self::Promote(args) => promote::run(args, &connection.clusters().await?).await,
            Self::Recover(args) => recover::run(args, &connection.clusters().await?).await,
            Self::Backup(args) => backup::run(args, &connection.clusters().await?).await,
            Self::Backups(args) => backups::run(args, &connection.clusters().await?).await,
            Self::Restore(args) => restore::run(args, connection).await,
            Self::Clusters(args) => clusters::run(args, &connection.clusters().await?).await,
            Self::Shards(args) => shards::run(args, &connection.connect().await?).await,
            Self::Explain(args) => explain::run(args, connection).await,
            Self::DrainCheck(args) => drain_check::run(args, &connection.connect().await?).await,
            Self::TakeoverCheck(args) => takeover_check::run(args, connection).await,
            Self::Release(args) => release::run(args, &connection.clusters().await?).await,
        }
    }
}
