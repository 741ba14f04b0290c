//! The administration of backup: stores and daemons.

use anyhow::Result;
use http::Request;
use serde_json::{Value, json};

use crate::server::{JsonResponse, error_response, parameters, response};
use crate::state::{Records, State, check_login};

/// Far below the real limit, so that a client which reads only one page is found out.
const LARGEST_PAGE: usize = 2;
pub const HEAD: &str = "/head/";

pub async fn store(state: &State, request: &Request<Value>, kind: &str, path: &[&str]) -> Result<JsonResponse> {
    let (method, body) = (request.method().as_str(), request.body());
    let id = path.first().copied().or(body["id"].as_str()).unwrap_or_default();
    Ok(match (method, path.len(), state.get(kind, id).await?) {
        ("GET", 0, _) => page(request, state.list(kind).await?),
        ("GET", 1, Some(found)) => response(200, &redacted(found)),
        ("POST", 0, Some(_)) => error_response(409, "DUPLICATE_STORE_ID"),
        ("POST", 0, None) | ("PUT", 1, Some(_)) => match validation_error(kind, id, body).await {
            Some(code) => error_response(400, code),
            None => {
                state.put(kind, id, body).await?;
                response(200, &redacted(body.clone()))
            }
        },
        ("DELETE", 1, Some(_)) => {
            state.remove(kind, id).await?;
            response(200, &json!({}))
        }
        _ => error_response(404, "RESOURCE_NOT_FOUND"),
    })
}

async fn validation_error(kind: &str, id: &str, body: &Value) -> Option<&'static str> {
    let required: &[&str] = match kind.rsplit('/').next() {
        Some("fileSystemConfigs") => &["storePath"],
        Some("mongoConfigs") => &["uri"],
        _ if body["acceptedTos"] != true => return Some("BACKUP_S3_TOS_NOT_ACCEPTED"),
        _ if body["s3AuthMethod"] == "IAM_ROLE" => &["uri", "s3BucketName", "s3BucketEndpoint"],
        _ => &["uri", "s3BucketName", "s3BucketEndpoint", "awsAccessKey", "awsSecretKey"],
    };
    if id.is_empty() || body["id"] != id || required.iter().any(|name| !body[name].is_string()) {
        return Some("MISSING_ATTRIBUTE");
    }
    let error = check_login(body["uri"].as_str()?).await.err()?;
    eprintln!("store {id}: {error:#}");
    Some("BACKUP_MONGO_CONNECTION_FAILED")
}

/// Secrets go in, and do not come out.
fn redacted(mut config: Value) -> Value {
    if let Some((_, hosts)) = config["uri"].as_str().and_then(|uri| uri.split_once('@')) {
        config["uri"] = format!("mongodb://<redacted>@{hosts}").into();
    }
    if let Some(fields) = config.as_object_mut() {
        fields.remove("awsSecretKey");
        fields.insert("links".into(), json!([]));
    }
    config
}

pub fn page(request: &Request<Value>, all: Vec<Value>) -> JsonResponse {
    let number = |name| parameters(request, name).first().and_then(|text| text.parse::<usize>().ok());
    let size = number("itemsPerPage").unwrap_or(LARGEST_PAGE).min(LARGEST_PAGE);
    let skipped = number("pageNum").unwrap_or(1).saturating_sub(1).saturating_mul(size);
    let results: Vec<_> = all.iter().skip(skipped).take(size).cloned().map(redacted).collect();
    response(200, &json!({"results": results, "links": [], "totalCount": all.len()}))
}

/// A daemon can be configured only once it has started and announced itself.
pub async fn daemon(state: &State, request: &Request<Value>, path: &[&str]) -> Result<JsonResponse> {
    let (host, body) = (path.first().copied().unwrap_or_default(), request.body());
    let has_started = state.get("started", host).await?.is_some();
    Ok(match (request.method().as_str(), path, state.get("daemons", host).await?) {
        ("GET", [], _) => page(request, state.list("daemons").await?),
        ("GET", [_, HEAD], Some(found)) => response(200, &redacted(found)),
        ("PUT", [_], _) | ("PUT", [_, HEAD], Some(_)) if has_started => {
            if body["machine"] != json!({"machine": host, "headRootDirectory": HEAD}) {
                return Ok(error_response(400, "INVALID_ATTRIBUTE"));
            }
            state.put("daemons", host, body).await?;
            response(200, &redacted(body.clone()))
        }
        ("DELETE", [_, HEAD], Some(_)) => {
            state.remove("daemons", host).await?;
            state.remove("started", host).await?;
            response(200, &json!({}))
        }
        _ => error_response(404, "DAEMON_MACHINE_CONFIG_NOT_FOUND"),
    })
}
