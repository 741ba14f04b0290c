//! One module for each verb.

mod check;
mod crds;
mod promote;
mod psql;
mod release;
mod run;
mod status;
mod switchover;

use anyhow::Result;

use crate::cluster::Connection;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Run the operator
    Run(run::Args),
    /// Print the CRDs and their admission policies
    Crds,
    /// Validate manifests without a cluster, and list the fields that are not acted on
    Check(check::Args),
    /// Show members, roles, lag, recent failovers and the current step
    Status(status::Args),
    /// Hand the primary's role to a standby, losing nothing
    Switchover(switchover::Args),
    /// Open psql as the superuser, on the primary
    Psql(psql::Args),
    /// Promote a standby where failover refuses to, after showing what would be lost
    Promote(promote::Args),
    /// Remove Holdfast's finalizers from databases, after uninstalling the operator
    Release(release::Args),
}

impl Verb {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        match self {
            Self::Run(args) => run::run(args, connection).await,
            Self::Crds => crds::run(),
            Self::Check(args) => check::run(&args),
            Self::Status(args) => status::run(args, &connection.connect().await?).await,
            Self::Switchover(args) => switchover::run(args, &connection.connect().await?).await,
            Self::Psql(args) => psql::run(args, connection).await,
            Self::Promote(args) => promote::run(args, &connection.connect().await?).await,
            Self::Release(args) => release::run(args, &connection.connect().await?).await,
        }
    }
}
