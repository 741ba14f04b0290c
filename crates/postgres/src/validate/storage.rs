//! The data volume, and the volume of init scripts.

use holdfast_runtime::findings::Findings;
use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, Volume};
use serde_json::Value;

use super::{InitScript, Storage};
use crate::api::spec::{PostgresSpec, StorageType};

const SIZE: &str = "spec.storage.resources.requests.storage";
const WRITABLE_MODES: [&str; 3] = ["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany"];

pub fn storage(spec: &PostgresSpec, findings: &mut Findings) -> Option<Storage> {
    let given = spec.storage.clone().unwrap_or_default();
    let mut claim: PersistentVolumeClaimSpec = findings.decode("spec.storage", given.clone().into())?;
    let size = claim.resources.as_ref().and_then(|resources| resources.requests.as_ref()?.get("storage"));
    let bytes = size.and_then(|size| findings.volume_size(SIZE, &size.0));
    if spec.storage_type == Some(StorageType::Ephemeral) {
        for (key, value) in given.0.iter().filter(|(key, _)| *key != "resources") {
            findings.ignore_if_set(format!("spec.storage.{key}"), value, "Ephemeral storage has no claim");
        }
        return Some(Storage::Ephemeral { bytes });
    }
    if size.is_none() {
        findings.refuse(SIZE, "is required; give a size such as 10Gi");
    }
    if claim.volume_mode.as_deref().is_some_and(|mode| mode != "Filesystem") {
        findings.refuse("spec.storage.volumeMode", "Postgres needs a file system; use Filesystem");
    }
    if claim.volume_name.as_ref().is_some_and(|name| !name.is_empty()) && spec.replicas.unwrap_or(1) > 1 {
        findings.refuse("spec.storage.volumeName", "members cannot share one volume; use a selector instead");
    }
    let modes = claim.access_modes.get_or_insert_default();
    for mode in modes.iter().filter(|mode| !WRITABLE_MODES.contains(&mode.as_str())) {
        findings.refuse("spec.storage.accessModes", format!("{mode:?} is no writable mode; use ReadWriteOnce"));
    }
    if modes.is_empty() {
        modes.push(WRITABLE_MODES[0].into());
    }
    Some(Storage::Durable { claim: Box::new(claim), bytes: bytes? })
}

pub fn init_script(spec: &PostgresSpec, findings: &mut Findings) -> Option<InitScript> {
    const FIELD: &str = "spec.init.script";
    let init = spec.init.as_ref()?;
    findings.ignore_if_set("spec.init.waitForInitialRestore", &init.wait_for_initial_restore, "no restore is awaited");
    if init.initialized {
        findings.ignore_if_set(FIELD, &init.script, "spec.init.initialized says that it has run");
        findings.ignore_if_set("spec.init.archiver", &init.archiver, "KubeDB's archives cannot be read");
        return None;
    }
    if init.archiver.is_some() {
        let cause = "KubeDB's archives cannot be read, and the database would start empty";
        let remedy = "remove the field, and use pg_restore or, for Holdfast's own backups, `kubectl holdfast restore`";
        findings.refuse("spec.init.archiver", format!("{cause}; {remedy}"));
    }
    let mut source = init.script.clone()?;
    source.0.retain(|_, value| !value.is_null());
    if source.0.contains_key("git") {
        findings.refuse(format!("{FIELD}.git"), "scripts are not fetched from Git; put them in a ConfigMap");
        return None;
    }
    let path = source.0.remove("scriptPath").and_then(|path| script_path(path, findings));
    if source.0.len() != 1 || source.0.contains_key("name") {
        findings.refuse(FIELD, "needs exactly one volume source; give one such as `configMap: {name: my-scripts}`");
        return None;
    }
    source.0.insert("name".into(), "holdfast-init".into());
    Some(InitScript { volume: findings.decode::<Volume>(FIELD, source.into())?, path })
}

fn script_path(given: Value, findings: &mut Findings) -> Option<String> {
    const FIELD: &str = "spec.init.script.scriptPath";
    let path: String = findings.decode(FIELD, given)?;
    if path.split('/').any(|part| part == "..") {
        findings.refuse(FIELD, format!("{path:?} leaves the volume; give a directory inside it"));
    }
    Some(path.trim_matches('/').to_owned()).filter(|path| !path.is_empty())
}
