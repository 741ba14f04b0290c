//! PgBouncer's metrics, under the names that its usual exporter gives them.
//!
//! The label `database` is taken by the resource's name, so a database on the server is `datname`.

use anyhow::Result;

use super::console::{Console, Row};
use super::settings::DIRECTORY;
use crate::metrics::{family, gauge, labels};

/// Each metric, and the column of `SHOW POOLS` that it comes from.
const POOLS: [(&str, &str); 5] = [
    ("pgbouncer_pools_client_active_connections", "cl_active"),
    ("pgbouncer_pools_client_waiting_connections", "cl_waiting"),
    ("pgbouncer_pools_client_maxwait_seconds", "maxwait"),
    ("pgbouncer_pools_server_active_connections", "sv_active"),
    ("pgbouncer_pools_server_idle_connections", "sv_idle"),
];
/// The same for `SHOW STATS`.
const STATS: [(&str, &str); 2] = [
    ("pgbouncer_stats_sql_transactions_pooled_total", "total_xact_count"),
    ("pgbouncer_stats_queries_pooled_total", "total_query_count"),
];

pub async fn render() -> String {
    let mut text = read().await.ok();
    let is_up = text.is_some();
    gauge(text.get_or_insert_default(), "pgbouncer_up", is_up.into());
    text.unwrap_or_default()
}

async fn read() -> Result<String> {
    let (console, mut text) = (Console::open(DIRECTORY).await?, String::new());
    let mut add = |rows: &[Row], metrics: &[(&str, &str)], kind, width: usize| {
        for (metric, column) in metrics {
            let labels = |row: &Row| labels(&["datname", "user"][..width], &[row.text("database"), row.text("user")]);
            family(&mut text, metric, kind, rows.iter().map(|row| (labels(row), row.number(column))));
        }
    };
    add(&console.show("POOLS").await?, &POOLS, "gauge", 2);
    add(&console.show("STATS").await?, &STATS, "counter", 1);
    for setting in console.show("CONFIG").await?.iter().filter(|row| row.text("key") == "max_client_conn") {
        gauge(&mut text, "pgbouncer_config_max_client_connections", setting.number("value"));
    }
    gauge(&mut text, "holdfast_pooler_paused", console.is_paused().await?.into());
    Ok(text)
}
