//! The members in each Kubernetes cluster, with their pods and volumes.

use std::collections::BTreeSet;

use holdfast_protocol::mongodb::{Config, JOURNAL_DIR, LOG_DIR};
use holdfast_runtime::findings::Findings;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::FIELD;
use super::spec::{ClusterSpec, Spec, Topology};
use holdfast_mongodb::model::{MAX_MEMBERS, Placement, Workload};
use holdfast_mongodb::validate::workload::{self, Layer, Shape};
use holdfast_mongodb::validate::{external, members, pod_spec};

pub const NAMED_BY_INDEX: &str = "each cluster's Services are named after its index";
const LIST: &str = "spec.applicationDatabase.clusterSpecList";
const POD_SPEC: &str = "spec.applicationDatabase.podSpec";
const DATA_SIZE: &str = "16G";
const TEMPLATE: &str = "spec.applicationDatabase.podSpec.podTemplate";
const MIN_MEMBERS: u32 = 3;
/// Ops Manager's writes wait for two members. A set that has lost a cluster may have no more than that.
const MIN_SPREAD_MEMBERS: u32 = 2;

pub fn read(spec: &Spec, config: &Config, findings: &mut Findings) -> Option<Vec<Placement>> {
    pod_spec::report_retired(POD_SPEC, &spec.pod_spec, findings);
    let shared = Placement {
        workload: Workload {
            claims: pod_spec::claims(POD_SPEC, &spec.pod_spec, DATA_SIZE, findings),
            ..Workload::default()
        },
        external: external::read(FIELD, spec.external_access.as_ref(), findings),
        ..Placement::default()
    };
    let (field, placements) = match spec.topology.unwrap_or_default() {
        Topology::SingleCluster => (format!("{FIELD}.memberConfig"), vec![single(spec, shared, config, findings)?]),
        Topology::MultiCluster => (LIST.into(), spread(spec, &shared, config, findings)?),
    };
    members::check_votes(&field, &placements, 0, findings);
    Some(placements)
}

fn single(spec: &Spec, shared: Placement, config: &Config, findings: &mut Findings) -> Option<Placement> {
    let workload = read_workload(spec, &[], shared.workload.claims, config, findings);
    if !spec.cluster_spec_list.is_empty() {
        findings.refuse(LIST, "needs the topology MultiCluster; set that, or remove the list");
        return None;
    }
    let members = spec.members.and_then(|members| u32::try_from(members).ok());
    let Some(members) = members.filter(|members| (MIN_MEMBERS..=MAX_MEMBERS).contains(members)) else {
        let cause = spec.members.map_or("is required".into(), |members| format!("cannot be {members}"));
        findings.refuse(format!("{FIELD}.members"), format!("{cause}; use {MIN_MEMBERS} to {MAX_MEMBERS}"));
        return None;
    };
    let options = members::options(FIELD, &spec.member_config, members, findings);
    Some(Placement { cluster: None, members, options, workload, external: shared.external })
}

fn spread(spec: &Spec, shared: &Placement, config: &Config, findings: &mut Findings) -> Option<Vec<Placement>> {
    const PER_CLUSTER: &str = "each entry of clusterSpecList has its own";
    let clusters = &spec.cluster_spec_list;
    findings.ignore_if_set(format!("{FIELD}.members"), &spec.members.filter(|members| *members != 0), PER_CLUSTER);
    findings.ignore_if_set(format!("{FIELD}.memberConfig"), &spec.member_config, PER_CLUSTER);
    if !(1..=MAX_MEMBERS as usize).contains(&clusters.len()) {
        let message =
            format!("has {} entries; with the topology MultiCluster, list 1 to {MAX_MEMBERS}", clusters.len());
        findings.refuse(LIST, message);
        return None;
    }
    let mut names = BTreeSet::new();
    let mut placements = Vec::new();
    for (index, given) in clusters.iter().enumerate() {
        let (field, name) = (format!("{LIST}[{index}]"), &given.cluster_name);
        if !(1..=253).contains(&name.len()) || name.contains(|c: char| c.is_whitespace() || c.is_control()) {
            let message = format!("{name:?} is no cluster's name; use one from `kubectl holdfast clusters list`");
            findings.refuse(format!("{field}.clusterName"), message);
        } else if !names.insert(name) {
            findings.refuse(format!("{field}.clusterName"), format!("{name} appears twice; merge the entries"));
        }
        placements.push(cluster(&field, spec, given, shared, config, findings));
    }
    let placements: Vec<Placement> = placements.into_iter().collect::<Option<_>>()?;
    external::check_domains(LIST, &placements, findings);
    let total: u32 = placements.iter().map(|placement| placement.members).sum();
    if !(MIN_SPREAD_MEMBERS..=MAX_MEMBERS).contains(&total) {
        findings.refuse(LIST, format!("has {total} members in all; use {MIN_SPREAD_MEMBERS} to {MAX_MEMBERS}"));
        return None;
    }
    Some(placements)
}

fn cluster(
    field: &str,
    spec: &Spec,
    given: &ClusterSpec,
    shared: &Placement,
    config: &Config,
    findings: &mut Findings,
) -> Option<Placement> {
    findings.ignore_if_set(format!("{field}.service"), &given.service, NAMED_BY_INDEX);
    let pod_field = format!("{field}.podSpec");
    pod_spec::report_retired(&pod_field, &given.pod_spec, findings);
    let claims = match given.pod_spec.persistence {
        Some(_) => pod_spec::claims(&pod_field, &given.pod_spec, DATA_SIZE, findings),
        None => shared.workload.claims.clone(),
    };
    let (template, stateful_set) = (format!("{field}.podSpec.podTemplate"), format!("{field}.statefulSet"));
    let mut layers = Vec::from_iter(given.pod_spec.pod_template.iter().map(|it| Layer::Template(&template, it)));
    layers.push(Layer::StatefulSet(&stateful_set, &given.stateful_set));
    let workload = read_workload(spec, &layers, claims, config, findings);
    let external = external::read(field, given.external_access.as_ref(), findings);
    let Some(members) = u32::try_from(given.members).ok().filter(|members| *members <= MAX_MEMBERS) else {
        findings.refuse(format!("{field}.members"), format!("cannot be {}; use 0 to {MAX_MEMBERS}", given.members));
        return None;
    };
    Some(Placement {
        cluster: Some(given.cluster_name.clone()),
        members,
        options: members::options(field, &given.member_config, members, findings),
        workload,
        external: external.or_else(|| shared.external.clone()),
    })
}

fn read_workload(
    spec: &Spec,
    own: &[Layer<'_>],
    claims: Vec<PersistentVolumeClaim>,
    config: &Config,
    findings: &mut Findings,
) -> Workload {
    let shared = spec.pod_spec.pod_template.iter().map(|template| Layer::Template(TEMPLATE, template));
    let layers: Vec<Layer<'_>> = shared.chain(own.iter().copied()).collect();
    let directories = &[config.data_dir.as_str(), JOURNAL_DIR, LOG_DIR];
    let shape = Shape {
        container: workload::MONGOD,
        absorbed: workload::MONGOD_HELPERS,
        claims,
        directories,
        selector: workload::OPS_MANAGER_SELECTOR,
    };
    workload::read(&layers, &shape, findings)
}
