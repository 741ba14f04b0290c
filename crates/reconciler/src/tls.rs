//! A database's certificates, from a cert-manager issuer or from its own CA, kept in `kubernetes.io/tls` Secrets.

mod ca;
mod pem;
mod provided;
mod request;
#[cfg(test)]
mod tests;

use std::time::Duration;

use holdfast_protocol::TlsFiles;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

pub use self::ca::DEFAULT_LIFE;
use self::ca::{Ca, is_self_issued};
pub(crate) use self::pem::authorities;
use self::pem::invalid;
pub use self::pem::{Life, Material, crypto_provider};
pub use self::provided::{Provided, provided};
pub use self::request::{CertificateRequest, Issuer, LONGEST_LIFE, Subject, Usage};
use crate::{
    Attempt, DependentKind, Dependents, Desired, Identity, Inputs, Issue, ObjectRef, Reason, Record, Removal,
    SecretRef, selector_text,
};

/// A monotonic timer stands still while its machine sleeps, so look at the calendar now and then.
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 3600);

pub struct Requests {
    pub server: CertificateRequest,
    pub client: CertificateRequest,
    /// Clients log in by certificate, so the server needs a CA to check them against.
    pub verifies_clients: bool,
}

pub struct Certificates {
    /// The server's files, or why there are none to use.
    pub files: Result<TlsFiles, Issue>,
    /// What needs attention although the files can be used.
    pub warning: Option<Issue>,
    /// When to look again.
    pub recheck: Duration,
}

/// Asks for the certificates or issues them, renews what is due, and returns what the server should use.
pub fn ensure(inputs: &Inputs, requests: &Requests, desired: &mut Desired) -> Attempt<Certificates> {
    let identity = &inputs.identity;
    let server = requests.server.in_domain(&inputs.images.platform.cluster_domain);
    let requests = &Requests { server, client: requests.client.clone(), ..*requests };
    let mut found = Vec::new();
    for name in requests.secret_names(identity) {
        found.extend(inputs.secret(&name)?.cloned());
    }
    let both = [&requests.server, &requests.client];
    let objects: Vec<_> = both.iter().filter_map(|request| request.certificate_object(identity)).collect();
    let installed = objects.is_empty() || inputs.is_installed(DependentKind::Certificate)?;
    desired.objects.extend(installed.then(|| Dependents::new(DependentKind::Certificate, objects)));
    let (due, certificates) = decide(identity, requests, &found, installed, inputs.now);
    desired.records.extend(due.into_iter().map(Record::Secret));
    Ok(certificates)
}

/// The database's own Certificates, for its deletion.
pub fn remove_certificates(inputs: &Inputs) -> Attempt<Vec<Removal>> {
    if !inputs.is_installed(DependentKind::Certificate)? {
        return Ok(Vec::new());
    }
    let identity = &inputs.identity;
    let at = |name: &str| ObjectRef {
        cluster: None,
        resource: DependentKind::Certificate.resource(),
        key: identity.key.sibling(name),
    };
    let found = inputs.list_metadata(at(&selector_text(&identity.selector)))?.iter().filter(|it| identity.owns(it));
    Ok(found.filter_map(|it| Some(Removal::new(at(it.name.as_deref()?), it.uid.as_deref()?))).collect())
}

impl Requests {
    pub fn secrets(&self, identity: &Identity) -> [SecretRef; 3] {
        let generated = self.server.issuer.is_none() && self.client.issuer.is_none();
        // The server's is always read: users who bring their own certificates must get no CA.
        self.secret_names(identity)
            .map(|name| SecretRef { generated: generated && name != self.server.secret_name, name })
    }

    /// The Secrets that [`ensure`] needs, the CA's last.
    pub fn secret_names(&self, identity: &Identity) -> [String; 3] {
        [self.server.secret_name.clone(), self.client.secret_name.clone(), identity.suffixed("ca")]
    }
}

/// The Secrets to write, in order, and what the server has once they are written. `installed` is about cert-manager.
pub fn decide(
    identity: &Identity,
    requests: &Requests,
    found: &[Secret],
    installed: bool,
    now: Timestamp,
) -> (Vec<Secret>, Certificates) {
    let due = match issue_due(identity, requests, found, now) {
        Ok(due) => due,
        Err(refusal) => {
            return (Vec::new(), Certificates { files: Err(refusal), warning: None, recheck: LONGEST_WAIT });
        }
    };
    let [server, client, _] = requests.secret_names(identity).map(|name| named(&due, &name).or(named(found, &name)));
    let certificates = assess(requests, server, client, installed, now);
    (due, certificates)
}

/// For a certificate that stays in use while a refusal keeps it from being renewed.
pub fn unattended(files: &TlsFiles, now: Timestamp) -> (Option<Issue>, Duration) {
    let Ok((_, life)) = pem::certificates("tls.crt", &files.certificate) else { return (None, LONGEST_WAIT) };
    let (overdue, recheck) = timing(&CertificateRequest::default(), life, now);
    let message = format!(
        "the members' certificate ends at {}, and is not renewed while the database is stalled",
        life.not_after
    );
    (overdue.then(|| Issue::new(Reason::CertificateExpiring, message)), recheck)
}

fn named<'a>(secrets: &'a [Secret], name: &str) -> Option<&'a Secret> {
    secrets.iter().find(|secret| secret.metadata.name.as_deref() == Some(name))
}

/// Issues from the database's own CA. A Secret that the user made is used as it is, and never written.
fn issue_due(identity: &Identity, requests: &Requests, found: &[Secret], now: Timestamp) -> Result<Vec<Secret>, Issue> {
    let [server, client, authority] = requests.secret_names(identity).map(|name| named(found, &name));
    let mut ours = vec![(&requests.server, server), (&requests.client, client)];
    ours.retain(|(request, found)| {
        request.issuer.is_none() && found.is_none_or(|secret| identity.generated(&secret.metadata))
    });
    if ours.is_empty() {
        return Ok(Vec::new());
    }
    let (authority, renewed) = Ca::ensure(identity, authority, now)?;
    let mut due = Vec::from_iter(renewed);
    for (request, found) in ours {
        due.extend(authority.issue_if_due(identity, request, found, now)?);
    }
    Ok(due)
}

/// Whether a certificate's renewal is overdue, and how long it is until it is next due or overdue.
fn timing(request: &CertificateRequest, life: Life, now: Timestamp) -> (bool, Duration) {
    let due = request.renewal_time(life);
    // By then, whoever renews it has had half of the time that there was.
    let overdue = due + life.not_after.duration_since(due) / 2;
    let ahead = [due, overdue].into_iter().filter(|time| *time > now);
    (now >= overdue, ahead.map(|time| time.duration_since(now).unsigned_abs()).fold(LONGEST_WAIT, Duration::min))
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
    let mut warning = if installed {
        client.as_ref().err().cloned().or_else(|| shared_issuer(requests))
    } else {
        Some(cert_manager_missing())
    };
    let mut recheck = LONGEST_WAIT;
    for (request, material) in [(&requests.client, &client), (&requests.server, &server)] {
        let Ok(material) = material else { continue };
        let (overdue, next) = timing(request, material.life, now);
        if overdue {
            let (name, end) = (&request.secret_name, material.life.not_after);
            let message =
                format!("the certificate in Secret {name} ends at {end} and has not been renewed; check its issuer");
            warning = Some(Issue::new(Reason::CertificateExpiring, message));
        }
        recheck = recheck.min(next);
    }
    let files = server.and_then(|server| server_files(requests, server, client));
    Certificates { warning: warning.filter(|_| files.is_ok()), files, recheck }
}

fn usable(request: &CertificateRequest, secret: Option<&Secret>, installed: bool) -> Result<Material, Issue> {
    let name = &request.secret_name;
    // What our own CA issued earlier never stands in for the issuer that the manifest names now.
    let Some(secret) = secret.filter(|secret| request.issuer.is_none() || !is_self_issued(secret)) else {
        if !installed {
            return Err(cert_manager_missing());
        }
        let message = format!("Secret {name} has not been issued yet; `kubectl describe certificate {name}` tells why");
        return Err(Issue::waiting(Reason::CertificatePending, message));
    };
    Material::read(secret).map_err(|cause| invalid(name, cause))
}

fn server_files(requests: &Requests, server: Material, client: Result<Material, Issue>) -> Result<TlsFiles, Issue> {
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

fn cert_manager_missing() -> Issue {
    let message = "spec.tls.issuerRef: cert-manager is not installed, so nothing issues or renews the certificates; \
                   install it, or remove issuerRef and keep `tls: {}` to use Holdfast's own CA";
    Issue::new(Reason::CertManagerMissing, message)
}

fn shared_issuer(requests: &Requests) -> Option<Issue> {
    let mut issuers = [&requests.server, &requests.client].into_iter().flat_map(|request| &request.issuer);
    let Issuer { kind, name, .. } =
        issuers.find(|issuer| requests.verifies_clients && issuer.kind.ends_with("ClusterIssuer"))?;
    let message = format!(
        "spec.tls.issuerRef: any namespace can get a certificate from {kind} {name}, and with it log in here as the \
         superuser; use an Issuer of this database's own, or log in by password"
    );
    Some(Issue::new(Reason::SharedIssuer, message))
}
