//! Members, synchronous commit and forced failover.

use holdfast_protocol::postgres::{self as protocol, Synchronous};
use holdfast_runtime::findings::Findings;

use super::MAX_REPLICAS;
use crate::api::spec::{CommitLevel, PostgresSpec, StreamingMode, SynchronousMode, SynchronousSpec};

const CONFIG: &str = "spec.synchronousReplicationConfig";

pub fn replicas(spec: &PostgresSpec, findings: &mut Findings) -> Option<u32> {
    let given = spec.replicas.unwrap_or(1);
    let replicas = u32::try_from(given).ok().filter(|replicas| (1..=MAX_REPLICAS).contains(replicas));
    if replicas.is_none() {
        let remedy = format!("use 1 to {MAX_REPLICAS}, or spec.halted to stop the database");
        findings.refuse("spec.replicas", format!("{given} is out of range; {remedy}"));
    }
    replicas
}

pub fn synchronous(spec: &PostgresSpec, name: &str, replicas: u32, findings: &mut Findings) -> Option<Synchronous> {
    if spec.streaming_mode != Some(StreamingMode::Synchronous) {
        if spec.synchronous_replication_config.is_some() {
            findings.refuse(CONFIG, "it applies only where spec.streamingMode is Synchronous; set that");
        }
        return None;
    }
    if replicas == 1 {
        let remedy = "set spec.replicas to 2 or more";
        findings.refuse("spec.streamingMode", format!("with no standby, every commit would wait for ever; {remedy}"));
        return None;
    }
    let config = spec.synchronous_replication_config.clone().unwrap_or_default();
    let given = config.num_sync_replicas.unwrap_or(1);
    let Some(acks) = u32::try_from(given).ok().filter(|acks| (1..replicas).contains(acks)) else {
        let message = format!("{given} does not fit {replicas} members; use 1 to {}, or add members", replicas - 1);
        findings.refuse(format!("{CONFIG}.numSyncReplicas"), message);
        return None;
    };
    let commit_level = match config.commit_level {
        None | Some(CommitLevel::On) => protocol::CommitLevel::On,
        Some(CommitLevel::RemoteApply) => protocol::CommitLevel::RemoteApply,
        Some(CommitLevel::RemoteWrite) => protocol::CommitLevel::RemoteWrite,
        Some(CommitLevel::Local) => protocol::CommitLevel::Local,
        Some(CommitLevel::Off) => protocol::CommitLevel::Off,
    };
    let standbys = standbys(&config, name, replicas, acks, findings);
    Some(Synchronous { acks, by_priority: config.mode == Some(SynchronousMode::First), standbys, commit_level })
}

fn standbys(config: &SynchronousSpec, name: &str, replicas: u32, acks: u32, findings: &mut Findings) -> Vec<u32> {
    let field = format!("{CONFIG}.standbyNames");
    let names = &config.standby_names;
    if config.use_wildcard && !names.is_empty() {
        findings.refuse(&field, "contradicts useWildcard; remove one of the two");
    }
    if !names.is_empty() && names.len() < acks as usize {
        findings.refuse(&field, format!("each commit waits for {acks} standbys; name at least as many"));
    }
    let mut ordinals = Vec::new();
    for (index, standby) in names.iter().enumerate() {
        let field = format!("{field}[{index}]");
        match (0..replicas).find(|ordinal| *standby == format!("{name}-{ordinal}")) {
            Some(ordinal) if ordinals.contains(&ordinal) => {
                findings.refuse(field, format!("{standby} is named twice; remove one"));
            }
            Some(ordinal) => ordinals.push(ordinal),
            None => {
                findings.refuse(field, format!("{standby:?} is no member; use {name}-0 to {name}-{}", replicas - 1))
            }
        }
    }
    ordinals
}

pub fn force_failover_after_seconds(spec: &PostgresSpec, findings: &mut Findings) -> Option<u64> {
    const KEEP: &str = "standbys have capped slots; to keep more WAL, set wal_keep_size in spec.configuration";
    let given = spec.replication.as_ref()?;
    findings.ignore_if_set("spec.replication.walLimitPolicy", &given.wal_limit_policy, "standbys have capped slots");
    findings.ignore_if_set("spec.replication.walKeepSize", &given.wal_keep_size, KEEP);
    findings.ignore_if_set("spec.replication.walKeepSegment", &given.wal_keep_segment, KEEP);
    findings.ignore_if_set(
        "spec.replication.maxSlotWALKeepSize",
        &given.max_slot_wal_keep_size,
        "to change the slots' cap, set max_slot_wal_keep_size in spec.configuration",
    );
    let field = "spec.replication.forceFailoverAcceptingDataLossAfter";
    let wait = findings.duration(field, given.force_failover_accepting_data_loss_after.as_ref()?)?;
    if wait.is_zero() {
        findings.refuse(field, "zero could mean at once or never; give a wait such as 30s, or remove the field");
    }
    Some(wait.as_secs().saturating_add((wait.subsec_nanos() > 0).into()))
}
