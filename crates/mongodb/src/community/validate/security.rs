//! TLS, and how clients log in.

use holdfast_runtime::findings::Findings;

use crate::community::api::{AuthMode, Security, TlsSpec};
use crate::model::{KeyRef, Tls};
use crate::validate::{X509, required_name};

const SHA_256: &str = "SCRAM-SHA-256";

pub fn tls(given: &TlsSpec, findings: &mut Findings) -> Option<Tls> {
    const FIELD: &str = "spec.security.tls";
    if !given.enabled {
        findings.ignore_if_set(FIELD, given, "`enabled` is not true, so TLS is off");
        return None;
    }
    let secret = given.certificate_key_secret_ref.name.clone();
    let field = format!("{FIELD}.certificateKeySecretRef.name");
    required_name(&field, &secret, "a Secret with tls.crt and tls.key", findings);
    let ca_in_secret = !given.ca_certificate_secret_ref.name.is_empty();
    let (field, ca) = if ca_in_secret {
        let why = "caCertificateSecretRef is used";
        findings.ignore_if_set(format!("{FIELD}.caConfigMapRef"), &given.ca_config_map_ref, why);
        (format!("{FIELD}.caCertificateSecretRef"), &given.ca_certificate_secret_ref.name)
    } else {
        (format!("{FIELD}.caConfigMapRef"), &given.ca_config_map_ref.name)
    };
    let what = "a ConfigMap with ca.crt here, or a Secret in caCertificateSecretRef";
    required_name(&format!("{field}.name"), ca, what, findings);
    let ca = KeyRef { field, name: ca.clone(), key: "ca.crt".into() };
    Some(Tls { secret, ca, ca_in_secret, optional: given.optional })
}

/// By mongod's names, and sorted, so that reordering the list restarts nothing.
pub fn mechanisms(security: &Security, findings: &mut Findings) -> Vec<String> {
    const FIELD: &str = "spec.security.authentication";
    const KEYFILE: &str = "the agent logs in with the keyfile";
    let given = &security.authentication;
    findings.ignore_if_set(format!("{FIELD}.agentMode"), &given.agent_mode, KEYFILE);
    findings.ignore_if_set(format!("{FIELD}.agentCertificateSecretRef"), &given.agent_certificate_secret_ref, KEYFILE);
    if given.modes.contains(&AuthMode::X509) && !security.tls.enabled {
        findings.refuse(format!("{FIELD}.modes"), "X509 needs TLS; set spec.security.tls");
    }
    let mechanism = |mode: &AuthMode| match mode {
        AuthMode::Scram | AuthMode::ScramSha256 => SHA_256.to_owned(),
        AuthMode::ScramSha1 => "SCRAM-SHA-1".to_owned(),
        AuthMode::X509 => X509.to_owned(),
    };
    let mut mechanisms: Vec<String> = given.modes.iter().map(mechanism).collect();
    mechanisms.sort();
    mechanisms.dedup();
    if mechanisms.is_empty() { vec![SHA_256.into()] } else { mechanisms }
}
