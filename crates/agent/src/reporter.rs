//! Keeps the pod's role label and report up to date, writing only when they change.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use holdfast_protocol::Report;
use holdfast_protocol::layout::REPORT_ANNOTATION;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::cluster::Cluster;

const RETRY: Duration = Duration::from_millis(500);
/// A change of role is written at once. Other changes are gathered for this long.
const GATHER: Duration = Duration::from_millis(300);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Publication {
    pub report: Report,
    pub role: Option<&'static str>,
    /// Members that must not carry the same role: a deposed primary may be unable to remove its own label.
    pub rivals: BTreeSet<u32>,
}

/// Ends once the sender is gone and its last publication is written.
pub async fn run(cluster: Cluster, label: &'static str, mut wanted: watch::Receiver<Publication>) {
    let mut written: Option<Publication> = None;
    loop {
        let publication = wanted.borrow_and_update().clone();
        if written.as_ref() != Some(&publication) {
            let is_new_role = written.as_ref().is_none_or(|written| written.role != publication.role);
            if let Err(error) = write(&cluster, label, &publication, is_new_role).await {
                tracing::warn!("cannot update the pod's role and report: {error:#}");
                written = None;
                sleep(RETRY).await;
                continue;
            }
        }
        let (role, gathered) = (publication.role, Instant::now() + GATHER);
        written = Some(publication);
        if wanted.changed().await.is_err() {
            return;
        }
        tokio::select! {
            () = sleep_until(gathered) => {}
            _ = wanted.wait_for(|next| next.role != role) => {}
        }
    }
}

async fn write(cluster: &Cluster, label: &str, publication: &Publication, is_new_role: bool) -> Result<()> {
    if let Some(role) = publication.role.filter(|_| is_new_role) {
        try_join_all(publication.rivals.iter().map(|rival| cluster.strip_label(*rival, label, role))).await?;
    }
    let report = serde_json::to_string(&publication.report)?;
    let metadata = json!({ "labels": { label: publication.role }, "annotations": { REPORT_ANNOTATION: report } });
    cluster.patch_own_metadata(metadata).await
}
