//! Prometheus metrics. The server's own go by the names that postgres_exporter gave them, which dashboards know.

use anyhow::Result;

use super::sql::Session;
use crate::metrics::{family, gauge, labels};

/// Each row of a query has the labels' values, and then one value for each metric.
struct Query {
    labels: &'static [&'static str],
    metrics: &'static [(&'static str, &'static str, &'static str)],
    from: &'static str,
}

const QUERIES: [Query; 7] = [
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
    Query {
        labels: &["datname"],
        metrics: &[
            ("holdfast_postgres_xid_age", "gauge", "age(datfrozenxid)"),
            ("holdfast_postgres_multixact_age", "gauge", "mxid_age(datminmxid)"),
        ],
        from: "FROM pg_database",
    },
    Query {
        labels: &[],
        metrics: &[
            ("holdfast_postgres_blocked_sessions", "gauge", "count(*) FILTER (WHERE wait_event_type = 'Lock')"),
            (
                "holdfast_postgres_longest_blocked_seconds",
                "gauge",
                "greatest(0, extract(epoch FROM now() - min(query_start) FILTER (WHERE wait_event_type = 'Lock')))",
            ),
            (
                "holdfast_postgres_oldest_transaction_seconds",
                "gauge",
                "greatest(0, extract(epoch FROM now() - min(xact_start) FILTER (WHERE backend_type = 'client backend')))",
            ),
            (
                "holdfast_postgres_autovacuum_workers",
                "gauge",
                "count(*) FILTER (WHERE backend_type = 'autovacuum worker')",
            ),
            ("pg_settings_autovacuum_max_workers", "gauge", "current_setting('autovacuum_max_workers')"),
            (
                "holdfast_postgres_vacuum_horizon_age",
                "gauge",
                "greatest(0, max(age(backend_xid)), \
                 max(age(backend_xmin)) FILTER (WHERE pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)), \
                 (SELECT max(age(transaction)) FROM pg_prepared_xacts), \
                 (SELECT max(greatest(age(xmin), age(catalog_xmin))) FROM pg_replication_slots))",
            ),
        ],
        from: "FROM pg_stat_activity",
    },
    Query {
        labels: &[],
        metrics: &[
            ("holdfast_postgres_prepared_transactions", "gauge", "count(*)"),
            (
                "holdfast_postgres_oldest_prepared_seconds",
                "gauge",
                "greatest(0, extract(epoch FROM now() - min(prepared)))",
            ),
        ],
        from: "FROM pg_prepared_xacts",
    },
    Query {
        labels: &[],
        metrics: &[("holdfast_postgres_wal_bytes", "gauge", "sum(size)")],
        from: "FROM pg_ls_waldir()",
    },
];

const TIMED: &str = "holdfast_postgres_checkpoints_timed_total";
const REQUESTED: &str = "holdfast_postgres_checkpoints_requested_total";
const CHECKPOINTS: Query = Query {
    labels: &[],
    metrics: &[(TIMED, "counter", "num_timed"), (REQUESTED, "counter", "num_requested")],
    from: "FROM pg_stat_checkpointer",
};
const CHECKPOINTS_BEFORE_17: Query = Query {
    labels: &[],
    metrics: &[(TIMED, "counter", "checkpoints_timed"), (REQUESTED, "counter", "checkpoints_req")],
    from: "FROM pg_stat_bgwriter",
};

pub async fn render(username: &str) -> String {
    let mut text = String::new();
    let is_up = ask_server(username, &mut text).await.is_ok();
    gauge(&mut text, "pg_up", is_up.into());
    text
}

async fn ask_server(username: &str, text: &mut String) -> Result<()> {
    let session = Session::open(username).await?;
    let [view] = session.row("SELECT to_regclass('pg_stat_checkpointer')").await?;
    for query in QUERIES.into_iter().chain([if view.is_empty() { CHECKPOINTS_BEFORE_17 } else { CHECKPOINTS }]) {
        let columns: Vec<&str> = query.labels.iter().copied().chain(query.metrics.iter().map(|it| it.2)).collect();
        let rows = session.rows(&format!("SELECT {} {}", columns.join(", "), query.from)).await.unwrap_or_default();
        for (column, (name, kind, _)) in (query.labels.len()..).zip(query.metrics) {
            let known = rows.iter().filter(|row| !row[column].is_empty());
            family(text, name, kind, known.map(|row| (labels(query.labels, row), &row[column])));
        }
    }
    Ok(())
}
