//! What one StatefulSet is made from.

use holdfast_protocol::layout::{AGENT_IN_POD, POD_NAME_VARIABLE, STATUS_PORT, TOOLS_DIR};
use holdfast_protocol::mongodb::{
    ENGINE, JOURNAL_DIR, LOG_DIR, MONITOR, MONITOR_HOST_VARIABLE, PROJECT_DIR, TRUST_DIR,
};
use holdfast_reconciler::pod::{Assembly, METRICS_PORT, Mounted, agent_volumes, mount, scratch, typed, volume};
use holdfast_reconciler::{Identity, Images, Revision, Target};
use holdfast_runtime::digest;
use k8s_openapi::api::core::v1::{Container, PersistentVolumeClaim, PodSpec, PodTemplateSpec, VolumeMount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use serde_json::json;

use crate::layout::SetLayout;
use crate::model::{Monitor, ReplicaSet, ResourceKind, Version, Workload};
use crate::validate::workload::INSTALLER;

pub const DATABASE_PORT: &str = "mongodb";
pub const PROMETHEUS_PORT: &str = "prometheus";
const MONITOR_CONTAINER: &str = "mongodb-agent";
const UID: i64 = 2000;

/// Changing what this hashes, or how, restarts every replica set. A new input may appear only when it is set.
fn revision(model: &ReplicaSet, workload: &Workload) -> Revision {
    let config = digest(&model.config);
    let pod = digest(&(model.version.to_string(), &workload.template, &config));
    let is_monitored = model.monitor.as_ref().is_some_and(|monitor| monitor.is_asked);
    Revision { pod: if is_monitored { digest(&(pod, MONITOR)) } else { pod }, config }
}

pub fn target(model: &ReplicaSet, layout: &SetLayout, identity: &Identity, images: &Images) -> Target {
    // The members of a cluster that was taken off the list only leave, so any template will do for them.
    let workload =
        layout.placement(model).or(model.placements.first()).map(|it| it.workload.clone()).unwrap_or_default();
    let app = ("app".to_owned(), layout.service(model));
    let mut template = template(model, &workload, identity, images);
    template.metadata.get_or_insert_default().labels.get_or_insert_default().extend([app.clone()]);
    let mut labels = identity.labels_with(&workload.labels);
    labels.extend([app]);
    Target {
        replicas: layout.replicas(model),
        revision: revision(model, &workload),
        template,
        claims: workload.claims.iter().map(|given| claim(given, identity)).collect(),
        peer_service: layout.service(model),
        labels,
        annotations: workload.annotations,
        owner: identity.owner.clone(),
    }
}

/// What the members in each cluster would be made from.
pub fn pod_templates(resource: &ObjectMeta, model: &ReplicaSet, images: &Images) -> Vec<PodTemplateSpec> {
    let identity = model.kind.identity(resource, None);
    model.placements.iter().map(|placement| template(model, &placement.workload, &identity, images)).collect()
}

fn claim(given: &PersistentVolumeClaim, identity: &Identity) -> PersistentVolumeClaim {
    let ours = identity.kept(&given.name_any());
    let mut claim =
        PersistentVolumeClaim { metadata: ObjectMeta { name: ours.name, ..ObjectMeta::default() }, ..given.clone() };
    claim.labels_mut().extend(given.labels().clone().into_iter().chain(ours.labels.into_iter().flatten()));
    claim.annotations_mut().extend(ours.annotations.into_iter().flatten().chain(given.annotations().clone()));
    claim
}

fn template(model: &ReplicaSet, workload: &Workload, identity: &Identity, images: &Images) -> PodTemplateSpec {
    let mut template = workload.template.clone();
    let containers = &mut template.spec.get_or_insert_default().containers;
    let given = containers.extract_if(.., |container| container.name == model.kind.container()).next();
    let mut server = given.unwrap_or_else(|| Container { name: model.kind.container().into(), ..Container::default() });
    server.image.take_if(|image| image.is_empty());
    server.image.get_or_insert_with(|| image(&model.version, images));
    let ports = [
        (DATABASE_PORT, Some(model.config.port)),
        (METRICS_PORT, Some(STATUS_PORT)),
        (PROMETHEUS_PORT, model.config.metrics_port),
    ];
    let ports = ports
        .into_iter()
        .filter_map(|(name, port)| Some(json!({"name": name, "containerPort": port?, "protocol": "TCP"})));
    server.ports = typed(ports.collect());

    let mut volumes = data_mounts(model, workload);
    volumes.extend(agent_volumes(&format!("{}-bundle", model.name)));
    volumes.push(scratch("holdfast-tmp", "/tmp"));
    if let Some(monitor) = &model.monitor {
        add_monitor(template.spec.get_or_insert_default(), model, monitor, identity, &volumes);
    }
    let init_containers = template.spec.get_or_insert_default().init_containers.get_or_insert_default();
    let given = init_containers.extract_if(.., |container| container.name == INSTALLER).next();
    let installer = given.unwrap_or_else(|| Container { name: INSTALLER.into(), ..Container::default() });
    Assembly { identity, images, engine: ENGINE, uid: UID, server, installer, volumes }.finish(template)
}

/// It may read the data, for backups. Of the agent's files it gets none that would let it log in as a member.
fn add_monitor(pod: &mut PodSpec, model: &ReplicaSet, monitor: &Monitor, identity: &Identity, servers: &[Mounted]) {
    let at = |path: &str| servers.iter().map(|(_, mount)| mount).find(|mount| mount.mount_path == path).cloned();
    let tools = [AGENT_IN_POD.to_owned(), format!("{TOOLS_DIR}/{ENGINE}/{TRUST_DIR}")].map(|mount_path| {
        let sub_path = mount_path.strip_prefix(TOOLS_DIR).map(|rest| rest.trim_start_matches('/').into());
        Some(VolumeMount { mount_path, sub_path, ..at(TOOLS_DIR)? })
    });
    let shared = [at(&model.config.data_dir), at(JOURNAL_DIR)].into_iter().chain(tools).flatten();
    let shared = shared.map(|mount| VolumeMount { read_only: Some(true), ..mount });
    let secret = json!({"secret": {"secretName": monitor.secret, "optional": true, "defaultMode": 0o440}});
    let own = [volume("holdfast-project", PROJECT_DIR, secret), scratch("holdfast-monitor", "/tmp")];
    let (volumes, mounts): (Vec<_>, Vec<_>) = own.into_iter().unzip();
    pod.volumes.get_or_insert_default().extend(volumes.into_iter().flatten());
    let layout = SetLayout { name: model.name.clone(), ..SetLayout::default() };
    let first = layout.host(model, identity.key.namespace(), 0).unwrap_or_default();
    let host = first.replacen(&layout.pod(0), &format!("$({POD_NAME_VARIABLE})"), 1);
    pod.containers.push(typed(json!({
        "name": MONITOR_CONTAINER, "image": monitor.image, "imagePullPolicy": "IfNotPresent",
        "command": [AGENT_IN_POD, MONITOR],
        "env": [
            {"name": POD_NAME_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": MONITOR_HOST_VARIABLE, "value": host},
        ],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "volumeMounts": shared.chain(mounts).collect::<Vec<_>>(),
    })));
}

fn image(version: &Version, images: &Images) -> String {
    let release = Version { suffix: None, ..version.clone() }.to_string();
    let (repository, base) = match version.suffix.as_deref() {
        Some("ent") => ("mongodb/mongodb-enterprise-server", "ubi8"),
        base => ("mongodb/mongodb-community-server", base.unwrap_or("ubi8")),
    };
    let pin = images.mongodb.get(&version.to_string()).or_else(|| images.mongodb.get(&release));
    images.official(repository, &format!("{release}-{base}"), pin)
}

/// The mounts of the data, the journal and the logs, where the original operators keep them.
fn data_mounts(model: &ReplicaSet, workload: &Workload) -> Vec<Mounted> {
    if model.kind.is_routers() {
        return vec![scratch("holdfast-logs", LOG_DIR)];
    }
    let data = &*model.config.data_dir;
    let folder = |folder: &str, path| VolumeMount { sub_path: Some(folder.into()), ..mount("data", path) };
    let mut volumes = workload.template.spec.iter().flat_map(|spec| &spec.volumes).flatten();
    let split = workload.claims.iter().any(|it| it.name_any() == "journal") || volumes.any(|it| it.name == "journal");
    let mounts = match model.kind {
        ResourceKind::Community => vec![mount("data-volume", data), mount("logs-volume", LOG_DIR)],
        _ if split => vec![mount("data", data), mount("journal", JOURNAL_DIR), mount("logs", LOG_DIR)],
        _ => vec![folder("data", data), folder("journal", JOURNAL_DIR), folder("logs", LOG_DIR)],
    };
    mounts.into_iter().map(|mount| (None, mount)).collect()
}
