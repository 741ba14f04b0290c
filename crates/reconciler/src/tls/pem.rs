use std::sync::Arc;

use holdfast_protocol::Sensitive;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::secrets::value_of;
use crate::{Issue, Reason};

/// Three of them must fit in the bundle beside the configurations.
const LONGEST_FILE: usize = 64 * 1024;

/// The checked content of a TLS Secret. A server that was given a broken one could not start again.
#[derive(Clone, Debug)]
pub struct Material {
    pub certificate: String,
    pub key: Sensitive,
    pub ca: Option<String>,
    pub life: Life,
}

#[derive(Clone, Copy, Debug)]
pub struct Life {
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

pub(super) fn invalid(secret: &str, cause: impl std::fmt::Display) -> Issue {
    Issue::new(
        Reason::InvalidCertificate,
        format!("spec.tls: Secret {secret} cannot be used: {cause}; correct or delete it"),
    )
}

impl Material {
    pub fn read(secret: &Secret) -> Result<Self, String> {
        let certificate = text(secret, "tls.crt")?.ok_or("it has no tls.crt")?;
        let key = text(secret, "tls.key")?.ok_or("it has no tls.key")?;
        let ca = text(secret, "ca.crt")?;
        let (chain, life) = certificates("tls.crt", &certificate)?;
        if let Some(ca) = &ca {
            certificates("ca.crt", ca)?;
        }
        let der = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| "tls.key is no unencrypted PEM key")?;
        let provider = crypto_provider();
        // Other errors are for kinds of key that rustls lacks and the server may well have.
        if let Err(rustls::Error::InconsistentKeys(_)) = CertifiedKey::from_der(chain, der, &provider) {
            return Err("tls.key is not the key of the first certificate in tls.crt".into());
        }
        Ok(Self { certificate, key: Sensitive::new(key), ca, life })
    }
}

/// The cryptography behind the operator's own TLS.
pub fn crypto_provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider is written in C")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The checked text of a file of certificates.
pub fn authorities(key: &str, bytes: &[u8]) -> Result<String, String> {
    let text = tidy(key, bytes)?;
    certificates(key, &text)?;
    Ok(text)
}

fn text(secret: &Secret, key: &str) -> Result<Option<String>, String> {
    value_of(secret, key).filter(|bytes| !bytes.trim_ascii().is_empty()).map(|bytes| tidy(key, bytes)).transpose()
}

/// Without a byte order mark, and with each line ended by a line feed, so that files can be joined.
pub(super) fn tidy(key: &str, bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > LONGEST_FILE {
        return Err(format!("{key} has more than {LONGEST_FILE} bytes"));
    }
    let text = str::from_utf8(bytes).map_err(|_| format!("{key} is not PEM text"))?;
    Ok(text.trim_start_matches('\u{feff}').lines().flat_map(|line| [line, "\n"]).collect())
}

/// A file's certificates, and the life of the first.
pub(super) fn certificates(key: &str, pem: &str) -> Result<(Vec<CertificateDer<'static>>, Life), String> {
    let broken = || format!("{key} does not hold PEM certificates");
    let chain: Vec<_> =
        CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().map_err(|_| broken())?;
    let life = |der: &CertificateDer| {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let validity = certificate.validity();
        // The year 9999, which stands for no end, is past jiff's range.
        let time = |seconds| Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        Some(Life {
            not_before: time(validity.not_before.timestamp()),
            not_after: time(validity.not_after.timestamp()),
        })
    };
    let lives: Vec<_> = chain.iter().map(life).collect::<Option<_>>().ok_or_else(broken)?;
    Ok((chain, *lives.first().ok_or_else(broken)?))
}
