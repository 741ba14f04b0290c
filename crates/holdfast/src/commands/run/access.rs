//! Starting the controller of databases and roles.

use holdfast_runtime::Metrics;
use kube::Client;

use super::apis;
use super::args::Args;
use crate::api_kind::ApiKind;

pub async fn run(chosen: &[ApiKind], args: &Args, client: &Client, metrics: &Metrics) {
    if !chosen.contains(&ApiKind::Access) {
        apis::await_crd(client, ApiKind::Access, &args.apis).await;
    }
    holdfast_access::run(client.clone(), &args.namespaces, metrics.clone()).await;
}
