//! The application: its start, and the routes of its API.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::Request;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::environment::property;
use crate::server::{JsonResponse, acceptor, response, serve};
use crate::state::{Records, State};
use crate::{access, agent, configs, jobs, projects};

/// Long enough that a daemon which starts at the same time finds the database unmigrated.
const MIGRATION: Duration = Duration::from_secs(3);

pub async fn run(version: &str) -> Result<()> {
    property("mms.centralUrl").context("mms.centralUrl is not set")?;
    let state = State::open().await?;
    let migrated = state.get("installation", "version").await?;
    let migrated = migrated.as_ref().and_then(Value::as_str);
    if migrated != Some(version) {
        let numbers = |text: &str| text.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>();
        let (from, to) = (numbers(migrated.unwrap_or(version)), numbers(version));
        ensure!(from <= to && to[0] <= from[0] + 1, "{version} cannot migrate a database of {migrated:?}");
        tokio::time::sleep(MIGRATION).await;
        state.put("installation", "version", &version.into()).await?;
    }
    let tls = property("mms.https.PEMKeyFile").map(|file| acceptor(&file)).transpose()?;
    let banner = http::HeaderValue::try_from(format!("gitHash=0; versionString={version}"))?;
    let handle = move |peer: IpAddr, request: Request<Value>| {
        let (state, banner) = (state.clone(), banner.clone());
        async move {
            let mut response = route(&state, peer, &request).await?;
            response.headers_mut().insert("x-mongodb-service-version", banner);
            Ok(response)
        }
    };
    if tls.is_some() {
        tokio::try_join!(serve(8443, tls, handle.clone()), serve(8080, None, handle))?;
        return Ok(());
    }
    serve(8080, None, handle).await
}

async fn route(state: &State, peer: IpAddr, request: &Request<Value>) -> Result<JsonResponse> {
    if request.uri().path() == "/monitor/health" {
        state.get("installation", "version").await?;
        return Ok(response(200, &json!({"mms_db": "OK"})));
    }
    let path = request.uri().path().strip_prefix("/api/public/v1.0/").unwrap_or_default();
    if path == "unauth/users" && request.method() == "POST" {
        return access::create_user(state, request).await;
    }
    if request.uri().path() == agent::PING {
        return agent::answer(state, request.body()).await;
    }
    if let Some(error_response) = access::check(state, peer, request).await? {
        return Ok(error_response);
    }
    let parts: Vec<String> = path.split('/').map(decode).collect();
    match parts.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [""] => Ok(response(200, &json!({"appName": "MongoDB Ops Manager", "links": []}))),
        ["admin", "backup", "daemon", "configs", ref rest @ ..] => configs::daemon(state, request, rest).await,
        ["admin", "backup", purpose @ ("oplog" | "snapshot"), kind @ ("mongoConfigs" | "s3Configs"), ref rest @ ..]
        | ["admin", "backup", purpose @ "snapshot", kind @ "fileSystemConfigs", ref rest @ ..] => {
            configs::store(state, request, &format!("{purpose}/{kind}"), rest).await
        }
        ["groups", id, "backupConfigs" | "clusters", ref rest @ ..] => jobs::job(state, request, id, rest).await,
        ["admin", "backup", "groups", id] => jobs::settings(state, request, id).await,
        ref path => projects::route(state, request, path).await,
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
