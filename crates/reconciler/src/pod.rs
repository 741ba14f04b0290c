//! A member's pod: the user's template, with the agent and Holdfast's defaults added.

pub mod check;
mod security;

use std::path::Path;

use holdfast_protocol::layout;
use k8s_openapi::api::core::v1::{
    Container, LocalObjectReference, PodSpec, PodTemplateSpec, ResourceRequirements, Volume, VolumeMount,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::security::{restrict_added, restrict_own, restrict_pod};
use crate::{Identity, Images, account_name};

/// The name of the container port that [`layout::STATUS_PORT`] must have.
pub const METRICS_PORT: &str = "metrics";
const TOOLS_VOLUME: &str = "holdfast-tools";
/// Time for a handover and for the checkpoint that ends a clean stop.
const GRACE_SECONDS: i64 = 120;

/// The volume is absent where a claim template or the user provides it.
pub type Mounted = (Option<Volume>, VolumeMount);

pub struct Assembly<'a> {
    pub identity: &'a Identity,
    pub images: &'a Images,
    /// The agent's subcommand.
    pub engine: &'a str,
    /// The user that the server's image runs as.
    pub uid: i64,
    /// With its image and its ports.
    pub server: Container,
    /// The name of the container that installs the agent, and what the user set on it.
    pub installer: Container,
    pub volumes: Vec<Mounted>,
}

impl Assembly<'_> {
    /// `template` holds the user's other containers only.
    pub fn finish(self, template: PodTemplateSpec) -> PodTemplateSpec {
        let Self { identity, images, engine, uid, mut server, installer, volumes } = self;
        let (mut metadata, mut spec) = (template.metadata.unwrap_or_default(), template.spec.unwrap_or_default());
        supervise(&mut server, engine);
        for (volume, mount) in volumes {
            let mounts = server.volume_mounts.get_or_insert_default();
            // The user may bring a /tmp or a /dev/shm of their own.
            if mounts.iter().all(|users| Path::new(&users.mount_path) != Path::new(&mount.mount_path)) {
                mounts.push(mount);
            }
            spec.volumes.get_or_insert_default().extend(volume);
        }
        let annotations = metadata.annotations.get_or_insert_default();
        annotations.entry("kubectl.kubernetes.io/default-container".into()).or_insert(server.name.clone());
        let init_containers = spec.init_containers.get_or_insert_default();
        init_containers.iter_mut().chain(&mut spec.containers).for_each(restrict_added);
        init_containers.insert(0, install(installer, images, &server));
        spec.containers.insert(0, server);

        restrict_pod(spec.security_context.get_or_insert_default(), images.platform.default_user(uid));
        spread(&mut spec, identity);
        spec.service_account_name.get_or_insert_with(|| account_name(identity));
        spec.automount_service_account_token = Some(true);
        spec.termination_grace_period_seconds.get_or_insert(GRACE_SECONDS);
        // A Service named `postgres` would otherwise set POSTGRES_PORT.
        spec.enable_service_links.get_or_insert(false);
        add_pull_secrets(&mut spec, images);

        // The cluster autoscaler would otherwise keep a node for the sake of these.
        let scratch =
            spec.volumes.iter().flatten().filter(|it| it.empty_dir.is_some() && it.name.starts_with("holdfast-"));
        let scratch = scratch.map(|volume| volume.name.as_str()).collect::<Vec<_>>().join(",");
        annotations.entry("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes".into()).or_insert(scratch);
        metadata.labels = Some(identity.labels_with(&metadata.labels.unwrap_or_default()));
        PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
    }
}

pub fn add_pull_secrets(spec: &mut PodSpec, images: &Images) {
    for name in &images.pull_secrets {
        let secrets = spec.image_pull_secrets.get_or_insert_default();
        if secrets.iter().all(|secret| secret.name != *name) {
            secrets.push(LocalObjectReference { name: name.clone() });
        }
    }
}

/// Puts the agent in charge of the server's container.
fn supervise(container: &mut Container, engine: &str) {
    container.image_pull_policy.get_or_insert("IfNotPresent".into());
    container.command = Some(vec![layout::AGENT_IN_POD.into(), engine.into()]);
    let from_pod = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let ours = typed(json!([
        from_pod(layout::POD_NAME_VARIABLE, "metadata.name"),
        from_pod(layout::POD_NAMESPACE_VARIABLE, "metadata.namespace"),
        from_pod(layout::POD_IP_VARIABLE, "status.podIP"),
    ]));
    container.env = Some([ours, container.env.take().unwrap_or_default()].concat());
    container.readiness_probe = typed(json!({
        "httpGet": {"path": layout::READY_PATH, "port": METRICS_PORT},
        "periodSeconds": 1, "timeoutSeconds": 3, "failureThreshold": 3,
    }));
    if !is_set(&container.resources) {
        container.resources = typed(json!({"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"memory": "1Gi"}}));
    }
    restrict_own(container);
}

fn install(given: Container, images: &Images, server: &Container) -> Container {
    let mut container = Container {
        image: Some(images.agent.clone()),
        image_pull_policy: Some("IfNotPresent".into()),
        command: Some([layout::AGENT_IN_IMAGE, "install", layout::TOOLS_DIR].map(String::from).into()),
        volume_mounts: Some(vec![mount(TOOLS_VOLUME, layout::TOOLS_DIR)]),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..given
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

/// What every agent needs: its binary, the Secret `bundle`, and its pod's annotations.
pub fn agent_volumes(bundle: &str) -> [Mounted; 3] {
    let annotation = |file: &str, key: &str| json!({"path": file, "fieldRef": {"fieldPath": format!("metadata.annotations['{key}']")}});
    let pod_info = [
        annotation(layout::CONFIG_FILE, layout::CONFIG_ANNOTATION),
        annotation(layout::REQUEST_FILE, layout::REQUEST_ANNOTATION),
        annotation(layout::BASE_BACKUP_FILE, layout::BASE_BACKUP_ANNOTATION),
    ];
    [
        scratch(TOOLS_VOLUME, layout::TOOLS_DIR),
        volume("holdfast-bundle", layout::BUNDLE_DIR, json!({"secret": {"secretName": bundle, "defaultMode": 0o440}})),
        volume("holdfast-pod", layout::POD_INFO_DIR, json!({"downwardAPI": {"items": pod_info}})),
    ]
}

pub fn scratch(name: &str, path: &str) -> Mounted {
    volume(name, path, json!({"emptyDir": {}}))
}

pub fn volume(name: &str, path: &str, mut source: Value) -> Mounted {
    source["name"] = name.into();
    (typed(source), mount(name, path))
}

pub fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..VolumeMount::default() }
}

/// Preferences only, so that a small cluster still runs every member. The nodes are spread by affinity because a
/// spread constraint does not score a node that lacks one of its keys, and many clusters have no zones.
pub fn spread(spec: &mut PodSpec, identity: &Identity) {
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

/// For literals in the source, never for a user's input.
pub fn typed<T: DeserializeOwned>(literal: Value) -> T {
    serde_json::from_value(literal).expect("a literal has its type's shape")
}
