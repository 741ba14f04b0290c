//! Services, and what tells Prometheus about them.

use std::collections::BTreeMap;

use holdfast_protocol::access::Endpoint;
use holdfast_protocol::postgres::{PORT, PRIMARY, ROLE_LABEL, STANDBY};
use holdfast_protocol::{TlsFiles, layout};
use holdfast_reconciler::{Attempt, DependentKind, Dependents, Desired, Identity, Inputs, Issue, Reason};
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::pod::{DATABASE_PORT, METRICS_PORT, PEER_PORT};
use super::{peer_service, standby_service, text_map};
use crate::api::{MonitorAgent, ServiceAlias};
use crate::validate::{Database, Monitor, ServiceTemplate};

const STATS: &str = "stats";

type Templates = BTreeMap<ServiceAlias, ServiceTemplate>;

/// The peers' Service comes first: failover needs it, and no template can spoil it.
pub fn services(identity: &Identity, database: &Database, members: u32) -> Vec<Service> {
    let ports = vec![port(DATABASE_PORT, PORT, DATABASE_PORT), port(PEER_PORT, layout::PEER_PORT, PEER_PORT)];
    let mut services = vec![headless(identity, ports), primary(identity, database)];
    let standby = || by_role(identity, database, &standby_service(identity), ServiceAlias::Standby, STANDBY);
    services.extend((members > 1).then(standby));
    services
}

pub fn primary(identity: &Identity, database: &Database) -> Service {
    by_role(identity, database, identity.name(), ServiceAlias::Primary, PRIMARY)
}

fn by_role(identity: &Identity, database: &Database, name: &str, alias: ServiceAlias, role: &str) -> Service {
    let mut service = from_template(identity, name, database.services.get(&alias), port(role, PORT, DATABASE_PORT));
    service.spec.get_or_insert_default().selector.get_or_insert_default().insert(ROLE_LABEL.into(), role.into());
    service
}

/// How a client in any namespace reaches this Service.
pub fn endpoint(service: &Service, tls: Option<&TlsFiles>) -> Endpoint {
    let ObjectMeta { name, namespace, .. } = service.metadata.clone();
    let port = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten()).next();
    Endpoint {
        host: format!("{}.{}.svc", name.unwrap_or_default(), namespace.unwrap_or_default()),
        port: port.and_then(|port| port.port.try_into().ok()).unwrap_or(PORT),
        tls: tls.is_some(),
        ca: tls.and_then(TlsFiles::issuers).map(Into::into),
    }
}

/// Asks for these Services, and for what tells Prometheus about the pods.
pub fn publish(
    mut services: Vec<Service>,
    templates: &Templates,
    monitor: Option<&Monitor>,
    inputs: &Inputs,
    desired: &mut Desired,
) -> Attempt<()> {
    let identity = &inputs.identity;
    services.extend(monitor.map(|monitor| stats(identity, templates, monitor)));
    desired.objects.push(Dependents::new(DependentKind::Service, services.iter().map(|service| json!(service))));
    let monitor = monitor.and_then(|monitor| service_monitor(identity, templates, monitor));
    if monitor.is_some() && !inputs.is_installed(DependentKind::ServiceMonitor)? {
        desired.issues.warnings.push(Issue::new(
            Reason::PrometheusOperatorMissing,
            "spec.monitor.agent: the cluster has no ServiceMonitor kind, so nothing scrapes the database; install the \
             Prometheus operator, or use prometheus.io/builtin",
        ));
    } else {
        desired.objects.push(Dependents::new(DependentKind::ServiceMonitor, monitor));
    }
    Ok(())
}

pub(super) fn service_monitor(identity: &Identity, templates: &Templates, monitor: &Monitor) -> Option<Value> {
    let stats = (monitor.agent == MonitorAgent::Operator).then(|| stats(identity, templates, monitor))?;
    let port = stats.spec?.ports?.into_iter().next()?.name;
    let mut selector = identity.selector.clone();
    selector.insert(ROLE_LABEL.into(), STATS.into());
    // Prometheus picks monitors by labels of the user's choice, which may be among those that we would set.
    let mut labels = identity.labels_with(&Default::default());
    labels.extend(monitor.labels.clone().into_iter().filter(|(key, _)| !key.starts_with("holdfast.dev/")));
    Some(json!({
        "apiVersion": "monitoring.coreos.com/v1", "kind": "ServiceMonitor",
        "metadata": ObjectMeta { labels: Some(labels), ..identity.owned(&identity.suffixed(STATS)) },
        "spec": {
            "selector": {"matchLabels": selector},
            "namespaceSelector": {"matchNames": [identity.key.namespace()]},
            "endpoints": [{"port": port, "path": layout::METRICS_PATH, "interval": monitor.interval}],
        },
    }))
}

/// Gives each pod a DNS name, ready or not.
pub fn headless(identity: &Identity, ports: Vec<ServicePort>) -> Service {
    let name = peer_service(identity);
    Service {
        metadata: ObjectMeta { labels: Some(identity.labels_with(&Default::default())), ..identity.owned(&name) },
        spec: Some(ServiceSpec {
            selector: Some(identity.selector.clone()),
            ports: Some(ports),
            cluster_ip: Some("None".into()),
            publish_not_ready_addresses: Some(true),
            ..ServiceSpec::default()
        }),
        status: None,
    }
}

pub(super) fn stats(identity: &Identity, templates: &Templates, monitor: &Monitor) -> Service {
    let template = templates.get(&ServiceAlias::Stats);
    let mut service =
        from_template(identity, &identity.suffixed(STATS), template, port(METRICS_PORT, monitor.port, METRICS_PORT));
    service.metadata.labels.get_or_insert_default().insert(ROLE_LABEL.into(), STATS.into());
    if monitor.agent == MonitorAgent::Builtin {
        let scrape = text_map([
            ("prometheus.io/scrape", "true"),
            ("prometheus.io/scheme", "http"),
            ("prometheus.io/path", layout::METRICS_PATH),
            // Prometheus dials each pod, so this is the pods' port and not the Service's.
            ("prometheus.io/port", &layout::STATUS_PORT.to_string()),
        ]);
        service.metadata.annotations =
            Some(scrape.into_iter().chain(service.metadata.annotations.unwrap_or_default()).collect());
    }
    service
}

pub fn from_template(
    identity: &Identity,
    name: &str,
    template: Option<&ServiceTemplate>,
    standard: ServicePort,
) -> Service {
    let ServiceTemplate { metadata, spec } = template.cloned().unwrap_or_default();
    let ports = ports(spec.ports.clone().unwrap_or_default(), standard);
    Service {
        metadata: ObjectMeta {
            labels: Some(identity.labels_with(&metadata.labels)),
            annotations: Some(metadata.annotations),
            ..identity.owned(name)
        },
        spec: Some(ServiceSpec { selector: Some(identity.selector.clone()), ports: Some(ports), ..spec }),
        status: None,
    }
}

/// A template's port replaces the standard one if it has its name, its number or no name. Any other is added.
fn ports(mut ports: Vec<ServicePort>, standard: ServicePort) -> Vec<ServicePort> {
    let standard_name = standard.name.clone().unwrap_or_default();
    for index in 0..ports.len() {
        let taken = ports.iter().any(|port| port.name == standard.name);
        let port = &mut ports[index];
        if port.name.as_ref().is_none_or(String::is_empty) {
            port.name = Some(if taken { format!("{standard_name}-{}", port.port) } else { standard_name.clone() });
        }
        port.protocol.get_or_insert("TCP".into());
        port.node_port.take_if(|number| *number == 0);
        port.target_port.clone_from(&standard.target_port);
    }
    if ports.iter().all(|port| port.name != standard.name && port.port != standard.port) {
        ports.insert(0, standard);
    }
    ports
}

pub fn port(name: &str, number: u16, target: &str) -> ServicePort {
    ServicePort {
        name: Some(name.into()),
        port: number.into(),
        protocol: Some("TCP".into()),
        target_port: Some(IntOrString::String(target.into())),
        ..ServicePort::default()
    }
}
