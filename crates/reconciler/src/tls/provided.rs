//! Certificates that the user provides. A running server loads new ones at once, so a wrong one must never reach it.

use holdfast_protocol::TlsFiles;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

use super::pem::{self, Material};
use super::{CertificateRequest, timing};
use crate::{Issue, Reason};

pub struct Provided {
    pub files: TlsFiles,
    pub warning: Option<Issue>,
    pub recheck: std::time::Duration,
}

/// Checks a TLS Secret against `CA`, if there is one, and against the hosts that it must name. Returns the cause.
pub fn provided(secret: &Secret, authority: Option<&[u8]>, hosts: &[&str], now: Timestamp) -> Result<Provided, String> {
    let Material { certificate, key, life, .. } = Material::read(secret)?;
    let (chain, _) = pem::certificates("tls.crt", &certificate)?;
    let chain: Vec<_> = chain.iter().filter_map(|der| Some(x509_parser::parse_x509_certificate(der).ok()?.1)).collect();
    let ca = authority.map(|bytes| pem::tidy("the CA", bytes)).transpose()?;
    if let Some(ca) = &ca {
        let (roots, _) = pem::certificates("the CA", ca)?;
        let mut roots = roots.iter().filter_map(|der| Some(x509_parser::parse_x509_certificate(der).ok()?.1));
        if !roots.any(|root| chain.iter().any(|link| is_issuer(&root, link))) {
            return Err("none of the CA's certificates issued it".into());
        }
    }
    let names = chain.first().map(names).unwrap_or_default();
    if let Some(host) = hosts.iter().find(|host| !names.iter().any(|name| covers(name, host))) {
        return Err(format!("it does not name the host {host}"));
    }
    if now > life.not_after {
        return Err(format!("it ended at {}", life.not_after));
    }
    let (overdue, recheck) = timing(&CertificateRequest::default(), life, now);
    let name = secret.metadata.name.as_deref().unwrap_or_default();
    let message = format!("the certificate in Secret {name} ends at {}; renew it", life.not_after);
    let files = TlsFiles { ca: ca.unwrap_or_else(|| certificate.clone()), certificate, key };
    Ok(Provided { files, warning: overdue.then(|| Issue::new(Reason::CertificateExpiring, message)), recheck })
}

/// A kind of signature that cannot be checked here is left to the server.
fn is_issuer(root: &X509Certificate, link: &X509Certificate) -> bool {
    let forged = || {
        link.verify_signature(Some(root.public_key())) == Err(x509_parser::error::X509Error::SignatureVerificationError)
    };
    root.subject() == link.issuer() && !forged()
}

/// The common name counts only where there is no other.
fn names(certificate: &X509Certificate) -> Vec<String> {
    let alternatives =
        certificate.subject_alternative_name().ok().flatten().into_iter().flat_map(|it| &it.value.general_names);
    let listed: Vec<_> = alternatives
        .filter_map(|name| if let GeneralName::DNSName(name) = name { Some(name.to_string()) } else { None })
        .collect();
    let common = certificate.subject().iter_common_name().filter_map(|name| name.as_str().ok().map(String::from));
    if listed.is_empty() { common.collect() } else { listed }
}

fn covers(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, CertifiedIssuer, KeyPair};

    use super::*;
    use crate::secrets::data;

    #[test]
    fn a_certificate_that_would_part_the_members_is_refused() {
        let authority =
            || CertifiedIssuer::self_signed(CertificateParams::default(), KeyPair::generate().unwrap()).unwrap();
        let (ours, namesake, key) = (authority(), authority(), KeyPair::generate().unwrap());
        let mut parameters = CertificateParams::new(["*.db.shop".to_owned()]).unwrap();
        parameters.not_after = rcgen::date_time_ymd(2030, 1, 1);
        let certificate = parameters.signed_by(&key, &ours).unwrap().pem();
        let secret =
            Secret { data: data([("tls.crt", &certificate), ("tls.key", &key.serialize_pem())]), ..Secret::default() };
        for (ca, host, now, want) in [
            (&ours, "db-0.db.shop", "2029", ""),
            (&ours, "db-0.x.db.shop", "2029", "it does not name the host db-0.x.db.shop"),
            (&namesake, "db-0.db.shop", "2029", "none of the CA's certificates issued it"),
            (&ours, "db-0.db.shop", "2031", "it ended at 2030-01-01T00:00:00Z"),
        ] {
            let now = format!("{now}-01-01T00:00:00Z").parse().unwrap();
            assert_eq!(provided(&secret, Some(ca.pem().as_bytes()), &[host], now).err().unwrap_or_default(), want);
        }
    }
}
