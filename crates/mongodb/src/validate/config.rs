//! `additionalMongodConfig`.

mod flatten;
#[cfg(test)]
mod tests;

use std::path::{Component, Path};

use holdfast_protocol::layout::{PEER_PORT, STATUS_PORT, TOOLS_DIR};
use holdfast_protocol::mongodb::{Config, DATA_DIR, JOURNAL_DIR, LOG_DIR, PORT};
use holdfast_runtime::crd::Embedded;
use holdfast_runtime::findings::Findings;
use serde_json::Value;

use self::flatten::{Flat, flatten, nest};
use super::fits;
use crate::model::{Placement, ResourceKind, Tls, Version};

/// The agents' Secret holds one configuration for each revision in use.
pub const MAX_CONFIG_KIB: usize = 32;

/// Options that would break the set or open it to anyone: the path, the one harmless value, and the cause.
const FIXED: [(&str, Option<&str>, &str); 12] = [
    ("processManagement.fork", Some("false"), "the agent must keep the server as its child"),
    ("security.authorization", Some("enabled"), "the resource decides whether clients log in"),
    ("security.transitionToAuth", Some("false"), "the resource decides whether clients log in"),
    ("security.clusterAuthMode", Some("keyFile"), "members log in to each other with the keyfile"),
    ("security.keyFile", None, "Holdfast makes the keyfile"),
    ("replication.replSetName", None, "the replica set is named after the resource"),
    ("replication.replSet", None, "the replica set is named after the resource"),
    ("storage.engine", Some("wiredTiger"), "members keep their data in WiredTiger"),
    ("net.unixDomainSocket.pathPrefix", Some("/tmp"), "Holdfast decides where the server's files are"),
    ("sharding", None, "the type of the resource decides whether it is sharded"),
    ("config", None, "Holdfast writes the configuration file"),
    ("outputConfig", Some("false"), "the server would print its configuration and stop"),
];

/// Options that the agent sets, and that a manifest can do without.
const MANAGED: [(&[&str], &str); 5] = [
    (&["net.bindIp", "net.bindIpAll"], "the server listens on all of its pod's addresses"),
    (&["processManagement.pidFilePath"], "the agent keeps track of the server"),
    (&["storage.journal.enabled"], "a replica set always keeps a journal"),
    (
        &["setParameter.authenticationMechanisms", "setParameter.enableLocalhostAuthBypass"],
        "the resource's security section decides how clients log in",
    ),
    (
        &[
            "net.tls.certificateKeyFile",
            "net.tls.certificateKeyFilePassword",
            "net.tls.PEMKeyFile",
            "net.tls.PEMKeyPassword",
            "net.tls.CAFile",
            "net.tls.clusterFile",
            "net.tls.clusterPassword",
            "net.tls.clusterCAFile",
            "net.tls.allowConnectionsWithoutCertificates",
        ],
        "the resource's security section decides on the certificates",
    ),
];

const ENTERPRISE: [&str; 11] = [
    "auditLog",
    "snmp",
    "security.enableEncryption",
    "security.encryptionCipherMode",
    "security.encryptionKeyFile",
    "security.kmip",
    "security.ldap",
    "security.redactClientLogData",
    "storage.inMemory",
    "setParameter.auditAuthorizationSuccess",
    "setParameter.oidcIdentityProviders",
];

/// Directories of the image or of the agent, which a data volume must neither hide nor lie in.
const TAKEN_DIRS: [&str; 13] = [
    "/bin",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/proc",
    "/sbin",
    "/sys",
    "/tmp",
    "/usr",
    TOOLS_DIR,
    JOURNAL_DIR,
    LOG_DIR,
];

/// Reads `field.additionalMongodConfig`, and leaves `mechanisms` and `metrics_port` to the caller. A lenient `net.tls.mode` makes `tls` optional.
pub fn read(
    kind: ResourceKind,
    field: &str,
    given: Option<&Embedded>,
    tls: Option<&mut Tls>,
    findings: &mut Findings,
) -> Config {
    let field = format!("{field}.additionalMongodConfig");
    let given = given.filter(|given| fits(&field, given, MAX_CONFIG_KIB, findings));
    let mut flat = given.map(|given| flatten(&field, &given.0, findings)).unwrap_or_default();
    let has_tls = tls.is_some();
    rename_ssl(&field, &mut flat, findings);
    read_tls_mode(&field, &mut flat, tls, findings);
    let port = flat.remove("net.port").and_then(|port| read_port(&format!("{field}.net.port"), &port, findings));
    let data_dir = flat.remove("storage.dbPath");
    let data_dir = data_dir.and_then(|path| read_data_dir(&format!("{field}.storage.dbPath"), &path, findings));
    flat.retain(|path, value| is_the_users(&format!("{field}.{path}"), path, value, has_tls, findings));
    if kind.is_routers() {
        for (path, _) in flat.extract_if(.., |path, _| is_under(path, "storage") || is_under(path, "replication")) {
            findings.refuse(format!("{field}.{path}"), "a router holds no data, and would not start; remove it");
        }
    }
    let forbids_scans = flat.get("setParameter.notablescan").is_some_and(|it| !["false", "0"].contains(&&*text(it)));
    if kind == ResourceKind::ApplicationDatabase && forbids_scans {
        findings.refuse(format!("{field}.setParameter.notablescan"), "Ops Manager's queries would fail; remove it");
    }
    Config {
        settings: nest(flat),
        port: port.unwrap_or(PORT),
        data_dir: data_dir.unwrap_or_else(|| DATA_DIR.into()),
        separate_journal: kind != ResourceKind::Community && !kind.is_routers(),
        cluster_role: kind.cluster_role(),
        tls: has_tls,
        ..Config::default()
    }
}

/// The server reads a quoted value as it would the bare one.
fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn is_under(path: &str, section: &str) -> bool {
    path.strip_prefix(section).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn is_the_users(field: &str, path: &str, value: &Value, has_tls: bool, findings: &mut Findings) -> bool {
    let ours = FIXED.iter().map(|(ours, ..)| ours).chain(MANAGED.iter().flat_map(|(paths, _)| *paths));
    if let Some((_, harmless, cause)) = FIXED.iter().find(|(fixed, ..)| is_under(path, fixed)) {
        if *harmless != Some(&text(value)) {
            findings.refuse(field, format!("cannot be set, as {cause}; remove it"));
        }
    } else if let Some((_, why)) = MANAGED.iter().find(|(paths, _)| paths.iter().any(|ours| is_under(path, ours))) {
        findings.ignore(field, *why);
    } else if ours.into_iter().any(|ours| is_under(ours, path)) {
        findings.refuse(field, "is a section, and takes no value; write its options as indented `name: value` lines");
    } else if is_under(path, "net.port") || is_under(path, "storage.dbPath") || is_under(path, "net.tls.mode") {
        findings.refuse(field, "lies under an option that takes one value; check its indentation");
    } else if is_under(path, "net.tls") && !has_tls {
        findings.ignore(field, "TLS is off");
    } else {
        return true;
    }
    false
}

/// The server refuses to mix `net.ssl` with the `net.tls` that the agent writes.
fn rename_ssl(field: &str, flat: &mut Flat, findings: &mut Findings) {
    let old: Vec<_> = flat.extract_if(.., |path, _| path.starts_with("net.ssl.")).collect();
    for (path, value) in old {
        let new = path.replacen("ssl", "tls", 1);
        if flat.contains_key(&new) {
            findings
                .refuse(format!("{field}.{path}"), format!("is the old name of {new}, which is set too; remove it"));
        }
        flat.entry(new).or_insert(value);
    }
}

fn read_tls_mode(field: &str, flat: &mut Flat, tls: Option<&mut Tls>, findings: &mut Findings) {
    let Some(mode) = flat.remove("net.tls.mode") else { return };
    let field = format!("{field}.net.tls.mode");
    match (text(&mode).replace("SSL", "TLS").as_str(), tls) {
        ("disabled", None) => {}
        ("requireTLS", Some(Tls { optional: false, .. })) => {}
        ("preferTLS", Some(tls)) => tls.optional = true,
        ("allowTLS", Some(tls)) => {
            tls.optional = true;
            findings.ignore(field, "the mode is preferTLS: clients may do without TLS, and members use it");
        }
        ("disabled" | "requireTLS" | "preferTLS" | "allowTLS", _) => {
            findings.refuse(field, format!("{mode} contradicts the resource's security section; change one of them"));
        }
        _ => findings.refuse(field, format!("{mode} is no mode; use requireTLS or preferTLS")),
    }
}

fn read_port(field: &str, given: &Value, findings: &mut Findings) -> Option<u16> {
    match text(given).parse::<u16>() {
        Ok(port @ (PEER_PORT | STATUS_PORT)) => {
            findings.refuse(field, format!("the agent listens on {port}; choose another port"));
        }
        Ok(port @ 1..) => return Some(port),
        _ => findings.refuse(field, format!("{given} is no port; use 1 to 65535")),
    }
    None
}

fn read_data_dir(field: &str, given: &Value, findings: &mut Findings) -> Option<String> {
    let path = Path::new(given.as_str().unwrap_or_default());
    let is_plain = path.components().all(|part| part != Component::ParentDir)
        && !text(given).contains(|c: char| c == ':' || c.is_control());
    if !path.is_absolute() || !is_plain {
        findings.refuse(field, format!("{given} is no absolute path; write one such as {DATA_DIR}"));
        return None;
    }
    if let Some(taken) = TAKEN_DIRS.iter().find(|taken| path.starts_with(taken) || Path::new(taken).starts_with(path)) {
        findings.refuse(field, format!("{given} overlaps {taken}; choose a directory of its own, such as {DATA_DIR}"));
        return None;
    }
    Some(path.components().collect::<std::path::PathBuf>().display().to_string())
}

/// A Community server does not start with an option that only Enterprise has.
pub fn check_edition(
    kind: ResourceKind,
    field: &str,
    config: &Config,
    version: &Version,
    placements: &[Placement],
    findings: &mut Findings,
) {
    if may_be_enterprise(kind, version, placements) {
        return;
    }
    let settings = Value::Object(config.settings.clone());
    for path in ENTERPRISE {
        if settings.pointer(&format!("/{}", path.replace('.', "/"))).is_some() {
            let container = kind.container();
            let remedy = format!("end the version in -ent, or give the container {container} an Enterprise image");
            let message = format!("needs MongoDB Enterprise, and the Community server would not start; {remedy}");
            findings.refuse(format!("{field}.additionalMongodConfig.{path}"), message);
        }
    }
}

/// Nothing is known of an image that the manifest names itself.
pub fn may_be_enterprise(kind: ResourceKind, version: &Version, placements: &[Placement]) -> bool {
    let has_own_image = |placement: &Placement| {
        let mut containers = placement.workload.template.spec.iter().flat_map(|pod| &pod.containers);
        containers.any(|container| container.name == kind.container() && container.image.is_some())
    };
    version.suffix.as_deref() == Some("ent") || placements.iter().all(has_own_image)
}
