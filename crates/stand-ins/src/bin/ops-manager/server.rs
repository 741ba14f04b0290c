//! HTTP and HTTPS, with JSON both ways.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub type JsonResponse = Response<Full<Bytes>>;

pub fn response(status: u16, body: &Value) -> JsonResponse {
    let response = Response::builder().status(status).header(header::CONTENT_TYPE, "application/json");
    response.body(body.to_string().into()).expect("a valid status")
}

pub fn error_response(status: u16, code: &str) -> JsonResponse {
    let reason = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
    response(status, &json!({"error": status, "reason": reason, "detail": code.to_lowercase(), "errorCode": code}))
}

/// The values of a query's parameter.
pub fn parameters(request: &Request<Value>, name: &str) -> Vec<String> {
    let pairs = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    pairs.filter(|(key, _)| key == name).map(|(_, value)| value.into_owned()).collect()
}

/// The file holds both the certificates and the key.
pub fn acceptor(file: &str) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(file)?.collect::<Result<_, _>>()?;
    #[allow(deprecated, reason = "the provider with post-quantum key exchange is written in C")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(Arc::new(config.with_no_client_auth().with_single_cert(chain, PrivateKeyDer::from_pem_file(file)?)?).into())
}

pub async fn serve<F>(
    port: u16,
    tls: Option<TlsAcceptor>,
    handle: impl Fn(IpAddr, Request<Value>) -> F + Clone + Send + Sync + 'static,
) -> Result<()>
where
    F: Future<Output = Result<JsonResponse>> + Send + 'static,
{
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?;
    loop {
        let (stream, peer) = listener.accept().await?;
        let (handle, tls) = (handle.clone(), tls.clone());
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let handle = handle.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = Limited::new(body, 1 << 20).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
                let line = format!("{} {}", head.method, head.uri.path());
                let request = Request::from_parts(head, serde_json::from_slice(&body).unwrap_or_default());
                let response = handle(peer.ip(), request).await.unwrap_or_else(|error| {
                    eprintln!("{error:#}");
                    error_response(500, "UNEXPECTED_ERROR")
                });
                // Tests count the writes in the pod's log.
                let is_ping = line.ends_with(crate::agent::PING) && response.status().is_success();
                if !line.starts_with("GET") && !is_ping && response.status() != StatusCode::UNAUTHORIZED {
                    println!("{line} {}", response.status().as_u16());
                }
                Ok::<_, std::convert::Infallible>(response)
            }
        });
        tokio::spawn(async move {
            let server = hyper::server::conn::http1::Builder::new();
            match tls {
                Some(tls) => server.serve_connection(TokioIo::new(tls.accept(stream).await.ok()?), service).await.ok(),
                None => server.serve_connection(TokioIo::new(stream), service).await.ok(),
            }
        });
    }
}
