//! What a node's figures say of each namespace: how full it is, and whether its deletes would survive a restart.

use std::collections::BTreeMap;

use holdfast_protocol::Problem;
use holdfast_protocol::aerospike::{Fill, Usage, reason};

use super::cold_start::SETTING;
use super::conf::Section;
use super::replication_factor::FACTOR;
use super::wire::Pairs;

/// What can run out: the figures that add up to its use, its size, and the percentage of that at which writes stop.
/// The last two are for servers before 7.0.
const RESOURCES: [(&str, &[&str], &str, &str); 4] = [
    ("data", &["data_used_bytes"], "data_total_bytes", "storage-engine.stop-writes-used-pct"),
    ("indexes", &["index_used_bytes", "set_index_used_bytes", "sindex_used_bytes"], "indexes-memory-budget", ""),
    ("device", &["device_used_bytes"], "device_total_bytes", "storage-engine.max-used-pct"),
    ("memory", &["memory_used_bytes"], "memory-size", "stop-writes-pct"),
];

/// From the reply to `namespace/`. `last` is what was reported before.
pub fn read(reply: &str, last: Option<&Usage>) -> Usage {
    let pairs = Pairs::new(reply);
    let fill = |(name, parts, size, percent): (&str, &[&str], &str, &str)| {
        let percent = pairs.number(percent).filter(|it| (1..100).contains(it)).unwrap_or(100);
        let limit = pairs.number(size).filter(|size| *size > 0)? / 100 * percent;
        let used = parts.iter().filter_map(|key| pairs.number(key)).fold(0, u64::saturating_add);
        let reported = last.and_then(|last| last.fills.get(name)).map(|fill| fill.used);
        Some((name.to_owned(), Fill { used: coarse(used, limit, reported), limit }))
    };
    let count = |key| pairs.get(key)?.parse().ok();
    Usage {
        fills: RESOURCES.into_iter().filter_map(fill).collect(),
        writes_stopped: pairs.is("stop_writes") || pairs.is("clock_skew_stop_writes"),
        replication_factor: count(FACTOR),
        copies: count("effective_replication_factor"),
    }
}

/// Each change of a report is a write to the API server, so this rounds up, and follows a fall only when it is large.
fn coarse(used: u64, limit: u64, reported: Option<u64>) -> u64 {
    let step = (used / 32).max(limit / 2048).max(1).next_power_of_two();
    let rounded = used.div_ceil(step).saturating_mul(step);
    reported.filter(|reported| *reported >= used && reported - used <= 2 * step).unwrap_or(rounded)
}

/// For Community Edition, where a delete only drops the record from the index. `figures` are by namespace.
pub fn non_durable_deletes(conf: &Section, figures: &BTreeMap<String, String>) -> Option<Problem> {
    let has_deleted = |name: &String| {
        let pairs = figures.get(name).map(|reply| Pairs::new(reply));
        pairs.is_some_and(|pairs| pairs.iter().any(|(key, count)| key.ends_with("_delete_success") && count != "0"))
    };
    let namespace = conf.all("namespace").find(|namespace| {
        let storage = namespace.at(&["storage-engine"]);
        storage.get("file").or(storage.get("device")).is_some()
            && storage.get(SETTING).is_none()
            && has_deleted(&namespace.name)
    })?;
    let message = format!(
        "records were deleted from namespace {}, and a restart will read them back from the volume; in its \
         storage-engine of type device, set {SETTING} to true to have a restarted node refill from the others, or to \
         false to accept that",
        namespace.name
    );
    Some(Problem::new(reason::DELETES_NOT_DURABLE, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "stop_writes=true;data_used_bytes=640000;data_total_bytes=1000000;index_used_bytes=64;\
                          indexes-memory-budget=0;storage-engine.stop-writes-used-pct=70";

    #[test]
    fn the_limit_is_where_writes_stop() {
        let fills = [("data".into(), Fill { used: 655_360, limit: 700_000 })].into();
        assert_eq!(read(SAMPLE, None), Usage { fills, writes_stopped: true, ..Usage::default() });
    }

    #[test]
    fn a_use_that_wavers_is_reported_once() {
        let first = coarse(655_361, 700_000, None);
        assert_eq!([655_359, 655_361, 640_000].map(|used| coarse(used, 700_000, Some(first))), [first; 3]);
        assert!(coarse(400_000, 700_000, Some(first)) < 420_000);
    }

    #[test]
    fn a_fuzzed_use_is_never_understated() {
        holdfast_test_support::fuzz_text(&[SAMPLE], |reply| {
            let Some(fill) = read(reply, None).fills.remove("data") else { return false };
            assert!(fill.used >= Pairs::new(reply).number("data_used_bytes").unwrap_or(0));
            true
        });
    }
}
