//! `psql NAME [-- ARGUMENTS]`

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use holdfast_postgres::validate::POSTGRES_CONTAINER;
use holdfast_protocol::postgres::SOCKET_DIR;

use crate::cluster::Connection;
use crate::database::Database;
use crate::engine::Engine;
use crate::member;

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
    let is_postgres = |engine| engine == Engine::Postgres;
    let database = Database::find_for(&connection.clusters().await?, &args.name, is_postgres).await?;
    let kind = database.engine.resource().kind;
    ensure!(is_postgres(database.engine), "{database} is a {kind}, and psql opens only Postgres; use mongosh");
    let members = database.roster().await?.members;
    let member = match &args.member {
        Some(name) => member::named(&members, name)?,
        None => {
            member::primary(&members).with_context(|| format!("{database} has no primary; pick one with --member"))?
        }
    };
    let is_interactive = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let error = Command::new("kubectl")
        .args(connection.kubectl_flags())
        .args(["exec", "--stdin", "--namespace", &database.namespace(), "--container", POSTGRES_CONTAINER])
        .args(is_interactive.then_some("--tty"))
        .args([&member.name, "--", "psql", "--host", SOCKET_DIR])
        // psql would look the name up by uid, which the image may not know. A later --username wins.
        .args(["--username", "postgres"])
        .args(args.arguments)
        .exec();
    Err(error).context("cannot run kubectl, which must be on the PATH")
}
