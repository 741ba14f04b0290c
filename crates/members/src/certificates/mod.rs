//! A database's certificates, from a cert-manager issuer or from its own authority, kept in `kubernetes.io/tls` Secrets.

mod authority;
mod pem;
mod request;
#[cfg(test)]
mod tests;

use std::time::Duration;

use holdfast_protocol::TlsFiles;
use holdfast_runtime::{Error, Key, Result, SecretReader};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

pub use self::authority::LONGEST_LIFE;
use self::authority::{Authority, is_self_issued};
use self::pem::Material;
pub(crate) use self::request::certificate_resource;
pub use self::request::{CertificateRequest, Issuer, Subject, Usage};
use crate::{Identity, Refusal, Support};

/// A monotonic timer stands still while its machine sleeps, so look at the calendar now and then.
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 3600);

pub struct Requests {
    pub server: CertificateRequest,
    pub client: CertificateRequest,
    /// Clients log in by certificate, so the server needs an authority to check them against.
    pub verifies_clients: bool,
}

pub struct Certificates {
    /// The server's files, or why there are none to use.
    pub files: Result<TlsFiles, Refusal>,
    /// What needs attention although the files can be used.
    pub warning: Option<Refusal>,
    /// When to look again.
    pub recheck: Duration,
}

impl Support {
    /// Asks for the certificates or issues them, renews what is due, and returns what the server should use.
    pub async fn keep_certificates(
        &self,
        secrets: &SecretReader<'_>,
        identity: &Identity,
        requests: &Requests,
        now: Timestamp,
    ) -> Result<Certificates> {
        let both = [&requests.server, &requests.client];
        let objects: Vec<_> = both.iter().filter_map(|request| request.certificate_object(identity)).collect();
        let installed = match self.certificates.sync(&identity.key, &objects).await {
            Err(Error::KindMissing(_)) => false,
            result => result.map(|()| true)?,
        };
        if objects.is_empty()
            && let Err(refusal) = issue_due(secrets, identity, both, now).await?
        {
            return Ok(Certificates { files: Err(refusal), warning: None, recheck: LONGEST_WAIT });
        }
        let server = secrets.get(&requests.server.secret_name).await?;
        let client = secrets.get(&requests.client.secret_name).await?;
        Ok(assess(requests, server.as_deref(), client.as_deref(), installed, now))
    }

    /// Stops asking for certificates. Their Secrets stay.
    pub async fn drop_certificates(&self, owner: &Key) -> Result<()> {
        self.certificates.sync(owner, &[]).await
    }
}

/// Issues from the database's own authority. A Secret that the user made is used as it is, and never written.
async fn issue_due(
    secrets: &SecretReader<'_>,
    identity: &Identity,
    requests: [&CertificateRequest; 2],
    now: Timestamp,
) -> Result<Result<(), Refusal>> {
    let mut ours = Vec::new();
    for request in requests {
        let found = secrets.get(&request.secret_name).await?;
        if found.as_ref().is_none_or(|secret| identity.made(&secret.metadata)) {
            ours.push((request, found));
        }
    }
    if ours.is_empty() {
        return Ok(Ok(()));
    }
    let found = secrets.get(&identity.suffixed("ca")).await?;
    let (authority, renewed) = match Authority::ensure(identity, found.as_deref(), now) {
        Ok(ensured) => ensured,
        Err(refusal) => return Ok(Err(refusal)),
    };
    if let Some(secret) = renewed {
        secrets.put(&secret).await?;
    }
    for (request, found) in ours {
        match authority.issue_if_due(identity, request, found.as_deref(), now) {
            Ok(Some(secret)) => secrets.put(&secret).await?,
            Ok(None) => {}
            Err(refusal) => return Ok(Err(refusal)),
        }
    }
    Ok(Ok(()))
}

fn assess(
    requests: &Requests,
    server: Option<&Secret>,
    client: Option<&Secret>,
    installed: bool,
    now: Timestamp,
) -> Certificates {
    let both = [(&requests.server, server), (&requests.client, client)];
    let [server, client] = both.map(|(request, secret)| usable(request, secret, installed));
    let mut warning = if installed { client.as_ref().err().cloned() } else { Some(cert_manager_missing()) };
    let mut recheck = LONGEST_WAIT;
    for (request, material) in [(&requests.client, &client), (&requests.server, &server)] {
        let Ok(material) = material else { continue };
        let due = request.renewal_time(material);
        // By then, whoever renews it has had half of the time that there was.
        let overdue = due + material.not_after.duration_since(due) / 2;
        if now >= overdue {
            let (name, end) = (&request.secret_name, material.not_after);
            let message =
                format!("the certificate in Secret {name} ends at {end} and has not been renewed; check its issuer");
            warning = Some(Refusal::new("CertificateExpiring", message));
        }
        let ahead = [due, overdue].into_iter().filter(|time| *time > now);
        recheck = ahead.map(|time| time.duration_since(now).unsigned_abs()).fold(recheck, Duration::min);
    }
    let files = server.and_then(|server| server_files(requests, server, client));
    Certificates { warning: warning.filter(|_| files.is_ok()), files, recheck }
}

fn usable(request: &CertificateRequest, secret: Option<&Secret>, installed: bool) -> Result<Material, Refusal> {
    let name = &request.secret_name;
    // What our own authority issued earlier never stands in for the issuer that the manifest names now.
    let Some(secret) = secret.filter(|secret| request.issuer.is_none() || !is_self_issued(secret)) else {
        if !installed {
            return Err(cert_manager_missing());
        }
        let message = format!("Secret {name} has not been issued yet; `kubectl describe certificate {name}` tells why");
        return Err(Refusal::waiting("CertificatePending", message));
    };
    Material::read(secret).map_err(|cause| invalid(name, cause))
}

fn server_files(requests: &Requests, server: Material, client: Result<Material, Refusal>) -> Result<TlsFiles, Refusal> {
    let clients_ca = if requests.verifies_clients { client?.ca } else { client.ok().and_then(|client| client.ca) };
    let mut authorities: Vec<_> = [clients_ca, server.ca].into_iter().flatten().collect();
    authorities.dedup();
    if authorities.is_empty() {
        if requests.verifies_clients {
            return Err(invalid(&requests.client.secret_name, "it has no ca.crt to check clients against"));
        }
        // Public issuers give none. The server wants a file, and no client is checked against it.
        authorities.push(server.certificate.clone());
    }
    Ok(TlsFiles { certificate: server.certificate, key: server.key, ca: authorities.concat() })
}

fn invalid(secret: &str, cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        "InvalidCertificate",
        format!("spec.tls: Secret {secret} cannot be used: {cause}; correct or delete it"),
    )
}

fn cert_manager_missing() -> Refusal {
    let message = "spec.tls.issuerRef: cert-manager is not installed, so nothing issues or renews the certificates; \
                   install it, or remove issuerRef and keep `tls: {}` to use Holdfast's own CA";
    Refusal::new("CertManagerMissing", message)
}
