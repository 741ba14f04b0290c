//! `run`: the operator.

mod access;
mod apis;
mod args;
mod budgets;
mod leader;
mod metrics;
mod platform;
mod sharded;

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures::future::{OptionFuture, join_all};
use holdfast_reconciler::Settings;
use holdfast_runtime::Metrics;
use holdfast_runtime::leader::Election;
use holdfast_runtime::server::Server;
use kube::Client;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

pub use self::args::Args;
use self::args::LogFormat;
use self::leader::{identity, lead};
use self::metrics::{VERSION, registry};
use crate::api_kind::ApiKind;
use crate::cluster::Connection;
use crate::engine::{ENGINES, Engine};

pub async fn run(args: Args, connection: &Connection) -> Result<()> {
    start_logging(args.log_format);
    let is_unserved = |name: &String| name != "*" && !args.namespaces.is_empty() && !args.namespaces.contains(name);
    if let Some(name) = args.budgets.settings().trusted.into_iter().find(is_unserved) {
        bail!("--trusted-namespaces: the policies in {name} would not be read; add it to --namespaces");
    }
    let settings = args.settings()?;
    if let Some(collector) = args.collector()? {
        holdfast_budgets::traces::export(&collector, args.trace_sample_rate).context("--otlp-endpoint")?;
    }
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let client = connection.connect().await?;
    let server = Arc::new(Server::default());
    server.publish(registry(false).0);
    if let Some(address) = &args.listen {
        tokio::spawn(server.clone().serve(listen(address).await?));
    }
    tracing::info!(version = VERSION, "starting");
    let mut election =
        args.leader_elect.then(|| Election::new(client.clone(), client.default_namespace(), &args.lease, &identity()));
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    match (&args.shard_deployment, election.as_mut()) {
        (Some(deployment), Some(election)) => {
            sharded::operate(deployment, &args, &settings, &client, &server, election, stop).await?
        }
        (_, election) => tokio::select! {
            outcome = operate(&args, &settings, &client, &server, election) => outcome?,
            () = stop => {}
        },
    }
    tracing::info!("stopping");
    if let Some(election) = election {
        election.release().await;
    }
    Ok(())
}

async fn operate(
    args: &Args,
    settings: &Settings,
    client: &Client,
    server: &Server,
    election: Option<&mut Election>,
) -> Result<()> {
    let apis = apis::choose(client, &args.apis, args.namespaces.is_empty(), || server.set_ready()).await?;
    let work = async || control(&apis, args, settings, client, server).await;
    match election {
        // The counts of databases would go stale, and be added to the new leader's.
        Some(election) => lead(election, &args.lease, work, || server.publish(registry(false).0)).await,
        None => work().await,
    }
    Ok(())
}

async fn control(apis: &[ApiKind], args: &Args, settings: &Settings, client: &Client, server: &Server) {
    let (mut registry, _) = registry(true);
    let metrics = Metrics::register(&mut registry);
    let sharding = apis.contains(&ApiKind::Sharding).then(|| holdfast_sharding::Metrics::register(&mut registry));
    let policies = apis.contains(&ApiKind::Budgets).then(|| holdfast_budgets::Metrics::register(&mut registry));
    server.publish(registry);
    // Each engine starts when its own CRD is there, and neither waits for nor disturbs the others.
    let serve = async |engine: Engine| {
        if !apis.contains(&ApiKind::Database(engine)) {
            apis::await_crd(client, ApiKind::Database(engine), &args.apis).await;
        }
        engine.run(client.clone(), settings.clone(), metrics.clone(), None).await;
    };
    let manager = OptionFuture::from(sharding.map(|metrics| holdfast_sharding::run(client.clone(), metrics)));
    tokio::join!(
        join_all(ENGINES.iter().copied().map(&serve)),
        access::run(apis, args, client, &metrics),
        manager,
        budgets::run(args, client, &metrics, policies)
    );
}

/// `:PORT` means every address, of both families where the host has IPv6.
async fn listen(address: &str) -> Result<TcpListener> {
    let listener = match address.strip_prefix(':') {
        Some(port) => match TcpListener::bind(format!("[::]:{port}")).await {
            Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await,
            bound => bound,
        },
        None => TcpListener::bind(address).await,
    };
    listener.with_context(|| format!("--listen: cannot listen on {address}"))
}

fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logger.json().init(),
    }
}
