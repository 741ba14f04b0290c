//! An API server with nothing in it, inside the process.

use std::convert::Infallible;

use kube::Client;
use kube::client::Body;

/// Runs `work` with a client to which every list is empty.
pub fn in_empty_cluster<T>(work: impl AsyncFnOnce(&Client) -> T) -> T {
    let answer = |request: http::Request<Body>| async move {
        assert_eq!(request.method(), http::Method::GET, "{}", request.uri());
        Ok::<_, Infallible>(http::Response::new(Body::from(br#"{"metadata": {}, "items": []}"#.to_vec())))
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { work(&Client::new(tower::service_fn(answer), "default")).await })
}
