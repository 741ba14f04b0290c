//! The server's figures, under the names that the vendor's exporter gives them.

use std::net::IpAddr;

use anyhow::Result;

use super::dial::Dialer;
use super::wire::Pairs;
use crate::metrics::{family, gauge, labels};

struct Group {
    prefix: &'static str,
    gauges: &'static str,
    counters: &'static str,
}

const NODE: Group = Group {
    prefix: "aerospike_node_stats",
    gauges: "cluster_size cluster_integrity cluster_clock_skew_ms migrate_allowed migrate_partitions_remaining objects \
             client_connections heartbeat_connections fabric_connections system_free_mem_pct heap_efficiency_pct \
             rw_in_progress",
    counters: "uptime client_connections_opened",
};
const NAMESPACE: Group = Group {
    prefix: "aerospike_namespace",
    gauges: "objects master_objects prole_objects tombstones effective_replication_factor stop_writes hwm_breached \
             clock_skew_stop_writes dead_partitions unavailable_partitions effective_is_quiesced data_total_bytes \
             data_used_bytes data_used_pct data_avail_pct index_used_bytes sindex_used_bytes memory_used_bytes \
             device_used_bytes device_available_pct migrate_tx_partitions_initial migrate_tx_partitions_remaining \
             migrate_rx_partitions_initial migrate_rx_partitions_remaining",
    counters: "client_read_success client_read_error client_read_timeout client_read_not_found client_write_success \
               client_write_error client_write_timeout client_delete_success client_proxy_complete expired_objects \
               evicted_objects fail_key_busy fail_record_too_big migrate_records_transmitted",
};
const XDR: Group = Group {
    prefix: "aerospike_xdr",
    gauges: "lag in_queue in_progress recoveries_pending throughput latency_ms",
    counters: "success abandoned retry_conn_reset retry_dest retry_no_node recoveries",
};

/// There is no dialer while no server runs.
pub async fn render(dialer: Option<Dialer>, address: IpAddr) -> String {
    let figures = match dialer {
        Some(dialer) => figures(&dialer, address).await.ok(),
        None => None,
    };
    let up = figures.is_some();
    let mut text = figures.unwrap_or_default();
    gauge(&mut text, "aerospike_node_up", up.into());
    text
}

async fn figures(dialer: &Dialer, address: IpAddr) -> Result<String> {
    let mut connection = dialer.dial(address).await?;
    let [cluster, statistics, namespaces, xdr] =
        connection.info(["cluster-name", "statistics", "namespaces", "get-config:context=xdr"]).await?;
    let mut text = String::new();
    NODE.write(&mut text, &[(labels(&["cluster_name"], &[&cluster]), statistics)]);
    let centres = Pairs::new(&xdr).get("dcs").unwrap_or_default();
    for (group, label, names, command) in
        [(NAMESPACE, "ns", &*namespaces, "namespace/"), (XDR, "dc", centres, "get-stats:context=xdr;dc=")]
    {
        let mut replies = Vec::new();
        for name in names.split([';', ',']).filter(|name| !name.is_empty()) {
            let [reply] = connection.info([&format!("{command}{name}")]).await?;
            replies.push((labels(&["cluster_name", label], &[&*cluster, name]), reply));
        }
        group.write(&mut text, &replies);
    }
    Ok(text)
}

impl Group {
    /// Leaves out what this version of the server does not have.
    fn write(&self, text: &mut String, replies: &[(String, String)]) {
        let replies: Vec<_> = replies.iter().map(|(labels, reply)| (labels, Pairs::new(reply))).collect();
        for (kind, names) in [("gauge", self.gauges), ("counter", self.counters)] {
            for name in names.split(' ') {
                let sample = |(labels, pairs): &(&String, Pairs)| match pairs.get(name)? {
                    "true" => Some(((*labels).clone(), 1.0)),
                    "false" => Some(((*labels).clone(), 0.0)),
                    number => Some(((*labels).clone(), number.parse::<f64>().ok()?)),
                };
                let samples: Vec<_> = replies.iter().filter_map(sample).collect();
                if !samples.is_empty() {
                    family(text, &format!("{}_{name}", self.prefix), kind, samples);
                }
            }
        }
    }
}
