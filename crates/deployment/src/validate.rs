//! From a `MongoDB` to a [`Deployment`], or to everything that is wrong with it. Pure: it needs no cluster.

mod part;
mod project;
mod security;
mod sharded;
#[cfg(test)]
mod tests;

use holdfast_mongodb::model::{Part, ReplicaSet, ResourceKind};
use holdfast_mongodb::spec::Topology;
use holdfast_mongodb::validate::{
    self, DEFAULT_CLUSTER_DOMAIN, NO_MONGODB_AGENT, external, horizons, non_empty, roles,
};
use holdfast_reconciler::check_annotations;
use holdfast_runtime::findings::Findings;
use serde_json::{Value, json};

use self::part::{Given, PartSpec};
use crate::api::{DeploymentType, MongoDb, MongoDbSpec};
use crate::model::{Deployment, Form};

const SHARDED_FIELDS: [&str; 12] = [
    "shardCount",
    "mongodsPerShardCount",
    "mongosCount",
    "configServerCount",
    "shard",
    "mongos",
    "configSrv",
    "shardPodSpec",
    "mongosPodSpec",
    "configSrvPodSpec",
    "shardSpecificPodSpec",
    "shardOverrides",
];

/// Returns `None` exactly when it has added an error to `findings`.
pub fn validate(resource: &MongoDb, findings: &mut Findings) -> Option<Deployment> {
    let errors = findings.errors.len();
    check_annotations(&resource.metadata, &[], findings);
    let deployment = read(resource, findings);
    // A field that several parts share is read once for each.
    for list in [&mut findings.errors, &mut findings.ignored] {
        let mut seen = std::collections::HashSet::new();
        list.retain(|finding| seen.insert(finding.clone()));
    }
    deployment.filter(|_| findings.errors.len() == errors)
}

fn read(resource: &MongoDb, findings: &mut Findings) -> Option<Deployment> {
    let name = resource.metadata.name.as_deref().unwrap_or_default();
    let raw = resource.spec.to_value();
    if raw.is_null() {
        findings.refuse("spec", "is required; give at least `type` and `version`");
        return None;
    }
    let mut spec: MongoDbSpec = findings.decode("spec", raw)?;
    if spec.topology == Some(Topology::MultiCluster) {
        findings.refuse("spec.topology", "MultiCluster is not served for a MongoDB; leave it with MongoDB's operator");
        return None;
    }
    report_unused(&spec, findings);
    let shared = shared(name, &mut spec, findings);
    let form = match spec.r#type {
        None => {
            findings.refuse("spec.type", "is required; use Standalone, ReplicaSet or ShardedCluster");
            return None;
        }
        Some(DeploymentType::ShardedCluster) => Form::Sharded(Box::new(sharded::read(name, &spec, &shared, findings)?)),
        Some(_) => Form::ReplicaSet(Box::new(replica_set(name, &spec, &shared, findings)?)),
    };
    let mut deployment = Deployment { form, project: None, users: Vec::new() };
    deployment.project = project::read(name, &spec, &deployment, findings);
    Some(deployment)
}

/// What all parts have in common, with the users' side of the one that holds them.
fn shared(name: &str, spec: &mut MongoDbSpec, findings: &mut Findings) -> ReplicaSet {
    let version = validate::version("spec", &spec.version, findings);
    let feature_version =
        validate::feature_version("spec", &spec.feature_compatibility_version, version.as_ref(), findings);
    let cluster_domain = non_empty(&spec.cluster_domain).unwrap_or(DEFAULT_CLUSTER_DOMAIN).to_owned();
    validate::domain("spec.clusterDomain", &cluster_domain, findings);
    const SERVICE_NAME: &str = "spec.statefulSet.spec.serviceName";
    let service = match spec.stateful_set.spec.0.remove("serviceName") {
        Some(given) => {
            findings.decode::<String>(SERVICE_NAME, given).and_then(|it| validate::service(SERVICE_NAME, &it, findings))
        }
        None => validate::service("spec.service", &spec.service, findings),
    };
    let tls = security::tls(name, &spec.security, findings);
    let authentication = &spec.security.authentication;
    let mut shared = ReplicaSet {
        version: version.unwrap_or_default(),
        feature_version,
        service,
        cluster_domain,
        roles: roles::read(&spec.security.roles, findings),
        exclusive_users: authentication.enabled && authentication.ignore_unknown_users == Some(false),
        ..ReplicaSet::default()
    };
    shared.config.mechanisms = security::mechanisms(&spec.security, tls.is_some(), findings);
    (shared.config.open, shared.tls) = (!authentication.enabled, tls);
    shared
}

fn replica_set(name: &str, spec: &MongoDbSpec, shared: &ReplicaSet, findings: &mut Findings) -> Option<ReplicaSet> {
    let external = external::read("spec", spec.external_access.as_ref(), findings);
    validate::name(name, "", if external.is_some() { "-49-svc-external" } else { "-svc" }, findings);
    let whole = json!(spec);
    for key in SHARDED_FIELDS.into_iter().filter(|key| whole[key] != 0) {
        findings.ignore_if_set(format!("spec.{key}"), &whole[key], "it is for a ShardedCluster");
    }
    let is_standalone = spec.r#type == Some(DeploymentType::Standalone);
    if is_standalone && spec.members.is_some_and(|members| members > 1) {
        findings.refuse("spec.members", "a Standalone has one; remove it, or set spec.type to ReplicaSet");
    }
    let part = PartSpec {
        kind: ResourceKind::Deployment(Part::Whole),
        members: Given::new("spec.members", if is_standalone { Some(1) } else { spec.members }),
        member_config: Given::new("spec", &spec.member_config),
        config: Given::new("spec", spec.additional_mongod_config.as_ref()),
        pod_specs: vec![Given::new("spec.podSpec", &spec.pod_spec)],
        stateful_set: None,
    };
    let mut set = part.read(name, spec, shared, findings)?;
    let (given, placement) = (&spec.connectivity.replica_set_horizons, &mut set.placements[0]);
    let (field, counts) = ("spec.connectivity.replicaSetHorizons", (placement.members, 0));
    horizons::read(field, given, shared.tls.is_some(), counts, &mut placement.options, findings);
    placement.external = external;
    Some(set)
}

fn report_unused(spec: &MongoDbSpec, findings: &mut Findings) {
    let whole: Value = json!(spec);
    for (key, why) in [
        ("agent", NO_MONGODB_AGENT),
        ("logLevel", NO_MONGODB_AGENT),
        ("duplicateServiceObjects", "it is for MultiCluster"),
    ] {
        findings.ignore_if_set(format!("spec.{key}"), &whole[key], why);
    }
}
