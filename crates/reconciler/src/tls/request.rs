use std::net::IpAddr;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};

use super::pem::Life;
use crate::{Identity, Platform};

/// Less than the third of its own life that a CA has left when it is renewed.
pub const LONGEST_LIFE: Duration = Duration::from_hours(24 * 900);

/// One wanted certificate.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CertificateRequest {
    pub secret_name: String,
    /// `None` means the database's own CA.
    pub issuer: Option<Issuer>,
    pub usage: Usage,
    pub common_name: String,
    pub subject: Subject,
    pub dns_names: Vec<String>,
    pub ip_addresses: Vec<IpAddr>,
    pub uris: Vec<String>,
    pub email_addresses: Vec<String>,
    pub duration: Option<Duration>,
    pub renew_before: Option<Duration>,
    /// `PKCS1` or `PKCS8`, for cert-manager. Our own keys are always PKCS #8.
    pub key_encoding: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Issuer {
    pub group: String,
    pub kind: String,
    pub name: String,
}

/// Never both: a server's key must not log anyone in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Usage {
    #[default]
    #[serde(rename = "server auth")]
    Server,
    #[serde(rename = "client auth")]
    Client,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    pub organizations: Vec<String>,
    pub organizational_units: Vec<String>,
    pub countries: Vec<String>,
    pub provinces: Vec<String>,
    pub localities: Vec<String>,
    pub street_addresses: Vec<String>,
    pub postal_codes: Vec<String>,
    pub serial_number: Option<String>,
}

impl CertificateRequest {
    /// Adds each Service's name in the cluster's real domain. Its name in the usual one stays, as DNS may serve both.
    pub(super) fn in_domain(&self, domain: &str) -> Self {
        let usual = format!(".svc.{}", Platform::USUAL_DOMAIN);
        let services = self.dns_names.iter().filter_map(|name| name.strip_suffix(&usual));
        let added = services.map(|service| format!("{service}.svc.{domain}")).filter(|it| !self.dns_names.contains(it));
        Self { dns_names: self.dns_names.iter().cloned().chain(added).collect(), ..self.clone() }
    }

    /// The object that asks cert-manager for it, named after its Secret.
    pub(super) fn certificate_object(&self, identity: &Identity) -> Option<Value> {
        // As Go prints a duration, so that cert-manager's webhook has nothing to rewrite.
        let go = |duration: Duration| {
            let seconds = duration.as_secs();
            format!("{}h{}m{}s", seconds / 3600, seconds / 60 % 60, seconds % 60)
        };
        Some(json!({
            "apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": identity.owned(&self.secret_name),
            "spec": {
                "secretName": self.secret_name,
                "secretTemplate": {"labels": identity.labels, "annotations": identity.secret(&self.secret_name).annotations},
                "issuerRef": self.issuer.as_ref()?,
                "commonName": self.common_name,
                "subject": self.subject,
                "dnsNames": self.dns_names,
                "ipAddresses": self.ip_addresses,
                "uris": self.uris,
                "emailAddresses": self.email_addresses,
                "duration": self.duration.map(go),
                "renewBefore": self.renew_before.map(go),
                "usages": ["digital signature", "key encipherment", self.usage],
                "privateKey": {"encoding": self.key_encoding},
            },
        }))
    }

    /// `renew_before`, unless it was meant for a longer life than our own CA gives.
    pub(super) fn lead(&self) -> Option<Duration> {
        self.renew_before
            .filter(|_| self.issuer.is_some() || self.duration.max(self.renew_before) <= Some(LONGEST_LIFE))
    }

    /// As in cert-manager: `renew_before` ahead of the end if the life is longer than that, or else a third of it.
    pub(super) fn renewal_time(&self, certificate: Life) -> Timestamp {
        let life = certificate.not_after.duration_since(certificate.not_before);
        let wanted = self.lead().and_then(|ahead| SignedDuration::try_from(ahead).ok());
        certificate.not_after - wanted.filter(|ahead| *ahead < life).unwrap_or(life / 3)
    }
}
