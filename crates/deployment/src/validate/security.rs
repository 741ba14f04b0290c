//! TLS, and how clients log in.

use holdfast_mongodb::model::{KeyRef, Tls};
use holdfast_mongodb::validate::{X509, non_empty};
use holdfast_runtime::findings::Findings;

use crate::api::{AuthMode, Security};

const SHA_256: &str = "SCRAM-SHA-256";

/// It stands before a StatefulSet's name in that of its certificate's Secret.
pub fn certificate_prefix(security: &Security) -> String {
    non_empty(&security.certs_secret_prefix).map(|prefix| format!("{prefix}-")).unwrap_or_default()
}

/// Leaves the certificate's Secret to each part.
pub fn tls(name: &str, security: &Security, findings: &mut Findings) -> Option<Tls> {
    const FIELD: &str = "spec.security.tls";
    let given = &security.tls;
    if !given.enabled && security.certs_secret_prefix.is_empty() {
        findings.ignore_if_set(FIELD, given, "TLS is off without certsSecretPrefix");
        return None;
    }
    let domains = &given.additional_certificate_domains;
    findings.ignore_if_set(
        format!("{FIELD}.additionalCertificateDomains"),
        domains,
        "the certificates are used as they are",
    );
    let ca = non_empty(&given.ca).map_or_else(|| format!("{name}-ca"), String::from);
    let ca = KeyRef { field: format!("{FIELD}.ca"), name: ca, key: "ca-pem".into() };
    findings.object_name(&ca.field, &ca.name);
    Some(Tls { ca, ..Tls::default() })
}

/// By mongod's names, and sorted, so that reordering the list restarts nothing.
pub fn mechanisms(security: &Security, has_tls: bool, findings: &mut Findings) -> Vec<String> {
    let at = |key: &str| format!("spec.security.authentication.{key}");
    let given = &security.authentication;
    if !security.role_refs.is_empty() {
        findings.refuse(
            "spec.security.roleRefs",
            "ClusterMongoDBRole is not served; list the roles under spec.security.roles",
        );
    }
    if !given.enabled {
        let message = "is not true, so anyone who reaches the database may do anything; set it, and add a MongoDBUser";
        findings.warn(at("enabled"), message);
        findings.ignore_if_set("spec.security.authentication", given, "`enabled` is not true");
        return vec![SHA_256.into()];
    }
    if given.require_client_tls_authentication {
        let message = "the agent has no client certificate; remove it, and make X509 the only mode";
        findings.refuse(at("requireClientTLSAuthentication"), message);
    }
    findings.ignore_if_set(
        at("internalCluster"),
        &given.internal_cluster,
        "servers log in to each other with the keyfile",
    );
    findings.ignore_if_set(at("agents"), &given.agents, "the agent logs in with the keyfile");
    findings.ignore_if_set(at("ldap"), &given.ldap, "the mode LDAP is not served");
    findings.ignore_if_set(at("oidcProviderConfigs"), &given.oidc_provider_configs, "the mode OIDC is not served");
    let mut mechanisms = Vec::new();
    for mode in &given.modes {
        match mode {
            AuthMode::Scram | AuthMode::ScramSha256 => mechanisms.push(SHA_256.to_owned()),
            // The original operator has long taken the one for the other.
            AuthMode::ScramSha1 | AuthMode::MongodbCr => mechanisms.push("SCRAM-SHA-1".into()),
            AuthMode::X509 if has_tls => mechanisms.push(X509.into()),
            AuthMode::X509 => findings.refuse(at("modes"), "X509 needs TLS; set spec.security.certsSecretPrefix"),
            AuthMode::Ldap | AuthMode::Oidc => {
                let message = "LDAP and OIDC are not served; use SCRAM or X509, or leave it with MongoDB's operator";
                findings.refuse(at("modes"), message);
            }
        }
    }
    mechanisms.sort();
    mechanisms.dedup();
    if mechanisms.is_empty() { vec![SHA_256.into()] } else { mechanisms }
}
