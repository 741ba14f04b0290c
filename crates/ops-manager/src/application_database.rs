//! From `spec.applicationDatabase` of a `MongoDBOpsManager` to a [`ReplicaSet`]. Pure: it needs no cluster.

mod placements;
mod spec;
#[cfg(test)]
mod tests;

use holdfast_protocol::mongodb::Name;
use holdfast_runtime::findings::Findings;

pub use self::spec::{Spec, Topology};
use holdfast_mongodb::model::{KeyRef, Login, Placement, ReplicaSet, ResourceKind, Tls, User};
pub use holdfast_mongodb::spec::{Metadata, StatefulSetOverride};
use holdfast_mongodb::validate::{self, NO_MONGODB_AGENT, config, members, non_empty};

/// Ops Manager's user, in `admin`.
pub const USER: &str = "mongodb-ops-manager";
const ROLES: [&str; 6] =
    ["readWriteAnyDatabase", "dbAdminAnyDatabase", "clusterMonitor", "backup", "restore", "hostManager"];
const FIELD: &str = "spec.applicationDatabase";

/// `name` is the resource's. Returns `None` exactly when it has added an error to `findings`.
pub fn validate(name: &str, cluster_domain: &str, spec: &Spec, findings: &mut Findings) -> Option<ReplicaSet> {
    let errors = findings.errors.len();
    read(name, cluster_domain, spec, findings).filter(|_| findings.errors.len() == errors)
}

fn read(resource: &str, cluster_domain: &str, spec: &Spec, findings: &mut Findings) -> Option<ReplicaSet> {
    let kind = ResourceKind::ApplicationDatabase;
    let name = format!("{resource}-db");
    let is_spread = spec.topology == Some(Topology::MultiCluster);
    check_name(resource, spec, findings);
    check_unused(spec, cluster_domain, findings);
    let version = validate::version(FIELD, &spec.version, findings);
    let feature_version =
        validate::feature_version(FIELD, &spec.feature_compatibility_version, version.as_ref(), findings);
    let service_field = format!("{FIELD}.service");
    let service = if is_spread {
        findings.ignore_if_set(service_field, &spec.service, placements::NAMED_BY_INDEX);
        None
    } else {
        validate::service(&service_field, &spec.service, findings)
    };
    let mut tls = read_tls(&name, spec, findings);
    let mut config = config::read(kind, FIELD, spec.additional_mongod_config.as_ref(), tls.as_mut(), findings);
    config.mechanisms = vec!["SCRAM-SHA-1".into(), "SCRAM-SHA-256".into()];
    let prometheus = validate::prometheus(FIELD, spec.prometheus.as_ref(), &mut config, findings);
    let users = vec![user(&name, spec, findings)];
    let placements = placements::read(spec, &config, findings)?;
    let is_member = |pod: &str| is_member(pod, &name, &placements);
    let disabled = members::disabled(FIELD, spec.automation_config.as_ref(), is_member, findings);
    let version = version?;
    config::check_edition(kind, FIELD, &config, &version, &placements, findings);
    Some(ReplicaSet {
        kind,
        name,
        version,
        feature_version,
        service,
        cluster_domain: cluster_domain.into(),
        placements,
        config,
        tls,
        users,
        prometheus,
        disabled,
        ..ReplicaSet::default()
    })
}

/// Leaves room for two digits in a cluster's index and in an ordinal, as both can grow.
fn check_name(resource: &str, spec: &Spec, findings: &mut Findings) {
    let stateful_set = if spec.topology == Some(Topology::MultiCluster) { "-db-99" } else { "-db" };
    let is_external =
        spec.external_access.is_some() || spec.cluster_spec_list.iter().any(|it| it.external_access.is_some());
    let service = format!("{stateful_set}-49-svc{}", if is_external { "-external" } else { "" });
    validate::name(resource, stateful_set, &service, findings);
}

fn check_unused(spec: &Spec, cluster_domain: &str, findings: &mut Findings) {
    const NO_PROJECT: &str = "the Application Database belongs to no project";
    const ONE_USER: &str = "Ops Manager is the only user, and logs in with SCRAM";
    let at = |key: &str| format!("{FIELD}.{key}");
    if spec.connectivity.is_some() {
        findings.refuse(at("connectivity"), "the Application Database has no horizons; use externalAccess instead");
    }
    if !["", "ReplicaSet"].contains(&spec.r#type.as_str()) {
        findings.refuse(at("type"), format!("{:?} cannot hold Ops Manager's data; use ReplicaSet", spec.r#type));
    }
    if spec.cluster_domain != cluster_domain {
        findings.ignore_if_set(at("clusterDomain"), &spec.cluster_domain, "spec.clusterDomain decides");
    }
    if spec.persistent.is_some() {
        findings.ignore(at("persistent"), "it is retired, and members always have volumes");
    }
    findings.ignore_if_set(at("agent"), &spec.agent, NO_MONGODB_AGENT);
    findings.ignore_if_set(at("monitoringAgent"), &spec.monitoring_agent, NO_MONGODB_AGENT);
    findings.ignore_if_set(at("opsManager"), &spec.ops_manager, NO_PROJECT);
    findings.ignore_if_set(at("cloudManager"), &spec.cloud_manager, NO_PROJECT);
    findings.ignore_if_set(at("credentials"), &spec.credentials, NO_PROJECT);
    findings.ignore_if_set(at("security.authentication"), &spec.security.authentication, ONE_USER);
    findings.ignore_if_set(at("security.roles"), &spec.security.roles, ONE_USER);
    findings.ignore_if_set(at("security.roleRefs"), &spec.security.role_refs, ONE_USER);
    let domains = &spec.security.tls.additional_certificate_domains;
    findings.ignore_if_set(
        at("security.tls.additionalCertificateDomains"),
        domains,
        "the certificate is used as it is",
    );
}

fn read_tls(set: &str, spec: &Spec, findings: &mut Findings) -> Option<Tls> {
    let (prefix, given) = (&spec.security.certs_secret_prefix, &spec.security.tls);
    let field = format!("{FIELD}.security.tls.ca");
    if prefix.is_empty() && !given.enabled {
        findings.ignore_if_set(field, &given.ca, "TLS is off without certsSecretPrefix or tls.enabled");
        return None;
    }
    let secret = if prefix.is_empty() { format!("{set}-cert") } else { format!("{prefix}-{set}-cert") };
    // Only the user's own parts are checked here: a bad name of the resource has an error of its own.
    for (field, part) in [(&format!("{FIELD}.security.certsSecretPrefix"), prefix), (&field, &given.ca)] {
        if !part.is_empty() {
            findings.object_name(field, part);
        }
    }
    let name = non_empty(&given.ca).map_or_else(|| format!("{set}-ca"), str::to_owned);
    Some(Tls { secret, ca: KeyRef { field, name, key: "ca-pem".into() }, ..Tls::default() })
}

fn user(set: &str, spec: &Spec, findings: &mut Findings) -> User {
    let in_admin = |name: &str| Name { db: "admin".into(), name: name.into() };
    let field = format!("{FIELD}.passwordSecretKeyRef");
    let password = match &spec.password_secret_key_ref {
        Some(given) => validate::password(&field, given, findings),
        None => KeyRef { field, name: format!("{set}-om-password"), key: "password".into() },
    };
    let generated = spec.password_secret_key_ref.is_none();
    let login = Login { password, generated, scram_secret: format!("{set}-om-user-scram-credentials") };
    User { name: in_admin(USER), roles: ROLES.map(in_admin).into(), login: Some(login), connection: None }
}

/// A cluster's index is not in the manifest, so in several clusters only the form of the name is known.
fn is_member(pod: &str, set: &str, placements: &[Placement]) -> bool {
    let index = pod.strip_prefix(set).and_then(|rest| rest.split('-').nth(1)?.parse::<u32>().ok());
    placements.iter().any(|placement| match (&placement.cluster, index) {
        (Some(_), Some(index)) => members::is_pod_of(pod, &format!("{set}-{index}"), placement.members),
        (Some(_), None) => false,
        (None, _) => members::is_pod_of(pod, set, placement.members),
    })
}
