//! A set's Services.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::SetLayout;
use crate::api::spec::{ConnectivitySpec, ServiceType};
use crate::model::{Installation, Placement, Role};

const DAEMON_PORT: u16 = 8443;

impl SetLayout {
    pub fn services(&self, installation: &Installation, placement: &Placement) -> Vec<Value> {
        let inner = |cluster_ip: &str| ConnectivitySpec {
            type_: Some(ServiceType::ClusterIp),
            cluster_ip: Some(cluster_ip.into()),
            ..ConnectivitySpec::default()
        };
        if self.role == Role::Daemon {
            let mut service = self.service_of(&self.service, &inner("None"), DAEMON_PORT, None);
            // A daemon looks up its own name before it can turn ready.
            service["spec"]["publishNotReadyAddresses"] = true.into();
            return vec![service];
        }
        // A mesh does not carry a headless Service from one cluster to another.
        let mut internal = installation
            .internal
            .clone()
            .unwrap_or_else(|| inner(if installation.spans_clusters() { "" } else { "None" }));
        if internal.type_ == Some(ServiceType::ClusterIp) {
            internal.cluster_ip.get_or_insert("None".into());
        }
        let (port, backup) = (installation.port(), installation.backup.as_ref());
        let mut internal = self.service_of(&self.service, &internal, port, backup.map(|_| placement.backup_port));
        // The application's own address has this port, whatever the type.
        internal["spec"]["ports"][0]["port"] = port.into();
        let shown =
            backup.filter(|backup| backup.external_service_enabled != Some(false)).map(|_| placement.backup_port);
        let external = placement.external.iter().map(|it| self.service_of(&self.external_service(), it, port, shown));
        [internal].into_iter().chain(external).collect()
    }

    /// In every cluster alike, as a mesh joins the Services of one name.
    pub fn service_selector(&self) -> BTreeMap<String, String> {
        let mut selector = self.identity.selector.clone();
        selector.remove("pod-anti-affinity");
        selector
    }

    fn service_of(&self, name: &str, given: &ConnectivitySpec, target: u16, backup: Option<u16>) -> Value {
        let node_port = given.port.filter(|_| given.type_ == Some(ServiceType::NodePort));
        let main = json!({
            "name": "mongodb", "protocol": "TCP", "port": given.port.unwrap_or(target.into()), "targetPort": target,
            "nodePort": node_port,
        });
        let backup =
            backup.map(|port| json!({"name": "backup-port", "protocol": "TCP", "port": port, "targetPort": port}));
        let set = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": self.metadata(name, &BTreeMap::new(), &given.annotations),
            "spec": {
                "type": given.type_, "selector": self.service_selector(), "ports": Vec::from_iter(std::iter::once(main).chain(backup)),
                "clusterIP": set(&given.cluster_ip), "loadBalancerIP": set(&given.load_balancer_ip),
                "externalTrafficPolicy": given.external_traffic_policy,
            },
        })
    }
}
