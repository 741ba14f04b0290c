//! The client's side of a TLS service port.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use holdfast_protocol::TlsFiles;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::conf::Section;
use super::wire::Connection;
use crate::files;

/// Reads the files each time, as they are renewed in place.
pub async fn secure(stream: TcpStream, conf: &Section, given: Option<&TlsFiles>) -> Result<Connection> {
    let service = conf.at(&["network", "service"]);
    let name = service.get("tls-name").context("network.service has a tls-port, but no tls-name")?;
    let own = conf.at(&["network"]).all("tls").find(|tls| tls.name == name);
    let own = own.with_context(|| format!("network.tls has no entry {name}"))?;
    let pem = |given: Option<&str>, key: &str| match given.filter(|text| !text.is_empty()) {
        Some(text) => Ok(text.to_owned()),
        None => own_pem(own, key).with_context(|| format!("reading the {key} of {name}; set operatorClientCert")),
    };

    let mut roots = RootCertStore::empty();
    let ca = pem(given.map(|it| &*it.ca), "ca-file")?;
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca.as_bytes()).flatten());
    ensure!(!roots.is_empty(), "no CA's certificate was found for {name}");
    let provider = crate::crypto::provider();
    let verifier = Verifier { roots, name: name.into(), algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let (config, certificate_name) = if service.get("tls-authenticate-client") == Some("false") {
        (builder.with_no_client_auth(), None)
    } else {
        let chain = pem(given.map(|it| &*it.certificate), "cert-file")?;
        let key = PrivateKeyDer::from_pem_slice(pem(given.map(|it| it.key.expose()), "key-file")?.as_bytes());
        let key = key.ok().context("the client's key is not unencrypted PEM; set operatorClientCert")?;
        let chain: Vec<_> = CertificateDer::pem_slice_iter(chain.as_bytes()).flatten().collect();
        let name = chain.first().and_then(|leaf| common_names(leaf).into_iter().next());
        (builder.with_client_auth_cert(chain, key)?, name)
    };
    let indicated = ServerName::try_from(name.to_owned()).unwrap_or(stream.peer_addr()?.ip().into());
    let secured = TlsConnector::from(Arc::new(config)).connect(indicated, stream).await;
    let mut connection = Connection::new(secured.with_context(|| format!("TLS with {name}"))?);
    connection.certificate_name = certificate_name;
    Ok(connection)
}

fn common_names(certificate: &CertificateDer) -> Vec<String> {
    let Ok((_, parsed)) = x509_parser::parse_x509_certificate(certificate) else { return Vec::new() };
    parsed.subject().iter_common_name().filter_map(|name| name.as_str().ok()).map(String::from).collect()
}

fn own_pem(tls: &Section, key: &str) -> Result<String> {
    if let Some(directory) = tls.get("ca-path").filter(|_| key == "ca-file" && tls.get(key).is_none()).map(Path::new) {
        let texts = files::names(directory)?.into_iter().flat_map(|it| std::fs::read_to_string(directory.join(it)));
        return Ok(texts.collect::<Vec<_>>().join("\n"));
    }
    Ok(std::fs::read_to_string(tls.get(key).context("it is not set")?)?)
}

/// Checks the chain as usual. Aerospike's certificates often have their name only as the common name, which counts.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    name: String,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(leaf)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, self.algorithms.all)?;
        let is_listed = ServerName::try_from(&*self.name).is_ok_and(|name| verify_server_name(&parsed, &name).is_ok());
        let is_common = common_names(leaf).contains(&self.name);
        (is_listed || is_common).then(ServerCertVerified::assertion).ok_or(CertificateError::NotValidForName.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
