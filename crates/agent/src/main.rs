//! The supervisor inside database pods. The top level is shared, and each engine has a module.

mod aerospike;
mod agent;
mod api_client;
mod backoff;
mod backup;
mod child;
mod clock;
mod crypto;
mod files;
mod http;
mod log;
mod metrics;
mod mongodb;
mod mounts;
mod peers;
mod pgbouncer;
mod pod;
mod postgres;
mod processes;
mod program;
mod reporter;
mod request;
mod shutdown;
mod state_file;
mod status_server;
mod volume;
mod watchdog;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};

use agent::Engine;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const ENGINES: [Engine; 5] =
    [postgres::AGENT, pgbouncer::AGENT, mongodb::AGENT, mongodb::monitor::AGENT, aerospike::AGENT];

fn main() -> ExitCode {
    // An agent that had lost one of its tasks would go on as if it were whole. The kubelet starts a new one.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let log = log::Log::start();
    let code = run().unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        ExitCode::FAILURE
    });
    log.finish();
    code
}

fn run() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--version"] => writeln!(std::io::stdout(), "holdfast-agent {VERSION}").map_err(Into::into),
        ["install", directory] => install(Path::new(directory)),
        [holdfast_protocol::upgrade::CARRY, data_format] => runtime.block_on(postgres::carry(data_format)),
        [postgres::FETCH, name, destination] => return Ok(postgres::fetch(name, destination)),
        [name] => {
            let Engine { fenced, hidden_variables, .. } = engine(name)?;
            return runtime.block_on(watchdog::run(name, fenced, hidden_variables));
        }
        [name, watchdog::GUARDED] => runtime.block_on((engine(name)?.run)()),
        _ => Err(usage()),
    };
    // A thread that is stuck on a dead disk must not keep the pod from ending.
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}

fn engine(name: &str) -> Result<Engine> {
    ENGINES.into_iter().find(|engine| engine.name == name).ok_or_else(usage)
}

fn usage() -> anyhow::Error {
    anyhow!("usage: holdfast-agent install DIRECTORY | {} | --version", ENGINES.map(|engine| engine.name).join(" | "))
}

fn install(directory: &Path) -> Result<()> {
    let (draft, target) = (directory.join("holdfast-agent.new"), directory.join("holdfast-agent"));
    std::fs::copy("/proc/self/exe", &draft)
        .and_then(|_| std::fs::rename(&draft, &target))
        .with_context(|| format!("copying the agent to {}", target.display()))
}
