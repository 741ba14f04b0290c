//! The pod template: the user's, with Holdfast's own parts and defaults added.

use std::path::Path;

use holdfast_members::marks::DATA_FORMAT;
use holdfast_members::secrets::bundle_name;
use holdfast_members::{Identity, account_name};
use holdfast_protocol::{layout, postgres};
use k8s_openapi::api::core::v1::{
    Container, LocalObjectReference, PodSpec, PodTemplateSpec, ResourceRequirements, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::DATA_VOLUME;
use super::security::{restrict_added, restrict_own, restrict_pod};
use crate::Images;
use crate::validate::{Database, InitScript, POSTGRES_CONTAINER, Storage};

pub const DATABASE_PORT: &str = "db";
pub const PEER_PORT: &str = "peer";
pub const METRICS_PORT: &str = "metrics";

const TOOLS_VOLUME: &str = "holdfast-tools";
/// Time for a handover and for the checkpoint that ends a clean stop.
const GRACE_SECONDS: i64 = 120;

pub fn template(identity: &Identity, database: &Database, images: &Images, initialized: bool) -> PodTemplateSpec {
    let given = &database.pod;
    let mut spec = given.spec.clone();
    let mut server = server(database, images);
    for (volume, mount) in volumes(identity, database, initialized) {
        let mounts = server.volume_mounts.get_or_insert_default();
        // The user may bring a /tmp or a /dev/shm of their own.
        if mounts.iter().all(|users| Path::new(&users.mount_path) != Path::new(&mount.mount_path)) {
            mounts.push(mount);
        }
        spec.volumes.get_or_insert_default().extend(volume);
    }
    let init_containers = spec.init_containers.get_or_insert_default();
    init_containers.iter_mut().chain(&mut spec.containers).for_each(restrict_added);
    init_containers.insert(0, installer(database, images, &server));
    spec.containers.insert(0, server);

    restrict_pod(spec.security_context.get_or_insert_default(), database.version.uid());
    spread(&mut spec, identity);
    spec.service_account_name.get_or_insert_with(|| account_name(identity));
    spec.automount_service_account_token = Some(true);
    spec.termination_grace_period_seconds.get_or_insert(GRACE_SECONDS);
    // A Service named `postgres` would otherwise set POSTGRES_PORT.
    spec.enable_service_links.get_or_insert(false);
    for name in &images.pull_secrets {
        let secrets = spec.image_pull_secrets.get_or_insert_default();
        if secrets.iter().all(|secret| secret.name != *name) {
            secrets.push(LocalObjectReference { name: name.clone() });
        }
    }

    let mut annotations = given.metadata.annotations.clone();
    annotations.entry("kubectl.kubernetes.io/default-container".into()).or_insert(POSTGRES_CONTAINER.into());
    // The cluster autoscaler would otherwise keep a node for the sake of these.
    let scratch = spec.volumes.iter().flatten().filter(|it| it.empty_dir.is_some() && it.name.starts_with("holdfast-"));
    let scratch = scratch.map(|volume| volume.name.as_str()).collect::<Vec<_>>().join(",");
    annotations.entry("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes".into()).or_insert(scratch);
    annotations.insert(DATA_FORMAT.into(), database.version.to_string());
    let labels = identity.labels_with(&given.metadata.labels);
    let metadata = ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..ObjectMeta::default() };
    PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
}

fn server(database: &Database, images: &Images) -> Container {
    let mut container = database.pod.postgres.clone();
    container.image =
        container.image.filter(|image| !image.is_empty()).or_else(|| Some(images.postgres(&database.version)));
    container.image_pull_policy.get_or_insert("IfNotPresent".into());
    container.command = Some(vec![layout::AGENT_IN_POD.into(), postgres::ENGINE.into()]);
    let from_pod = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let ours = typed(json!([
        from_pod(layout::POD_NAME_VARIABLE, "metadata.name"),
        from_pod(layout::POD_NAMESPACE_VARIABLE, "metadata.namespace"),
        from_pod(layout::POD_IP_VARIABLE, "status.podIP"),
        {"name": "PGDATA", "value": postgres::DATA_DIR},
        {"name": "PGHOST", "value": postgres::SOCKET_DIR},
    ]));
    container.env = Some([ours, container.env.unwrap_or_default()].concat());
    container.ports = typed(json!([
        {"name": DATABASE_PORT, "containerPort": postgres::PORT, "protocol": "TCP"},
        {"name": PEER_PORT, "containerPort": layout::PEER_PORT, "protocol": "TCP"},
        {"name": METRICS_PORT, "containerPort": layout::STATUS_PORT, "protocol": "TCP"},
    ]));
    container.readiness_probe = typed(json!({
        "httpGet": {"path": layout::READY_PATH, "port": METRICS_PORT},
        "periodSeconds": 1, "timeoutSeconds": 3, "failureThreshold": 3,
    }));
    if !is_set(&container.resources) {
        container.resources = typed(json!({"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"memory": "1Gi"}}));
    }
    restrict_own(&mut container);
    container
}

fn installer(database: &Database, images: &Images, server: &Container) -> Container {
    let mut container = Container {
        image: Some(images.agent.clone()),
        image_pull_policy: Some("IfNotPresent".into()),
        command: Some([layout::AGENT_IN_IMAGE, "install", layout::TOOLS_DIR].map(String::from).into()),
        volume_mounts: Some(vec![mount(TOOLS_VOLUME, layout::TOOLS_DIR)]),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..database.pod.init.clone()
    };
    // The server's own add nothing to the pod's total, and leave its class of service and its quotas satisfied.
    if !is_set(&container.resources) {
        container.resources.clone_from(&server.resources);
    }
    restrict_own(&mut container);
    container
}

fn is_set(resources: &Option<ResourceRequirements>) -> bool {
    resources
        .iter()
        .flat_map(|resources| [&resources.requests, &resources.limits])
        .flatten()
        .any(|amounts| !amounts.is_empty())
}

/// What the server mounts. A durable data volume comes from the StatefulSet's claim template instead.
fn volumes(identity: &Identity, database: &Database, initialized: bool) -> Vec<(Option<Volume>, VolumeMount)> {
    let volume = |name: &str, path: &str, mut source: Value| {
        source["name"] = name.into();
        (typed(source), mount(name, path))
    };
    let annotation = |file: &str, key: &str| json!({"path": file, "fieldRef": {"fieldPath": format!("metadata.annotations['{key}']")}});
    let pod_info = [
        annotation(layout::CONFIG_FILE, layout::CONFIG_ANNOTATION),
        annotation(layout::REQUEST_FILE, layout::REQUEST_ANNOTATION),
    ];
    let bundle = json!({"secret": {"secretName": bundle_name(identity), "defaultMode": 0o440}});
    let mut volumes = vec![
        match database.storage {
            Storage::Durable { .. } => (None, mount(DATA_VOLUME, postgres::VOLUME_DIR)),
            Storage::Ephemeral { bytes } => {
                let limit = bytes.map(|bytes| bytes.to_string());
                volume(DATA_VOLUME, postgres::VOLUME_DIR, json!({"emptyDir": {"sizeLimit": limit}}))
            }
        },
        volume(TOOLS_VOLUME, layout::TOOLS_DIR, json!({"emptyDir": {}})),
        volume("holdfast-bundle", layout::BUNDLE_DIR, bundle),
        volume("holdfast-pod", layout::POD_INFO_DIR, json!({"downwardAPI": {"items": pod_info}})),
        volume("holdfast-socket", postgres::SOCKET_DIR, json!({"emptyDir": {}})),
        volume("holdfast-tmp", "/tmp", json!({"emptyDir": {}})),
        // A container's own 64 MiB is too little for parallel queries.
        volume("holdfast-shm", "/dev/shm", json!({"emptyDir": {"medium": "Memory"}})),
    ];
    let spent = initialized && matches!(database.storage, Storage::Durable { .. });
    volumes.extend(database.init_script.as_ref().map(|script| init_scripts(script, spent)));
    volumes
}

/// Scripts that have run may be deleted, and that must not keep a member from starting.
fn init_scripts(script: &InitScript, spent: bool) -> (Option<Volume>, VolumeMount) {
    let mut volume = script.volume.clone();
    if spent {
        volume.config_map.iter_mut().for_each(|source| source.optional = Some(true));
        volume.secret.iter_mut().for_each(|source| source.optional = Some(true));
    }
    let mount = VolumeMount {
        read_only: Some(true),
        sub_path: script.path.clone(),
        ..mount(&volume.name, postgres::INIT_SCRIPTS_DIR)
    };
    (Some(volume), mount)
}

fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..VolumeMount::default() }
}

/// Preferences only, so that a small cluster still runs every member. The nodes are spread by affinity because a
/// spread constraint does not score a node that lacks one of its keys, and many clusters have no zones.
fn spread(spec: &mut PodSpec, identity: &Identity) {
    let members = json!({"matchLabels": identity.selector});
    spec.affinity.get_or_insert_default().pod_anti_affinity.get_or_insert_with(|| {
        let term = json!({"labelSelector": members, "topologyKey": "kubernetes.io/hostname"});
        typed(json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]}))
    });
    spec.topology_spread_constraints.get_or_insert_with(|| {
        typed(json!([{
            "labelSelector": members, "topologyKey": "topology.kubernetes.io/zone",
            "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway",
        }]))
    });
}

fn typed<T: DeserializeOwned>(literal: Value) -> T {
    serde_json::from_value(literal).expect("the literals in this file have their types' shapes")
}
