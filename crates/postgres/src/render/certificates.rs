use std::net::Ipv4Addr;

use holdfast_protocol::postgres::ClientAuth;
use holdfast_reconciler::Identity;
use holdfast_reconciler::tls::{CertificateRequest, Issuer, LONGEST_LIFE, Requests, Subject, Usage};

use super::{peer_service, standby_service};
use crate::api::spec::KeyEncoding;
use crate::validate::{Certificate, Database, Finding, Tls};

/// The client's certificate logs in as `username`.
pub fn certificate_requests(identity: &Identity, database: &Database, username: &str) -> Option<Requests> {
    // The same for any number of members, so that scaling needs no new certificate.
    let hosts = [identity.name().to_owned(), standby_service(identity), format!("*.{}", peer_service(identity))];
    let requests = requests_for(identity, database.tls.as_ref()?, &hosts, username);
    Some(Requests { verifies_clients: database.client_auth == ClientAuth::Cert, ..requests })
}

/// `hosts` are names in the identity's namespace.
pub fn requests_for(identity: &Identity, tls: &Tls, hosts: &[String], username: &str) -> Requests {
    let mut server = request(&tls.server, Usage::Server, identity.name());
    let namespace = identity.key.namespace();
    for host in hosts {
        let longer = ["", ".svc", ".svc.cluster.local"].map(|suffix| format!("{host}.{namespace}{suffix}"));
        server.dns_names.extend(longer.into_iter().chain([host.clone()]));
    }
    server.dns_names.push("localhost".into());
    server.dns_names.sort();
    server.dns_names.dedup();
    server.ip_addresses.push(Ipv4Addr::LOCALHOST.into());
    server.ip_addresses.sort();
    server.ip_addresses.dedup();
    let client = request(&tls.client, Usage::Client, username);
    Requests { server, client, verifies_clients: false }
}

/// What cert-manager would honour, and Holdfast's own CA does not.
pub fn unhonoured(tls: Option<&Tls>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let both = tls.into_iter().flat_map(|tls| [("server", &tls.server), ("client", &tls.client)]);
    for (alias, given) in both.filter(|(_, given)| given.issuer.is_none()) {
        let field = |name: &str| format!("spec.tls.certificates[{alias}].{name}");
        if given.key_encoding == Some(KeyEncoding::Pkcs1) {
            findings.push(Finding::new(field("privateKey.encoding"), "Holdfast's own CA writes PKCS8"));
        }
        if given.duration > Some(LONGEST_LIFE) {
            let hours = LONGEST_LIFE.as_secs() / 3600;
            findings.push(Finding::new(field("duration"), format!("Holdfast's own CA issues for {hours}h at most")));
        }
    }
    findings
}

fn request(given: &Certificate, usage: Usage, common_name: &str) -> CertificateRequest {
    let Certificate {
        secret_name,
        issuer,
        subject,
        duration,
        renew_before,
        dns_names,
        ip_addresses,
        uris,
        email_addresses,
        key_encoding,
    } = given.clone();
    CertificateRequest {
        secret_name,
        issuer: issuer.map(|issuer| Issuer { group: issuer.api_group, kind: issuer.kind, name: issuer.name }),
        usage,
        common_name: common_name.into(),
        subject: Subject {
            organizations: subject.organizations,
            organizational_units: subject.organizational_units,
            countries: subject.countries,
            provinces: subject.provinces,
            localities: subject.localities,
            street_addresses: subject.street_addresses,
            postal_codes: subject.postal_codes,
            serial_number: Some(subject.serial_number).filter(|number| !number.is_empty()),
        },
        dns_names,
        ip_addresses,
        uris,
        email_addresses,
        duration,
        renew_before,
        key_encoding: key_encoding.map(|encoding| match encoding {
            KeyEncoding::Pkcs1 => "PKCS1",
            KeyEncoding::Pkcs8 => "PKCS8",
        }),
    }
}
