//! Which settings the server knows, and which it takes while it runs. Only the common sections are checked.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use crate::conf::{Section, number};

/// A section, its live keys, and its other keys.
const KNOWN: [(&str, &str, &str); 3] = [
    (
        "service",
        "advertise-ipv6 batch-index-threads batch-max-buffers-per-queue batch-max-requests batch-max-unused-buffers \
         cluster-name enable-benchmarks-fabric enable-health-check enable-hist-info info-max-ms info-threads \
         microsecond-histograms migrate-fill-delay migrate-max-num-incoming migrate-threads min-cluster-size \
         proto-fd-idle-ms proto-fd-max query-max-done query-threads-limit service-threads sindex-builder-threads \
         sindex-gc-period ticker-interval tls-refresh-period transaction-max-ms transaction-retry-ms",
        "auto-pin cgroup-mem-tracking debug-allocations disable-udf-execution enforce-best-practices feature-key-file \
         group log-local-time log-millis node-id os-group-perms pidfile run-as-daemon stay-quiesced user work-directory",
    ),
    (
        "namespace",
        "active-rack allow-ttl-without-nsup background-query-max-rps conflict-resolution-policy conflict-resolve-writes \
         default-read-touch-ttl-pct default-ttl disable-write-dup-res disallow-expunge disallow-null-setname \
         enable-benchmarks-read enable-benchmarks-write evict-hist-buckets evict-indexes-memory-pct evict-tenths-pct \
         ignore-migrate-fill-delay indexes-memory-budget max-record-size migrate-order migrate-retransmit-ms \
         migrate-sleep nsup-hist-period nsup-period nsup-threads prefer-uniform-balance rack-id \
         read-consistency-level-override reject-non-xdr-writes reject-xdr-writes replication-factor \
         single-query-threads stop-writes-sys-memory-pct strong-consistency-allow-expunge transaction-pending-limit \
         truncate-threads write-commit-level-override",
        "auto-revive disable-cold-start-eviction index-stage-size index-type partition-tree-sprigs sindex-stage-size \
         sindex-type storage-engine strong-consistency",
    ),
    (
        "storage-engine",
        "compression compression-level defrag-lwm-pct defrag-queue-min defrag-sleep enable-benchmarks-storage \
         evict-used-pct flush-max-ms flush-size max-write-cache post-write-cache read-page-cache stop-writes-avail-pct \
         stop-writes-used-pct",
        "cold-start-empty commit-to-device data-size defrag-startup-minimum device direct-files disable-odsync \
         encryption encryption-key-file file filesize",
    ),
];
const ENTERPRISE: &str = "active-rack commit-to-device compression encryption encryption-key-file feature-key-file \
    index-type migrate-fill-delay prefer-uniform-balance rack-id security sindex-type stay-quiesced strong-consistency \
    tls tls-name tls-port xdr";
const RANGES: [(&str, u64, u64); 6] = [
    ("data-size", 512 << 20, 256 << 40),
    ("default-ttl", 0, 3650 * 86400),
    ("migrate-threads", 0, 100),
    ("nsup-period", 0, u32::MAX as u64),
    ("proto-fd-max", 1024, 2 << 20),
    ("replication-factor", 1, 256),
];
const SERVICE_DEFAULTS: [(&str, &str); 3] =
    [("migrate-threads", "1"), ("proto-fd-max", "15000"), ("ticker-interval", "10")];
const NAMESPACE_DEFAULTS: [(&str, &str); 7] = [
    ("default-ttl", "0"),
    ("migrate-sleep", "1"),
    ("nsup-period", "0"),
    ("rack-id", "0"),
    ("replication-factor", "2"),
    ("storage-engine.stop-writes-used-pct", "70"),
    ("strong-consistency", "false"),
];

type Values = BTreeMap<String, String>;

/// By context: `service`, `network`, `security` or `namespace/NAME`.
pub struct Settings {
    contexts: BTreeMap<String, Values>,
    enterprise: bool,
}

impl Settings {
    pub fn read(conf: &Section, enterprise: bool) -> Result<Self> {
        check(conf, enterprise, true)?;
        ensure!(conf.at(&["service"]).get("cluster-name").is_some(), "must configure 'cluster-name'");
        ensure!(enterprise || conf.all("namespace").count() <= 2, "too many namespaces (max is 2)");
        let mut contexts = BTreeMap::new();
        for section in &conf.sections {
            let (context, defaults) = match &*section.kind {
                "service" => ("service".into(), &SERVICE_DEFAULTS[..]),
                "namespace" => (format!("namespace/{}", section.name), &NAMESPACE_DEFAULTS[..]),
                "network" | "security" => (section.kind.clone(), &[][..]),
                _ => continue,
            };
            let mut values: Values = defaults.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
            flatten(section, "", &mut values);
            if section.kind == "namespace" {
                let name = &section.name;
                ensure!(
                    can_expire(&values),
                    "{{{name}}} must configure non-zero 'nsup-period' or 'allow-ttl-without-nsup' true if \
                     'default-ttl' is non-zero"
                );
                let has = |key| section.at(&["storage-engine"]).get(key).is_some();
                let is_backed = has("data-size") || has("file") || has("device");
                ensure!(is_backed, "{{{name}}} must configure 'data-size' if not using storage backing");
            }
            contexts.insert(context, values);
        }
        Ok(Self { contexts, enterprise })
    }

    pub fn get(&self, context: &str, key: &str) -> &str {
        self.contexts.get(context).and_then(|values| values.get(key)).map_or("", String::as_str)
    }

    pub fn of_namespace(&self, name: &str, key: &str) -> u64 {
        self.get(&format!("namespace/{name}"), key).parse().unwrap_or(0)
    }

    pub fn list(&self, context: &str) -> String {
        let pairs = self.contexts.get(context).into_iter().flatten();
        pairs.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(";")
    }

    /// Says whether the setting was taken.
    pub fn set(&mut self, context: &str, key: &str, value: &str) -> bool {
        let is_live = |section| KNOWN.iter().any(|(known, live, _)| *known == section && lists(live, key));
        let stored = match context.split('/').next().unwrap_or_default() {
            "namespace" if is_live("storage-engine") => format!("storage-engine.{key}"),
            section @ ("service" | "namespace") if is_live(section) => key.into(),
            "network" if key.starts_with("heartbeat.") || key.starts_with("fabric.") => key.into(),
            "security" => key.into(),
            _ => return false,
        };
        let mut values = self.contexts.get(context).cloned().unwrap_or_default();
        values.insert(stored, plain(value));
        let is_taken =
            (self.enterprise || !lists(ENTERPRISE, key)) && check_value(key, value).is_ok() && can_expire(&values);
        if is_taken {
            self.contexts.insert(context.into(), values);
        }
        is_taken
    }
}

fn lists(keys: &str, key: &str) -> bool {
    keys.split(' ').any(|listed| listed == key)
}

fn plain(value: &str) -> String {
    number(value).map_or_else(|| value.into(), |number| number.to_string())
}

fn flatten(section: &Section, prefix: &str, values: &mut Values) {
    for entry in &section.entries {
        let value = if entry.key == "node-id" { entry.words[0].clone() } else { plain(&entry.words.join(":")) };
        values.insert(format!("{prefix}{}", entry.key), value);
    }
    for inner in &section.sections {
        flatten(inner, &format!("{prefix}{}.", inner.kind), values);
    }
}

fn can_expire(values: &Values) -> bool {
    let is = |key: &str, value: &str| values.get(key).is_some_and(|found| found == value);
    is("default-ttl", "0") || !is("nsup-period", "0") || is("allow-ttl-without-nsup", "true")
}

/// `is_checked` is false below `network` and `xdr`, which reuse the names of other sections.
fn check(section: &Section, enterprise: bool, is_checked: bool) -> Result<()> {
    let entries = section.entries.iter().map(|entry| (&entry.key, entry.line));
    for (key, line) in entries.chain(section.sections.iter().map(|inner| (&inner.kind, inner.line))) {
        ensure!(enterprise || !lists(ENTERPRISE, key), "line {line} :: '{key}' is enterprise-only");
    }
    let known = KNOWN.iter().find(|(kind, ..)| is_checked && *kind == section.kind);
    for entry in &section.entries {
        let (key, line) = (&entry.key, entry.line);
        let is_known = known.is_none_or(|(_, live, rest)| lists(live, key) || lists(rest, key));
        ensure!(is_known, "line {line} :: unknown config parameter name '{key}'");
        check_value(key, &entry.words[0]).map_err(|error| anyhow::anyhow!("line {line} :: {error}"))?;
    }
    let is_checked = is_checked && !matches!(&*section.kind, "network" | "xdr");
    section.sections.iter().try_for_each(|inner| check(inner, enterprise, is_checked))
}

fn check_value(key: &str, value: &str) -> Result<()> {
    ensure!(
        key != "node-id" || u64::from_str_radix(value, 16).is_ok(),
        "node-id must be a 64-bit hex number, not {value}"
    );
    let Some((_, least, most)) = RANGES.iter().find(|(known, ..)| *known == key) else { return Ok(()) };
    let Some(number) = number(value) else { bail!("{key} must be an unsigned number, not {value}") };
    ensure!((*least..=*most).contains(&number), "{key} must be >= {least} and <= {most}, not {number}");
    Ok(())
}
