//! A rack's pod template.

use std::collections::BTreeSet;
use std::path::Path;

use holdfast_protocol::aerospike::{
    DEFAULT_WORK_DIR, ENGINE, HOST_IP_VARIABLE, NETWORK_STATUS_ANNOTATION, NETWORK_STATUS_DIR, NETWORK_STATUS_FILE,
};
use holdfast_protocol::layout;
use holdfast_reconciler::pod::{Assembly, METRICS_PORT, Mounted, agent_volumes, scratch, typed};
use holdfast_reconciler::secrets::bundle_name;
use holdfast_reconciler::{Identity, Images, annotations};
use k8s_openapi::api::core::v1::{
    Container, NodeSelectorRequirement, NodeSelectorTerm, PodSpec, PodTemplateSpec, VolumeDevice,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use crate::validate::{Cluster, Rack, Source, Volume};

/// The vendor's images have no fixed user, and the server runs as any.
const UID: i64 = 1000;

pub fn template(identity: &Identity, cluster: &Cluster, rack: &Rack, images: &Images) -> PodTemplateSpec {
    let (mut spec, mut server, mut installer) =
        (rack.pod.clone(), server(cluster, rack), cluster.pod.installer.clone());
    let sources = rack.volumes.iter().filter_map(|volume| match &volume.source {
        Source::Pod(source) => Some((**source).clone()),
        Source::Claim(_) => None,
    });
    spec.volumes = Some(sources.collect());
    let pods_user = spec.security_context.as_ref().and_then(|context| context.run_as_user);
    let added = spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten());
    for container in added.chain([&mut server, &mut installer]) {
        rack.volumes.iter().for_each(|volume| attach(volume, container));
        if pods_user == Some(0) {
            run_as_root(container);
        }
    }
    // Most container runtimes give a device to root alone, and privileges do nothing for another user.
    let privileged = server.security_context.as_ref().is_some_and(|context| context.privileged == Some(true));
    let needs_root_for_devices = server.volume_devices.is_some() && !images.platform.assigns_user_ids;
    if pods_user.is_none() && (privileged || needs_root_for_devices) {
        run_as_root(&mut server);
    }
    add_affinity(&mut spec, identity, cluster, rack);

    let given = &cluster.spec.pod_spec.metadata;
    let mut annotations = given.annotations.clone();
    annotations.insert(annotations::DATA_FORMAT.into(), cluster.image.version_text());
    annotations.extend(cluster.spec.operations.first().map(|it| (annotations::OPERATION.into(), it.id.clone())));
    let metadata =
        ObjectMeta { labels: Some(given.labels.clone()), annotations: Some(annotations), ..Default::default() };
    let mut volumes = Vec::from(agent_volumes(&bundle_name(identity)));
    volumes
        .extend(scratch_dirs(rack).iter().enumerate().map(|(n, path)| scratch(&format!("holdfast-scratch-{n}"), path)));
    volumes.extend(rack.uses_secondary_networks().then(network_status));
    let assembly = Assembly { identity, images, engine: ENGINE, uid: UID, server, installer, volumes };
    let mut template = assembly.finish(PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) });

    let spec = template.spec.get_or_insert_default();
    // No default limit: a namespace's memory is sized in its configuration, and a limit below that kills the server.
    let resources = &cluster.pod.server.resources;
    spec.containers[0].resources.clone_from(resources);
    spec.init_containers.get_or_insert_default()[0].resources =
        cluster.pod.installer.resources.clone().or(resources.clone());
    // Readiness is what keeps a drain from taking a second node, so it must drop at once.
    spec.containers[0].readiness_probe.get_or_insert_default().failure_threshold = Some(1);
    template
}

fn server(cluster: &Cluster, rack: &Rack) -> Container {
    let given = &cluster.spec.pod_spec;
    let on_host = cluster.uses_hosts() && !given.multi_pod_per_host;
    let ports = cluster.ports.0.iter().map(|(name, port)| {
        let host_port = (on_host && cluster.ports.for_clients().any(|(it, _)| it == name)).then_some(port);
        json!({"name": name, "containerPort": port, "hostPort": host_port, "protocol": "TCP"})
    });
    let metrics = json!({"name": METRICS_PORT, "containerPort": layout::STATUS_PORT, "protocol": "TCP"});
    let from_pod = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let tls_name = rack.conf.child("network").and_then(|network| network.child("service")?.get("tls-name"));
    Container {
        image: Some(cluster.image.name.clone()),
        ports: typed(ports.chain([metrics]).collect()),
        env: typed(json!([
            from_pod("MY_POD_NAME", "metadata.name"),
            from_pod("MY_POD_NAMESPACE", "metadata.namespace"),
            from_pod("MY_POD_IP", "status.podIP"),
            from_pod(HOST_IP_VARIABLE, "status.hostIP"),
            {"name": "MY_POD_TLS_NAME", "value": tls_name.map(|name| name.replace('$', "$$"))},
            {"name": "MY_POD_CLUSTER_NAME", "value": cluster.name},
        ])),
        ..cluster.pod.server.clone()
    }
}

/// A volume and no variable, as the network plugin writes the annotation while the pod starts.
fn network_status() -> Mounted {
    const NAME: &str = "holdfast-networks";
    let path = format!("metadata.annotations['{NETWORK_STATUS_ANNOTATION}']");
    let items = json!([{"path": NETWORK_STATUS_FILE, "fieldRef": {"fieldPath": path}}]);
    let mount = json!({"name": NAME, "mountPath": NETWORK_STATUS_DIR, "readOnly": true});
    (typed(json!({"name": NAME, "downwardAPI": {"items": items}})), typed(mount))
}

fn attach(volume: &Volume, container: &mut Container) {
    let Some(mount) = volume.mounts.get(&container.name) else { return };
    if volume.is_block() {
        let device = VolumeDevice { name: volume.name.clone(), device_path: mount.mount_path.clone() };
        container.volume_devices.get_or_insert_default().push(device);
    } else {
        container.volume_mounts.get_or_insert_default().push(mount.clone());
    }
}

fn run_as_root(container: &mut Container) {
    let context = container.security_context.get_or_insert_default();
    if context.run_as_non_root != Some(true) {
        context.run_as_user.get_or_insert(0);
    }
}

/// Where the server writes, and no volume of the user's is. The image's own file system is read-only.
pub fn scratch_dirs(rack: &Rack) -> BTreeSet<String> {
    let lua = rack.conf.child("mod-lua").and_then(|lua| lua.get("user-path"));
    // The image's system Lua files, where it has any, are beside this.
    let default_lua = format!("{DEFAULT_WORK_DIR}/usr");
    let logs = rack.conf.child("logging").into_iter().flat_map(|logging| logging.all("file")).map(|sink| sink.name());
    let files = logs.chain(rack.conf.child("service").and_then(|service| service.get("pidfile")));
    let parents = files.filter_map(|file| Path::new(file).parent()?.to_str());
    let dirs = parents.chain([rack.work_dir(), lua.unwrap_or(&default_lua), "/tmp"]);
    let dirs = dirs.filter(|dir| dir.len() > 1 && dir.starts_with('/') && rack.volume_at(dir).is_none());
    dirs.map(|dir| dir.trim_end_matches('/').to_owned()).collect()
}

fn add_affinity(spec: &mut PodSpec, identity: &Identity, cluster: &Cluster, rack: &Rack) {
    let rule = |key: &str, operator: &str, value: &String| NodeSelectorRequirement {
        key: key.into(),
        operator: operator.into(),
        values: Some(vec![value.clone()]),
    };
    let (affinity, blocked) = (spec.affinity.get_or_insert_default(), &cluster.spec.k8s_node_block_list);
    if !rack.placement.is_empty() || !blocked.is_empty() {
        let nodes = affinity.node_affinity.get_or_insert_default();
        let terms =
            &mut nodes.required_during_scheduling_ignored_during_execution.get_or_insert_default().node_selector_terms;
        if terms.is_empty() {
            terms.push(NodeSelectorTerm::default());
        }
        // Terms are alternatives, so each must have the rules.
        for term in terms {
            term.match_expressions
                .get_or_insert_default()
                .extend(rack.placement.iter().map(|(key, value)| rule(key, "In", value)));
            term.match_fields
                .get_or_insert_default()
                .extend(blocked.iter().map(|node| rule("metadata.name", "NotIn", node)));
        }
    }
    if !cluster.spec.pod_spec.multi_pod_per_host {
        let apart =
            json!({"labelSelector": {"matchLabels": identity.selector}, "topologyKey": "kubernetes.io/hostname"});
        let others = affinity.pod_anti_affinity.get_or_insert_default();
        others.required_during_scheduling_ignored_during_execution.get_or_insert_default().push(typed(apart));
    }
}
