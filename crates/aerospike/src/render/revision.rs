//! Revisions hash the user's inputs only, so that a new Holdfast restarts nothing.

use holdfast_runtime::digest;
use serde_json::{Value, json};

use super::pod::scratch_dirs;
use crate::validate::{Cluster, Rack, Source};

/// Not the operation or the blocked nodes, which concern single pods, nor the size of a claim.
pub fn of_pod(cluster: &Cluster, rack: &Rack) -> String {
    let volumes = rack.volumes.iter().map(|volume| match &volume.source {
        Source::Claim(claim) => json!([volume.name, volume.mounts, claim.block]),
        Source::Pod(source) => json!([volume.name, volume.mounts, source]),
    });
    let given = &cluster.spec.pod_spec;
    let mut inputs = json!({
        "image": cluster.image.name,
        "pod": [rack.pod, cluster.pod.server, cluster.pod.installer],
        "metadata": [given.metadata.labels, given.metadata.annotations],
        "placement": [rack.placement, given.multi_pod_per_host],
        "ports": [cluster.ports, cluster.uses_hosts()],
        "volumes": volumes.collect::<Value>(),
        "scratch": scratch_dirs(rack),
    });
    if rack.uses_secondary_networks() {
        inputs["networkStatus"] = true.into();
    }
    digest(&inputs)
}

pub fn of_config(cluster: &Cluster, rack: &Rack) -> String {
    let spec = &cluster.spec;
    let own = spec.rack_config.racks.iter().find(|given| given.id.unsigned_abs() == rack.key.id);
    let volumes = rack.volumes.iter().filter_map(|volume| {
        let claim = volume.claim()?;
        let inputs = json!([volume.name, volume.server_path(), claim.block, claim.init]);
        Some(claim.wipe.map_or_else(|| inputs.clone(), |wipe| json!([inputs, wipe])))
    });
    let mut inputs = json!({
        "config": [spec.aerospike_config, own.map(|own| own.aerospike_config.clone()).unwrap_or_default()],
        "rack": [rack.key.id, spec.rack_config.namespaces],
        "addresses": cluster.advertised().map(|advertised| json!(advertised.kind)).collect::<Value>(),
        "network": [spec.pod_spec.multi_pod_per_host, spec.pod_spec.host_network],
        "client": spec.operator_client_cert.as_ref().map_or("", |cert| &cert.tls_client_name),
        "commands": namespace_key(cluster),
        "volumes": volumes.collect::<Value>(),
    });
    if rack.uses_secondary_networks() {
        inputs["secondaryNetworks"] = json!([rack.networks("service"), rack.networks("fabric")]);
    }
    digest(&inputs)
}

/// How this server's `set-config` names a namespace.
pub fn namespace_key(cluster: &Cluster) -> &'static str {
    if cluster.image.is_at_least([7, 2]) { "namespace" } else { "id" }
}
