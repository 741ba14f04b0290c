//! Credentials, client authentication and TLS.

use std::time::Duration;

use holdfast_protocol::postgres::ClientAuth;
use holdfast_reconciler::tls::DEFAULT_LIFE;
use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_subdomain;

use super::{AuthSecret, Certificate, Tls, Version};
use crate::api::spec::{AuthSecretSpec, CertificateSpec, ClientAuthMode, IssuerRef, PostgresSpec, SslMode, TlsSpec};

const ADD_TLS: &str = "add spec.tls with an issuerRef, or `tls: {}` for Holdfast's own CA";
const SHORTEST_ROTATION: Duration = Duration::from_secs(60);
const UNUSED_ALIASES: [&str; 5] = ["metrics-exporter", "archiver", "grpc-ca", "grpc-server", "grpc-client"];

pub fn auth_secret(given: Option<&AuthSecretSpec>, name: &str, findings: &mut Findings) -> AuthSecret {
    let given = given.cloned().unwrap_or_default();
    for (key, is_foreign) in [
        ("kind", !["", "Secret"].contains(&given.kind.as_str())),
        ("apiGroup", !given.api_group.is_empty()),
        ("secretStoreName", !given.secret_store_name.is_empty()),
    ] {
        if is_foreign {
            let message =
                "only a plain Kubernetes Secret can hold the password; copy it into one, and remove this field";
            findings.refuse(format!("spec.authSecret.{key}"), message);
        }
    }
    const ROTATE: &str = "spec.authSecret.rotateAfter";
    let mut rotate_after = given.rotate_after.as_ref().and_then(|text| findings.duration_or_ignore(ROTATE, text));
    if rotate_after.take_if(|after| *after < SHORTEST_ROTATION).is_some() {
        findings.ignore(ROTATE, "it is under a minute, in which no client could follow");
    }
    findings.ignore_if_set("spec.authSecret.activeFrom", &given.active_from, "the Secret's password applies at once");
    if !given.name.is_empty() {
        findings.object_name("spec.authSecret.name", &given.name);
    } else if given.externally_managed {
        findings.refuse("spec.authSecret.name", "is required with externallyManaged; name your Secret");
    }
    AuthSecret {
        name: or(&given.name, format!("{name}-auth")),
        externally_managed: given.externally_managed,
        rotate_after,
    }
}

pub fn client_auth(spec: &PostgresSpec, version: Option<Version>, findings: &mut Findings) -> ClientAuth {
    match spec.client_auth_mode {
        Some(ClientAuthMode::Md5) => ClientAuth::Md5,
        Some(ClientAuthMode::Scram) => ClientAuth::Scram,
        Some(ClientAuthMode::Cert) => {
            if spec.tls.is_none() {
                findings.refuse("spec.clientAuthMode", format!("cert needs TLS; {ADD_TLS}"));
            }
            ClientAuth::Cert
        }
        None if version.is_some_and(|version| version.major < 18) => ClientAuth::Md5,
        None => ClientAuth::Scram,
    }
}

pub fn tls(given: Option<&TlsSpec>, ssl_mode: Option<SslMode>, name: &str, findings: &mut Findings) -> Option<Tls> {
    let Some(given) = given else {
        if ssl_mode > Some(SslMode::Prefer) {
            findings.refuse("spec.sslMode", format!("this mode needs a server that requires TLS; {ADD_TLS}"));
        }
        let [server, client] = ["server", "client"]
            .map(|alias| Certificate { secret_name: format!("{name}-{alias}-cert"), ..Certificate::default() });
        return (ssl_mode != Some(SslMode::Disable)).then_some(Tls { required: false, server, client });
    };
    if ssl_mode == Some(SslMode::Disable) {
        findings.refuse("spec.sslMode", "disable contradicts spec.tls; remove sslMode");
    }
    check_aliases(given, findings);
    let shared = given.issuer_ref.as_ref().map(|given| issuer("spec.tls.issuerRef", given, findings));
    let [server, client] = ["server", "client"].map(|alias| {
        let entry = given.certificates.iter().enumerate().find(|(_, entry)| entry.alias == alias);
        let own = entry.map(|(index, entry)| certificate(&format!("spec.tls.certificates[{index}]"), entry, findings));
        let own = own.unwrap_or_default();
        let secret_name = or(&own.secret_name, format!("{name}-{alias}-cert"));
        Certificate { secret_name, issuer: own.issuer.or(shared.clone()), ..own }
    });
    if server.issuer.is_some() != client.issuer.is_some() {
        findings.refuse("spec.tls.issuerRef", "only one certificate has an issuer; name the other's here");
    }
    if server.secret_name == client.secret_name {
        findings.refuse("spec.tls.certificates", "server and client share a secretName; give each its own");
    }
    Some(Tls { required: true, server, client })
}

/// No Secret may serve two purposes where one of them writes it.
pub fn check_secret_names(
    name: &str,
    auth: &AuthSecret,
    tls: Option<&Tls>,
    configuration: Option<&String>,
    findings: &mut Findings,
) {
    let internal = [format!("{name}-bundle"), format!("{name}-ca")];
    let inputs = [("spec.authSecret.name", Some(&auth.name)), ("spec.configuration.secretName", configuration)];
    for (field, secret) in inputs {
        if let Some(secret) = secret.filter(|secret| internal.contains(secret)) {
            findings.refuse(field, format!("Holdfast keeps its own state in {secret}; use another name"));
        }
    }
    for secret in tls.iter().flat_map(|tls| [&tls.server.secret_name, &tls.client.secret_name]) {
        if internal.contains(secret) || inputs.iter().any(|(_, input)| *input == Some(secret)) {
            let message = format!("a certificate would overwrite the Secret {secret}; use another secretName");
            findings.refuse("spec.tls.certificates", message);
        }
    }
}

fn check_aliases(tls: &TlsSpec, findings: &mut Findings) {
    let mut seen = Vec::new();
    for (index, CertificateSpec { alias, .. }) in tls.certificates.iter().enumerate() {
        let field = format!("spec.tls.certificates[{index}]");
        if UNUSED_ALIASES.contains(&alias.as_str()) {
            findings.ignore(field, format!("nothing here needs a certificate for {alias}"));
        } else if alias != "server" && alias != "client" {
            findings.refuse(format!("{field}.alias"), format!("{alias:?} is unknown; use server or client"));
        } else if seen.contains(&alias) {
            findings.refuse(format!("{field}.alias"), format!("{alias} appears twice; merge the entries"));
        } else {
            seen.push(alias);
        }
    }
}

fn issuer(field: &str, given: &IssuerRef, findings: &mut Findings) -> IssuerRef {
    findings.object_name(&format!("{field}.name"), &given.name);
    IssuerRef {
        api_group: or(&given.api_group, "cert-manager.io".into()),
        kind: or(&given.kind, "Issuer".into()),
        name: given.name.clone(),
    }
}

fn certificate(field: &str, given: &CertificateSpec, findings: &mut Findings) -> Certificate {
    if !given.secret_name.is_empty() {
        findings.object_name(&format!("{field}.secretName"), &given.secret_name);
    }
    let [duration, renew_before] =
        [("duration", &given.duration), ("renewBefore", &given.renew_before)].map(|(key, text)| {
            let field = format!("{field}.{key}");
            let duration = findings.duration(&field, text.as_ref()?)?;
            if duration.is_zero() {
                findings.refuse(field, "is zero; give a time such as 720h, or remove the field");
            }
            Some(duration)
        });
    let life = duration.unwrap_or(DEFAULT_LIFE);
    if renew_before >= Some(life) {
        let message = format!(
            "would renew without end; make it shorter than duration, which is {}h",
            life.as_secs_f64() / 3600.0
        );
        findings.refuse(format!("{field}.renewBefore"), message);
    }
    for name in &given.dns_names {
        if !is_dns_subdomain(&name.strip_prefix("*.").unwrap_or(name).to_ascii_lowercase()) {
            findings
                .refuse(format!("{field}.dnsNames"), format!("{name:?} is no DNS name; write it like db.example.com"));
        }
    }
    let mut ip_addresses = Vec::new();
    for address in &given.ip_addresses {
        match address.parse() {
            Ok(address) => ip_addresses.push(address),
            Err(_) => findings
                .refuse(format!("{field}.ipAddresses"), format!("{address:?} is no IP address; names go in dnsNames")),
        }
    }
    Certificate {
        secret_name: given.secret_name.clone(),
        issuer: given.issuer_ref.as_ref().map(|given| issuer(&format!("{field}.issuerRef"), given, findings)),
        subject: given.subject.clone().unwrap_or_default(),
        duration,
        renew_before,
        dns_names: given.dns_names.clone(),
        ip_addresses,
        uris: given.uris.clone(),
        email_addresses: given.email_addresses.clone(),
        key_encoding: given.private_key.as_ref().and_then(|key| key.encoding),
    }
}

fn or(given: &str, default: String) -> String {
    if given.is_empty() { default } else { given.to_owned() }
}
