//! Starting the controller of disruption budgets.

use holdfast_runtime::Metrics;
use kube::Client;

use super::args::Args;

/// `own` is there if the API is served.
pub async fn run(args: &Args, client: &Client, shared: &Metrics, own: Option<holdfast_budgets::Metrics>) {
    if let Some(own) = own {
        holdfast_budgets::run(client.clone(), &args.namespaces, &args.budgets.settings(), shared.clone(), own).await;
    }
}
