//! The pod template: the user's, with Holdfast's own parts and defaults added.

mod scripts;

use holdfast_protocol::upgrade::{CARRY, Upgrade};
use holdfast_protocol::{layout, postgres, tuning};
use holdfast_reconciler::Identity;
use holdfast_reconciler::annotations::DATA_FORMAT;
pub use holdfast_reconciler::pod::METRICS_PORT;
use holdfast_reconciler::pod::{Assembly, Mounted, agent_volumes, mount, scratch, typed, volume};
use holdfast_reconciler::secrets::bundle_name;
use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use self::scripts::Scripts;
use super::DATA_VOLUME;
use crate::validate::{Database, Storage};
use holdfast_reconciler::Images;

pub const DATABASE_PORT: &str = "db";
/// Annotation on pods: the PostgresVersion that the manifest named.
pub const VERSION_NAME: &str = "holdfast.dev/version-name";
pub const PEER_PORT: &str = "peer";

pub fn template(identity: &Identity, database: &Database, images: &Images, initialized: bool) -> PodTemplateSpec {
    let given = &database.pod;
    let (labels, mut annotations) = (given.metadata.labels.clone(), given.metadata.annotations.clone());
    annotations.insert(DATA_FORMAT.into(), database.version.to_string());
    annotations.extend(database.entry_name().map(|name| (VERSION_NAME.into(), name.into())));
    let metadata = ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..ObjectMeta::default() };
    let (mut server, mut volumes) = (server(database, images), volumes(identity, database));
    if let Some(Scripts { mounted, variable }) = Scripts::of(database, initialized) {
        volumes.push(mounted);
        server.env.get_or_insert_default().extend(variable);
    }
    let assembly = Assembly {
        identity,
        images,
        engine: postgres::ENGINE,
        uid: database.version.uid(),
        server,
        installer: given.init.clone(),
        volumes,
    };
    assembly.finish(PodTemplateSpec { metadata: Some(metadata), spec: Some(given.spec.clone()) })
}

/// Moves the server's image to an init container that copies it, and gives the server the old one.
pub fn carry(template: &mut PodTemplateSpec, upgrade: &Upgrade) {
    let annotations = template.metadata.get_or_insert_default().annotations.get_or_insert_default();
    let format = annotations.insert(DATA_FORMAT.into(), upgrade.from_format.clone()).unwrap_or_default();
    annotations.remove(VERSION_NAME);
    let spec = template.spec.get_or_insert_default();
    let (server, init_containers) = (&mut spec.containers[0], spec.init_containers.get_or_insert_default());
    let carrier = Container {
        name: "holdfast-upgrade".into(),
        image: server.image.replace(upgrade.from_image.clone()),
        image_pull_policy: server.image_pull_policy.clone(),
        command: Some(vec![layout::AGENT_IN_POD.into(), CARRY.into(), format]),
        security_context: server.security_context.clone(),
        resources: server.resources.clone(),
        ..init_containers[0].clone()
    };
    init_containers.insert(1, carrier);
}

fn server(database: &Database, images: &Images) -> Container {
    let mut container = database.pod.server.clone();
    container.image.take_if(|image| image.is_empty());
    container.image.get_or_insert_with(|| database.image(images));
    let mut ours = vec![("PGDATA", postgres::DATA_DIR), ("PGHOST", postgres::SOCKET_DIR)];
    // Clients under `kubectl exec` go by their user's name, and only the image's own user is called postgres.
    let uid = database.version.uid();
    if chosen_user(database).or(images.platform.default_user(uid)) != Some(uid) {
        ours.push(("PGUSER", "postgres"));
    }
    let resources = [
        (tuning::MEMORY_REQUEST_VARIABLE, "requests.memory"),
        (tuning::MEMORY_LIMIT_VARIABLE, "limits.memory"),
        (tuning::CPU_REQUEST_VARIABLE, "requests.cpu"),
    ];
    let resources =
        resources.map(|(name, it)| json!({"name": name, "valueFrom": {"resourceFieldRef": {"resource": it}}}));
    let ours = ours.into_iter().map(|(name, value)| json!({"name": name, "value": value}));
    let ours = ours.chain(resources).map(typed).collect();
    container.env = Some([ours, container.env.unwrap_or_default()].concat());
    container.ports = typed(json!([
        {"name": DATABASE_PORT, "containerPort": postgres::PORT, "protocol": "TCP"},
        {"name": PEER_PORT, "containerPort": layout::PEER_PORT, "protocol": "TCP"},
        {"name": METRICS_PORT, "containerPort": layout::STATUS_PORT, "protocol": "TCP"},
    ]));
    container
}

fn chosen_user(database: &Database) -> Option<i64> {
    let own = database.pod.server.security_context.as_ref().and_then(|context| context.run_as_user);
    own.or(database.pod.spec.security_context.as_ref().and_then(|context| context.run_as_user))
}

/// What the server mounts. A durable data volume comes from the StatefulSet's claim template instead.
fn volumes(identity: &Identity, database: &Database) -> Vec<Mounted> {
    let mut volumes = vec![match database.storage {
        Storage::Durable { .. } => (None, mount(DATA_VOLUME, postgres::VOLUME_DIR)),
        Storage::Ephemeral { bytes } => {
            let limit = bytes.map(|bytes| bytes.to_string());
            volume(DATA_VOLUME, postgres::VOLUME_DIR, json!({"emptyDir": {"sizeLimit": limit}}))
        }
    }];
    volumes.extend(agent_volumes(&bundle_name(identity)));
    volumes.extend([
        scratch("holdfast-socket", postgres::SOCKET_DIR),
        scratch("holdfast-tmp", "/tmp"),
        // A container's own 64 MiB is too little for parallel queries.
        volume("holdfast-shm", "/dev/shm", json!({"emptyDir": {"medium": "Memory"}})),
    ]);
    volumes
}
