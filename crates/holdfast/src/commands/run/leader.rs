//! Leader election among the operator's replicas.

use holdfast_runtime::leader::Election;

/// A replica that loses the Lease stands again instead of exiting, so an outage of the API server restarts nothing.
pub async fn lead(election: &mut Election, lease: &str, work: impl AsyncFn(), on_loss: impl Fn()) {
    loop {
        tracing::info!(lease, "waiting to lead");
        election.win().await;
        tracing::info!("leading");
        tokio::select! {
            biased;
            () = election.hold() => tracing::warn!("no longer leading"),
            () = work() => return,
        }
        on_loss();
    }
}

/// A pod keeps its name when its container restarts, and so resumes its own term at once.
pub fn identity() -> String {
    std::env::var(holdfast_protocol::layout::POD_NAME_VARIABLE)
        .unwrap_or_else(|_| format!("process-{}-{:x}", std::process::id(), jiff::Timestamp::now().as_microsecond()))
}
