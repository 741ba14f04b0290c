//! A way to one of the resource's own pods, through the API server. No name that a manifest chooses has a say in where
//! it leads, and no NetworkPolicy closes it.

use std::sync::Arc;

use bytes::Bytes;
use holdfast_reconciler::tls::crypto_provider;
use http::{Request, Response, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
pub struct Tunnel {
    pub pods: Api<Pod>,
    pub pod: String,
    /// The application's address inside the cluster, which gives the scheme, the port and the name to ask for.
    pub url: String,
}

impl Tunnel {
    pub async fn request(self, mut request: Request<Full<Bytes>>) -> Result<Response<Incoming>, Failure> {
        let uri = request.uri().clone();
        let (authority, port) = uri.authority().zip(uri.port_u16()).ok_or("its address has no port")?;
        request.headers_mut().insert(header::HOST, authority.as_str().parse()?);
        *request.uri_mut() = uri.path_and_query().ok_or("the request has no path")?.clone().into();
        let stream =
            self.pods.portforward(&self.pod, &[port]).await?.take_stream(port).ok_or("no port is forwarded")?;
        if uri.scheme_str() != Some("https") {
            return exchange(stream, request).await;
        }
        let tls = rustls::ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyCertificate))
            .with_no_client_auth();
        let name = ServerName::try_from(authority.host().to_owned())?;
        exchange(TlsConnector::from(Arc::new(tls)).connect(name, stream).await?, request).await
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> Result<Response<Incoming>, Failure> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?)
}

/// The API server vouches for the pod, whose certificate may name only an address outside the cluster.
#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &crypto_provider().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &crypto_provider().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto_provider().signature_verification_algorithms.supported_schemes()
    }
}
