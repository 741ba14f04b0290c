//! Service templates and monitoring.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_protocol::layout::STATUS_PORT;
use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_label;
use k8s_openapi::api::core::v1::ServiceSpec;

use super::{Monitor, ServiceTemplate, metadata};
use crate::api::spec::{MonitorAgent, MonitorSpec, ServiceAlias, ServiceTemplateSpec};

pub fn templates(
    given: &[ServiceTemplateSpec],
    has_standbys: bool,
    is_monitored: bool,
    findings: &mut Findings,
) -> BTreeMap<ServiceAlias, ServiceTemplate> {
    let mut templates = BTreeMap::new();
    for (index, given) in given.iter().enumerate() {
        let field = format!("spec.serviceTemplates[{index}]");
        let Some(alias) = given.alias else {
            findings.refuse(format!("{field}.alias"), "is required; use primary, standby or stats");
            continue;
        };
        if alias == ServiceAlias::Standby && !has_standbys {
            findings.ignore(&field, "there are no standbys, and so no Service for them");
        } else if alias == ServiceAlias::Stats && !is_monitored {
            findings.ignore(&field, "there is no stats Service without spec.monitor");
        }
        let metadata = metadata(&format!("{field}.metadata"), &given.metadata, findings);
        let spec_field = format!("{field}.spec");
        let mut service =
            findings.decode(&spec_field, given.spec.clone().unwrap_or_default().into()).unwrap_or_default();
        check_service(&spec_field, &mut service, findings);
        if templates.insert(alias, ServiceTemplate { metadata, spec: service }).is_some() {
            findings.refuse(format!("{field}.alias"), "appears twice; merge the entries");
        }
    }
    templates
}

fn check_service(field: &str, service: &mut ServiceSpec, findings: &mut Findings) {
    findings.ignore_if_set(
        format!("{field}.selector"),
        &service.selector.take(),
        "the Service follows the members' roles",
    );
    findings.ignore_if_set(
        format!("{field}.publishNotReadyAddresses"),
        &service.publish_not_ready_addresses.take(),
        "clients must not reach a member that is not ready",
    );
    let kind = service.type_.as_deref().filter(|kind| !kind.is_empty()).unwrap_or("ClusterIP");
    if !["ClusterIP", "NodePort", "LoadBalancer"].contains(&kind) {
        let message = format!("{kind:?} cannot lead to the members; use ClusterIP, NodePort or LoadBalancer");
        findings.refuse(format!("{field}.type"), message);
    }
    let mut numbers = BTreeSet::new();
    for (index, port) in service.ports.iter_mut().flatten().enumerate() {
        let field = format!("{field}.ports[{index}]");
        findings.port(&format!("{field}.port"), port.port);
        if !numbers.insert(port.port) {
            findings.refuse(format!("{field}.port"), format!("{} appears twice; remove one", port.port));
        }
        if let Some(name) = port.name.as_ref().filter(|name| !name.is_empty() && !is_dns_label(name)) {
            let message = format!("{name:?} is no port name; use lower-case letters, digits and inner dashes");
            findings.refuse(format!("{field}.name"), message);
        }
        if port.node_port.is_some_and(|number| number != 0) && kind == "ClusterIP" {
            findings.refuse(format!("{field}.nodePort"), "a ClusterIP Service has none; set type to NodePort");
        }
        findings.ignore_if_set(format!("{field}.targetPort"), &port.target_port.take(), "the members' ports are fixed");
    }
}

pub fn monitor(given: Option<&MonitorSpec>, findings: &mut Findings) -> Option<Monitor> {
    const EXPORTER: &str = "spec.monitor.prometheus.exporter";
    const MONITOR: &str = "spec.monitor.prometheus.serviceMonitor";
    const NO_EXPORTER: &str = "the agent serves the metrics, so there is no exporter container";
    const NOT_COPIED: &str = "it is not copied to the ServiceMonitor";
    let given = given?;
    let agent = given.agent.unwrap_or(MonitorAgent::Plain);
    let prometheus = given.prometheus.clone().unwrap_or_default();

    let exporter = prometheus.exporter.unwrap_or_default();
    findings.ignore_if_set(format!("{EXPORTER}.args"), &exporter.args, NO_EXPORTER);
    findings.ignore_if_set(format!("{EXPORTER}.env"), &exporter.env, NO_EXPORTER);
    findings.ignore_if_set(format!("{EXPORTER}.resources"), &exporter.resources, NO_EXPORTER);
    findings.ignore_if_set(format!("{EXPORTER}.securityContext"), &exporter.security_context, NO_EXPORTER);
    let port =
        exporter.port.filter(|port| *port != 0).and_then(|port| findings.port(&format!("{EXPORTER}.port"), port));

    let monitor = prometheus.service_monitor.unwrap_or_default();
    if agent == MonitorAgent::Operator {
        findings.ignore_if_set(format!("{MONITOR}.endpoints"), &monitor.endpoints, NOT_COPIED);
        findings.ignore_if_set(format!("{MONITOR}.targetLabels"), &monitor.target_labels, NOT_COPIED);
        findings.ignore_if_set(format!("{MONITOR}.podTargetLabels"), &monitor.pod_target_labels, NOT_COPIED);
    } else {
        findings.ignore_if_set(MONITOR, &monitor, "only the agent prometheus.io/operator has a ServiceMonitor");
    }
    findings.labels(&format!("{MONITOR}.labels"), &monitor.labels);
    let interval = Some(monitor.interval).filter(|interval| !interval.is_empty());
    if let Some(interval) = &interval {
        findings.duration(&format!("{MONITOR}.interval"), interval);
    }
    Some(Monitor { agent, port: port.unwrap_or(STATUS_PORT), labels: monitor.labels, interval })
}
