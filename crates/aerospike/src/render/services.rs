//! The Services. Every node is unready while any partition migrates, and still serves, so none goes by readiness.

use holdfast_reconciler::Identity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::api::spec::{LoadBalancer, Metadata};
use crate::validate::Cluster;

/// `pods` are those that need node ports.
pub fn services(identity: &Identity, cluster: &Cluster, pods: &[String]) -> Vec<Value> {
    let ports = cluster.ports.for_clients();
    let ports: Value = ports.map(|(name, port)| json!({"name": name, "port": port, "protocol": "TCP"})).collect();
    let headless = json!({"clusterIP": "None", "selector": identity.selector, "ports": ports});
    let mut services = vec![service(identity, identity.name(), &cluster.spec.headless_service.metadata, headless)];
    for pod in pods {
        let selector = json!({"statefulset.kubernetes.io/pod-name": pod});
        let spec = json!({"type": "NodePort", "externalTrafficPolicy": "Local", "selector": selector, "ports": ports});
        services.push(service(identity, pod, &cluster.spec.pod_service.metadata, spec));
    }
    services.extend(
        cluster.spec.seeds_finder_services.load_balancer.as_ref().map(|it| seeds_finder(identity, cluster, it)),
    );
    services
}

fn seeds_finder(identity: &Identity, cluster: &Cluster, given: &LoadBalancer) -> Value {
    let target = given.target_port.or(cluster.ports.service().map(i32::from));
    let spec = json!({
        "type": "LoadBalancer",
        "selector": identity.selector,
        "externalTrafficPolicy": given.external_traffic_policy,
        "loadBalancerSourceRanges": given.load_balancer_source_ranges,
        "ports": [{"name": given.port_name, "port": given.port.or(target), "targetPort": target, "protocol": "TCP"}],
    });
    let metadata = Metadata { annotations: given.annotations.clone(), ..Metadata::default() };
    service(identity, &identity.suffixed("lb"), &metadata, spec)
}

fn service(identity: &Identity, name: &str, given: &Metadata, mut spec: Value) -> Value {
    let labels = Some(identity.labels_with(&given.labels));
    let metadata = ObjectMeta { labels, annotations: Some(given.annotations.clone()), ..identity.owned(name) };
    spec["publishNotReadyAddresses"] = true.into();
    json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
}
