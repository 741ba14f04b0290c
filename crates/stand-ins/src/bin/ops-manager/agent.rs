//! MongoDB's agent, and Ops Manager's side of it. Their protocol is not public, so the agent merely says that it runs.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::projects::automation;
use crate::server::{JsonResponse, error_response, response};
use crate::state::{Records, State, check_login};

pub const PING: &str = "/agents/ping";

/// `arguments` are the configuration's file, and the options.
pub async fn run(arguments: &[String]) -> Result<()> {
    let text = std::fs::read_to_string(arguments.first().context("-f needs a file")?)?;
    let config: HashMap<_, _> = text.lines().filter_map(|line| line.split_once('=')).collect();
    let host = arguments.iter().find_map(|it| it.strip_prefix("-overrideLocalHost="));
    let address = config.get("mmsBaseUrl").and_then(|url| url.strip_prefix("http://")).context("no mmsBaseUrl")?;
    let has_data = std::fs::exists("/data/WiredTiger")?;
    let body =
        json!({"project": config.get("mmsGroupId"), "key": config.get("mmsApiKey"), "host": host, "hasData": has_data})
            .to_string();
    let request = format!("POST {PING} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    loop {
        let (mut stream, mut answer) = (tokio::net::TcpStream::connect(address).await?, String::new());
        stream.write_all(request.as_bytes()).await?;
        stream.read_to_string(&mut answer).await?;
        anyhow::ensure!(answer.starts_with("HTTP/1.0 200") && has_data, "{answer}");
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

pub async fn answer(state: &State, ping: &Value) -> Result<JsonResponse> {
    let [project, key] = ["project", "key"].map(|name| ping[name].as_str().unwrap_or_default());
    if state.get("agentKeys", key).await? != Some(project.into()) {
        return Ok(error_response(401, "UNAUTHORIZED"));
    }
    let config = automation(state, project).await?;
    let lists = |list: &str| config[list].as_array().into_iter().flatten().any(|it| it["hostname"] == ping["host"]);
    // The real agent would now take the server over. This shows in the log, as a write that was refused.
    if lists("processes") {
        return Ok(error_response(409, "PROCESS_HAS_TWO_MANAGERS"));
    }
    let hosts = format!("hosts/{project}");
    for mut host in
        state.list(&hosts).await?.into_iter().filter(|it| lists("monitoringVersions") && it["clusterId"].is_null())
    {
        if check_login(&uri(&host, &host)).await.is_ok() {
            host["clusterId"] = project.into();
            state.put(&hosts, host["id"].as_str().unwrap_or_default(), &host).await?;
        }
    }
    let job = state.get("jobs", project).await?.filter(|job| job["statusName"] == "STARTED" && lists("backupVersions"));
    let own = state.list(&hosts).await?.into_iter().find(|host| host["hostname"] == ping["host"]);
    if let Some((job, own)) = job.zip(own)
        && ping["hasData"] == true
        && state.get("snapshots", project).await?.is_none()
        && check_login(&uri(&own, &job)).await.is_ok()
    {
        let settings = state.get("jobSettings", project).await?.unwrap_or_default();
        let snapshot = json!({"complete": true, "isEncrypted": settings["kmipClientCertPath"].is_string()});
        state.put("snapshots", project, &snapshot).await?;
    }
    Ok(response(200, &json!({})))
}

fn uri(host: &Value, login: &Value) -> String {
    let text = |key: &str| login[key].as_str().map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string());
    let user = text("username")
        .zip(text("password"))
        .map(|(name, password)| format!("{name}:{password}@"))
        .unwrap_or_default();
    format!("mongodb://{user}{}:{}/?directConnection=true", host["hostname"].as_str().unwrap_or_default(), host["port"])
}
