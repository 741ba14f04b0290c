//! Starts the controller, and passes each queued key to the reconciler for namespaces or to the one for policies.

mod context;
mod coverage;
mod namespace;
mod policies;
mod write;

use std::sync::Arc;
use std::time::Duration;

use holdfast_runtime::{Key, Next, Result, Runtime, lock};
use kube::Client;
use tokio::time::Instant;

use self::context::{Context, all_policies};
use self::namespace::NamespaceReconciler;
use self::policies::PolicyReconciler;
use crate::api;
use crate::metrics::{Metrics, Snapshot};
use crate::settings::Settings;
use crate::workload::Kind;

const REDISCOVERY: Duration = Duration::from_secs(30);
const DISCOVERY_RETRY: Duration = Duration::from_secs(3);

/// Runs the controller until the future is dropped. An empty list of namespaces means all of them.
pub async fn run(
    client: Client,
    namespaces: &[String],
    settings: &Settings,
    shared: holdfast_runtime::Metrics,
    metrics: Metrics,
) {
    let discover = async || loop {
        match Kind::discover(&client, &settings.workloads).await {
            Ok(found) => return found,
            Err(error) => tracing::warn!(%error, "cannot read the workloads' CRDs; retrying"),
        }
        tokio::time::sleep(DISCOVERY_RETRY).await;
    };
    loop {
        let (kinds, problems) = discover().await;
        problems.iter().for_each(|problem| tracing::warn!(problem, "--budget-workloads: a kind is left out for now"));
        let runtime = Runtime::new(api::API, client.clone(), namespaces, shared.clone(), None);
        let controller =
            Arc::new(Controller::new(Context::new(runtime.clone(), &kinds, settings, metrics.clone()), settings));
        let _reset = ResetGauges(&metrics);
        let change_of_kinds = async {
            while discover().await.0 == kinds {
                tokio::time::sleep(REDISCOVERY).await;
            }
        };
        tokio::select! {
            () = runtime.run(|key| controller.clone().reconcile(key)) => {}
            () = change_of_kinds => {}
        }
    }
}

/// A replica that has stopped leading must not go on showing what it last saw.
struct ResetGauges<'a>(&'a Metrics);

impl Drop for ResetGauges<'_> {
    fn drop(&mut self) {
        *lock(&self.0.snapshot) = Snapshot::default();
    }
}

struct Controller {
    metrics: Metrics,
    namespaces: NamespaceReconciler,
    policies: PolicyReconciler,
}

impl Controller {
    fn new(context: Context, settings: &Settings) -> Self {
        let context = Arc::new(context);
        Self {
            metrics: context.metrics.clone(),
            namespaces: NamespaceReconciler::new(context.clone(), settings.literal),
            policies: PolicyReconciler::new(context),
        }
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let start = Instant::now();
        if key == all_policies() {
            return Ok(self.policies.reconcile_all());
        } else if !key.name().is_empty() {
            let result = self.policies.reconcile_one(&key).await;
            self.metrics.reconciled("pdbpolicy", result.is_ok(), start.elapsed());
            return result;
        }
        let (next, succeeded) = self.namespaces.reconcile(&key).await;
        self.metrics.reconciled("deployment", succeeded, start.elapsed());
        Ok(next)
    }
}
