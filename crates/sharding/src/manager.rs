//! Keeps one worker running for each configuration.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use holdfast_runtime::{Deadline, FIELD_MANAGER, Result};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tracing::Instrument;

use crate::api::ShardConfiguration;
use crate::metrics::Metrics;
use crate::watch::snapshots;
use crate::worker::{self, Current};

/// The original manager's. We set none, so that a deletion never waits for us.
const OLD_FINALIZER: &str = "operator.k8s.appscode.com";
const RECHECK: Duration = Duration::from_secs(5);

struct Running {
    /// The uid and generation that it was started for.
    revision: (Option<String>, Option<i64>),
    current: watch::Sender<Current>,
    task: AbortHandle,
}

/// Runs the manager until the future is dropped. A cluster must have only one at a time.
pub async fn run(client: Client, metrics: Metrics) {
    // Untyped, so that one configuration that does not parse cannot stop the others.
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<ShardConfiguration>(&()));
    let mut updates = snapshots(api.clone(), Default::default(), parse);
    let mut workers = BTreeMap::<String, Running>::new();
    let mut tasks = JoinSet::new();
    let mut logged = None;
    loop {
        let configurations = tokio::select! {
            Some(next) = updates.next() => next,
            Some(ended) = tasks.join_next() => {
                assert!(!ended.as_ref().is_err_and(tokio::task::JoinError::is_panic), "a worker failed: {ended:?}");
                continue;
            }
        };
        let configurations = match configurations {
            Ok(configurations) => configurations,
            Err(problem) => {
                if logged.replace(problem.clone()).as_ref() != Some(&problem) {
                    tracing::warn!(problem = problem.message, "cannot watch the ShardConfigurations");
                }
                continue;
            }
        };
        logged = None;
        workers.retain(|name, running| {
            configurations.contains_key(name) || running.current.send(Current::Deleted).is_ok()
        });
        for (name, configuration) in configurations {
            let is_deleted = configuration.metadata.deletion_timestamp.is_some();
            let revision = (configuration.uid(), configuration.metadata.generation);
            let listed = configuration.status.iter().flat_map(|status| status.controllers.clone()).collect();
            let current = if is_deleted { Current::Deleted } else { Current::Listed(listed) };
            if is_deleted && configuration.finalizers().iter().any(|finalizer| finalizer == OLD_FINALIZER) {
                tasks.spawn(release(api.clone(), name.clone()));
            }
            if let Some(running) = workers.get(&name).filter(|running| running.revision == revision) {
                running.current.send_replace(current);
                continue;
            }
            workers.remove(&name).inspect(|outdated| outdated.task.abort());
            let (current, receiver) = watch::channel(current);
            let span = tracing::info_span!("sharding", configuration = name);
            let task =
                tasks.spawn(worker::run(client.clone(), configuration, receiver, metrics.clone()).instrument(span));
            workers.insert(name, Running { revision, current, task });
        }
    }
}

fn parse(mut object: DynamicObject) -> Option<ShardConfiguration> {
    let spec = Some(object.data["spec"].take()).filter(Value::is_object).unwrap_or_else(|| json!({}));
    let spec = serde_json::from_value(spec)
        .inspect_err(|error| tracing::warn!(configuration = object.name_any(), %error, "cannot read the spec"))
        .ok()?;
    let status = serde_json::from_value(object.data["status"].take()).ok();
    Some(ShardConfiguration { metadata: object.metadata, spec, status })
}

async fn release(api: Api<DynamicObject>, name: String) {
    let attempt = async || -> Result<()> {
        let found = api.get_metadata_opt(&name).deadline().await?;
        let Some(found) = found.filter(|found| found.metadata.deletion_timestamp.is_some()) else { return Ok(()) };
        let others: Vec<_> = found.finalizers().iter().filter(|finalizer| *finalizer != OLD_FINALIZER).collect();
        let patch = json!({"metadata": {"resourceVersion": found.resource_version(), "finalizers": others}});
        api.patch_metadata(&name, &PatchParams::default(), &Patch::Merge(patch)).deadline().await.map(drop)
    };
    while let Err(error) = attempt().await {
        tracing::warn!(configuration = name, %error, "the finalizer was not removed");
        tokio::time::sleep(RECHECK).await;
    }
}

/// Applies a configuration with safe hand-off for the Deployment `name` in the client's namespace, and again whenever
/// it is missing. Its timings are left for the administrator to set.
pub async fn keep_configuration(client: Client, name: &str, kinds: &[ApiResource]) {
    let resources: Vec<_> = kinds.iter().map(|kind| json!({"apiGroup": kind.group, "kind": kind.kind})).collect();
    let controller =
        json!({"apiGroup": "apps", "kind": "Deployment", "name": name, "namespace": client.default_namespace()});
    let wanted = Patch::Apply(json!({
        "apiVersion": ShardConfiguration::api_version(&()),
        "kind": ShardConfiguration::kind(&()),
        "metadata": {"name": name},
        "spec": {"controllers": [controller], "resources": resources, "safeHandoff": {}},
    }));
    let api = Api::<ShardConfiguration>::all(client);
    let mut is_applied = false;
    loop {
        if !is_applied || matches!(api.get_metadata_opt(name).deadline().await, Ok(None)) {
            let outcome =
                api.patch_metadata(name, &PatchParams::apply(FIELD_MANAGER).force(), &wanted).deadline().await;
            is_applied =
                outcome.inspect_err(|error| tracing::warn!(%error, "cannot apply the ShardConfiguration")).is_ok();
        }
        tokio::time::sleep(RECHECK).await;
    }
}
