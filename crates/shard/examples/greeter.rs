//! A sharded operator that greets each of its ConfigMaps every ten seconds. To run it, see docs/guides/sharding.md.
//!
//! Usage: greeter CONFIGURATION POD

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use holdfast_shard::{Shard, Term};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use tokio::signal::unix::{SignalKind, signal};

const AGAIN: Duration = Duration::from_secs(10);

async fn greet(map: &ConfigMap) -> kube::Result<Action> {
    tracing::info!("hello, {}", map.name_any());
    Ok(Action::requeue(AGAIN))
}

async fn reconcile(map: Arc<ConfigMap>, term: Arc<Term>) -> kube::Result<Action> {
    term.guard(&*map, greet(&map)).await?.unwrap_or(Ok(Action::await_change()))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().init();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [configuration, pod] = &arguments[..] else { return Err("usage: greeter CONFIGURATION POD".into()) };
    let client = Client::try_default().await?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = async move {
        terminate.recv().await;
    };

    let control = |term: Term| {
        Controller::new(Api::<ConfigMap>::all(client.clone()), watcher::Config::default().labels(&term.selector()))
            .run(reconcile, |_, _, _| Action::requeue(AGAIN), Arc::new(term))
            .for_each(|_| async {})
    };
    Shard::new(client.clone(), configuration, pod).run(stop, control).await;
    Ok(())
}
