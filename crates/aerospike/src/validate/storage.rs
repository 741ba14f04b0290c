//! `spec.storage`, or a rack's own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use holdfast_protocol::aerospike::InitMethod;
use holdfast_protocol::layout;
use holdfast_runtime::crd::Embedded;
use holdfast_runtime::findings::Findings;
use holdfast_runtime::quantity;
use holdfast_runtime::syntax::is_dns_label;
use k8s_openapi::api::core::v1::{Container, PodSpec, VolumeMount};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::{Claim, SERVER_CONTAINER, Source, Volume};
use crate::api::spec::{ClaimSpec, Method, StorageSpec, VolumeMode, VolumePolicy, VolumeSpec};

/// A device for each of the 128 that each of a server's 32 namespaces can have.
const MAX_VOLUMES: usize = 4096;
const ACCESS_MODES: [&str; 3] = ["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany"];

pub fn volumes(field: &str, storage: &StorageSpec, pod: &PodSpec, findings: &mut Findings) -> Option<Vec<Volume>> {
    if storage.volumes.len() > MAX_VOLUMES {
        let message = format!("has {} entries; use up to {MAX_VOLUMES}", storage.volumes.len());
        findings.refuse(format!("{field}.volumes"), message);
        return None;
    }
    if storage.delete_local_storage_on_restart && storage.local_storage_classes.is_empty() {
        let message = format!("applies to no volume; list their storage classes in {field}.localStorageClasses");
        findings.refuse(format!("{field}.deleteLocalStorageOnRestart"), message);
    }
    if storage.delete_local_storage_on_pod_recovery {
        let message = "is not supported; remove it, and use `kubectl holdfast rebuild --new-volume` where needed";
        findings.refuse(format!("{field}.deleteLocalStorageOnPodRecovery"), message);
    }
    if storage.cleanup_threads > Some(1) {
        findings.ignore(format!("{field}.cleanupThreads"), "volumes are cleared one after another");
    }
    check_policy(&format!("{field}.filesystemVolumePolicy"), &storage.filesystem_volume_policy, false, findings);
    check_policy(&format!("{field}.blockVolumePolicy"), &storage.block_volume_policy, true, findings);

    let (mut names, mut paths, mut volumes) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for (index, given) in storage.volumes.iter().enumerate() {
        let (field, name) = (format!("{field}.volumes[{index}]"), &given.name);
        if !is_dns_label(name) || name.starts_with("holdfast-") {
            let rule = "use lower-case letters, digits and inner dashes, and do not start with `holdfast-`";
            findings.refuse(format!("{field}.name"), format!("{name:?} cannot name a volume; {rule}"));
        } else if !names.insert(name) {
            findings.refuse(format!("{field}.name"), format!("{name} is already in use; rename the volume"));
        }
        let mut mounts = mounts(&field, given, pod, findings);
        for (container, mount) in &mut mounts {
            if !paths.insert((container.clone(), Path::new(&mount.mount_path).to_owned())) {
                let message = format!("{container} already has a volume at {}; use another path", mount.mount_path);
                findings.refuse(&field, message);
            }
            if given.source.host_path.is_some() {
                mount.read_only = Some(true);
            }
        }
        let Some(source) = source(&field, given, storage, findings) else { continue };
        if matches!(&source, Source::Claim(claim) if claim.init != InitMethod::None) && given.aerospike.is_none() {
            findings.ignore(format!("{field}.initMethod"), "only the volumes that the server sees are cleared");
        }
        volumes.push(Volume { name: name.clone(), field, source, mounts });
    }
    Some(volumes)
}

fn check_policy(field: &str, policy: &VolumePolicy, block: bool, findings: &mut Findings) {
    match policy.init_method {
        Some(Method::DeleteFiles) if block => {
            let message = "deleteFiles needs a file system; use dd, blkdiscard, headerCleanup or none";
            findings.refuse(format!("{field}.initMethod"), message);
        }
        Some(Method::None | Method::DeleteFiles) | None => {}
        Some(_) if block => {}
        Some(_) => findings.refuse(format!("{field}.initMethod"), "is a method for devices; use deleteFiles or none"),
    }
    if policy.wipe_method.is_some_and(|method| !suits(method, block)) {
        let why =
            if block { "it needs a file system, so dd is used" } else { "it is for devices, so files are deleted" };
        findings.ignore(format!("{field}.wipeMethod"), why);
    }
}

fn suits(method: Method, block: bool) -> bool {
    method == Method::None || block != (method == Method::DeleteFiles)
}

fn agents_method(method: Method) -> InitMethod {
    match method {
        Method::None => InitMethod::None,
        Method::DeleteFiles => InitMethod::DeleteFiles,
        Method::Dd => InitMethod::Dd,
        Method::Blkdiscard => InitMethod::Blkdiscard,
        Method::HeaderCleanup => InitMethod::HeaderCleanup,
        Method::BlkdiscardWithHeaderCleanup => InitMethod::BlkdiscardWithHeaderCleanup,
    }
}

fn source(field: &str, given: &VolumeSpec, storage: &StorageSpec, findings: &mut Findings) -> Option<Source> {
    let mut sources = json!(given.source);
    let at = format!("{field}.source");
    if sources.as_object()?.values().filter(|source| !source.is_null()).count() != 1 {
        findings.refuse(at, "needs exactly one of persistentVolume, emptyDir, secret, configMap and hostPath");
        return None;
    }
    let Some(spec) = &given.source.persistent_volume else {
        sources["name"] = given.name.as_str().into();
        return findings.decode(&at, sources).map(Source::Pod);
    };
    let block = spec.volume_mode == Some(VolumeMode::Block);
    check_policy(field, &given.policy, block, findings);
    let defaults = if block { &storage.block_volume_policy } else { &storage.filesystem_volume_policy };
    let init = given.policy.init_method.or(defaults.init_method).map(agents_method).unwrap_or_default();
    let is_special = |method: &Method| suits(*method, block) && !matches!(method, Method::Dd | Method::DeleteFiles);
    let wipe = given.policy.wipe_method.or(defaults.wipe_method).filter(is_special).map(agents_method);
    let cascade_delete = given.policy.cascade_delete.or(defaults.cascade_delete).unwrap_or_default();
    let claim = claim(&format!("{at}.persistentVolume"), spec, findings)?;
    Some(Source::Claim(Box::new(Claim { block, init, wipe, cascade_delete, ..claim })))
}

fn claim(field: &str, given: &ClaimSpec, findings: &mut Findings) -> Option<Claim> {
    let size = match &given.size {
        Some(IntOrString::Int(bytes)) => bytes.to_string(),
        Some(IntOrString::String(text)) => text.clone(),
        None => String::new(),
    };
    let bytes = quantity::bytes(&size).filter(|bytes| *bytes >= 1 << 20);
    if bytes.is_none() {
        findings.refuse(format!("{field}.size"), format!("{size:?} is no size of 1Mi or more; write it like 10Gi"));
    }
    let class = Some(&given.storage_class).filter(|class| !class.is_empty());
    class.inspect(|class| findings.object_name(&format!("{field}.storageClass"), class));
    if let Some(mode) = given.access_modes.iter().find(|mode| !ACCESS_MODES.contains(&mode.as_str())) {
        findings.refuse(format!("{field}.accessModes"), format!("{mode:?} cannot be written to; use ReadWriteOnce"));
    }
    let modes = if given.access_modes.is_empty() { json!([ACCESS_MODES[0]]) } else { json!(given.access_modes) };
    let spec = json!({
        "accessModes": modes, "storageClassName": class, "selector": given.selector,
        "volumeMode": given.volume_mode.unwrap_or(VolumeMode::Filesystem), "resources": {"requests": {"storage": size}},
    });
    Some(Claim {
        metadata: super::metadata(&format!("{field}.metadata"), &given.metadata, findings),
        spec: findings.decode(field, spec)?,
        bytes: bytes?,
        block: false,
        init: InitMethod::None,
        wipe: None,
        cascade_delete: false,
    })
}

fn mounts(field: &str, given: &VolumeSpec, pod: &PodSpec, findings: &mut Findings) -> BTreeMap<String, VolumeMount> {
    let mut mounts = BTreeMap::new();
    if let Some(server) = &given.aerospike {
        let (field, path) = (format!("{field}.aerospike"), Path::new(&server.path));
        let overlaps = |ours: &&str| path.starts_with(ours) || Path::new(ours).starts_with(path);
        if let Some(ours) = [layout::TOOLS_DIR, "/etc/holdfast"].into_iter().find(overlaps).filter(|_| path.has_root())
        {
            let message = format!("{:?} overlaps Holdfast's {ours}; mount it elsewhere", server.path);
            findings.refuse(format!("{field}.path"), message);
        }
        mounts
            .insert(SERVER_CONTAINER.into(), mount(&field, &given.name, &server.path, &server.mount_options, findings));
    }
    let init_containers = pod.init_containers.as_deref().unwrap_or_default();
    for (list, attachments, containers) in [
        ("sidecars", &given.sidecars, &pod.containers[..]),
        ("initContainers", &given.init_containers, init_containers),
    ] {
        for (index, attachment) in attachments.iter().enumerate() {
            let (field, name) = (format!("{field}.{list}[{index}]"), &attachment.container_name);
            let mount = mount(&field, &given.name, &attachment.path, &attachment.mount_options, findings);
            if !containers.iter().any(|container: &Container| container.name == *name) {
                let message = format!("there is no container {name:?}; add it to spec.podSpec.{list}");
                findings.refuse(format!("{field}.containerName"), message);
            } else if mounts.insert(name.clone(), mount).is_some() {
                findings.refuse(format!("{field}.containerName"), format!("{name} is listed twice; remove one"));
            }
        }
    }
    if given.aerospike.is_none() && given.sidecars.is_empty() && given.init_containers.is_empty() {
        findings.refuse(field, "no container sees this volume; add aerospike, sidecars or initContainers");
    }
    mounts
}

fn mount(field: &str, volume: &str, path: &str, options: &Embedded, findings: &mut Findings) -> VolumeMount {
    if !path.starts_with('/') || path.contains(':') || path.split('/').any(|part| part == "..") {
        findings.refuse(format!("{field}.path"), format!("{path:?} is no plain absolute path; write it like /data"));
    }
    let options = findings.decode(&format!("{field}.mountOptions"), options.clone().into()).unwrap_or_default();
    VolumeMount { name: volume.into(), mount_path: path.into(), ..options }
}
