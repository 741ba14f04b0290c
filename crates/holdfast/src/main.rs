//! The operator, and under the name `kubectl-holdfast` its kubectl plugin.

mod api_kind;
mod backups;
mod budget_flags;
mod catalog;
mod cluster;
mod commands;
mod database;
mod engine;
mod exec;
mod find;
mod flags;
mod fleet;
mod image_flags;
mod live_status;
mod manifests;
mod member;
mod membership;
mod output;
mod pagination;
mod progress;
mod request;
mod sets;
mod validation;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

/// Runs highly available databases on Kubernetes.
#[derive(Parser)]
#[command(name = "holdfast", version)]
struct Cli {
    #[command(flatten)]
    connection: cluster::Connection,
    #[command(subcommand)]
    command: commands::Command,
}

// The work is waiting for the API server. Further threads would each add a stack and a heap, and gain nothing.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let is_plugin = std::env::args_os().next().is_some_and(|path| path.to_string_lossy().ends_with("kubectl-holdfast"));
    let parser = Cli::command().bin_name(if is_plugin { "kubectl holdfast" } else { "holdfast" });
    let cli = Cli::from_arg_matches(&parser.get_matches()).unwrap_or_else(|error| error.exit());
    match cli.command.run(&cli.connection).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", output::describe(&error));
            ExitCode::FAILURE
        }
    }
}
