//! The Backup Daemon: it announces itself, and turns ready once it has been configured through the API.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::configs::HEAD;
use crate::server::{response, serve};
use crate::state::{Records, State};

pub async fn run(version: &str) -> Result<()> {
    std::fs::write(format!("{HEAD}stand-in"), "").context("writing to the head directory")?;
    let (state, host) = (State::open().await?, host_name()?);
    let in_order = announce(&state, &host, version).await?;
    serve(health_port()?, None, move |_, _| {
        let (state, host) = (state.clone(), host.clone());
        async move {
            let is_ready = in_order && state.get("daemons", &host).await?.is_some_and(|it| it["configured"] == true);
            Ok(response(200, &json!({"mms_db": if is_ready { "OK" } else { "WAITING" }})))
        }
    })
    .await
}

/// Returns whether the application came first. If not, Ops Manager never hears of this daemon.
pub async fn announce(state: &impl Records, host: &str, version: &str) -> Result<bool> {
    let in_order = state.get("installation", "version").await?.is_some_and(|migrated| migrated == version);
    if in_order {
        state.put("started", host, &version.into()).await?;
    } else {
        eprintln!("Ops Manager {version} has not started before this daemon, which therefore hangs");
    }
    Ok(in_order)
}

pub async fn probe(must_be_ready: bool) -> Result<()> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, health_port()?)).await?;
    if must_be_ready {
        let mut response = String::new();
        stream.write_all(b"GET /health HTTP/1.0\r\n\r\n").await?;
        stream.read_to_string(&mut response).await?;
        ensure!(response.contains(r#""mms_db":"OK""#), "the daemon is not configured");
    }
    Ok(())
}

fn health_port() -> Result<u16> {
    Ok(std::env::var("HEALTH_ENDPOINT_PORT").context("HEALTH_ENDPOINT_PORT")?.parse()?)
}

/// The pod's full name, as the kubelet wrote it.
fn host_name() -> Result<String> {
    let (hosts, short) = (std::fs::read_to_string("/etc/hosts")?, std::env::var("HOSTNAME")?);
    let name = hosts.split_whitespace().find(|name| name.starts_with(&format!("{short}.")));
    Ok(name.context("the pod has no full name")?.into())
}
