//! The pod template: the user's, with Ops Manager's own parts and Holdfast's defaults added.

use std::collections::BTreeMap;
use std::path::Path;

use holdfast_reconciler::Images;
use holdfast_reconciler::annotations::DATA_FORMAT;
use holdfast_reconciler::pod::{add_pull_secrets, mount, restrict_added, restrict_own, restrict_pod, spread, typed};
use holdfast_runtime::quantity;
use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{Container, EnvVar, PodTemplateSpec, Probe, Volume, VolumeMount};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use semver::Version;
use serde_json::{Value, json};

use super::files::{File, HOME};
use super::{SetInputs, SetLayout};
use crate::address::host_and_port;
use crate::model::{HEAD_DIRECTORY, HEAD_VOLUME, INSTALLER, Role};
use holdfast_mongodb::model::Workload;

/// No mount of the user's may overlap these.
pub const DIRECTORIES: &[&str] = &[SCRIPTS, HEAD_DIRECTORY];
const SCRIPTS: &str = "/opt/scripts";
const SCRIPTS_VOLUME: &str = "holdfast-scripts";
const SCRATCH_VOLUME: &str = "data";
/// The release of MongoDB's operator whose start scripts this file is written for.
const SCRIPTS_VERSION: &str = "1.10.1";
const UID: i64 = 2000;
/// Health is served here without TLS, whatever the API's port.
const PLAIN_PORT: u16 = 8080;
const DAEMON_HEALTH_PORT: u16 = 8090;

pub fn template(layout: &SetLayout, inputs: &SetInputs<'_>, files: &[File]) -> PodTemplateSpec {
    let workload = &inputs.placement.pods(layout.role).workload;
    let PodTemplateSpec { metadata, spec } = workload.template.clone();
    let (mut metadata, mut spec) = (metadata.unwrap_or_default(), spec.unwrap_or_default());
    let given = spec.containers.iter().position(|container| container.name == layout.role.container());
    let mut server = server(layout, inputs, files, given.map(|at| spec.containers.remove(at)).unwrap_or_default());

    // The user's own mounts, volumes and claims take the places of ours.
    let mounts = server.volume_mounts.get_or_insert_default();
    for ours in self::mounts(layout.role, files) {
        if mounts.iter().all(|users| Path::new(&users.mount_path) != Path::new(&ours.mount_path)) {
            mounts.push(ours);
        }
    }
    let volumes = spec.volumes.get_or_insert_default();
    for ours in self::volumes(layout, files) {
        let is_claim = workload.claims.iter().any(|claim| claim.metadata.name.as_ref() == Some(&ours.name));
        if !is_claim && volumes.iter().all(|users| users.name != ours.name) {
            volumes.push(ours);
        }
    }
    let init_containers = spec.init_containers.get_or_insert_default();
    init_containers.iter_mut().chain(&mut spec.containers).for_each(restrict_added);
    init_containers.insert(0, installer(inputs.images, &server));
    spec.containers.insert(0, server);

    restrict_pod(spec.security_context.get_or_insert_default(), inputs.images.platform.default_user(UID));
    spread(&mut spec, &layout.identity);
    add_pull_secrets(&mut spec, inputs.images);
    // A daemon may take over an hour to finish its job.
    spec.termination_grace_period_seconds.get_or_insert(if layout.role == Role::Daemon { 4200 } else { 300 });
    spec.automount_service_account_token = Some(spec.service_account_name.is_some());
    spec.enable_service_links.get_or_insert(false);

    let annotations = metadata.annotations.get_or_insert_default();
    annotations.entry("kubectl.kubernetes.io/default-container".into()).or_insert(layout.role.container().into());
    let scratch = format!("{SCRATCH_VOLUME},{SCRIPTS_VOLUME}");
    annotations.entry("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes".into()).or_insert(scratch);
    annotations.insert(DATA_FORMAT.into(), inputs.version.to_string());
    // Not the resource's own labels: an edit of those would restart the pods.
    metadata.labels.get_or_insert_default().extend(layout.identity.labels.clone());
    PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
}

/// The application's repository. The image with the scripts lies beside it.
fn repository(images: &Images) -> String {
    let registry = images.registry.as_deref().filter(|registry| !registry.is_empty()).unwrap_or("quay.io");
    let official = format!("{}/mongodb/mongodb-enterprise-ops-manager-ubi", registry.trim_end_matches('/'));
    images.ops_manager.clone().filter(|repository| !repository.is_empty()).unwrap_or(official)
}

fn choose_image(server: &mut Container, version: &Version, images: &Images) {
    server.image.take_if(|image| image.is_empty());
    server.image.get_or_insert_with(|| format!("{}:{version}", repository(images)));
}

/// The user's template with every image that [`template`] adds, which needs no cluster to tell.
pub fn with_images(role: Role, workload: &Workload, version: &Version, images: &Images) -> PodTemplateSpec {
    let mut template = workload.template.clone();
    let spec = template.spec.get_or_insert_default();
    let given = spec.containers.extract_if(.., |container| container.name == role.container()).next();
    let mut server = given.unwrap_or_default();
    choose_image(&mut server, version, images);
    spec.init_containers.get_or_insert_default().push(installer(images, &server));
    spec.containers.push(server);
    template
}

fn installer(images: &Images, server: &Container) -> Container {
    let repository = repository(images);
    let folder = &repository[..repository.rfind('/').map_or(0, |slash| slash + 1)];
    let mut container = Container {
        name: SCRIPTS_VOLUME.into(),
        image: Some(format!("{folder}{INSTALLER}:{SCRIPTS_VERSION}")),
        image_pull_policy: server.image_pull_policy.clone(),
        // The server's own add nothing to the pod's total, and leave its quotas satisfied.
        resources: server.resources.clone(),
        volume_mounts: Some(vec![mount(SCRIPTS_VOLUME, SCRIPTS)]),
        ..Container::default()
    };
    restrict_own(&mut container);
    container
}

fn server(layout: &SetLayout, inputs: &SetInputs<'_>, files: &[File], mut container: Container) -> Container {
    container.name = layout.role.container().into();
    choose_image(&mut container, inputs.version, inputs.images);
    container.image_pull_policy.get_or_insert("IfNotPresent".into());
    container.command = Some(vec![format!("{SCRIPTS}/docker-entry-point.sh")]);
    container.ports = typed(json!([{"containerPort": inputs.installation.port(), "protocol": "TCP"}]));
    let resources = container.resources.get_or_insert_default();
    let requested = resources.requests.as_ref().and_then(|requests| requests.get("memory"));
    let above_default = requested.filter(|it| quantity::bytes(&it.0) > quantity::bytes("5G")).cloned();
    let limit = above_default.unwrap_or(Quantity("5G".into()));
    resources.limits.get_or_insert_default().entry("memory".into()).or_insert(limit);

    let users = container.env.take().unwrap_or_default();
    let mut ours = variables(layout, inputs, files, &container);
    ours.retain(|name, _| users.iter().all(|users| users.name != *name));
    // Kubernetes would expand $(NAME) in a value.
    let literal =
        |(name, value): (String, String)| EnvVar { name, value: Some(value.replace('$', "$$")), value_from: None };
    container.env = Some(ours.into_iter().map(literal).chain(users).collect());

    let run = |script: &str| json!({"exec": {"command": [format!("{SCRIPTS}/{script}")]}});
    let health = json!({"httpGet": {"path": "/monitor/health", "port": PLAIN_PORT, "scheme": "HTTP"}});
    let (alive, ready, stop) = match layout.role {
        Role::Application => (health.clone(), health, "stop_mms"),
        Role::Daemon => {
            (run("backup-daemon-liveness-probe.sh"), run("backup-daemon-readiness-probe"), "stop_backup_daemon")
        }
    };
    probe(&mut container.startup_probe, alive.clone(), 5, 120);
    probe(&mut container.liveness_probe, alive, 30, 24);
    // Long enough to outlast an election in the database.
    probe(&mut container.readiness_probe, ready, 5, 12);
    let stop = typed(json!({"exec": {"command": [format!("{HOME}/bin/mongodb-mms"), stop]}}));
    container.lifecycle.get_or_insert_default().pre_stop.get_or_insert(stop);
    restrict_added(&mut container);
    container
}

/// The user's fields over ours. A probe has one handler.
fn probe(given: &mut Option<Probe>, handler: Value, period: i32, failures: i32) {
    let users = given.take().unwrap_or_default();
    let has_own =
        users.exec.is_some() || users.http_get.is_some() || users.tcp_socket.is_some() || users.grpc.is_some();
    let handler = if has_own { Probe::default() } else { typed(handler) };
    let mut probe =
        Probe { period_seconds: Some(period), timeout_seconds: Some(10), failure_threshold: Some(failures), ..handler };
    probe.merge_from(users);
    *given = Some(probe);
}

fn variables(
    layout: &SetLayout,
    inputs: &SetInputs<'_>,
    files: &[File],
    container: &Container,
) -> BTreeMap<String, String> {
    let SetInputs { installation, placement, .. } = inputs;
    let service_url = || installation.service_url(&layout.identity.key, &placement.domain);
    let mut properties = vec![
        ("mms.centralUrl", inputs.central_url.map_or_else(service_url, String::from)),
        ("automation.versions.directory", format!("{HOME}/mongodb-releases/")),
        ("mms.featureControls.enable", "true".into()),
    ];
    properties.extend(inputs.files.database_ca.as_ref().map(|_| ("mongo.ssl", "true".into())));
    properties.extend(files.iter().filter_map(|it| Some((it.property?, format!("{}/{}", it.directory, it.path)))));
    let kmip = installation.backup.as_ref().and_then(|backup| host_and_port(&backup.kmip()?.url));
    if let Some((host, Some(port))) = kmip {
        properties.extend([("backup.kmip.server.host", host.into()), ("backup.kmip.server.port", port.to_string())]);
    }
    properties.extend(placement.configuration.iter().map(|(name, value)| (name.as_str(), value.clone())));
    let mut variables: BTreeMap<_, _> =
        properties.into_iter().map(|(name, value)| (format!("OM_PROP_{}", name.replace('.', "_")), value)).collect();

    let flags = with_heap(&placement.pods(layout.role).jvm_parameters, container);
    let own = match layout.role {
        Role::Application => vec![("ENABLE_IRP", "true".into()), ("CUSTOM_JAVA_MMS_UI_OPTS", flags)],
        Role::Daemon => vec![
            ("BACKUP_DAEMON", "backup".into()),
            ("HEALTH_ENDPOINT_PORT", DAEMON_HEALTH_PORT.to_string()),
            ("CUSTOM_JAVA_DAEMON_OPTS", format!("{flags} -DDAEMON.DEBUG.PORT={DAEMON_HEALTH_PORT}")),
        ],
    };
    variables.extend(own.into_iter().map(|(name, value)| (name.into(), value)));
    variables
}

fn with_heap(flags: &[String], container: &Container) -> String {
    let mut flags = flags.to_vec();
    let resources = container.resources.clone().unwrap_or_default();
    let mebibytes = |amounts: Option<BTreeMap<String, Quantity>>| {
        Some(quantity::bytes(&amounts?.get("memory")?.0)? / 10 * 9 / (1 << 20)).filter(|size| *size > 0)
    };
    if let Some(most) = mebibytes(resources.limits).filter(|_| !flags.iter().any(|flag| flag.contains("-Xmx"))) {
        let least = mebibytes(resources.requests).unwrap_or(most);
        let least = (!flags.iter().any(|flag| flag.contains("-Xms"))).then(|| format!("-Xms{least}m"));
        flags.extend([format!("-Xmx{most}m")].into_iter().chain(least));
    }
    flags.join(" ")
}

fn mounts(role: Role, files: &[File]) -> Vec<VolumeMount> {
    let read_only = |mount| VolumeMount { read_only: Some(true), ..mount };
    let part = |volume, path: &str, part: &str| VolumeMount { sub_path: Some(part.into()), ..mount(volume, path) };
    let mut mounts = vec![
        read_only(mount(SCRIPTS_VOLUME, SCRIPTS)),
        part(SCRATCH_VOLUME, "/tmp", "system-tmp"),
        part(SCRATCH_VOLUME, "/etc/mongodb-mms", "etc"),
    ];
    mounts.extend(
        ["conf", "logs", "tmp", "mongodb-releases"].map(|it| part(SCRATCH_VOLUME, &format!("{HOME}/{it}"), it)),
    );
    mounts.extend((role == Role::Daemon).then(|| mount(HEAD_VOLUME, HEAD_DIRECTORY)));
    mounts.extend(files.iter().map(|File { volume, directory, path, is_sub_path, .. }| match is_sub_path {
        true => read_only(part(volume, &format!("{directory}/{path}"), path)),
        false => read_only(mount(volume, directory)),
    }));
    mounts
}

fn volumes(layout: &SetLayout, files: &[File]) -> Vec<Volume> {
    let mut items = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        items.entry(file.volume).or_default().push(json!({"key": file.key(), "path": file.path}));
    }
    let secrets = items.into_iter().map(|(name, items)| {
        json!({"name": name, "secret": {"secretName": layout.secret(), "defaultMode": 0o440, "items": items}})
    });
    let scratch = [SCRATCH_VOLUME, SCRIPTS_VOLUME].map(|name| json!({"name": name, "emptyDir": {}}));
    scratch.into_iter().chain(secrets).map(typed).collect()
}
