//! Keeps the pod's role label and report up to date, writing only when they change.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use holdfast_protocol::layout::REPORT_ANNOTATION;
use holdfast_protocol::{LiveStatus, Report, Role};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::api_client::ApiClient;

const RETRY: Duration = Duration::from_millis(500);
/// A change of role is written at once. Other changes are gathered for this long.
const GATHER: Duration = Duration::from_millis(300);

pub struct RoleLabel {
    pub key: &'static str,
    /// A role that is not listed has no label.
    pub values: &'static [(Role, &'static str)],
    /// The primary first takes its label off the other members, as a deposed one may be unable to remove its own.
    pub is_exclusive: bool,
}

impl RoleLabel {
    pub const NONE: Self = Self { key: "holdfast.dev/role", values: &[], is_exclusive: false };

    fn value(&self, report: &Report) -> Option<&'static str> {
        self.values.iter().find(|(role, _)| *role == report.role).map(|(_, value)| *value)
    }
}

/// Ends once the sender is gone and its last report is written.
pub async fn run(api: ApiClient, ordinal: u32, label: RoleLabel, mut status: watch::Receiver<LiveStatus>) {
    let mut written: Option<Report> = None;
    loop {
        let report = status.borrow_and_update().report.clone();
        let role = label.value(&report);
        if written.as_ref() != Some(&report) {
            let is_new_role = written.as_ref().is_none_or(|written| label.value(written) != role);
            let rivals =
                report.members.iter().copied().filter(|id| label.is_exclusive && is_new_role && *id != ordinal);
            if let Err(error) = write(&api, &label, &report, rivals.collect()).await {
                tracing::warn!("cannot update the pod's role and report: {error:#}");
                written = None;
                sleep(RETRY).await;
                continue;
            }
        }
        let gathered = Instant::now() + GATHER;
        if status.wait_for(|next| next.report != report).await.is_err() {
            return;
        }
        written = Some(report);
        tokio::select! {
            () = sleep_until(gathered) => {}
            _ = status.wait_for(|next| label.value(&next.report) != role) => {}
        }
    }
}

async fn write(api: &ApiClient, label: &RoleLabel, report: &Report, rivals: Vec<u32>) -> Result<()> {
    let role = label.value(report);
    if let Some(role) = role {
        try_join_all(rivals.into_iter().map(|rival| api.strip_label(rival, label.key, role))).await?;
    }
    let annotations = json!({ REPORT_ANNOTATION: serde_json::to_string(report)? });
    api.patch_own_metadata(json!({ "labels": { label.key: role }, "annotations": annotations })).await
}
