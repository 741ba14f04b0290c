//! Runs a client in a member's pod.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::cluster::Connection;
use crate::database::Database;
use crate::member::Member;

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// Becomes `kubectl exec`, which handles the terminal and passes on the client's exit status. It returns only on failure.
pub fn run(
    connection: &Connection,
    database: &Database,
    member: &Member,
    container: &str,
    command: impl IntoIterator<Item = OsString>,
) -> anyhow::Error {
    let error = Command::new("kubectl")
        .args(connection.kubectl_flags())
        .args(member.cluster.iter().flat_map(|cluster| ["--context", cluster]))
        .args(["exec", "--stdin", "--namespace", &database.namespace(), "--container", container])
        .args(is_interactive().then_some("--tty"))
        .args([&member.name, "--"])
        .args(command)
        .exec();
    anyhow::Error::from(error).context("cannot run kubectl, which must be on the PATH")
}
