//! Which settings a running server can take, and by which command.
//!
//! The server gives one and the same error for a setting that needs a restart and for a wrong one, so this is decided
//! here, beforehand. A setting that is not listed needs a restart, which is always safe.

use std::collections::BTreeMap;

use holdfast_protocol::aerospike::Config;
use holdfast_runtime::digest;

use super::{Line, Section};

const SERVICE: &str = "advertise-ipv6 batch-index-threads batch-max-buffers-per-queue batch-max-requests \
    batch-max-unused-buffers enable-benchmarks-fabric enable-health-check enable-hist-info info-max-ms info-threads \
    microsecond-histograms migrate-fill-delay migrate-max-num-incoming migrate-threads min-cluster-size \
    proto-fd-idle-ms proto-fd-max query-max-done query-threads-limit service-threads sindex-builder-threads \
    sindex-gc-period ticker-interval tls-refresh-period transaction-max-ms transaction-retry-ms";
const HEARTBEAT: &str = "connect-timeout-ms interval mtu timeout";
const FABRIC: &str = "channel-bulk-recv-threads channel-ctrl-recv-threads channel-meta-recv-threads \
    channel-rw-recv-threads recv-rearm-threshold";
/// Not `rack-id`, `active-rack` or `prefer-uniform-balance`, which wait for a recluster.
const NAMESPACE: &str = "allow-ttl-without-nsup apply-ttl-reductions background-query-max-rps \
    conflict-resolution-policy conflict-resolve-writes default-read-touch-ttl-pct default-ttl disable-mrt-writes \
    disable-write-dup-res disallow-expunge disallow-null-setname enable-benchmarks-batch-sub \
    enable-benchmarks-ops-sub enable-benchmarks-read enable-benchmarks-udf enable-benchmarks-udf-sub \
    enable-benchmarks-write enable-hist-proxy evict-hist-buckets evict-indexes-memory-pct evict-tenths-pct \
    ignore-migrate-fill-delay indexes-memory-budget inline-short-queries max-record-size migrate-order \
    migrate-retransmit-ms migrate-skip-unreadable migrate-sleep mrt-duration nsup-hist-period nsup-period \
    nsup-threads read-consistency-level-override reject-non-xdr-writes reject-xdr-writes single-query-threads \
    stop-writes-sys-memory-pct strong-consistency-allow-expunge tomb-raider-eligible-age tomb-raider-period \
    transaction-pending-limit truncate-threads write-commit-level-override xdr-bin-tombstone-ttl \
    xdr-tomb-raider-period xdr-tomb-raider-threads";
const SET: &str =
    "default-read-touch-ttl-pct default-ttl disable-eviction enable-index stop-writes-count stop-writes-size";
const STORAGE: &str = "cache-replica-writes compression compression-acceleration compression-level defrag-lwm-pct \
    defrag-queue-min defrag-sleep enable-benchmarks-storage evict-used-pct flush-max-ms flush-size max-write-cache \
    post-write-cache read-page-cache stop-writes-avail-pct stop-writes-used-pct tomb-raider-sleep";
const INDEX: &str = "evict-mounts-pct mounts-budget";
const GEO: &str = "max-cells max-level min-level";
const SECURITY: &str = "privilege-refresh-period session-ttl tps-weight";
const AUDIT: &str = "report-authentication report-sys-admin report-user-admin report-violation";
const DC: &str = "max-recoveries-interleaved period-ms";
const SHIPPING: &str = "compression-level compression-threshold delay-ms enable-compression forward hot-key-ms \
    ignore-expunges max-throughput sc-replication-wait-ms ship-nsup-deletes transaction-queue-limit";

/// What shapes the shared memory that an Enterprise server leaves in its pod for the next.
const LAYOUT: &str = "data-in-memory data-size device file filesize index-stage-size index-type memory-size mount \
    namespace partition-tree-sprigs sindex-stage-size sindex-type single-bin storage-engine write-block-size";

const LOG_SET: &str = "log-set:";

/// A configuration, split into what can change live and what cannot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SplitConfig {
    /// Each command without its `=VALUE`, and the value.
    pub live: BTreeMap<String, String>,
    /// A digest of all the rest.
    pub fixed: String,
}

/// `namespace_key` is how this server's commands name a namespace.
pub fn split(root: &Section, namespace_key: &str) -> SplitConfig {
    let (mut rest, mut live) = (root.clone(), BTreeMap::new());
    let mut take = |section: &mut Section, keys: &str, command: &str| {
        // A `;` would start another argument of the command.
        let is_live = |line: &mut Line| keys.split(' ').any(|key| key == line.key) && !line.value.contains(';');
        let lines = section.lines.extract_if(.., is_live);
        live.extend(lines.map(|line| (format!("set-config:context={command}{}", line.key), line.value)));
    };
    for top in &mut rest.children {
        let (key, namespace) = (top.key.clone(), format!("namespace;{namespace_key}={};", top.name()));
        match key.as_str() {
            "service" => take(top, SERVICE, "service;"),
            "security" => take(top, SECURITY, "security;"),
            "namespace" => take(top, NAMESPACE, &namespace),
            _ => {}
        }
        for inner in &mut top.children {
            let (inner_key, name) = (inner.key.clone(), inner.name().to_owned());
            match (key.as_str(), inner_key.as_str()) {
                ("network", "heartbeat") => take(inner, HEARTBEAT, "network;heartbeat."),
                ("network", "fabric") => take(inner, FABRIC, "network;fabric."),
                ("namespace", "set") => take(inner, SET, &format!("{namespace}set={name};")),
                ("namespace", "storage-engine") => take(inner, STORAGE, &namespace),
                ("namespace", "index-type" | "sindex-type") => take(inner, INDEX, &format!("{namespace}{inner_key}.")),
                ("namespace", "geo2dsphere-within") => take(inner, GEO, &format!("{namespace}{inner_key}-")),
                ("security", "log") => take(inner, AUDIT, "security;log."),
                ("xdr", "dc") => {
                    take(inner, DC, &format!("xdr;dc={name};"));
                    for shipped in &mut inner.children {
                        let command = format!("xdr;dc={name};namespace={};", shipped.name());
                        take(shipped, SHIPPING, &command);
                    }
                }
                _ => {}
            }
        }
        // These exist only to hold settings, so a command is all that it takes to add one.
        let is_holder = |inner: &Section| ["set", "log", "geo2dsphere-within"].contains(&inner.key.as_str());
        top.children.retain(|inner| !is_holder(inner) || !inner.lines.is_empty() || !inner.children.is_empty());
    }
    // The server numbers its sinks in the order of the file.
    for (id, sink) in rest.ensure("logging").children.iter_mut().enumerate() {
        for line in sink.lines.extract_if(.., |line| line.key == "context" && !line.value.contains(';')) {
            let (context, level) = line.value.split_once(' ').unwrap_or_default();
            live.insert(format!("{LOG_SET}id={id};{context}"), level.into());
        }
    }
    SplitConfig { live, fixed: digest(&rest.to_string()) }
}

/// As [`split`] for a rendered file, but for the replication factors, which change apart from any configuration.
pub fn split_without_factors(text: &str, namespace_key: &str) -> SplitConfig {
    let mut root = Section::parse(text);
    for namespace in root.children.iter_mut().filter(|section| section.key == "namespace") {
        namespace.remove("replication-factor");
    }
    split(&root, namespace_key)
}

/// Whether a server that runs `old` can be brought to `new` by commands alone.
pub fn is_live_change(old: &SplitConfig, new: &SplitConfig) -> bool {
    // A setting that is taken out returns to a default that only the server knows.
    let none_removed = old.live.keys().all(|command| new.live.contains_key(command));
    // Setting `any` would undo the sink's other levels.
    let undoes_levels =
        new.live.iter().filter(|&(command, level)| old.live.get(command) != Some(level)).any(|(command, _)| {
            let sink = command.strip_suffix("any").filter(|sink| sink.starts_with(LOG_SET) && sink.ends_with(';'));
            sink.is_some_and(|sink| new.live.keys().any(|other| other != command && other.starts_with(sink)))
        });
    old.fixed == new.fixed && none_removed && !undoes_levels
}

/// Whether a server on `new` could take over the memory of one on `old`. If not, it needs a new pod, which has none.
pub fn is_same_layout(old: &Config, new: &Config) -> bool {
    fn layout(config: &Config) -> impl Iterator<Item = (&str, &str)> {
        config.namespace_lines().filter(|(_, line)| LAYOUT.split(' ').any(|key| line.split(' ').next() == Some(key)))
    }
    layout(old).eq(layout(new))
}
