//! Runs `psql`, for what the agent's own session cannot do.

use holdfast_protocol::postgres::{PORT, SOCKET_DIR};
use tokio::process::Command;

use super::programs;

/// It prints bare rows, with `|` between columns. `connection` is a libpq connection string.
pub fn command(connection: &str, statement: &str) -> Command {
    let mut psql = programs::command("psql");
    psql.args(["--no-psqlrc", "--no-password", "--no-align", "--tuples-only"]);
    psql.args(["--dbname", connection, "--command", statement]);
    psql
}

/// The connection string of the pod's own server.
pub fn local() -> String {
    format!("host={SOCKET_DIR} port={PORT}")
}
