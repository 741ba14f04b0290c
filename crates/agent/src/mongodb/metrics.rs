//! The server's metrics, by the names that mongodb_exporter gave them, which dashboards know.

use mongodb::bson::{Bson, Document, doc};

use super::session::{Failure, Session, documents, number};
use super::view::{State, View};
use crate::metrics::{family, gauge, labels};

/// Name, type, and the path in `serverStatus`.
const SINGLE: [(&str, &str, &str); 9] = [
    ("mongodb_instance_uptime_seconds", "gauge", "uptime"),
    ("mongodb_connections_metrics_created_total", "counter", "connections/totalCreated"),
    ("mongodb_extra_info_page_faults_total", "counter", "extra_info/page_faults"),
    ("mongodb_network_metrics_num_requests_total", "counter", "network/numRequests"),
    ("mongodb_mongod_metrics_cursor_timed_out_total", "counter", "metrics/cursor/timedOut"),
    ("mongodb_mongod_wiredtiger_cache_max_bytes", "gauge", "wiredTiger/cache/maximum bytes configured"),
    ("mongodb_ss_transactions_currentOpen", "gauge", "transactions/currentOpen"),
    ("mongodb_ss_transactions_totalCommitted", "counter", "transactions/totalCommitted"),
    ("mongodb_ss_transactions_totalAborted", "counter", "transactions/totalAborted"),
];

/// One sample for each of `fields`, which are a label's value and a path under `section`.
struct Labelled {
    name: &'static str,
    kind: &'static str,
    label: &'static str,
    section: &'static str,
    fields: &'static [(&'static str, &'static str)],
}

const OPERATIONS: &[(&str, &str)] = &[
    ("insert", "insert"),
    ("query", "query"),
    ("update", "update"),
    ("delete", "delete"),
    ("getmore", "getmore"),
    ("command", "command"),
];

const LABELLED: [Labelled; 14] = [
    Labelled {
        name: "mongodb_connections",
        kind: "gauge",
        label: "state",
        section: "connections",
        fields: &[("current", "current"), ("available", "available"), ("active", "active")],
    },
    Labelled {
        name: "mongodb_op_counters_total",
        kind: "counter",
        label: "type",
        section: "opcounters",
        fields: OPERATIONS,
    },
    Labelled {
        name: "mongodb_op_counters_repl_total",
        kind: "counter",
        label: "type",
        section: "opcountersRepl",
        fields: OPERATIONS,
    },
    Labelled {
        name: "mongodb_memory",
        kind: "gauge",
        label: "type",
        section: "mem",
        fields: &[("resident", "resident"), ("virtual", "virtual")],
    },
    Labelled {
        name: "mongodb_network_bytes_total",
        kind: "counter",
        label: "state",
        section: "network",
        fields: &[("in_bytes", "bytesIn"), ("out_bytes", "bytesOut")],
    },
    Labelled {
        name: "mongodb_asserts_total",
        kind: "counter",
        label: "type",
        section: "asserts",
        fields: &[("regular", "regular"), ("warning", "warning"), ("msg", "msg"), ("user", "user")],
    },
    Labelled {
        name: "mongodb_mongod_global_lock_current_queue",
        kind: "gauge",
        label: "type",
        section: "globalLock/currentQueue",
        fields: &[("reader", "readers"), ("writer", "writers")],
    },
    Labelled {
        name: "mongodb_mongod_metrics_document_total",
        kind: "counter",
        label: "state",
        section: "metrics/document",
        fields: &[("inserted", "inserted"), ("returned", "returned"), ("updated", "updated"), ("deleted", "deleted")],
    },
    Labelled {
        name: "mongodb_mongod_metrics_query_executor_total",
        kind: "counter",
        label: "state",
        section: "metrics/queryExecutor",
        fields: &[("scanned", "scanned"), ("scanned_objects", "scannedObjects")],
    },
    Labelled {
        name: "mongodb_mongod_metrics_cursor_open",
        kind: "gauge",
        label: "state",
        section: "metrics/cursor/open",
        fields: &[("total", "total"), ("pinned", "pinned"), ("noTimeout", "noTimeout")],
    },
    Labelled {
        name: "mongodb_mongod_op_latencies_latency_total",
        kind: "counter",
        label: "type",
        section: "opLatencies",
        fields: &[("read", "reads/latency"), ("write", "writes/latency"), ("command", "commands/latency")],
    },
    Labelled {
        name: "mongodb_mongod_op_latencies_ops_total",
        kind: "counter",
        label: "type",
        section: "opLatencies",
        fields: &[("read", "reads/ops"), ("write", "writes/ops"), ("command", "commands/ops")],
    },
    Labelled {
        name: "mongodb_mongod_wiredtiger_cache_bytes",
        kind: "gauge",
        label: "type",
        section: "wiredTiger/cache",
        fields: &[("total", "bytes currently in the cache"), ("dirty", "tracked dirty bytes in the cache")],
    },
    Labelled {
        name: "mongodb_mongod_wiredtiger_cache_bytes_total",
        kind: "counter",
        label: "type",
        section: "wiredTiger/cache",
        fields: &[("read", "bytes read into cache"), ("written", "bytes written from cache")],
    },
];

pub async fn render(session: Option<Session>, set: &str) -> String {
    let mut text = String::new();
    let is_up = match &session {
        Some(session) => ask_server(session, set, &mut text).await.is_ok(),
        None => false,
    };
    gauge(&mut text, "mongodb_up", is_up.into());
    text
}

async fn ask_server(session: &Session, set: &str, text: &mut String) -> Result<(), Failure> {
    let status = session.ask(doc! { "serverStatus": 1 }).await?;
    for (name, kind, path) in SINGLE {
        family(text, name, kind, value(&status, path).map(|value| (String::new(), value)));
    }
    for Labelled { name, kind, label, section, fields } in LABELLED {
        let sample = |(word, path): &(&str, &str)| {
            Some((labels(&[label], &[word]), value(&status, &format!("{section}/{path}"))?))
        };
        family(text, name, kind, fields.iter().filter_map(sample));
    }
    // A router has no replication.
    if !status.contains_key("storageEngine") {
        return Ok(());
    }
    let view = View::read(session, None).await?;
    replication(&view, set, text);
    if matches!(view.state, State::Primary | State::Secondary) {
        for (name, order) in
            [("mongodb_mongod_replset_oplog_tail_timestamp", 1), ("mongodb_mongod_replset_oplog_head_timestamp", -1)]
        {
            family(text, name, "gauge", oplog_end(session, order).await.map(|seconds| (String::new(), seconds)));
        }
    }
    Ok(())
}

fn replication(view: &View, set: &str, text: &mut String) {
    let of_set = || labels(&["set"], &[set]);
    family(text, "mongodb_mongod_replset_my_state", "gauge", [(of_set(), view.state.code().0)]);
    family(text, "mongodb_mongod_replset_term", "gauge", [(of_set(), view.term)]);
    family(text, "mongodb_mongod_replset_number_of_members", "gauge", [(of_set(), view.peers.len())]);
    let peers =
        || view.peers.iter().map(|it| (labels(&["name", "set", "state"], &[&it.host, set, it.state.code().1]), it));
    let health = peers().map(|(labels, peer)| (labels, u8::from(peer.state != State::Unreachable)));
    family(text, "mongodb_mongod_replset_member_health", "gauge", health);
    let secondaries = peers().filter(|(_, peer)| peer.state == State::Secondary);
    let lags = secondaries.filter_map(|(labels, peer)| Some((labels, view.lag(peer)?)));
    family(text, "mongodb_mongod_replset_member_replication_lag", "gauge", lags);
}

async fn oplog_end(session: &Session, order: i32) -> Option<u32> {
    let command = doc! {
        "find": "oplog.rs",
        "sort": { "$natural": order },
        "projection": { "ts": 1 },
        "limit": 1,
        "singleBatch": true,
        "readConcern": { "level": "local" },
    };
    let reply = session.run("local", command, std::time::Duration::from_secs(2)).await.ok()?;
    Some(documents(reply.get_document("cursor").ok()?, "firstBatch").next()?.get_timestamp("ts").ok()?.time)
}

fn value(status: &Document, path: &str) -> Option<f64> {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    match status.get(first)? {
        Bson::Document(section) => value(section, rest),
        found => number(found),
    }
}
