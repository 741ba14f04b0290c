use anyhow::{Result, bail};
use holdfast_protocol::layout::REPORT_ANNOTATION;
use holdfast_protocol::{Report, mongodb, postgres};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

/// A database's pod at one moment. What the pod does not have yet is empty.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub uid: String,
    pub node: String,
    pub ip: String,
    /// Ready, and not being deleted.
    pub ready: bool,
    pub restarts: i32,
    /// Has its engine's label for the primary.
    pub primary: bool,
    pub report: Report,
    pub pod: Pod,
}

impl From<Pod> for Member {
    fn from(pod: Pod) -> Self {
        let status = pod.status.clone().unwrap_or_default();
        let ready = status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True");
        let report = pod.annotations().get(REPORT_ANNOTATION);
        Self {
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default(),
            ip: status.pod_ip.unwrap_or_default(),
            ready: ready && pod.metadata.deletion_timestamp.is_none(),
            restarts: status.container_statuses.iter().flatten().map(|container| container.restart_count).sum(),
            primary: [postgres::ROLE_LABEL, mongodb::ROLE_LABEL]
                .iter()
                .any(|label| pod.labels().get(*label).is_some_and(|role| role == postgres::PRIMARY)),
            report: report.map(|json| serde_json::from_str(json).expect("a valid report")).unwrap_or_default(),
            pod,
        }
    }
}

pub(crate) async fn list(pods: &Api<Pod>, selector: &str) -> kube::Result<Vec<Member>> {
    Ok(pods.list(&ListParams::default().labels(selector)).await?.into_iter().map(Member::from).collect())
}

pub(crate) fn only_primary(members: Vec<Member>) -> Result<Member> {
    let primaries: Vec<_> = members.into_iter().filter(|member| member.primary).collect();
    match <[Member; 1]>::try_from(primaries) {
        Ok([primary]) => Ok(primary),
        Err(others) => bail!("{} pods are labelled as the primary", others.len()),
    }
}
