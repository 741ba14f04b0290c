//! `mongosh NAME [-- ARGUMENTS]`

use std::ffi::OsString;

use anyhow::{Context, Result};
use holdfast_protocol::layout::TOOLS_DIR;
use holdfast_protocol::mongodb::ENGINE;
use holdfast_protocol::mongodb::sharding::ROUTER_USER;

use crate::cluster::Connection;
use crate::membership::Membership;
use crate::{exec, find};

/// Logs in as the agent does, from the files in the pod, so that the key is on no command line.
const LOG_IN: &str = include_str!("mongosh.js");

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: exec::Target,
    /// Passed on to mongosh
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

pub async fn run(args: Args, connection: &Connection) -> Result<()> {
    let clusters = connection.clusters().await?;
    let database =
        find::preferring(&clusters, &args.target.name, |engine| engine.profile().mongosh_container.is_some()).await?;
    let container = database.engine.profile().mongosh_container.with_context(|| {
        format!(
            "{database} is a {}, and mongosh opens only MongoDB; use its own client",
            database.engine.resource().kind
        )
    })?;
    let members = Membership::read(&database).await?.members;
    let member = args.target.member(&database, &members)?;
    // Its image's user may have no home.
    let script = LOG_IN.replace("FOLDER", &format!("{TOOLS_DIR}/{ENGINE}")).replace("ROUTER_USER", ROUTER_USER);
    let ours = ["env", "HOME=/tmp", "mongosh", "--nodb", "--quiet", "--eval", &script];
    let has_own_script = args.arguments.iter().any(|argument| argument.to_string_lossy().starts_with("--eval"));
    let shell = (!has_own_script).then_some("--shell");
    let command = ours.into_iter().chain(shell).map(OsString::from).chain(args.arguments);
    Err(exec::run(connection, &database, member, container, command))
}
