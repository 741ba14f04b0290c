//! Validating a manifest of any kind that Holdfast serves, without a cluster.

#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use holdfast_access::api::Kind as AccessKind;
use holdfast_deployment::api::user_resource;
use holdfast_reconciler::Catalog;
use holdfast_reconciler::backups::api::{Backup, BackupPolicy};
use holdfast_reconciler::backups::{self, BackupAnnotations, RESTORE_TO_ANNOTATION};
use holdfast_reconciler::maintenance::{self, api::MaintenancePolicy};
use holdfast_runtime::findings::{Finding, Findings, Invalid, nearest, unknown_field};
use holdfast_runtime::syntax::is_dns_label;
use jiff::Timestamp;
use kube::Resource;
use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api_kind::ApiKind;
use crate::engine::Engine;
use crate::manifests::{KindMatch, Manifest};

const TOP_LEVEL: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// Absent if the manifest is of a kind that Holdfast does not serve.
pub fn validate(manifest: &Manifest, catalog: &Catalog) -> Option<Findings> {
    api_of(manifest).map(|api| findings(api, manifest, catalog)).or_else(|| secondary_findings(manifest))
}

pub fn is_served(manifest: &Manifest) -> bool {
    api_of(manifest).is_some() || secondary_resource(manifest).is_some()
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
    let mut resource = api.resource();
    if api.serves(manifest.api_version()) {
        resource.api_version = manifest.api_version().into();
    }
    check_object(&resource, manifest, |metadata, spec, findings| {
        let name = metadata.name.as_deref().unwrap_or_default();
        match api {
            ApiKind::Access => holdfast_access::check(AccessKind::Database, name, spec, findings),
            ApiKind::Sharding => holdfast_sharding::api::check(name, spec, findings),
            ApiKind::Budgets => holdfast_budgets::policy::check(name, spec, findings),
            ApiKind::Database(engine) => {
                if manifest.api_version() == engine.resource().api_version {
                    warn_of_older_names(engine, &spec, findings);
                }
                check_database(engine, metadata, spec, catalog, findings)
            }
        }
    })
}

/// Beside the newer field, a renamed one could replace the safer value. The engine then says which of them wins.
fn warn_of_older_names(engine: Engine, spec: &Value, findings: &mut Findings) {
    for &(old, new) in engine.profile().older_names {
        if !spec[old].is_null() && spec[new].is_null() {
            let message = format!("is honoured, but belongs to an older apiVersion; rename it to {new}");
            findings.warn(format!("spec.{old}"), message);
        }
    }
}

fn check_database(engine: Engine, metadata: &ObjectMeta, spec: Value, catalog: &Catalog, findings: &mut Findings) {
    let object = DynamicObject { types: None, metadata: metadata.clone(), data: json!({"spec": spec}) };
    findings.append(engine.validate(&object, catalog));
    for error in &mut findings.errors {
        let mut renamed = engine.profile().renamed_fields.iter();
        if let Some((_, new)) = renamed.find(|(old, _)| error.field.strip_prefix("spec.") == Some(old)) {
            error.message = format!("is retired; use {new}");
        }
    }
    let kind = engine.resource().kind;
    if !engine.has_backups() {
        return findings.ignored.extend(backups::unsupported(&kind, metadata));
    }
    let target = BackupAnnotations::read(&kind, metadata, false, findings).and_then(|it| it.restore.to?.parse().ok());
    if let Some(Err(message)) = target.map(|time| backups::check_is_past(time, Timestamp::now())) {
        findings.refuse(format!("metadata.annotations[{RESTORE_TO_ANNOTATION}]"), message);
    }
}

/// A kind that another kind's controller serves.
fn secondary_resource(manifest: &Manifest) -> Option<ApiResource> {
    let resources = [
        ApiResource::erase::<BackupPolicy>(&()),
        ApiResource::erase::<Backup>(&()),
        ApiResource::erase::<MaintenancePolicy>(&()),
        AccessKind::Role.resource(),
        user_resource(),
    ];
    resources.into_iter().find(|it| manifest.kind_match(it) == Some(KindMatch::Intended))
}

fn secondary_findings(manifest: &Manifest) -> Option<Findings> {
    let resource = secondary_resource(manifest)?;
    Some(check_object(&resource, manifest, |metadata, spec, findings| {
        let name = metadata.name.as_deref().unwrap_or_default();
        if resource == AccessKind::Role.resource() {
            holdfast_access::check(AccessKind::Role, name, spec, findings);
        } else if resource == user_resource() {
            holdfast_deployment::check_user(name, metadata.namespace.as_deref(), spec, findings);
        } else if resource.kind == MaintenancePolicy::kind(&()) {
            maintenance::check_policy(name, spec, findings);
        } else if resource.kind == BackupPolicy::kind(&()) {
            backups::check_policy(name, spec, findings);
        } else {
            backups::check_backup(spec, findings);
        }
    }))
}

/// Checks what every kind has, and goes on to the spec whatever it finds.
fn check_object(
    resource: &ApiResource,
    manifest: &Manifest,
    check_spec: impl FnOnce(&ObjectMeta, Value, &mut Findings),
) -> Findings {
    let mut findings = Findings::default();
    for key in manifest.object.as_object().into_iter().flat_map(|fields| fields.keys()) {
        if !TOP_LEVEL.contains(&key.as_str()) {
            findings.refuse(key, unknown_field(nearest(key, TOP_LEVEL)));
        }
    }
    let metadata = check_metadata(&manifest.object["metadata"], &mut findings);
    check_spec(&metadata, manifest.object["spec"].clone(), &mut findings);
    let type_errors = check_type(resource, manifest, findings.errors.is_empty());
    findings.errors.splice(..0, type_errors);
    findings
}

fn check_type(resource: &ApiResource, manifest: &Manifest, is_rest_valid: bool) -> Vec<Finding> {
    let ApiResource { api_version, kind, .. } = resource;
    let mut errors = Vec::new();
    if manifest.api_version() != api_version {
        let remedy = match is_rest_valid && manifest.kind() == kind {
            true => format!("change only the apiVersion, to {api_version}"),
            false => format!("convert the manifest to {api_version}"),
        };
        errors.push(Finding::new("apiVersion", format!("{:?} is not served; {remedy}", manifest.api_version())));
    }
    if manifest.kind() != kind {
        let case = if manifest.kind().eq_ignore_ascii_case(kind) { ", as capitals matter" } else { "" };
        errors.push(Finding::new("kind", format!("{:?} is not served{case}; write {kind}", manifest.kind())));
    }
    errors
}

fn check_metadata(given: &Value, findings: &mut Findings) -> ObjectMeta {
    let given = if given.is_null() { json!({}) } else { given.clone() };
    let metadata: ObjectMeta = findings.decode("metadata", given).unwrap_or_default();
    if metadata.name.as_deref().is_none_or(str::is_empty) {
        findings.refuse_unreadable("metadata.name", "is required; write `name:` indented under `metadata:`");
    }
    if let Some(namespace) = metadata.namespace.as_ref().filter(|name| !name.is_empty() && !is_dns_label(name)) {
        let remedy = "use lower-case letters, digits and inner dashes";
        findings.refuse("metadata.namespace", format!("{namespace:?} is not a valid namespace name; {remedy}"));
    }
    findings.labels("metadata.labels", &metadata.labels.clone().unwrap_or_default());
    findings.annotations("metadata.annotations", &metadata.annotations.clone().unwrap_or_default());
    metadata
}
