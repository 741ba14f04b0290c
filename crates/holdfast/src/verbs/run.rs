//! `run`: the operator.

mod apis;
mod args;
mod sharded;

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures::future::{OptionFuture, join_all};
use holdfast_members::Settings;
use holdfast_runtime::Metrics;
use holdfast_runtime::leader::Election;
use holdfast_runtime::server::Server;
use kube::Client;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

pub use self::args::Args;
use self::args::LogFormat;
use crate::cluster::Connection;
use crate::engine::Engine;
use crate::served::Served;

const VERSION: &str = env!("CARGO_PKG_VERSION");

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
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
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

/// A replica that loses the Lease stands again instead of exiting, so an outage of the API server restarts nothing.
async fn lead(election: &mut Election, lease: &str, work: impl AsyncFn(), on_loss: impl Fn()) {
    loop {
        tracing::info!(lease, "waiting to lead");
        election.win().await;
        tracing::info!("leading");
        tokio::select! {
            biased;
            () = election.hold() => tracing::warn!("no longer leading"),
            () = work() => return,
        }
        on_loss();
    }
}

async fn control(apis: &[Served], args: &Args, settings: &Settings, client: &Client, server: &Server) {
    let (mut registry, _) = registry(true);
    let metrics = Metrics::register(&mut registry);
    let sharding = apis.contains(&Served::Sharding).then(|| holdfast_sharding::Metrics::register(&mut registry));
    let policies = apis.contains(&Served::Budgets).then(|| holdfast_budgets::Metrics::register(&mut registry));
    server.publish(registry);
    // Each engine starts when its own CRD is there, and neither waits for nor disturbs the others.
    let serve = async |engine: Engine| {
        if !apis.contains(&Served::Database(engine)) {
            apis::await_crd(client, engine, &args.apis).await;
        }
        engine.run(client.clone(), settings.clone(), metrics.clone(), None).await;
    };
    let manager = OptionFuture::from(sharding.map(|metrics| holdfast_sharding::run(client.clone(), metrics)));
    tokio::join!(join_all(Engine::ALL.map(&serve)), manager, budgets(args, client, &metrics, policies));
}

/// `own` is there if the API is served.
async fn budgets(args: &Args, client: &Client, shared: &Metrics, own: Option<holdfast_budgets::Metrics>) {
    if let Some(own) = own {
        holdfast_budgets::run(client.clone(), &args.namespaces, &args.budgets.settings(), shared.clone(), own).await;
    }
}

/// With the gauge that says whether this replica leads.
fn registry(leading: bool) -> (Registry, Gauge) {
    let (mut registry, leader) = (Registry::default(), Gauge::default());
    leader.set(leading.into());
    registry.register("holdfast_build", "The operator's version", Info::new([("version", VERSION)]));
    registry.register("holdfast_leader", "Whether this replica is the leader", leader.clone());
    (registry, leader)
}

/// A pod keeps its name when its container restarts, and so resumes its own term at once.
fn identity() -> String {
    std::env::var(holdfast_protocol::layout::POD_NAME_VARIABLE)
        .unwrap_or_else(|_| format!("process-{}-{:x}", std::process::id(), jiff::Timestamp::now().as_microsecond()))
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
