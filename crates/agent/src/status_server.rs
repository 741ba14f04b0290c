//! The read-only port: readiness, status and metrics.

use anyhow::Result;
use holdfast_protocol::LiveStatus;
use holdfast_protocol::layout::{METRICS_PATH, READY_PATH, STATUS_PATH, STATUS_PORT};
use http::StatusCode;
use tokio::sync::watch;

use crate::http::{answer, plain};
use crate::metrics;

/// `server_metrics` renders the engine's own, which the member's gauges follow.
pub async fn serve<F>(
    live: watch::Receiver<LiveStatus>,
    server_metrics: impl Fn() -> F + Clone + Send + 'static,
) -> Result<()>
where
    F: Future<Output = String> + Send + 'static,
{
    crate::http::serve(STATUS_PORT, move |request| {
        let (status, server_metrics) = (live.borrow().clone(), server_metrics.clone());
        async move {
            match request.uri().path() {
                READY_PATH => plain(if status.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }),
                STATUS_PATH => {
                    answer(StatusCode::OK, "application/json", serde_json::to_vec(&status).unwrap_or_default())
                }
                METRICS_PATH => {
                    let rendering = server_metrics();
                    let mut text = rendering.await;
                    metrics::member(&mut text, &status);
                    answer(StatusCode::OK, metrics::CONTENT_TYPE, text)
                }
                _ => plain(StatusCode::NOT_FOUND),
            }
        }
    })
    .await
}
