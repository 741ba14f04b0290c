//! A database's own CA. Nothing here does I/O: each function returns the Secret to write, if there is one.

use std::time::Duration;

use holdfast_runtime::digest;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, SanType, SerialNumber,
};
use time::OffsetDateTime;

use super::pem::Material;
use super::pem::invalid;
use super::request::{CertificateRequest, LONGEST_LIFE, Subject, Usage};
use crate::annotations::annotation;
use crate::secrets::{data, random_text, value_of};
use crate::{Identity, Issue, Reason};

const DAY: Duration = Duration::from_secs(24 * 3600);
const CA_LIFE: Duration = DAY.saturating_mul(3650);
/// cert-manager's too.
pub const DEFAULT_LIFE: Duration = DAY.saturating_mul(90);
const SHORTEST_LIFE: Duration = Duration::from_secs(10);
/// A certificate starts a little in the past, for clients whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::from_secs(300);
/// On a Secret that we issued: a digest of the certificate, a dot, and a digest of what was asked of which CA.
const ISSUED: &str = "holdfast.dev/issued";

pub(super) struct Ca {
    certificate: String,
    signer: rcgen::Issuer<'static, KeyPair>,
}

impl Ca {
    /// Loads the CA, making or renewing it if it is ours. A renewal keeps the key and the name, so the old and
    /// the new `ca.crt` each verify every certificate.
    pub fn ensure(
        identity: &Identity,
        found: Option<&Secret>,
        now: Timestamp,
    ) -> Result<(Self, Option<Secret>), Issue> {
        let name = identity.suffixed("ca");
        let failed = |error: rcgen::Error| invalid(&name, format!("a CA needs a PKCS #8 key ({error})"));
        let material = found.map(Material::read).transpose().map_err(|cause| invalid(&name, cause))?;
        let key = material.as_ref().map_or_else(new_key, |material| KeyPair::from_pem(material.key.expose()));
        let key = key.map_err(failed)?;
        let users = found.is_some_and(|secret| !identity.generated(&secret.metadata));
        let current =
            material.filter(|material| users || now < CertificateRequest::default().renewal_time(material.life));
        let (certificate, renewed) = match current {
            Some(material) => (material.certificate, None),
            None => {
                let mut parameters =
                    parameters(&format!("Holdfast CA {}", digest(&identity.key.to_string())), CA_LIFE, now);
                parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
                parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
                let certificate = parameters.self_signed(&key).map_err(failed)?.pem();
                let secret = tls_secret(identity, &name, found, &certificate, &key, &certificate);
                (certificate, Some(secret))
            }
        };
        let signer = rcgen::Issuer::from_ca_cert_pem(&certificate, key).map_err(failed)?;
        Ok((Self { certificate, signer }, renewed))
    }

    /// A new certificate, unless `found` holds one from this CA for this request that is not yet due.
    pub fn issue_if_due(
        &self,
        identity: &Identity,
        request: &CertificateRequest,
        found: Option<&Secret>,
        now: Timestamp,
    ) -> Result<Option<Secret>, Issue> {
        let mark = |certificate: &str| format!("{}.{}", digest(&certificate), digest(&(request, &self.certificate)));
        if let Some(secret) = found
            && let Ok(material) = Material::read(secret)
            && annotation(&secret.metadata, ISSUED) == Some(mark(&material.certificate))
            && now < request.renewal_time(material.life)
        {
            return Ok(None);
        }
        let refuse = |cause: String| {
            let message =
                format!("spec.tls.certificates: {} cannot be issued: {cause}; check its names", request.secret_name);
            Issue::new(Reason::InvalidCertificate, message)
        };
        let (certificate, key) = self.sign(request, now).map_err(|error| refuse(error.to_string()))?;
        let mut secret = tls_secret(identity, &request.secret_name, found, &certificate, &key, &self.certificate);
        // One that cannot be read back would be issued again by every reconcile, and each write starts the next.
        Material::read(&secret).map_err(refuse)?;
        secret.metadata.annotations.get_or_insert_default().insert(ISSUED.into(), mark(&certificate));
        Ok(Some(secret))
    }

    fn sign(&self, request: &CertificateRequest, now: Timestamp) -> Result<(String, KeyPair), rcgen::Error> {
        // Whatever `renew_before` says, a new certificate is not due at once.
        let shortest = request.lead().unwrap_or_default().saturating_add(SHORTEST_LIFE);
        let life = request.duration.unwrap_or(DEFAULT_LIFE).min(LONGEST_LIFE).max(shortest);
        let mut parameters = parameters(&request.common_name, life, now);
        add_subject(&mut parameters.distinguished_name, &request.subject);
        let names = &mut parameters.subject_alt_names;
        names.extend(request.ip_addresses.iter().copied().map(SanType::IpAddress));
        for (kind, texts) in [
            (SanType::DnsName as fn(_) -> _, &request.dns_names),
            (SanType::URI, &request.uris),
            (SanType::Rfc822Name, &request.email_addresses),
        ] {
            for text in texts {
                names.push(kind(text.as_str().try_into()?));
            }
        }
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.use_authority_key_identifier_extension = true;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![match request.usage {
            Usage::Server => ExtendedKeyUsagePurpose::ServerAuth,
            Usage::Client => ExtendedKeyUsagePurpose::ClientAuth,
        }];
        let key = new_key()?;
        Ok((parameters.signed_by(&key, &self.signer)?.pem(), key))
    }
}

/// cert-manager keeps our annotation when it overwrites a Secret, so the mark counts only beside its own certificate.
pub(super) fn is_self_issued(secret: &Secret) -> bool {
    let certificate = String::from_utf8_lossy(value_of(secret, "tls.crt").unwrap_or_default());
    annotation(&secret.metadata, ISSUED).is_some_and(|mark| mark.starts_with(&digest(&certificate)))
}

/// rcgen's default is P-384, which makes each handshake and each check of a key many times slower.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn parameters(common_name: &str, life: Duration, now: Timestamp) -> CertificateParams {
    let now = OffsetDateTime::UNIX_EPOCH + time::Duration::seconds(now.as_second());
    let mut parameters = CertificateParams::default();
    (parameters.not_before, parameters.not_after) = (now - CLOCK_SKEW.min(life / 10), now + life);
    // rcgen would derive it from the key, which a renewed CA keeps.
    parameters.serial_number = Some(SerialNumber::from_slice(random_text(19).expose().as_bytes()));
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters
}

/// rcgen holds one value for each attribute, so several are joined.
fn add_subject(name: &mut DistinguishedName, subject: &Subject) {
    let attribute = |number| DnType::CustomDnType(vec![2, 5, 4, number]);
    for (kind, values) in [
        (DnType::OrganizationName, subject.organizations.as_slice()),
        (DnType::OrganizationalUnitName, &subject.organizational_units),
        (DnType::CountryName, &subject.countries),
        (DnType::StateOrProvinceName, &subject.provinces),
        (DnType::LocalityName, &subject.localities),
        (attribute(9), &subject.street_addresses),
        (attribute(17), &subject.postal_codes),
        (attribute(5), subject.serial_number.as_slice()),
    ] {
        if !values.is_empty() {
            name.push(kind, values.join(", "));
        }
    }
}

fn tls_secret(
    identity: &Identity,
    name: &str,
    found: Option<&Secret>,
    certificate: &str,
    key: &KeyPair,
    ca: &str,
) -> Secret {
    let new =
        || Secret { metadata: identity.secret(name), type_: Some("kubernetes.io/tls".into()), ..Secret::default() };
    let data = data([("tls.crt", certificate), ("tls.key", &key.serialize_pem()), ("ca.crt", ca)]);
    Secret { data, ..found.cloned().unwrap_or_else(new) }
}
