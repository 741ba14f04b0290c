//! A small HTTP server.

use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use holdfast_plan::connections::Connections;
use http::{Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

pub type Answer = Response<Full<Bytes>>;

/// A connection that sends no request for this long is closed.
pub const IDLE: Duration = Duration::from_secs(10);

pub fn answer(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Answer {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}

pub fn plain(status: StatusCode) -> Answer {
    answer(status, "text/plain", format!("{status}\n"))
}

/// Listens on every address of the pod, and serves in the background.
pub async fn serve<F>(port: u16, handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static) -> Result<()>
where
    F: Future<Output = Answer> + Send + 'static,
{
    serve_with(port, || Ok(None), handle).await
}

/// `tls` is asked for each connection, so that a certificate can be renewed. If it fails, the connection is closed.
pub async fn serve_with<F>(
    port: u16,
    tls: impl Fn() -> Result<Option<TlsAcceptor>> + Send + 'static,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) -> Result<()>
where
    F: Future<Output = Answer> + Send + 'static,
{
    let listener = match TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await {
        Ok(listener) => listener,
        Err(_) => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await.context(format!("listening on port {port}"))?
        }
    };
    let mut connections = Connections::new(JoinHandle::is_finished);
    tokio::spawn(async move {
        loop {
            let Ok((stream, client)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let Ok(tls) = tls() else { continue };
            let handle = handle.clone();
            let service = hyper::service::service_fn(move |request| {
                let answer = handle(request);
                async move { Ok::<_, Infallible>(answer.await) }
            });
            let connection = tokio::spawn(async move {
                let _ = stream.set_nodelay(true);
                let mut server = hyper::server::conn::http1::Builder::new();
                server.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(16 * 1024);
                if let Some(tls) = tls {
                    if let Ok(Ok(stream)) = tokio::time::timeout(IDLE, tls.accept(stream)).await {
                        let _ = server.serve_connection(TokioIo::new(stream), service).await;
                    }
                } else {
                    let _ = server.serve_connection(TokioIo::new(stream), service).await;
                }
            });
            connections.admit(client.ip(), connection).inspect(JoinHandle::abort);
        }
    });
    Ok(())
}
