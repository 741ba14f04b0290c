//! The operator's probes and metrics over HTTP.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use holdfast_plan::connections::Connections;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::lock;

/// Idle connections must not pile up.
const CONNECTION_DEADLINE: Duration = Duration::from_secs(10);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Answers `/healthz`, `/readyz` and `/metrics`.
#[derive(Default)]
pub struct Server {
    ready: AtomicBool,
    registry: Mutex<Registry>,
}

impl Server {
    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    /// Replaces all that `/metrics` shows.
    pub fn publish(&self, registry: Registry) {
        *lock(&self.registry) = registry;
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut connections = Connections::new(JoinHandle::is_finished);
        loop {
            match listener.accept().await {
                Ok((stream, client)) => {
                    let connection = tokio::spawn(self.clone().converse(stream));
                    connections.admit(client.ip(), connection).inspect(JoinHandle::abort);
                }
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream) {
        let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(self.answer(request.uri().path()))));
        let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        if let Ok(Err(error)) = tokio::time::timeout(CONNECTION_DEADLINE, connection).await {
            tracing::debug!(%error, "a probe or scrape broke off");
        }
    }

    fn answer(&self, path: &str) -> Response<String> {
        let mut content_type = "text/plain; charset=utf-8";
        let (status, body) = match path {
            "/readyz" if !self.ready.load(Ordering::Relaxed) => {
                (StatusCode::SERVICE_UNAVAILABLE, "the API server has not answered yet\n".into())
            }
            "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
            "/metrics" => {
                let mut text = String::new();
                content_type = OPEN_METRICS;
                (
                    encode(&mut text, &lock(&self.registry))
                        .map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::OK),
                    text,
                )
            }
            _ => (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n".into()),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::metrics::gauge::ConstGauge;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn probes_and_metrics_follow_the_operators_state() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let server = Arc::new(Server::default());
        tokio::spawn(server.clone().serve(listener));
        let get = async |path: &str| {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes()).await.unwrap();
            let mut text = String::new();
            stream.read_to_string(&mut text).await.unwrap();
            text
        };
        assert!(get("/healthz").await.starts_with("HTTP/1.1 200"));
        assert!(get("/readyz").await.starts_with("HTTP/1.1 503"));
        assert!(get("/other").await.starts_with("HTTP/1.1 404"));

        let mut registry = Registry::default();
        registry.register("answer", "An example", ConstGauge::new(42));
        server.publish(registry);
        server.set_ready();
        assert!(get("/readyz").await.starts_with("HTTP/1.1 200"));
        assert!(get("/metrics").await.contains("\nanswer 42\n"));
    }
}
