//! The read-only port: readiness, status and metrics.

use std::sync::Arc;

use anyhow::Result;
use holdfast_protocol::LiveStatus;
use holdfast_protocol::layout::{METRICS_PATH, READY_PATH, STATUS_PATH, STATUS_PORT};
use holdfast_protocol::postgres::Config;
use http::StatusCode;
use tokio::sync::watch;

use super::metrics::{CONTENT_TYPE, Metrics};
use crate::http::{answer, plain};
use crate::mounts::Mounts;

pub async fn serve(live: watch::Receiver<LiveStatus>, mounts: Mounts<Config>) -> Result<()> {
    let metrics = Arc::new(Metrics::default());
    crate::http::serve(STATUS_PORT, move |request| {
        let (status, mounted, metrics) = (live.borrow().clone(), mounts.borrow().clone(), metrics.clone());
        async move {
            match request.uri().path() {
                READY_PATH => plain(if status.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }),
                STATUS_PATH => {
                    answer(StatusCode::OK, "application/json", serde_json::to_vec(&status).unwrap_or_default())
                }
                METRICS_PATH => {
                    answer(StatusCode::OK, CONTENT_TYPE, metrics.render(&status, &mounted.bundle.username).await)
                }
                _ => plain(StatusCode::NOT_FOUND),
            }
        }
    })
    .await
}
