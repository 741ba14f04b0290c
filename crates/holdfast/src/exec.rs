//! Runs a client in a member's pod.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use holdfast_protocol::Role;

use crate::cluster::Connection;
use crate::database::Database;
use crate::member::{self, Member};

/// Where a client runs.
#[derive(clap::Args)]
pub struct Target {
    /// The database
    pub name: String,
    /// Connect to this member instead, by pod name or ordinal
    #[arg(long)]
    member: Option<String>,
}

impl Target {
    /// The one that was asked for, or else the one that takes writes.
    pub fn member<'a>(&self, database: &Database, members: &'a [Member]) -> Result<&'a Member> {
        match &self.member {
            Some(name) => member::named(members, name),
            None if members.iter().any(|member| member.part.is_some()) => {
                let router = members.iter().find(|member| member.ready && member.report.role == Role::Router);
                router.with_context(|| format!("{database} has no ready router; pick a member with --member"))
            }
            None => {
                member::primary(members).with_context(|| format!("{database} has no primary; pick one with --member"))
            }
        }
    }
}

/// Becomes `kubectl exec`, which handles the terminal and passes on the client's exit status. It returns only on failure.
pub fn run(
    connection: &Connection,
    database: &Database,
    member: &Member,
    container: &str,
    command: impl IntoIterator<Item = OsString>,
) -> anyhow::Error {
    let is_interactive = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let error = Command::new("kubectl")
        .args(connection.kubectl_flags())
        .args(member.cluster.iter().flat_map(|cluster| ["--context", cluster]))
        .args(["exec", "--stdin", "--namespace", &database.namespace(), "--container", container])
        .args(is_interactive.then_some("--tty"))
        .args([&member.name, "--"])
        .args(command)
        .exec();
    anyhow::Error::from(error).context("cannot run kubectl, which must be on the PATH")
}
