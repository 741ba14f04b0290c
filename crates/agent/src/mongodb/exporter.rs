//! Where the server's metrics are served: on the status port, or on a port of their own behind a password.

use std::sync::Arc;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdfast_protocol::mongodb::{Bundle, Metrics};
use holdfast_protocol::{LiveStatus, TlsFiles};
use http::{HeaderValue, Request, StatusCode, header};
use ring::digest::{SHA256, digest};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use subtle::ConstantTimeEq;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::Mounts;
use super::session::Session;
use crate::backup::Handle;
use crate::http::{Answer, answer, plain};
use crate::metrics::{self, Cache};

#[derive(Clone)]
pub struct Exporter {
    pub mounts: Mounts,
    pub live: watch::Receiver<LiveStatus>,
    pub session: watch::Receiver<Option<Session>>,
    pub cache: Cache,
    pub backups: Handle,
}

impl Exporter {
    /// For the status port, which must not give away what has a password elsewhere.
    pub async fn unprotected(self) -> String {
        let is_protected = self.mounts.borrow().bundle.metrics.is_some();
        let mut text = if is_protected { String::new() } else { self.render().await };
        self.backups.metrics(&mut text);
        text
    }

    pub async fn serve(self, port: u16) -> Result<()> {
        let mounts = self.mounts.clone();
        let tls =
            move || mounts.borrow().bundle.metrics.as_ref().and_then(|it| it.tls.as_ref()).map(acceptor).transpose();
        crate::http::serve_with(port, tls, move |request| self.clone().answer(request.map(drop))).await
    }

    async fn answer(self, request: Request<()>) -> Answer {
        let mounted = self.mounts.borrow().clone();
        let Some(wanted) = mounted.bundle.metrics.as_ref().filter(|it| it.path == request.uri().path()) else {
            return plain(StatusCode::NOT_FOUND);
        };
        if !is_authorized(request.headers().get(header::AUTHORIZATION), wanted) {
            let mut refusal = plain(StatusCode::UNAUTHORIZED);
            refusal.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"metrics\""));
            return refusal;
        }
        let mut text = self.render().await;
        metrics::member(&mut text, &self.live.borrow());
        self.backups.metrics(&mut text);
        answer(StatusCode::OK, metrics::CONTENT_TYPE, text)
    }

    async fn render(&self) -> String {
        let (session, mounted) = (self.session.borrow().clone(), self.mounts.borrow().clone());
        self.cache.get(super::metrics::render(session, &mounted.bundle.set)).await
    }
}

/// Why the bundle's metrics cannot be served.
pub fn tls_error(bundle: &Bundle) -> Option<String> {
    let error = acceptor(bundle.metrics.as_ref()?.tls.as_ref()?).err()?;
    Some(format!("the certificate for metrics: {error:#}"))
}

fn acceptor(files: &TlsFiles) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_slice_iter(files.certificate.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().context("it is not in PEM form")?;
    // The parser's own message could quote the key.
    let key =
        PrivateKeyDer::from_pem_slice(files.key.expose().as_bytes()).ok().context("its key is not in PEM form")?;
    let builder = ServerConfig::builder_with_provider(crate::crypto::provider());
    let config = builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key)?;
    Ok(Arc::new(config).into())
}

fn is_authorized(header: Option<&HeaderValue>, wanted: &Metrics) -> bool {
    let parts = header.and_then(|header| header.to_str().ok()?.split_once(' '));
    let given =
        parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic")).and_then(|it| STANDARD.decode(it.1).ok());
    let expected = format!("{}:{}", wanted.username, wanted.password.expose());
    // Digests are of one length, so the time taken does not give away the password's.
    given.is_some_and(|given| {
        digest(&SHA256, &given).as_ref().ct_eq(digest(&SHA256, expected.as_bytes()).as_ref()).into()
    })
}

#[cfg(test)]
mod tests {
    use holdfast_protocol::Sensitive;
    use http_body_util::BodyExt;

    use super::super::Mounted;
    use super::super::backup::BackupSource;
    use super::*;

    fn exporter(metrics: Option<Metrics>) -> Exporter {
        let bundle = Bundle { metrics, ..Bundle::default() };
        let mounted = Mounted { bundle, revision: String::new(), config: Default::default(), request: None };
        let (mounts, session) = (watch::channel(Arc::new(mounted)).1, watch::channel(None).1);
        let source = BackupSource::new(mounts.clone(), session.clone());
        Exporter {
            backups: crate::backup::start(watch::Sender::default().subscribe(), source.clone(), source),
            mounts,
            live: watch::channel(LiveStatus::default()).1,
            session,
            cache: Cache::default(),
        }
    }

    #[tokio::test]
    async fn metrics_with_a_password_are_served_only_to_those_who_know_it() {
        let metrics = Metrics { path: "/m".into(), username: "u".into(), password: Sensitive::new("p"), tls: None };
        let protected = exporter(Some(metrics));
        for (path, login, want) in [("/m", "u:p", 200), ("/m", "u:pp", 401), ("/m", "", 401), ("/metrics", "u:p", 404)]
        {
            let request = Request::get(path).header("authorization", format!("Basic {}", STANDARD.encode(login)));
            let answer = protected.clone().answer(request.body(()).unwrap()).await;
            assert_eq!(answer.status(), want, "{login} at {path}");
            let body = answer.into_body().collect().await.unwrap().to_bytes();
            assert_eq!(String::from_utf8_lossy(&body).contains("mongodb_up 0"), want == 200);
        }
        assert_eq!(protected.unprotected().await, "");
        assert!(exporter(None).unprotected().await.contains("mongodb_up 0"));
    }
}
