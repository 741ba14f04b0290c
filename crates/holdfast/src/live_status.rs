//! Reads an agent's status, by either of the two ways that the API server has to a pod.
//!
//! Its proxy takes only read access, but crosses the pod network, where a NetworkPolicy or a mesh's strict mTLS stops
//! it. A port-forward starts inside the pod, so nothing stops it, but it takes a right that readers seldom have.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::{Either, select};
use holdfast_protocol::LiveStatus;
use holdfast_protocol::layout::{STATUS_PATH, STATUS_PORT};
use holdfast_runtime::Deadline;
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};

use crate::cluster::with_timeout;
use crate::output::describe;

/// A policy drops packets, so the proxy may never fail. The port-forward starts after this long in any case.
const PROXY_HEAD_START: Duration = Duration::from_millis(500);
const MAX_STATUS_BYTES: usize = 4 << 20;

pub async fn read(client: &Client, namespace: &str, pod: &str) -> Result<LiveStatus> {
    let mut proxied = Box::pin(with_timeout(by_proxy(client, namespace, pod)));
    let proxied = match tokio::time::timeout(PROXY_HEAD_START, &mut proxied).await {
        Ok(Ok(status)) => return Ok(status),
        Ok(failed) => Either::Left(std::future::ready(failed)),
        Err(_) => Either::Right(proxied),
    };
    let forwarded = Box::pin(with_timeout(by_port_forward(Api::namespaced(client.clone(), namespace), pod)));
    let (proxied, forwarded) = match select(proxied, forwarded).await {
        Either::Left((Ok(status), _)) | Either::Right((Ok(status), _)) => return Ok(status),
        Either::Left((proxied, forwarded)) => (proxied, forwarded.await),
        Either::Right((forwarded, proxied)) => (proxied.await, forwarded),
    };
    match (proxied, forwarded) {
        (Ok(status), _) | (_, Ok(status)) => Ok(status),
        (Err(proxied), Err(forwarded)) => Err(match [proxied, forwarded].map(|error| describe(&error)) {
            [proxied, forwarded] if proxied == forwarded => anyhow!(proxied),
            [proxied, forwarded] => anyhow!("{proxied}; by port-forward: {forwarded}"),
        }),
    }
}

async fn by_proxy(client: &Client, namespace: &str, pod: &str) -> Result<LiveStatus> {
    let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}:{STATUS_PORT}/proxy{STATUS_PATH}");
    let text = client.request_text(http::Request::get(path).body(Vec::new())?).deadline().await?;
    Ok(serde_json::from_str(&text)?)
}

async fn by_port_forward(pods: Api<Pod>, pod: &str) -> Result<LiveStatus> {
    let mut forwarder = pods.portforward(pod, &[STATUS_PORT]).await?;
    let stream = forwarder.take_stream(STATUS_PORT).context("no port is forwarded")?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = http::Request::get(STATUS_PATH).header(http::header::HOST, "localhost").body(String::new())?;
    let body = Limited::new(sender.send_request(request).await?.into_body(), MAX_STATUS_BYTES);
    Ok(serde_json::from_slice(&body.collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes())?)
}
