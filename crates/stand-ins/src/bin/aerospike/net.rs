//! Ports, frames and TLS.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, ToSocketAddrs};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::conf::Section;

pub const INFO: u8 = 1;
pub const ADMIN: u8 = 2;
pub const MESSAGE: u8 = 3;
/// JSON between stand-ins.
pub const OWN: u8 = 100;
/// In the second byte of a message: another cluster has shipped it.
pub const SHIPPED: u8 = 0x10;
pub const RESULT_BYTE: usize = 5;
pub const DEADLINE: Duration = Duration::from_secs(2);
const MAX_FRAME: u64 = 128 << 20;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub struct Connection {
    stream: Box<dyn Stream>,
    pub remote: IpAddr,
    /// The common name of the client's certificate.
    pub client_name: Option<String>,
}

impl Connection {
    fn new(stream: impl Stream + 'static, remote: IpAddr) -> Self {
        Self { stream: Box::new(stream), remote, client_name: None }
    }

    pub async fn send(&mut self, kind: u8, body: &[u8]) -> Result<()> {
        self.stream.write_all(&[&[2, kind], &(body.len() as u64).to_be_bytes()[2..], body].concat()).await?;
        Ok(self.stream.flush().await?)
    }

    pub async fn receive(&mut self) -> Result<(u8, Vec<u8>)> {
        let header = self.stream.read_u64().await?;
        let ([version, kind, ..], length) = (header.to_be_bytes(), header & 0xffff_ffff_ffff);
        ensure!(version == 2 && length <= MAX_FRAME, "bad frame");
        let mut body = vec![0; length as usize];
        self.stream.read_exact(&mut body).await?;
        Ok((kind, body))
    }

    pub async fn call(&mut self, kind: u8, body: &[u8]) -> Result<Vec<u8>> {
        self.send(kind, body).await?;
        Ok(tokio::time::timeout(DEADLINE, self.receive()).await??.1)
    }
}

/// Serves the plain and the TLS port of a part of `network`.
pub async fn listen<N, F>(conf: &Section, node: &Arc<N>, part: &str, serve: fn(Arc<N>, Connection) -> F) -> Result<()>
where
    N: Send + Sync + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
{
    let section = conf.at(&["network", part]);
    ensure!(section.port("port").or(section.port("tls-port")).is_some(), "no {part} ports configured");
    for (port, is_tls) in [(section.port("port"), false), (section.port("tls-port"), true)] {
        let Some(port) = port else { continue };
        let acceptor = is_tls.then(|| acceptor(conf, section)).transpose()?;
        let address = (bound(section).unwrap_or(Ipv4Addr::UNSPECIFIED.into()), port);
        let (listener, node) = (TcpListener::bind(address).await.context(format!("{part} port {port}"))?, node.clone());
        tokio::spawn(async move {
            while let Ok((stream, remote)) = listener.accept().await {
                let (node, acceptor) = (node.clone(), acceptor.clone());
                tokio::spawn(async move {
                    stream.set_nodelay(true)?;
                    let Some(acceptor) = acceptor else {
                        return serve(node, Connection::new(stream, remote.ip())).await;
                    };
                    let stream = acceptor.accept(stream).await?;
                    let client_name = stream.get_ref().1.peer_certificates().and_then(|it| common_name(it.first()?));
                    serve(node, Connection { client_name, ..Connection::new(stream, remote.ip()) }).await
                });
            }
        });
    }
    Ok(())
}

fn common_name(certificate: &CertificateDer) -> Option<String> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    parsed.subject().iter_common_name().next()?.as_str().ok().map(String::from)
}

fn bound(section: &Section) -> Option<IpAddr> {
    section.get("address").or(section.get("tls-address"))?.parse().ok()
}

/// The address of a part of `network`, as others reach it.
pub fn own_address(section: &Section) -> IpAddr {
    let of_pod = || std::env::var("MY_POD_IP").ok()?.parse().ok();
    bound(section).or_else(of_pod).unwrap_or(Ipv4Addr::LOCALHOST.into())
}

/// Nodes use TLS with each other whenever they have a port for it.
pub fn endpoint(section: &Section) -> SocketAddr {
    (own_address(section), section.port("tls-port").or(section.port("port")).unwrap_or_default()).into()
}

pub async fn connect_peer(conf: &Section, part: &str, address: SocketAddr) -> Result<Connection> {
    let section = conf.at(&["network", part]);
    connect(conf, address, section.port("tls-port").and(section.get("tls-name")).map(|name| (name, name))).await
}

/// `tls` names our own entry of `network.tls`, and the name that the other side must have.
pub async fn connect(conf: &Section, address: impl ToSocketAddrs, tls: Option<(&str, &str)>) -> Result<Connection> {
    let connecting = async {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let remote = stream.peer_addr()?.ip();
        let Some((own, name)) = tls else { return Ok(Connection::new(stream, remote)) };
        let (roots, chain, key) = identity(conf, own)?;
        let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let config = config.with_root_certificates(roots).with_client_auth_cert(chain, key)?;
        let name = ServerName::try_from(name.to_owned())?;
        Ok(Connection::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await?, remote))
    };
    tokio::time::timeout(DEADLINE, connecting).await?
}

#[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider is written in C")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn acceptor(conf: &Section, section: &Section) -> Result<TlsAcceptor> {
    let (roots, chain, key) = identity(conf, section.get("tls-name").context("missing TLS name")?)?;
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = match section.get("tls-authenticate-client") {
        Some("false") => builder.with_no_client_auth(),
        _ => builder
            .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build()?),
    };
    Ok(Arc::new(builder.with_single_cert(chain, key)?).into())
}

fn identity(
    conf: &Section,
    name: &str,
) -> Result<(RootCertStore, Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let tls = conf.at(&["network"]).all("tls").find(|tls| tls.name == name);
    let tls = tls.with_context(|| format!("invalid TLS name {name}"))?;
    let read = |key| std::fs::read(tls.get(key).unwrap_or_default()).with_context(|| format!("{key} of {name}"));
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&read("ca-file").unwrap_or_default()).flatten());
    let chain = CertificateDer::pem_slice_iter(&read("cert-file")?).flatten().collect();
    Ok((roots, chain, PrivateKeyDer::from_pem_slice(&read("key-file")?)?))
}

/// Reads the fields that admin and record messages share: a length, an id and data.
pub fn fields<'a>(rest: &mut &'a [u8], count: usize) -> Option<Vec<(u8, &'a [u8])>> {
    let mut next = || {
        let length = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
        rest.split_off(..length as usize)?.split_first().map(|(id, data)| (*id, data))
    };
    (0..count).map(|_| next()).collect()
}

pub fn field(id: u8, data: &[u8]) -> Vec<u8> {
    [&(data.len() as u32 + 1).to_be_bytes()[..], &[id], data].concat()
}
