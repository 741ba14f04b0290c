//! The Services of one cluster's members.

use holdfast_protocol::layout::STATUS_PORT;
use holdfast_reconciler::Identity;
use holdfast_reconciler::pod::METRICS_PORT;
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::pod::{DATABASE_PORT, PROMETHEUS_PORT};
use crate::layout::{SET_LABEL, SetLayout};
use crate::model::{Part, Placement, ReplicaSet, ResourceKind};

/// `span` is how many of the set's pods exist or are about to.
pub fn services(
    model: &ReplicaSet,
    placement: &Placement,
    layout: &SetLayout,
    identity: &Identity,
    span: u32,
) -> Vec<Value> {
    let database = port(DATABASE_PORT, model.config.port);
    let service = |name: &str, pod: Option<&String>, spec: ServiceSpec| {
        let mut identity = identity.clone();
        // All shards have one headless Service.
        if matches!(model.kind, ResourceKind::Deployment(Part::Shard(_))) {
            identity.labels.remove(SET_LABEL);
            identity.selector.remove(SET_LABEL);
            identity.selector.insert("app".into(), layout.service(model));
        }
        let mut selector = identity.selector.clone();
        selector.extend(pod.map(|pod| ("statefulset.kubernetes.io/pod-name".into(), pod.clone())));
        let labels = identity.labels_with(&[("app".into(), layout.service(model))].into());
        // Members find each other, and themselves, before they are ready.
        let spec = ServiceSpec { selector: Some(selector), publish_not_ready_addresses: Some(true), ..spec };
        Service {
            metadata: ObjectMeta { labels: Some(labels), ..identity.owned(name) },
            spec: Some(spec),
            status: None,
        }
    };
    let metrics =
        model.config.metrics_port.map_or(port(METRICS_PORT, STATUS_PORT), |number| port(PROMETHEUS_PORT, number));
    let headless = ServiceSpec {
        cluster_ip: Some("None".into()),
        ports: Some(vec![database.clone(), metrics]),
        ..Default::default()
    };
    let mut services = vec![service(&layout.service(model), None, headless)];
    for pod in (0..span).map(|ordinal| layout.pod(ordinal)) {
        if layout.cluster.is_some() && placement.external.as_ref().is_none_or(|external| external.domain.is_none()) {
            let spec = ServiceSpec { ports: Some(vec![database.clone()]), ..Default::default() };
            services.push(service(&format!("{pod}-svc"), Some(&pod), spec));
        }
        if let Some(external) = &placement.external {
            let mut spec = external.spec.clone();
            spec.type_.get_or_insert("LoadBalancer".into());
            for port in spec.ports.get_or_insert_with(|| vec![database.clone()]) {
                port.protocol.get_or_insert("TCP".into());
            }
            let mut service = service(&format!("{pod}-svc-external"), Some(&pod), spec);
            service.metadata.annotations.get_or_insert_default().extend(external.annotations.clone());
            services.push(service);
        }
    }
    services.iter().map(|service| json!(service)).collect()
}

fn port(name: &str, number: u16) -> ServicePort {
    ServicePort {
        name: Some(name.into()),
        port: number.into(),
        protocol: Some("TCP".into()),
        target_port: Some(IntOrString::Int(number.into())),
        ..ServicePort::default()
    }
}
