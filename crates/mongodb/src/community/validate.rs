//! From a `MongoDBCommunity` to a [`ReplicaSet`], or to everything that is wrong with it. Pure: it needs no cluster.

mod security;
#[cfg(test)]
mod tests;
mod users;

use holdfast_protocol::mongodb::{Config, LOG_DIR};
use holdfast_reconciler::check_annotations;
use holdfast_runtime::findings::Findings;
use serde_json::Value;

use super::api::{CommunitySpec, MongoDbCommunity};
use crate::model::{MAX_MEMBERS, MAX_VOTERS, Placement, ReplicaSet, ResourceKind, Workload};
use crate::validate::workload::{self, Layer, Shape};
use crate::validate::{
    self, DEFAULT_CLUSTER_DOMAIN, NO_MONGODB_AGENT, claims, config, horizons, members, non_empty, roles,
};

/// Returns `None` exactly when it has added an error to `findings`.
pub fn validate(resource: &MongoDbCommunity, findings: &mut Findings) -> Option<ReplicaSet> {
    let errors = findings.errors.len();
    check_annotations(&resource.metadata, &[], findings);
    read(resource, findings).filter(|_| findings.errors.len() == errors)
}

fn read(resource: &MongoDbCommunity, findings: &mut Findings) -> Option<ReplicaSet> {
    let kind = ResourceKind::Community;
    let name = resource.metadata.name.clone().unwrap_or_default();
    let raw = resource.spec.to_value();
    if raw.is_null() {
        findings.refuse("spec", "is required; give at least `members` and `version`");
        return None;
    }
    let mut spec: CommunitySpec = findings.decode("spec", raw)?;
    validate::name(&name, if spec.arbiters > 0 { "-arb" } else { "" }, "-svc", findings);
    findings.ignore_if_set("spec.agent", &spec.agent, NO_MONGODB_AGENT);
    let version = validate::version("spec", &spec.version, findings);
    let feature_version =
        validate::feature_version("spec", &spec.feature_compatibility_version, version.as_ref(), findings);
    let cluster_domain = non_empty(&spec.cluster_domain).unwrap_or(DEFAULT_CLUSTER_DOMAIN).to_owned();
    validate::domain("spec.clusterDomain", &cluster_domain, findings);

    let mut tls = security::tls(&spec.security.tls, findings);
    let mut config = config::read(kind, "spec", spec.additional_mongod_config.as_ref(), tls.as_mut(), findings);
    config.mechanisms = security::mechanisms(&spec.security, findings);
    let prometheus = validate::prometheus("spec", spec.prometheus.as_ref(), &mut config, findings);
    let roles = roles::read(&spec.security.roles, findings);
    let namespace = resource.metadata.namespace.as_deref();
    let users = users::read(&name, namespace, &spec, &config.mechanisms, findings);
    let service = take_service_name(&mut spec, findings);
    let workload = read_workload(&mut spec, &config, findings);

    let (members, arbiters) = counts(&spec, findings)?;
    let mut options = members::options("spec", &spec.member_config, members, findings);
    let (given, counts) = (&spec.replica_set_horizons, (members, arbiters));
    let arbiter_horizons =
        horizons::read("spec.replicaSetHorizons", given, tls.is_some(), counts, &mut options, findings);
    let placements = vec![Placement { cluster: None, members, options, workload, external: None }];
    members::check_votes("spec.memberConfig", &placements, arbiters, findings);
    let is_member = |pod: &str| {
        members::is_pod_of(pod, &name, members) || members::is_pod_of(pod, &format!("{name}-arb"), arbiters)
    };
    let disabled = members::disabled("spec", spec.automation_config.as_ref(), is_member, findings);
    let version = version?;
    config::check_edition(kind, "spec", &config, &version, &placements, findings);
    let set = ReplicaSet {
        kind,
        name,
        version,
        feature_version,
        service,
        cluster_domain,
        placements,
        arbiters,
        arbiter_horizons,
        config,
        tls,
        users,
        roles,
        exclusive_users: spec.security.authentication.ignore_unknown_users == Some(false),
        prometheus,
        disabled,
        ..ReplicaSet::default()
    };
    users::check_secret_names(&set, findings);
    Some(set)
}

/// The members that hold data, and the arbiters.
fn counts(spec: &CommunitySpec, findings: &mut Findings) -> Option<(u32, u32)> {
    let Some(members) = u32::try_from(spec.members).ok().filter(|members| (1..=MAX_MEMBERS).contains(members)) else {
        let message = format!("a replica set cannot have {} members; use 1 to {MAX_MEMBERS}", spec.members);
        findings.refuse("spec.members", message);
        return None;
    };
    let (most, why) = [
        (members - 1, "they must be fewer than spec.members".to_owned()),
        (MAX_VOTERS - 1, format!("each takes one of {MAX_VOTERS} votes")),
        (MAX_MEMBERS - members, format!("they count among the {MAX_MEMBERS} members")),
    ]
    .into_iter()
    .min()?;
    let arbiters = u32::try_from(spec.arbiters).ok().filter(|arbiters| *arbiters <= most);
    if arbiters.is_none() {
        findings.refuse("spec.arbiters", format!("there cannot be {}, as {why}; use 0 to {most}", spec.arbiters));
    }
    Some((members, arbiters?))
}

fn take_service_name(spec: &mut CommunitySpec, findings: &mut Findings) -> Option<String> {
    const FIELD: &str = "spec.statefulSet.spec.serviceName";
    let name: String = findings.decode(FIELD, spec.stateful_set.spec.0.remove("serviceName")?)?;
    validate::service(FIELD, &name, findings)
}

fn read_workload(spec: &mut CommunitySpec, config: &Config, findings: &mut Findings) -> Workload {
    let members = Value::from(spec.members);
    if let Some(replicas) = spec.stateful_set.spec.0.remove("replicas").filter(|replicas| *replicas != members) {
        let message = format!("{replicas} differs from spec.members, which is {members}; remove it");
        findings.refuse("spec.statefulSet.spec.replicas", message);
    }
    let shape = Shape {
        container: workload::MONGOD,
        absorbed: workload::MONGOD_HELPERS,
        claims: vec![claims::default("data-volume", "10G"), claims::default("logs-volume", "2G")],
        directories: &[&config.data_dir, LOG_DIR],
        selector: &["app"],
    };
    workload::read(&[Layer::StatefulSet("spec.statefulSet", &spec.stateful_set)], &shape, findings)
}
