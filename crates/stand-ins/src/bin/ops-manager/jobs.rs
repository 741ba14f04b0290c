//! Backup jobs, their schedules and their snapshots. A project has one cluster, which has the project's id.

use anyhow::Result;
use http::Request;
use serde_json::{Value, json};

use crate::configs::page;
use crate::projects::{lay_over, without_password};
use crate::server::{JsonResponse, error_response, response};
use crate::state::{Records, State};

pub async fn settings(state: &State, request: &Request<Value>, project: &str) -> Result<JsonResponse> {
    let mut settings =
        state.get("jobSettings", project).await?.unwrap_or_else(|| json!({"id": project, "labelFilter": []}));
    if request.method() == "PUT" {
        lay_over(&mut settings, request.body());
        state.put("jobSettings", project, &settings).await?;
    }
    Ok(response(200, &without_password(settings)))
}

pub async fn job(state: &State, request: &Request<Value>, project: &str, path: &[&str]) -> Result<JsonResponse> {
    let (kind, first) = match path {
        [cluster] if *cluster == project => ("jobs", json!({"statusName": "INACTIVE"})),
        [_, "snapshotSchedule"] => ("schedules", json!({"snapshotIntervalHours": 24, "snapshotRetentionDays": 2})),
        [_, "snapshots"] => return Ok(page(request, state.get("snapshots", project).await?.into_iter().collect())),
        _ => return Ok(error_response(404, "CLUSTER_NOT_FOUND")),
    };
    let mut stored = state.get(kind, project).await?.unwrap_or(first);
    if request.method() == "PATCH" {
        let wanted = request.body()["statusName"].as_str().unwrap_or_default();
        let certificate = state.get("jobSettings", project).await?.unwrap_or_default()["kmipClientCertPath"].take();
        if wanted == "STARTED" && certificate.as_str().is_some_and(|path| std::fs::read(path).is_err()) {
            return Ok(error_response(400, "KMIP_CLIENT_CERTIFICATE_NOT_FOUND"));
        }
        if wanted == "TERMINATING" && stored["statusName"] != "STOPPED" {
            return Ok(error_response(409, "CANNOT_TERMINATE_BACKUP_IN_STATE"));
        }
        lay_over(&mut stored, request.body());
        if wanted == "TERMINATING" {
            stored["statusName"] = "INACTIVE".into();
            state.remove("snapshots", project).await?;
        }
        state.put(kind, project, &stored).await?;
    }
    Ok(response(200, &without_password(stored)))
}
