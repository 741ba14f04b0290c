//! Projects, with their agents' keys, their automation and their hosts.

use anyhow::Result;
use http::Request;
use serde_json::{Value, json};

use crate::access::random;
use crate::configs::page;
use crate::server::{JsonResponse, error_response, parameters, response};
use crate::state::{Records, State, md5};

pub async fn route(state: &State, request: &Request<Value>, path: &[&str]) -> Result<JsonResponse> {
    let (method, body) = (request.method().as_str(), request.body());
    let named = async |name: &str| state.get("groups", &md5(name.into())).await;
    Ok(match (method, path) {
        ("GET", ["groups", "byName", name]) => named(name)
            .await?
            .map_or_else(|| error_response(404, "GROUP_NAME_NOT_FOUND"), |found| response(200, &found)),
        ("GET", ["orgs", organization, "groups"]) => {
            let found = named(&parameters(request, "name").concat()).await?;
            page(request, found.into_iter().filter(|found| found["orgId"] == **organization).collect())
        }
        ("POST", ["groups"]) => {
            let id = md5(body["name"].as_str().unwrap_or_default().into());
            let project = json!({"id": id, "name": body["name"], "orgId": body["orgId"]});
            if state.add("groups", &id, &project).await? {
                response(201, &project)
            } else {
                error_response(409, "GROUP_ALREADY_EXISTS")
            }
        }
        (_, ["groups", id, rest @ ..]) if state.get("groups", id).await?.is_some() => {
            project(state, request, id, rest).await?
        }
        _ => error_response(404, "RESOURCE_NOT_FOUND"),
    })
}

pub async fn automation(state: &State, project: &str) -> Result<Value> {
    Ok(state.get("automation", project).await?.unwrap_or_else(|| json!({"processes": [], "version": 0})))
}

async fn project(state: &State, request: &Request<Value>, id: &str, path: &[&str]) -> Result<JsonResponse> {
    let (hosts, mut body) = (format!("hosts/{id}"), request.body().clone());
    Ok(match (request.method().as_str(), path) {
        ("POST", ["agentapikeys"]) => {
            let key = random();
            state.put("agentKeys", &key, &id.into()).await?;
            response(201, &json!({"key": key}))
        }
        ("GET", ["automationConfig"]) => response(200, &automation(state, id).await?),
        ("PUT", ["automationConfig"]) => {
            body["version"] = (automation(state, id).await?["version"].as_u64().unwrap_or(0) + 1).into();
            state.put("automation", id, &body).await?;
            response(200, &json!({}))
        }
        ("GET", ["hosts"]) => page(request, state.list(&hosts).await?.into_iter().map(without_password).collect()),
        ("POST", ["hosts"]) if body["hostname"].is_string() && body["port"].is_u64() => {
            let host = md5(format!("{}:{}", body["hostname"], body["port"]));
            body["id"] = host.as_str().into();
            state.put(&hosts, &host, &body).await?;
            response(201, &without_password(body))
        }
        (method @ ("PATCH" | "DELETE"), ["hosts", host]) if let Some(mut found) = state.get(&hosts, host).await? => {
            lay_over(&mut found, &body);
            if method == "PATCH" {
                state.put(&hosts, host, &found).await?
            } else {
                state.remove(&hosts, host).await?
            }
            response(200, &without_password(found))
        }
        _ => error_response(404, "RESOURCE_NOT_FOUND"),
    })
}

pub fn lay_over(stored: &mut Value, change: &Value) {
    change.as_object().into_iter().flatten().for_each(|(key, value)| stored[key] = value.clone());
}

pub fn without_password(mut record: Value) -> Value {
    record
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|key, _| !key.to_lowercase().ends_with("password")));
    record
}
