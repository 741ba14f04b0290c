//! `psql NAME [-- ARGUMENTS]`

use std::ffi::OsString;

use anyhow::{Context, Result};
use holdfast_reconciler::commands::Psql;

use crate::cluster::Connection;
use crate::exec;
use crate::find;
use crate::membership::Membership;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: exec::Target,
    /// Passed on to psql
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

pub async fn run(args: Args, connection: &Connection) -> Result<()> {
    let clusters = connection.clusters().await?;
    let database = find::preferring(&clusters, &args.target.name, |engine| engine.profile().psql.is_some()).await?;
    let Psql { container, socket_directory, username } = database.engine.profile().psql.with_context(|| {
        format!("{database} is a {}, and psql opens only Postgres; use its own client", database.engine.resource().kind)
    })?;
    let members = Membership::read(&database).await?.members;
    let member = args.target.member(&database, &members)?;
    // psql would look the name up by uid, which the image may not know. A later --username wins.
    let ours = ["psql", "--host", socket_directory, "--username", username].map(OsString::from);
    Err(exec::run(connection, &database, member, container, ours.into_iter().chain(args.arguments)))
}
