//! `psql NAME [-- ARGUMENTS]`

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use holdfast_reconciler::commands::Psql;

use crate::cluster::Connection;
use crate::find;
use crate::member;
use crate::membership::Membership;

#[derive(clap::Args)]
pub struct Args {
    /// The database
    name: String,
    /// Connect to this member instead, by pod name or ordinal
    #[arg(long)]
    member: Option<String>,
    /// Passed on to psql
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

/// Becomes `kubectl exec`, which handles the terminal and passes on psql's exit status.
pub async fn run(args: Args, connection: &Connection) -> Result<()> {
    let clusters = connection.clusters().await?;
    let database = find::preferring(&clusters, &args.name, |engine| engine.profile().psql.is_some()).await?;
    let Psql { container, socket_directory, username } = database.engine.profile().psql.with_context(|| {
        format!("{database} is a {}, and psql opens only Postgres; use its own client", database.engine.resource().kind)
    })?;
    let members = Membership::read(&database).await?.members;
    let member = match &args.member {
        Some(name) => member::named(&members, name)?,
        None => {
            member::primary(&members).with_context(|| format!("{database} has no primary; pick one with --member"))?
        }
    };
    let is_interactive = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let error = Command::new("kubectl")
        .args(connection.kubectl_flags())
        .args(["exec", "--stdin", "--namespace", &database.namespace(), "--container", container])
        .args(is_interactive.then_some("--tty"))
        .args([&member.name, "--", "psql", "--host", socket_directory])
        // psql would look the name up by uid, which the image may not know. A later --username wins.
        .args(["--username", username])
        .args(args.arguments)
        .exec();
    Err(error).context("cannot run kubectl, which must be on the PATH")
}
