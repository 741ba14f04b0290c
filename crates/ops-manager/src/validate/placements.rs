//! What runs in each cluster.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_runtime::findings::Findings;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::{given, network};
use crate::api::backup::BackupSpec;
use crate::api::spec::{ClusterSpec, LoggingSpec, OpsManagerSpec};
use crate::application_database::Topology;
use crate::model::{HEAD_VOLUME, INSTALLER, Placement, Pods, Role};
use crate::render::DIRECTORIES;
use holdfast_mongodb::model::Workload;
use holdfast_mongodb::spec::StatefulSetOverride;
use holdfast_mongodb::validate::workload::{self, Layer, OPS_MANAGER_SELECTOR, Shape};
use holdfast_mongodb::validate::{self, claims};

const MAX_PODS: u32 = 50;
const MAX_CLUSTERS: usize = 50;
const HEAD_SIZE: &str = "32G";
const BACKUP_PORT: (&str, u16) = ("brs.queryable.proxyPort", 25999);

pub fn read(
    spec: &OpsManagerSpec,
    backup: Option<&BackupSpec>,
    domain: &str,
    findings: &mut Findings,
) -> Vec<Placement> {
    const LIST: &str = "spec.clusterSpecList";
    let clusters = &spec.cluster_spec_list;
    let whole = single(spec, backup, domain, findings);
    match (spec.topology == Some(Topology::MultiCluster), clusters.len()) {
        (false, 0) => return vec![whole],
        (false, _) => findings.refuse(LIST, "needs topology MultiCluster; set that, or remove the list"),
        (true, 0) => findings.refuse(LIST, "is required with topology MultiCluster; list the member clusters"),
        (true, 1..=MAX_CLUSTERS) => {}
        (true, _) => findings.refuse(LIST, format!("is too long; list up to {MAX_CLUSTERS} clusters")),
    }
    findings.ignore_if_set("spec.replicas", &spec.replicas, "clusterSpecList decides");
    findings.ignore_if_set("spec.backup.members", &backup.and_then(|it| it.members), "clusterSpecList decides");
    let (mut names, mut placements) = (BTreeSet::new(), Vec::new());
    for (index, cluster) in clusters.iter().take(MAX_CLUSTERS).enumerate() {
        let (field, name) = (format!("{LIST}[{index}]"), &cluster.cluster_name);
        if !(1..=253).contains(&name.len()) || name.contains(char::is_control) {
            findings.refuse(format!("{field}.clusterName"), "is missing or malformed; name a member cluster");
        } else if !names.insert(name) {
            findings.refuse(format!("{field}.clusterName"), format!("{name} appears twice; merge the entries"));
        }
        placements.push(member(&field, cluster, spec, backup, whole.clone(), findings));
    }
    if !placements.is_empty() && backup.is_some() && placements.iter().all(|it| it.daemons.replicas == 0) {
        let remedy = "give one cluster backup.members, or set spec.backup.enabled to false";
        findings.refuse(LIST, format!("backup is on, and no cluster has a daemon; {remedy}"));
    }
    placements
}

fn single(spec: &OpsManagerSpec, backup: Option<&BackupSpec>, domain: &str, findings: &mut Findings) -> Placement {
    let configuration = configuration("spec.configuration", &spec.configuration, findings);
    let application = Pods {
        replicas: count("spec.replicas", spec.replicas.unwrap_or(1), findings),
        jvm_parameters: jvm_parameters("spec.jvmParameters", &spec.jvm_parameters, findings),
        logging: logging("spec.logging", &spec.logging, findings),
        workload: workload(Role::Application, &[("spec.statefulSet", &spec.stateful_set)], Vec::new(), findings),
    };
    let daemons = backup.map(|backup| {
        let head = claims::read("spec.backup.headDB", backup.head_db.as_ref(), HEAD_VOLUME, HEAD_SIZE, findings);
        Pods {
            replicas: count("spec.backup.members", backup.members.filter(|it| *it != 0).unwrap_or(1), findings),
            jvm_parameters: jvm_parameters("spec.backup.jvmParameters", &backup.jvm_parameters, findings),
            logging: logging("spec.backup.logging", &backup.logging, findings),
            workload: workload(
                Role::Daemon,
                &[("spec.backup.statefulSet", &backup.stateful_set)],
                vec![head],
                findings,
            ),
        }
    });
    Placement {
        cluster: None,
        domain: domain.into(),
        backup_port: backup_port(&configuration).unwrap_or(BACKUP_PORT.1),
        configuration,
        external: network::connectivity("spec.externalConnectivity", &spec.external_connectivity, findings),
        application,
        daemons: daemons.unwrap_or_default(),
        assignment_labels: backup.map(|backup| backup.assignment_labels.clone()).unwrap_or_default(),
    }
}

/// Lays one cluster's entry over what the rest of the manifest says.
fn member(
    field: &str,
    cluster: &ClusterSpec,
    spec: &OpsManagerSpec,
    backup: Option<&BackupSpec>,
    mut placement: Placement,
    findings: &mut Findings,
) -> Placement {
    let at = |key: &str| format!("{field}.{key}");
    let replace = |list: &mut Vec<String>, own: Vec<String>| *list = if own.is_empty() { list.clone() } else { own };
    placement.cluster = Some(cluster.cluster_name.clone());
    if let Some(domain) = given(&cluster.cluster_domain) {
        validate::domain(&at("clusterDomain"), domain, findings);
        placement.domain = domain.into();
    }
    placement.configuration.extend(configuration(&at("configuration"), &cluster.configuration, findings));
    placement.backup_port = backup_port(&placement.configuration).unwrap_or(BACKUP_PORT.1);
    let external = network::connectivity(&at("externalConnectivity"), &cluster.external_connectivity, findings);
    placement.external = external.or(placement.external);

    let pods = &mut placement.application;
    pods.replicas = count(&at("members"), cluster.members, findings);
    replace(&mut pods.jvm_parameters, jvm_parameters(&at("jvmParameters"), &cluster.jvm_parameters, findings));
    let layers = [("spec.statefulSet", &spec.stateful_set), (&at("statefulSet"), &cluster.stateful_set)];
    pods.workload = workload(Role::Application, &layers, Vec::new(), findings);

    let Some((backup, own)) = backup.zip(cluster.backup.as_ref()) else {
        return Placement { daemons: Pods::default(), ..placement };
    };
    let pods = &mut placement.daemons;
    pods.replicas = count(&at("backup.members"), own.members, findings);
    replace(&mut pods.jvm_parameters, jvm_parameters(&at("backup.jvmParameters"), &own.jvm_parameters, findings));
    replace(&mut placement.assignment_labels, own.assignment_labels.clone());
    let (mut head, shared) = (own.head_db.clone().unwrap_or_default(), backup.head_db.clone().unwrap_or_default());
    claims::read(&at("backup.headDB"), Some(&head), HEAD_VOLUME, HEAD_SIZE, findings);
    head.storage = head.storage.or(shared.storage);
    head.storage_class = head.storage_class.or(shared.storage_class);
    head.label_selector = head.label_selector.or(shared.label_selector);
    // Both halves have been checked under their own fields.
    let head = claims::read("", Some(&head), HEAD_VOLUME, HEAD_SIZE, &mut Findings::default());
    let layers = [("spec.backup.statefulSet", &backup.stateful_set), (&at("backup.statefulSet"), &own.stateful_set)];
    pods.workload = workload(Role::Daemon, &layers, vec![head], findings);
    placement
}

fn workload(
    role: Role,
    layers: &[(&str, &Option<StatefulSetOverride>)],
    claims: Vec<PersistentVolumeClaim>,
    findings: &mut Findings,
) -> Workload {
    let layers: Vec<_> =
        layers.iter().filter_map(|(field, it)| Some(Layer::StatefulSet(field, it.as_ref()?))).collect();
    let shape = Shape {
        container: role.container(),
        absorbed: &[INSTALLER],
        claims,
        directories: DIRECTORIES,
        selector: OPS_MANAGER_SELECTOR,
    };
    workload::read(&layers, &shape, findings)
}

fn count(field: &str, given: i32, findings: &mut Findings) -> u32 {
    u32::try_from(given).ok().filter(|count| *count <= MAX_PODS).unwrap_or_else(|| {
        findings.refuse(field, format!("{given} is out of range; use 0 to {MAX_PODS}"));
        1
    })
}

/// The image takes properties from variables, and writes them into a file as they are.
fn configuration(field: &str, given: &BTreeMap<String, String>, findings: &mut Findings) -> BTreeMap<String, String> {
    validate::fits(field, given, 128, findings);
    let mut kept = given.clone();
    for name in ["mongo.mongoUri", "mms.https.dualConnectors"] {
        findings.ignore_if_set(format!("{field}.{name}"), &kept.remove(name), "the image's start script sets it");
    }
    for (name, value) in &kept {
        let mut lines = value.lines().rev().skip(1);
        let message = if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)) {
            "cannot be passed to the image; a name holds only letters, digits, '.' and '-'"
        } else if value.contains(['\0', '\r']) || lines.any(|line| !line.ends_with('\\')) {
            "would run on into other properties; write one line, or end each line but the last with a backslash"
        } else if name == BACKUP_PORT.0 && backup_port(&kept).is_none() {
            "is no port; use 1 to 65535, but not 8080 or 8443"
        } else {
            continue;
        };
        findings.refuse(format!("{field}.{name}"), message);
    }
    kept
}

fn backup_port(configuration: &BTreeMap<String, String>) -> Option<u16> {
    configuration.get(BACKUP_PORT.0)?.parse().ok().filter(|port| ![0, 8080, 8443].contains(port))
}

/// The image puts these between double quotes in a shell script.
fn jvm_parameters(field: &str, given: &[String], findings: &mut Findings) -> Vec<String> {
    validate::fits(field, &given, 32, findings);
    for (index, flag) in given.iter().enumerate() {
        if flag.contains(|c: char| c.is_control() || "\"$`\\".contains(c)) {
            let message = "would be read as shell code; leave out double quotes, backquotes, '$' and '\\'";
            findings.refuse(format!("{field}[{index}]"), message);
        }
    }
    given.to_vec()
}

fn logging(field: &str, given: &Option<LoggingSpec>, findings: &mut Findings) -> LoggingSpec {
    let logging = given.clone().unwrap_or_default();
    for (key, reference) in [("LogBackRef", &logging.logback), ("LogBackAccessRef", &logging.logback_access)] {
        if let Some(reference) = reference {
            validate::required_name(&format!("{field}.{key}.name"), &reference.name, "a ConfigMap", findings);
        }
    }
    logging
}
