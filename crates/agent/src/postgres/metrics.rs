//! Prometheus metrics. The server's own go by the names that postgres_exporter gave them, which dashboards know.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use holdfast_protocol::{LiveStatus, Role};
use tokio::sync::Mutex;

use super::sql::Session;
use crate::clock;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4";
/// Anyone may scrape, so the server is asked no more often than this.
const KEPT: Duration = Duration::from_secs(2);

/// Each row of a query has the labels' values, and then one value for each metric.
struct Query {
    labels: &'static [&'static str],
    metrics: &'static [(&'static str, &'static str, &'static str)],
    from: &'static str,
}

const QUERIES: [Query; 3] = [
    Query {
        labels: &[],
        metrics: &[
            ("pg_replication_is_replica", "gauge", "pg_is_in_recovery()::int"),
            (
                "pg_replication_lag_seconds",
                "gauge",
                "CASE WHEN NOT pg_is_in_recovery() OR pg_last_wal_receive_lsn() = pg_last_wal_replay_lsn() THEN 0 \
                 ELSE greatest(0, extract(epoch FROM now() - pg_last_xact_replay_timestamp())) END",
            ),
            ("pg_settings_max_connections", "gauge", "current_setting('max_connections')"),
            ("pg_postmaster_start_time_seconds", "gauge", "extract(epoch FROM pg_postmaster_start_time())"),
        ],
        from: "",
    },
    Query {
        labels: &["datname"],
        metrics: &[
            ("pg_database_size_bytes", "gauge", "pg_database_size(datid)"),
            ("pg_stat_database_numbackends", "gauge", "numbackends"),
            ("pg_stat_database_xact_commit", "counter", "xact_commit"),
            ("pg_stat_database_xact_rollback", "counter", "xact_rollback"),
            ("pg_stat_database_blks_read", "counter", "blks_read"),
            ("pg_stat_database_blks_hit", "counter", "blks_hit"),
            ("pg_stat_database_tup_returned", "counter", "tup_returned"),
            ("pg_stat_database_tup_fetched", "counter", "tup_fetched"),
            ("pg_stat_database_tup_inserted", "counter", "tup_inserted"),
            ("pg_stat_database_tup_updated", "counter", "tup_updated"),
            ("pg_stat_database_tup_deleted", "counter", "tup_deleted"),
            ("pg_stat_database_conflicts", "counter", "conflicts"),
            ("pg_stat_database_deadlocks", "counter", "deadlocks"),
            ("pg_stat_database_temp_bytes", "counter", "temp_bytes"),
        ],
        from: "FROM pg_stat_database WHERE datname IS NOT NULL",
    },
    Query {
        labels: &["datname", "state"],
        metrics: &[
            ("pg_stat_activity_count", "gauge", "count(*)"),
            ("pg_stat_activity_max_tx_duration", "gauge", "coalesce(max(extract(epoch FROM now() - xact_start)), 0)"),
        ],
        from: "FROM pg_stat_activity WHERE datname IS NOT NULL AND state IS NOT NULL GROUP BY 1, 2",
    },
];

#[derive(Default)]
pub struct Metrics {
    servers: Mutex<Option<(Duration, String)>>,
}

impl Metrics {
    pub async fn render(&self, status: &LiveStatus, username: &str) -> String {
        let mut kept = self.servers.lock().await;
        if kept.as_ref().is_none_or(|(at, _)| clock::since(*at) > KEPT) {
            let mut text = String::new();
            let is_up = ask_server(username, &mut text).await.is_ok();
            gauge(&mut text, "pg_up", is_up.into());
            *kept = Some((clock::now(), text));
        }
        let mut text = kept.as_ref().map(|(_, text)| text.clone()).unwrap_or_default();
        let report = &status.report;
        for (name, value) in [
            ("holdfast_member_primary", (report.role == Role::Primary).into()),
            ("holdfast_member_ready", status.ready.into()),
            ("holdfast_member_problem", report.problem.is_some().into()),
            ("holdfast_member_epoch", report.epoch),
            ("holdfast_member_discarded_bytes", report.discarded_bytes.unwrap_or(0)),
            ("holdfast_member_volume_used_bytes", status.volume_used_bytes),
            ("holdfast_member_volume_bytes", status.volume_bytes),
        ] {
            gauge(&mut text, name, value);
        }
        let lags = status.lag_bytes.iter().map(|(name, lag)| (labels(&["standby"], &[name]), lag));
        family(&mut text, "holdfast_member_standby_lag_bytes", "gauge", lags);
        text
    }
}

async fn ask_server(username: &str, text: &mut String) -> Result<()> {
    let session = Session::open(username).await?;
    for query in QUERIES {
        let columns: Vec<&str> = query.labels.iter().copied().chain(query.metrics.iter().map(|it| it.2)).collect();
        let rows = session.rows(&format!("SELECT {} {}", columns.join(", "), query.from)).await.unwrap_or_default();
        for (column, (name, kind, _)) in (query.labels.len()..).zip(query.metrics) {
            let known = rows.iter().filter(|row| !row[column].is_empty());
            family(text, name, kind, known.map(|row| (labels(query.labels, row), &row[column])));
        }
    }
    Ok(())
}

fn gauge(text: &mut String, name: &str, value: u64) {
    family(text, name, "gauge", [(String::new(), value)]);
}

fn family(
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

fn labels(names: &[&str], values: &[impl AsRef<str>]) -> String {
    let escape = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let pairs: Vec<String> =
        names.iter().zip(values).map(|(name, it)| format!("{name}=\"{}\"", escape(it.as_ref()))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_databases_name_cannot_forge_a_sample() {
        assert_eq!(labels(&["datname"], &["a\"} 1\npg_up\\"]), r#"{datname="a\"} 1\npg_up\\"}"#);
    }
}
