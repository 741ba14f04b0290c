//! An API server with nothing in it, inside the process.

use kube::Client;

use crate::api_server::{ApiServer, Verb};

/// Runs `work`, which may only read, with a client to which every list is empty.
pub fn in_empty_cluster<T>(work: impl AsyncFnOnce(&Client) -> T) -> T {
    let server = ApiServer::default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let result = runtime.block_on(async { work(&server.client()).await });
    for request in server.take_requests() {
        assert!(matches!(request.verb, Verb::Get | Verb::List), "{request}");
    }
    result
}
