//! Validating a manifest of any kind that Holdfast serves, without a cluster.

#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use holdfast_reconciler::backups::api::{Backup, BackupPolicy};
use holdfast_reconciler::backups::{self, BackupAnnotations};
use holdfast_reconciler::{Catalog, check_annotations};
use holdfast_runtime::findings::{Findings, Invalid};
use holdfast_runtime::syntax::is_dns_label;
use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::json;

use crate::api_kind::ApiKind;
use crate::engine::Engine;
use crate::manifests::{KindMatch, Manifest};

const TOP_LEVEL: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// Absent if the manifest is of a kind that Holdfast does not serve.
pub fn validate(manifest: &Manifest, catalog: &Catalog) -> Option<Findings> {
    api_of(manifest).map(|api| findings(api, manifest, catalog)).or_else(|| backup_findings(manifest))
}

/// The manifest's object, or an error that names its file.
pub fn valid_database(engine: Engine, manifest: &Manifest, catalog: &Catalog) -> Result<DynamicObject> {
    let path = manifest.path.display();
    let errors = findings(ApiKind::Database(engine), manifest, catalog).errors;
    ensure!(errors.is_empty(), "{path}: {}", Invalid(errors));
    DynamicObject::deserialize(&manifest.object).with_context(|| path.to_string())
}

pub fn engine_of(manifest: &Manifest) -> Option<Engine> {
    api_of(manifest)?.engine()
}

/// Matches loosely, so that a mistyped version or capital is refused rather than skipped.
fn api_of(manifest: &Manifest) -> Option<ApiKind> {
    ApiKind::all().find(|api| manifest.kind_match(&api.resource()) == Some(KindMatch::Intended))
}

pub fn findings(api: ApiKind, manifest: &Manifest, catalog: &Catalog) -> Findings {
    let mut findings = Findings::default();
    let mut resource = api.resource();
    if api.serves(manifest.api_version()) {
        resource.api_version = manifest.api_version().into();
    }
    let Some(metadata) = check_envelope(&resource, manifest, &mut findings) else { return findings };
    let spec = manifest.object["spec"].clone();
    let name = metadata.name.clone().unwrap_or_default();
    match api {
        ApiKind::Sharding => holdfast_sharding::api::check(&name, spec, &mut findings),
        ApiKind::Budgets => holdfast_budgets::policy::check(&name, spec, &mut findings),
        ApiKind::Database(engine) => {
            let object = DynamicObject { types: None, metadata: metadata.clone(), data: json!({"spec": spec}) };
            let Findings { errors, ignored } = engine.validate(&object, catalog);
            if errors.is_empty() {
                findings.ignored = ignored;
            } else {
                findings.errors.extend(errors);
                // An invalid spec gets only its errors, but annotations can be checked whatever the spec says.
                check_annotations(&metadata, engine.profile().annotations, &mut findings);
            }
            if engine.has_backups() {
                BackupAnnotations::read(manifest.kind(), &metadata, false, &mut findings);
            } else {
                findings.ignored.extend(backups::unsupported(manifest.kind(), &metadata));
            }
        }
    }
    findings
}

/// For a BackupPolicy or a Backup, which have no controller of their own.
fn backup_findings(manifest: &Manifest) -> Option<Findings> {
    let policy = ApiResource::erase::<BackupPolicy>(&());
    let backup = ApiResource::erase::<Backup>(&());
    let resource = [&policy, &backup].into_iter().find(|it| manifest.kind_match(it) == Some(KindMatch::Intended))?;
    let mut findings = Findings::default();
    let spec = manifest.object["spec"].clone();
    match check_envelope(resource, manifest, &mut findings) {
        Some(metadata) if *resource == policy => {
            backups::check_policy(&metadata.name.unwrap_or_default(), spec, &mut findings)
        }
        Some(_) => backups::check_backup(spec, &mut findings),
        None => {}
    }
    Some(findings)
}

/// Checks all but the spec.
fn check_envelope(resource: &ApiResource, manifest: &Manifest, findings: &mut Findings) -> Option<ObjectMeta> {
    for (field, given, served) in
        [("apiVersion", manifest.api_version(), &resource.api_version), ("kind", manifest.kind(), &resource.kind)]
    {
        if given != served {
            findings.refuse(field, format!("{given:?} is not served; convert the manifest to {served}"));
            return None;
        }
    }
    for key in manifest.object.as_object().into_iter().flat_map(|fields| fields.keys()) {
        if !TOP_LEVEL.contains(&key.as_str()) {
            findings.refuse(key, "unknown field; check its spelling and indentation, or remove it");
        }
    }
    let Some(metadata) = manifest.object.get("metadata").filter(|metadata| !metadata.is_null()) else {
        findings.refuse("metadata", "is required; give the object a name there");
        return None;
    };
    let metadata = findings.decode::<ObjectMeta>("metadata", metadata.clone())?;
    if let Some(namespace) = metadata.namespace.as_ref().filter(|name| !name.is_empty() && !is_dns_label(name)) {
        let remedy = "use lower-case letters, digits and inner dashes";
        findings.refuse("metadata.namespace", format!("{namespace:?} is not a valid namespace name; {remedy}"));
    }
    findings.labels("metadata.labels", &metadata.labels.clone().unwrap_or_default());
    findings.annotations("metadata.annotations", &metadata.annotations.clone().unwrap_or_default());
    Some(metadata)
}
