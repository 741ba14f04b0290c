//! The pod template.

use holdfast_protocol::postgres;
use holdfast_reconciler::pod::check::{INSTALLER_FIELDS, Rules, SERVER_FIELDS, keep_only};
use holdfast_runtime::findings::Findings;
use k8s_openapi::api::core::v1::{Container, PodSpec};

use super::{PodTemplate, metadata};
use crate::api::spec::{PodTemplateSpec, PostgresSpec};

pub const POSTGRES_CONTAINER: &str = "postgres";
pub const INIT_CONTAINER: &str = "postgres-init-container";
const COORDINATOR_CONTAINER: &str = "pg-coordinator";
const SPEC: &str = "spec.podTemplate.spec";
const RULES: Rules = Rules {
    spec: SPEC,
    container: POSTGRES_CONTAINER,
    installer: INIT_CONTAINER,
    volumes: &["data"],
    not_root: Some("Postgres does not run as root; use another user, or remove the field"),
};

pub fn template(spec: &PostgresSpec, name: &str, findings: &mut Findings) -> PodTemplate {
    template_for(&RULES, check_postgres, spec.pod_template.as_ref(), name, findings)
}

/// `check_server` gets the field of the server's container, and the container.
pub fn template_for(
    rules: &Rules,
    check_server: impl Fn(&str, &Container, &mut Findings),
    given: Option<&PodTemplateSpec>,
    name: &str,
    findings: &mut Findings,
) -> PodTemplate {
    let given = given.cloned().unwrap_or_default();
    let mut raw = given.spec.unwrap_or_default();
    let placement = raw.0.remove("podPlacementPolicy");
    let spread = "members spread over nodes and zones; set affinity or topologySpreadConstraints to change that";
    findings.ignore_if_set(format!("{SPEC}.podPlacementPolicy"), &placement, spread);
    let mut pod: PodSpec = findings.decode(SPEC, raw.into()).unwrap_or_default();
    // KubeDB stores the generated account's name in the spec.
    pod.service_account_name.take_if(|account| account == name);
    rules.check_pod(&mut pod, findings);
    rules.check_containers(&pod, findings);

    let mut template = PodTemplate {
        metadata: metadata("spec.podTemplate.metadata", &given.metadata, findings),
        controller: metadata("spec.podTemplate.controller", &given.controller, findings),
        server: Container { name: rules.container.into(), ..Container::default() },
        init: Container { name: rules.installer.into(), ..Container::default() },
        spec: PodSpec::default(),
    };
    for (index, container) in std::mem::take(&mut pod.containers).into_iter().enumerate() {
        let field = format!("{SPEC}.containers[{index}]");
        match container.name.as_str() {
            name if name == rules.container => {
                check_server(&field, &container, findings);
                template.server = keep_only(SERVER_FIELDS, &field, &container, findings);
            }
            COORDINATOR_CONTAINER => findings.ignore(field, "the agent in `postgres` does the work of pg-coordinator"),
            _ => pod.containers.push(rules.added(&field, container, findings)),
        }
    }
    for (index, container) in pod.init_containers.take().into_iter().flatten().enumerate() {
        let field = format!("{SPEC}.initContainers[{index}]");
        match container.name.as_str() {
            name if name == rules.installer => {
                template.init = keep_only(INSTALLER_FIELDS, &field, &container, findings)
            }
            _ => pod.init_containers.get_or_insert_default().push(rules.added(&field, container, findings)),
        }
    }
    PodTemplate { spec: pod, ..template }
}

fn check_postgres(field: &str, container: &Container, findings: &mut Findings) {
    for (index, variable) in container.env.iter().flatten().enumerate() {
        let (name, field) = (variable.name.as_str(), format!("{field}.env[{index}]"));
        if let Some(why) = why_ignored(name) {
            findings.ignore(field.clone(), why);
        }
        let remedy = match name {
            "POSTGRES_USER" | "POSTGRES_PASSWORD" => "put the credentials in the Secret of spec.authSecret",
            "PGDATA" => "remove it",
            _ => continue,
        };
        findings.refuse(field, format!("Holdfast decides {name}; {remedy}"));
    }
    RULES.check_server(
        field,
        container,
        &[postgres::DATA_DIR, postgres::SOCKET_DIR, postgres::INIT_SCRIPTS_DIR],
        findings,
    );
}

/// An upgrade that leaves the image behind would stop only after it has restarted every member.
pub fn check_image(image: &str, major: u32, findings: &mut Findings) {
    let tag = image.split_once("postgres:").map_or("", |(_, tag)| tag);
    let tagged = tag.split(['.', '-']).next().and_then(|first| first.parse::<u32>().ok());
    if tagged.is_some_and(|tagged| (10..100).contains(&tagged) && tagged != major) {
        findings
            .warn("spec.version", format!("is Postgres {major}, but the container's image is {image}; change both"));
    }
}

/// For the variables of the official image that have no effect here.
fn why_ignored(variable: &str) -> Option<&'static str> {
    match variable {
        "POSTGRES_USER_FILE" | "POSTGRES_PASSWORD_FILE" => Some("the credentials come from spec.authSecret"),
        "POSTGRES_HOST_AUTH_METHOD" => Some("spec.clientAuthMode decides how clients log in"),
        "POSTGRES_INITDB_WALDIR" => Some("the WAL stays on the data volume, the only one that outlives a pod"),
        _ => None,
    }
}
