//! From a manifest to a [`Database`], or to everything that is wrong with it. Pure: it needs no cluster.

pub(crate) mod access;
mod catalog;
pub(crate) mod configuration;
mod container_fields;
mod election;
mod hba;
pub(crate) mod import;
mod model;
pub(crate) mod pod;
mod replication;
pub(crate) mod services;
mod standby;
mod storage;
#[cfg(test)]
mod tests;
mod version;

use std::collections::BTreeSet;

use holdfast_protocol::access::EXTENSIONS_ANNOTATION;
use holdfast_protocol::standby::{ACCEPT_LOSS_ANNOTATION, FINAL_POSITION_ANNOTATION};
use holdfast_reconciler::backups::POLICY_ANNOTATION;
use holdfast_reconciler::{Catalog, check_annotations};
use holdfast_runtime::findings::Findings;
pub use holdfast_runtime::findings::{Finding, Invalid};
use holdfast_runtime::syntax::{MAX_STATEFUL_SET_CHARS, is_dns_label};

pub use self::configuration::{CONFIG_KEY, MAX_CONFIG_BYTES, UserConf};
pub use self::hba::HBA_KEY;
pub use self::model::*;
pub use self::pod::{INIT_CONTAINER, POSTGRES_CONTAINER};
pub use self::version::{Flavour, Version};
use crate::api::spec::{Metadata, PostgresSpec, StandbyMode, StorageType, StreamingMode};
use crate::api::{DeletionPolicy, Postgres, deletion_policy, stated_policies};
use crate::render::CONSENT_ANNOTATION;

pub const MAX_NAME_CHARS: usize = MAX_STATEFUL_SET_CHARS;
/// The standbys and one fresh copy must fit in the server's default of ten WAL senders.
pub const MAX_REPLICAS: u32 = 9;
/// Those that only a Postgres takes.
const ANNOTATIONS: &[&str] = &[
    ACCEPT_LOSS_ANNOTATION,
    FINAL_POSITION_ANNOTATION,
    import::FROM,
    import::DATABASES,
    import::JOBS,
    CONSENT_ANNOTATION,
    EXTENSIONS_ANNOTATION,
];

pub fn validate(postgres: &Postgres) -> Result<Database, Invalid> {
    let (database, findings) = holdfast_reconciler::validate(postgres);
    Ok(Database { ignored: findings.ignored, ..database? })
}

/// Goes on past errors wherever it can. It returns `None` only after recording one.
pub(crate) fn read(postgres: &Postgres, catalog: &Catalog, findings: &mut Findings) -> Option<Database> {
    check_annotations(&postgres.metadata, ANNOTATIONS, findings);
    let name = postgres.metadata.name.clone().unwrap_or_default();
    check_name(&name, findings);
    let raw = postgres.spec.to_value();
    if raw.is_null() {
        findings.refuse("spec", "is required; give at least `version` and `storage`");
        return None;
    }
    if raw.get("tls").is_some_and(serde_json::Value::is_null) {
        findings.ignore("spec.tls", "has no value, so clients may do without TLS; write `tls: {}` to require it");
    }
    let policies: Vec<_> = stated_policies(&raw).collect();
    let mut spec: PostgresSpec = findings.decode("spec", raw)?;
    let moved = container_fields::move_to_container(&mut spec, findings);
    let resolved = catalog::resolve(&spec.version, catalog).map_err(|error| findings.errors.push(error)).ok();
    let (version, catalog_entry) = resolved.unzip();
    let replicas = replication::replicas(&spec, findings);
    check_lifecycle(&spec, &policies, findings);
    check_unbuilt(&spec, findings);
    let storage = storage::storage(&spec, findings);
    let synchronous = replicas.and_then(|replicas| replication::synchronous(&spec, &name, replicas, findings));
    let force_failover_after_seconds = replication::force_failover_after_seconds(&spec, findings);
    let standby = standby::standby_cluster(&postgres.metadata, &spec, findings);
    let auth_secret = access::auth_secret(spec.auth_secret.as_ref(), &name, findings);
    let client_auth = access::client_auth(&spec, version, findings);
    let tls = access::tls(spec.tls.as_ref(), spec.ssl_mode, &name, findings);
    let configuration = configuration::configuration(&spec, findings);
    access::check_secret_names(&name, &auth_secret, tls.as_ref(), configuration.secret_name.as_ref(), findings);
    let import = import::read(postgres, &spec, findings);
    let init_script = storage::init_script(&spec, findings);
    let monitor = services::monitor(spec.monitor.as_ref(), findings);
    let pod = pod::template(&spec, &name, findings);
    if let Some((image, version)) = pod.server.image.as_ref().zip(version) {
        pod::check_image(image, version.major, findings);
    }
    let services =
        services::templates(&spec.service_templates, spec.replicas.unwrap_or(1) > 1, spec.monitor.is_some(), findings);
    let election = spec.leader_election.as_ref().and_then(|given| election::timing(given, findings));
    let pooler_namespaces = listed(postgres, CONSENT_ANNOTATION);
    for name in pooler_namespaces.iter().filter(|name| !is_dns_label(name)) {
        let message = format!("{name:?} is no namespace; list their names, with commas between them");
        findings.refuse(format!("metadata.annotations[{CONSENT_ANNOTATION}]"), message);
    }
    moved.restore_paths(findings);
    Some(Database {
        name,
        namespace: postgres.metadata.namespace.clone().unwrap_or_default(),
        version: version?,
        catalog_entry: catalog_entry.flatten(),
        replicas: replicas?,
        storage: storage?,
        warm_standby: spec.standby_mode == Some(StandbyMode::Warm),
        synchronous,
        asynchronous: spec.streaming_mode == Some(StreamingMode::Asynchronous),
        force_failover_after_seconds,
        election,
        pooler_namespaces,
        allowed_extensions: listed(postgres, EXTENSIONS_ANNOTATION),
        standby,
        auth_secret,
        client_auth,
        ssl_mode: spec.ssl_mode,
        tls,
        configuration,
        init_script,
        import,
        may_restore: postgres.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(POLICY_ANNOTATION)),
        monitor,
        pod,
        has_moved_resources: moved.resources,
        services,
        halted: spec.halted,
        deletion_policy: deletion_policy(postgres),
        ignored: Vec::new(),
    })
}

/// The items of an annotation that has commas between them.
pub(crate) fn listed(postgres: &Postgres, annotation: &str) -> BTreeSet<String> {
    let text = postgres.metadata.annotations.as_ref().and_then(|all| all.get(annotation));
    text.iter()
        .flat_map(|text| text.split(','))
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(Into::into)
        .collect()
}

pub fn check_name(name: &str, findings: &mut Findings) {
    if name.len() > MAX_NAME_CHARS || !is_dns_label(name) || !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        let rule = format!("use up to {MAX_NAME_CHARS} lower-case letters, digits and inner dashes, a letter first");
        findings.refuse("metadata.name", format!("{name:?} cannot name Services and pods; {rule}"));
    }
}

fn check_lifecycle(spec: &PostgresSpec, policies: &[(&str, DeletionPolicy)], findings: &mut Findings) {
    let ephemeral = spec.storage_type == Some(StorageType::Ephemeral);
    if spec.halted && ephemeral {
        findings.refuse("spec.halted", "halting would destroy Ephemeral data; delete the database if you mean that");
    }
    for (field, policy) in policies {
        if ephemeral && *policy == DeletionPolicy::Halt {
            findings.refuse(format!("spec.{field}"), "Halt keeps claims, and Ephemeral storage has none; use Delete");
        }
        if spec.halted && *policy == DeletionPolicy::DoNotTerminate {
            findings.refuse("spec.halted", format!("DoNotTerminate forbids halting; set spec.{field} to Halt first"));
        }
        if let Some((other, safer)) = policies.iter().find(|(_, other)| other < policy) {
            findings.ignore(format!("spec.{field}"), format!("spec.{other} is {safer:?}, which is safer, so it wins"));
        }
    }
}

/// Features that Holdfast lacks. One is refused where doing without it would serve the wrong data.
fn check_unbuilt(spec: &PostgresSpec, findings: &mut Findings) {
    match spec.mode.as_deref() {
        None | Some("" | "RemoteReplica") => {}
        Some("Standalone" | "Cluster") => findings.ignore("spec.mode", "spec.replicas decides"),
        Some(mode) => findings.refuse("spec.mode", format!("{mode:?} is unknown; use Standalone or Cluster")),
    }
    if spec.distributed {
        findings.refuse("spec.distributed", "a database cannot span Kubernetes clusters; remove the field");
    }
    for (field, value, why) in [
        (
            "spec.archiver",
            &spec.archiver,
            "it takes no backups; name a BackupPolicy in the annotation holdfast.dev/backup-policy",
        ),
        ("spec.coordinator", &spec.coordinator, "the agent in `postgres` does the work of pg-coordinator"),
        ("spec.healthChecker", &spec.health_checker, "each member's agent checks its server"),
        ("spec.arbiter", &spec.arbiter, "a Lease breaks ties, so no arbiter pod runs"),
        ("spec.autoOps", &spec.auto_ops, "no recommendations are made"),
        ("spec.allowedSchemas", &spec.allowed_schemas, "there is no schema manager"),
    ] {
        findings.ignore_if_set(field, value, why);
    }
    findings.ignore_if_set("spec.readReplicas", &spec.read_replicas, "only hot standbys serve reads");
    findings.ignore_if_set("spec.enforceFsGroup", &spec.enforce_fs_group, "no container runs as root");
}

/// The user's labels and annotations, without the keys that selectors and agents depend on.
fn metadata(field: &str, given: &Metadata, findings: &mut Findings) -> Metadata {
    const OUR_LABELS: [&str; 7] = [
        "app.kubernetes.io/name",
        "app.kubernetes.io/instance",
        "app.kubernetes.io/managed-by",
        "app.kubernetes.io/component",
        "postgreses.kubedb.com/database.cluster",
        "controller-revision-hash",
        holdfast_protocol::postgres::ROLE_LABEL,
    ];
    let mut kept = given.clone();
    findings.metadata(field, &mut kept.labels, &mut kept.annotations, |key| OUR_LABELS.contains(&key));
    kept
}
