//! The Services and host names by which members are reached from outside their cluster.

use std::collections::BTreeSet;

use holdfast_runtime::findings::Findings;
use k8s_openapi::api::core::v1::ServiceSpec;

use crate::model::{ExternalAccess, Placement};
use crate::{spec, validate};

/// Reads `field.externalAccess`.
pub fn read(field: &str, given: Option<&spec::ExternalAccess>, findings: &mut Findings) -> Option<ExternalAccess> {
    let given = given?;
    let at = |key: &str| format!("{field}.externalAccess.{key}");
    let domain = given.external_domain.clone().filter(|domain| !domain.is_empty());
    if let Some(domain) = &domain {
        validate::domain(&at("externalDomain"), domain, findings);
    }
    let annotations = given.external_service.annotations.clone();
    findings.annotations(&at("externalService.annotations"), &annotations);
    let field = at("externalService.spec");
    let mut spec: ServiceSpec = findings.decode(&field, given.external_service.spec.clone().into()).unwrap_or_default();
    findings.ignore_if_set(format!("{field}.selector"), &spec.selector.take(), "each Service leads to its own member");
    if let Some(kind) = spec.type_.as_deref().filter(|kind| !["LoadBalancer", "NodePort", "ClusterIP"].contains(kind)) {
        let message = format!("{kind:?} cannot lead to a member; use LoadBalancer, NodePort or ClusterIP");
        findings.refuse(format!("{field}.type"), message);
    }
    for (index, port) in spec.ports.iter().flatten().enumerate() {
        findings.port(&format!("{field}.ports[{index}].port"), port.port);
    }
    Some(ExternalAccess { domain, annotations, spec })
}

/// Either every cluster has a domain of its own, or none has one.
pub fn check_domains(list: &str, placements: &[Placement], findings: &mut Findings) {
    let domains: Vec<Option<&String>> = placements.iter().map(|it| it.external.as_ref()?.domain.as_ref()).collect();
    let mut seen = BTreeSet::new();
    for (index, domain) in domains.iter().enumerate() {
        let message = match domain {
            Some(domain) if !seen.insert(domain) => format!("{domain} is another cluster's too; give each its own"),
            None if domains.iter().any(Option::is_some) => {
                "is missing, though another cluster has one; give every cluster a domain, or none".into()
            }
            _ => continue,
        };
        findings.refuse(format!("{list}[{index}].externalAccess.externalDomain"), message);
    }
}
