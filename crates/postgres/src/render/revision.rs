//! Revisions: digests of the user's inputs that take a restart, and of those that take a reload.

use std::collections::BTreeMap;

use holdfast_protocol::postgres::{Config, Synchronous};
use holdfast_runtime::digest;
use serde::Serialize;
use serde_json::{Value, json};

use crate::validate::{Database, Storage};

/// The settings that the server reads only when it starts, but for those that Holdfast manages.
///
/// An addition restarts every database that sets it. One that is missing here, as an extension's is, still restarts
/// when the server reports it as pending; only `plan` cannot foresee that.
pub const RESTART_SETTINGS: &[&str] = &[
    "archive_mode",
    "autovacuum_freeze_max_age",
    "autovacuum_multixact_freeze_max_age",
    "autovacuum_worker_slots",
    "bonjour",
    "bonjour_name",
    "cluster_name",
    "commit_timestamp_buffers",
    "data_sync_retry",
    "debug_io_direct",
    "dynamic_shared_memory_type",
    "event_source",
    "huge_page_size",
    "huge_pages",
    "ident_file",
    "ignore_invalid_pages",
    "io_max_combine_limit",
    "io_max_concurrency",
    "io_method",
    "jit_provider",
    "logging_collector",
    "max_active_replication_origins",
    "max_connections",
    "max_files_per_process",
    "max_locks_per_transaction",
    "max_logical_replication_workers",
    "max_notify_queue_pages",
    "max_pred_locks_per_transaction",
    "max_prepared_transactions",
    "max_replication_slots",
    "max_wal_senders",
    "max_worker_processes",
    "min_dynamic_shared_memory",
    "multixact_member_buffers",
    "multixact_offset_buffers",
    "notify_buffers",
    "old_snapshot_threshold",
    "recovery_target",
    "recovery_target_action",
    "recovery_target_inclusive",
    "recovery_target_lsn",
    "recovery_target_name",
    "recovery_target_time",
    "recovery_target_xid",
    "reserved_connections",
    "serializable_buffers",
    "shared_buffers",
    "shared_memory_type",
    "shared_preload_libraries",
    "subtransaction_buffers",
    "superuser_reserved_connections",
    "trace_connection_negotiation",
    "track_activity_query_size",
    "track_commit_timestamp",
    "transaction_buffers",
    "unix_socket_group",
    "unix_socket_permissions",
    "wal_buffers",
    "wal_decode_buffer_size",
    "wal_level",
];

/// Changing what this hashes, or how, restarts every database. A new input may appear only when it is set.
pub fn of_pod(database: &Database, user_conf: &str) -> String {
    let pod = database.pod_as_written();
    let scratch_bytes = match database.storage {
        Storage::Ephemeral { bytes } => bytes,
        Storage::Durable { .. } => None,
    };
    digest(&json!({
        "version": database.version_key(),
        "labels": pod.metadata.labels,
        "annotations": pod.metadata.annotations,
        "spec": pod.spec,
        "postgres": pod.server,
        "init": pod.init,
        "scripts": database.init_script.as_ref().map(|script| (&script.volume, &script.path)),
        "scratchBytes": scratch_bytes,
        "warmStandby": database.warm_standby,
        "settings": restart_settings(database.version.major, user_conf),
    }))
}

/// Defaults are left out, so that a field which a later version adds reloads only the databases that set it.
pub fn of_config(config: &Config) -> String {
    let rest = Config { synchronous: None, ..config.clone() };
    digest(&(without_defaults(&rest), config.synchronous.as_ref().map(without_defaults::<Synchronous>)))
}

fn without_defaults<T: Default + Serialize>(value: &T) -> Value {
    let (mut fields, defaults) = (json!(value), json!(T::default()));
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|name, field| *field != defaults[name]);
    }
    fields
}

/// The last value of each, without its spacing, quotes and comment.
fn restart_settings(major: u32, user_conf: &str) -> BTreeMap<String, &str> {
    let needs_restart =
        |name: &str| RESTART_SETTINGS.contains(&name) || (name == "autovacuum_max_workers" && major < 18);
    user_conf.lines().filter_map(setting).filter(|(name, _)| needs_restart(name)).collect()
}

fn setting(line: &str) -> Option<(String, &str)> {
    let line = line.trim_start();
    let (name, rest) = line.split_at(line.find([' ', '\t', '=', '\''])?);
    let rest = rest.trim_start();
    let rest = rest.strip_prefix('=').unwrap_or(rest).trim_start();
    let value = match rest.strip_prefix('\'') {
        Some(quoted) => &quoted[..closing_quote(quoted)],
        None => rest.split('#').next()?.trim_end(),
    };
    Some((name.to_ascii_lowercase(), value))
}

/// A quote inside a value is doubled, or follows a backslash.
fn closing_quote(quoted: &str) -> usize {
    let mut bytes = quoted.bytes().enumerate().peekable();
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'\'' if bytes.next_if(|(_, next)| *next == b'\'').is_none() => return index,
            _ => {}
        }
    }
    quoted.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_setting_is_the_same_after_other_lines() {
        let samples = ["shared_buffers = 1GB # more", r"Cluster_Name 'a''b\'#c'"];
        holdfast_test_support::fuzz_text(&samples, |text| {
            let (found, later) = (restart_settings(17, text), format!("work_mem = '\n{text}"));
            assert_eq!(restart_settings(17, &later), found);
            !found.is_empty()
        });
    }
}
