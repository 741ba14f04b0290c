//! From a manifest to an [`Installation`], or to everything that is wrong with it. Pure: it needs no cluster.

mod backup;
mod network;
mod placements;
#[cfg(test)]
pub mod tests;

use holdfast_reconciler::{Issue, Reason, check_annotations};
use holdfast_runtime::findings::Findings;
use kube::api::ObjectMeta;
use semver::Version;
use serde_json::Value;

use super::api::ACCESS_LIST;
use super::api::spec::{OpsManagerSpec, ServiceType};
use super::model::{Installation, Tls};
use super::versions::{self, Compatibility};
use crate::application_database::{self, Topology};
use holdfast_mongodb::validate::{self, DEFAULT_CLUSTER_DOMAIN};

pub fn is_unsupported(spec: &Value) -> bool {
    spec["version"].as_str().and_then(|text| text.parse::<Version>().ok()).is_some_and(|it| it.major < versions::OLDEST)
}

/// Goes on past errors wherever it can. It returns `None` only after recording one.
pub fn validate(metadata: &ObjectMeta, raw: Value, findings: &mut Findings) -> Option<Installation> {
    check_annotations(metadata, &[ACCESS_LIST], findings);
    if raw.is_null() {
        findings.refuse("spec", "is required; give at least `version` and `applicationDatabase`");
        return None;
    }
    let spec: OpsManagerSpec = findings.decode("spec", raw)?;
    let name = metadata.name.as_deref().unwrap_or_default();
    let version = version(&spec.version, findings);
    let cluster_domain = cluster_domain(&spec, findings);
    let backup = Some(spec.backup.clone().unwrap_or_default()).filter(|backup| backup.enabled != Some(false));
    let database = match &spec.application_database {
        Some(database) => application_database::validate(name, &cluster_domain, database, findings),
        None => {
            findings.refuse("spec.applicationDatabase", "is required; give at least its `version` and `members`");
            None
        }
    };
    if findings.errors.iter().all(|error| error.field != "metadata.name") {
        let index = if spec.topology == Some(Topology::MultiCluster) { "-99" } else { "" };
        let ending = format!("{index}{}", if backup.is_some() { "-backup-daemon" } else { "" });
        validate::name(name, &ending, &format!("{ending}-svc-ext"), findings);
    }
    let mut warnings = Vec::new();
    match version
        .as_ref()
        .zip(database.as_ref())
        .map(|(version, it)| versions::compatibility(version, it.version.series))
    {
        Some(Compatibility::Bad(why)) => findings.refuse("spec.applicationDatabase.version", why),
        Some(Compatibility::Doubtful(why)) => {
            findings.warn("spec.applicationDatabase.version", &why);
            warnings.push(Issue::new(Reason::DoubtfulVersions, why));
        }
        Some(Compatibility::Good) | None => {}
    }
    if let Some(backup) = &backup {
        let has_ca = database.as_ref().is_none_or(|database| database.tls.is_some());
        backup::check(backup, version.as_ref(), has_ca, findings);
    }
    let admin_secret = given(&spec.admin_credentials).map(String::from);
    admin_secret.iter().for_each(|secret| findings.object_name("spec.adminCredentials", secret));
    let access_list = network::access_list(metadata, findings);
    let url = given(&spec.ops_manager_url).and_then(|url| network::url(url, findings));
    let tls = tls(name, &spec, findings);
    let internal = network::connectivity("spec.internalConnectivity", &spec.internal_connectivity, findings);
    if let Some(internal) = internal.as_ref().filter(|it| it.type_ == Some(ServiceType::LoadBalancer)) {
        findings.ignore_if_set("spec.internalConnectivity.port", &internal.port, "it has the application's own port");
    }
    let placements = placements::read(&spec, backup.as_ref(), &cluster_domain, findings);
    Some(Installation {
        version: version?,
        database: database?,
        cluster_domain,
        admin_secret,
        access_list,
        url,
        tls,
        internal,
        placements,
        backup,
        warnings,
    })
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

fn version(text: &str, findings: &mut Findings) -> Option<Version> {
    // It is the image's tag too, which cannot hold a plus sign.
    let message = match text.parse::<Version>().ok().filter(|version| version.build.is_empty() && text.len() <= 64) {
        None => format!("{text:?} is no Ops Manager version; write MAJOR.MINOR.PATCH, such as 8.0.26"),
        Some(version) if version.major < versions::OLDEST => {
            format!("Ops Manager {version} is not supported; use {}.0.0 or later", versions::OLDEST)
        }
        version => return version,
    };
    findings.refuse("spec.version", message);
    None
}

fn cluster_domain(spec: &OpsManagerSpec, findings: &mut Findings) -> String {
    let (field, domain) = match given(&spec.cluster_domain) {
        Some(domain) => {
            findings.ignore_if_set("spec.clusterName", &spec.cluster_name, "spec.clusterDomain decides");
            ("spec.clusterDomain", domain)
        }
        None => ("spec.clusterName", given(&spec.cluster_name).unwrap_or(DEFAULT_CLUSTER_DOMAIN)),
    };
    validate::domain(field, domain, findings);
    domain.into()
}

fn tls(name: &str, spec: &OpsManagerSpec, findings: &mut Findings) -> Option<Tls> {
    const PREFIX: &str = "spec.security.certsSecretPrefix";
    const SECRET: &str = "spec.security.tls.secretRef.name";
    let security = spec.security.clone().unwrap_or_default();
    let tls = security.tls.unwrap_or_default();
    let ca = given(&tls.ca).map(String::from);
    let (field, secret) = match (tls.secret_ref.filter(|it| !it.name.is_empty()), given(&security.certs_secret_prefix))
    {
        (Some(secret), prefix) => {
            findings.ignore_if_set(PREFIX, &prefix, "tls.secretRef decides");
            findings.object_name(SECRET, &secret.name);
            (SECRET, secret.name)
        }
        (None, Some(prefix)) => {
            findings.object_name(PREFIX, prefix);
            (PREFIX, format!("{prefix}-{name}-cert"))
        }
        (None, None) => {
            findings.ignore_if_set("spec.security.tls.ca", &ca, "TLS is off without a certificate");
            return None;
        }
    };
    ca.iter().for_each(|name| findings.object_name("spec.security.tls.ca", name));
    Some(Tls { field, secret, ca })
}
