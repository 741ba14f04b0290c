//! `run --shard-deployment`: every replica reconciles its share of the databases, and the leader assigns them.

use std::pin::pin;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use futures::future::join_all;
use holdfast_reconciler::Settings;
use holdfast_runtime::leader::Election;
use holdfast_runtime::server::Server;
use holdfast_runtime::{Metrics, Term};
use holdfast_shard::Shard;
use kube::Client;

use super::args::Args;
use super::leader::lead;
use super::metrics::registry;
use super::{access, apis, budgets};
use crate::api_kind::ApiKind;
use crate::engine::Engine;

pub async fn operate(
    deployment: &str,
    args: &Args,
    settings: &Settings,
    client: &Client,
    server: &Server,
    election: &mut Election,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let variable = holdfast_protocol::layout::POD_NAME_VARIABLE;
    let pod =
        std::env::var(variable).with_context(|| format!("--shard-deployment: set {variable} to the pod's name"))?;
    let mut stop = pin!(stop);
    let apis = tokio::select! {
        apis = apis::choose(client, &args.apis, true, || server.set_ready()) => apis?,
        () = &mut stop => return Ok(()),
    };
    let engines: Vec<_> = apis.iter().copied().filter_map(ApiKind::engine).collect();
    ensure!(
        apis.contains(&ApiKind::Sharding) && !engines.is_empty(),
        "--shard-deployment: it needs the API sharding and a database's; install their CRDs, or name them in --apis"
    );
    ensure!(
        apis::is_ours(client, ApiKind::Sharding).await?,
        "--shard-deployment: another installer's CRD {} has no safe hand-off; remove it, or turn sharding off",
        ApiKind::Sharding.crd_name()
    );
    let (mut registry, leading) = registry(false);
    let metrics = Metrics::register(&mut registry);
    let shard_metrics = holdfast_sharding::Metrics::register(&mut registry);
    let policies = apis.contains(&ApiKind::Budgets).then(|| holdfast_budgets::Metrics::register(&mut registry));
    server.publish(registry);

    let kinds: Vec<_> = engines.iter().map(|engine| engine.resource()).collect();
    let manage = async || {
        leading.set(1);
        tokio::join!(
            holdfast_sharding::run(client.clone(), shard_metrics.clone()),
            holdfast_sharding::keep_configuration(client.clone(), deployment, &kinds),
            access::run(&apis, args, client, &metrics),
            budgets::run(args, client, &metrics, policies.clone()),
        );
    };
    let work = |term: Term| {
        let run = |engine: &Engine| engine.run(client.clone(), settings.clone(), metrics.clone(), Some(term.clone()));
        join_all(engines.iter().map(run)).map(drop)
    };
    tokio::select! {
        () = lead(election, &args.lease, manage, || _ = leading.set(0)) => {}
        () = Shard::new(client.clone(), deployment, &pod).run(stop, work) => {}
    }
    Ok(())
}
