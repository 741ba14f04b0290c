//! Prometheus's text format, and the gauges that every member has.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use holdfast_protocol::postgres::SlotStatus;
use holdfast_protocol::reason::COMMITS_BLOCKED;
use holdfast_protocol::{LiveStatus, Role};
use tokio::sync::Mutex;

use crate::clock;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4";
/// Anyone may scrape, so the server is asked no more often than this.
const KEPT: Duration = Duration::from_secs(2);

type SlotGauge = (&'static str, fn(&SlotStatus) -> Option<i128>);
const SLOT_GAUGES: [SlotGauge; 5] = [
    ("holdfast_slot_active", |slot| Some(slot.active.into())),
    ("holdfast_slot_retained_bytes", |slot| Some(slot.retained_bytes.into())),
    ("holdfast_slot_lag_bytes", |slot| slot.lag_bytes.map(Into::into)),
    ("holdfast_slot_headroom_bytes", |slot| slot.headroom_bytes.map(Into::into)),
    ("holdfast_slot_copies", |slot| slot.copies.len().try_into().ok()),
];

/// The server's metrics as last rendered.
#[derive(Clone, Default)]
pub struct Cache(Arc<Mutex<Option<(Duration, String)>>>);

impl Cache {
    /// Awaits `fresh` only if the kept text is too old.
    pub async fn get(&self, fresh: impl Future<Output = String>) -> String {
        let mut kept = self.0.lock().await;
        if let Some((_, text)) = kept.as_ref().filter(|(at, _)| clock::since(*at) <= KEPT) {
            return text.clone();
        }
        let text = fresh.await;
        *kept = Some((clock::now(), text.clone()));
        text
    }
}

pub fn member(text: &mut String, status: &LiveStatus) {
    let report = &status.report;
    for (name, value) in [
        ("holdfast_member_primary", (report.role == Role::Primary).into()),
        ("holdfast_member_ready", status.ready.into()),
        ("holdfast_member_problem", report.problem.is_some().into()),
        ("holdfast_member_commits_blocked", report.problem.iter().any(|it| it.reason == COMMITS_BLOCKED).into()),
        ("holdfast_member_epoch", report.epoch),
        ("holdfast_member_discarded_bytes", report.discarded_bytes.unwrap_or(0)),
        ("holdfast_member_volume_used_bytes", status.volume_used_bytes),
        ("holdfast_member_volume_bytes", status.volume_bytes),
    ] {
        gauge(text, name, value);
    }
    let lags = status.lag_bytes.iter().map(|(name, lag)| (labels(&["standby"], &[name]), lag));
    family(text, "holdfast_member_standby_lag_bytes", "gauge", lags);
    if let Some(lag) = status.lag_seconds {
        gauge(text, "holdfast_member_lag_seconds", lag);
    }
    if let Some(source) = &status.source {
        gauge(text, "holdfast_source_following", source.is_following.into());
        source.bytes.into_iter().for_each(|bytes| gauge(text, "holdfast_source_lag_bytes", bytes));
        source.seconds.into_iter().for_each(|seconds| gauge(text, "holdfast_source_lag_seconds", seconds));
    }
    let reasons: BTreeSet<&String> = report.warnings.iter().map(|warning| &warning.reason).collect();
    family(text, "holdfast_member_warning", "gauge", reasons.iter().map(|it| (labels(&["reason"], &[it]), 1)));
    for (name, value) in SLOT_GAUGES.iter().filter(|_| !status.slots.is_empty()) {
        let samples = status.slots.iter().filter_map(|slot| Some((labels(&["slot"], &[&slot.name]), value(slot)?)));
        family(text, name, "gauge", samples);
    }
}

pub fn gauge(text: &mut String, name: &str, value: u64) {
    family(text, name, "gauge", [(String::new(), value)]);
}

pub fn family(
    text: &mut String,
    name: &str,
    kind: &str,
    samples: impl IntoIterator<Item = (String, impl std::fmt::Display)>,
) {
    let _ = writeln!(text, "# TYPE {name} {kind}");
    for (labels, value) in samples {
        let _ = writeln!(text, "{name}{labels} {value}");
    }
}

pub fn labels(names: &[&str], values: &[impl AsRef<str>]) -> String {
    let escape = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let pairs: Vec<String> =
        names.iter().zip(values).map(|(name, it)| format!("{name}=\"{}\"", escape(it.as_ref()))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::Problem;

    use super::*;

    #[test]
    fn blocked_commits_are_told_from_other_problems() {
        for (reason, want) in [(COMMITS_BLOCKED, 1), ("ServerFailed", 0)] {
            let (mut status, mut text) = (LiveStatus::default(), String::new());
            status.report.problem = Some(Problem::new(reason, ""));
            member(&mut text, &status);
            assert!(text.contains(&format!("\nholdfast_member_commits_blocked {want}\n")), "{text}");
        }
    }

    #[test]
    fn a_databases_name_cannot_forge_a_sample() {
        assert_eq!(labels(&["datname"], &["a\"} 1\npg_up\\"]), r#"{datname="a\"} 1\npg_up\\"}"#);
    }
}
