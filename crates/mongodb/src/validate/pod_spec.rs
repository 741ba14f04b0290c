//! A `podSpec` of the group `mongodb.com`. `field` is where it stands.

use holdfast_runtime::findings::Findings;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::claims;
use crate::spec::{Persistence, PodSpec};

pub fn report_retired(field: &str, given: &PodSpec, findings: &mut Findings) {
    for (key, value, successor) in [
        ("cpu", &given.cpu, "limits.cpu"),
        ("cpuRequests", &given.cpu_requests, "requests.cpu"),
        ("memory", &given.memory, "limits.memory"),
        ("memoryRequests", &given.memory_requests, "requests.memory"),
    ] {
        let why = format!("it is retired; set resources.{successor} of the server's container in podTemplate");
        findings.ignore_if_set(format!("{field}.{key}"), value, &why);
    }
}

pub fn claims(field: &str, given: &PodSpec, data_size: &str, findings: &mut Findings) -> Vec<PersistentVolumeClaim> {
    let field = format!("{field}.persistence");
    let Persistence { single, multiple } = given.persistence.clone().unwrap_or_default();
    let Some(multiple) = multiple else {
        return vec![claims::read(&format!("{field}.single"), single.as_ref(), "data", data_size, findings)];
    };
    if single.is_some() {
        findings.refuse(&field, "has both single and multiple; keep one");
    }
    [("data", multiple.data, data_size), ("journal", multiple.journal, "1G"), ("logs", multiple.logs, "3G")]
        .map(|(name, given, size)| {
            claims::read(&format!("{field}.multiple.{name}"), given.as_ref(), name, size, findings)
        })
        .into()
}
