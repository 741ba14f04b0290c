//! Claim templates.

use holdfast_runtime::findings::Findings;
use holdfast_runtime::syntax::is_dns_label;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec, VolumeResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::non_empty;
use crate::spec::Claim;

const WRITABLE_MODES: [&str; 3] = ["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany"];

pub fn default(name: &str, size: &str) -> PersistentVolumeClaim {
    let requests = Some([("storage".to_owned(), Quantity(size.into()))].into());
    PersistentVolumeClaim {
        metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
        spec: Some(PersistentVolumeClaimSpec {
            access_modes: Some(vec![WRITABLE_MODES[0].into()]),
            resources: Some(VolumeResourceRequirements { requests, limits: None }),
            ..PersistentVolumeClaimSpec::default()
        }),
        status: None,
    }
}

/// The template `name` as `given` describes it.
pub fn read(
    field: &str,
    given: Option<&Claim>,
    name: &str,
    default_size: &str,
    findings: &mut Findings,
) -> PersistentVolumeClaim {
    let given = given.cloned().unwrap_or_default();
    let size = given.storage.as_deref().and_then(non_empty);
    let size = size.filter(|size| findings.volume_size(&format!("{field}.storage"), size).is_some());
    let mut claim = default(name, size.unwrap_or(default_size));
    let spec = claim.spec.get_or_insert_default();
    if let Some(class) = given.storage_class.as_deref().and_then(non_empty) {
        findings.object_name(&format!("{field}.storageClass"), class);
    }
    spec.storage_class_name = given.storage_class;
    spec.selector = given.label_selector.and_then(|it| findings.decode(&format!("{field}.labelSelector"), it.into()));
    claim
}

/// Checks a template that has been merged over its default. Those that are not `ours` serve the user's containers.
pub(super) fn check(field: &str, claim: &mut PersistentVolumeClaim, ours: bool, findings: &mut Findings) {
    let ObjectMeta { name, labels, annotations, .. } = std::mem::take(&mut claim.metadata);
    if !name.as_deref().is_some_and(is_dns_label) {
        let message = "is missing or malformed; use lower-case letters, digits and inner dashes";
        findings.refuse(format!("{field}.metadata.name"), message);
    }
    findings.labels(&format!("{field}.metadata.labels"), &labels.clone().unwrap_or_default());
    findings.annotations(&format!("{field}.metadata.annotations"), &annotations.clone().unwrap_or_default());
    claim.metadata = ObjectMeta { name, labels, annotations, ..ObjectMeta::default() };
    claim.status = None;

    let spec = claim.spec.get_or_insert_default();
    let size_field = format!("{field}.spec.resources.requests.storage");
    match spec.resources.as_ref().and_then(|resources| resources.requests.as_ref()?.get("storage")) {
        Some(size) => _ = findings.volume_size(&size_field, &size.0),
        None => findings.refuse(size_field, "is required; give a size such as 10Gi, or check the template's name"),
    }
    if spec.volume_name.as_deref().and_then(non_empty).is_some() {
        findings.refuse(format!("{field}.spec.volumeName"), "pods cannot share one volume; use a selector instead");
    }
    if ours && spec.volume_mode.as_deref().is_some_and(|mode| mode != "Filesystem") {
        findings.refuse(format!("{field}.spec.volumeMode"), "this volume needs a file system; use Filesystem");
    }
    let modes = spec.access_modes.get_or_insert_default();
    let is_usable = |mode: &str| WRITABLE_MODES.contains(&mode) || (!ours && mode == "ReadOnlyMany");
    for mode in modes.iter().filter(|mode| !is_usable(mode)) {
        let message = format!("{mode:?} is no writable mode; use ReadWriteOnce");
        findings.refuse(format!("{field}.spec.accessModes"), message);
    }
    if modes.is_empty() {
        modes.push(WRITABLE_MODES[0].into());
    }
}
