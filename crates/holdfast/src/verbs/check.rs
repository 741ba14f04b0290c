//! `check -f PATH...`

#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use holdfast_members::backups::api::{Backup, BackupPolicy};
use holdfast_members::backups::{self, Choice};
use holdfast_members::check_annotations;
use holdfast_runtime::findings::{Findings, Invalid};
use holdfast_runtime::syntax::is_dns_label;
use kube::core::{ApiResource, ObjectMeta};

use crate::archive::has_backups;
use crate::engine::Engine;
use crate::manifests::{Files, Likeness, Manifest};
use crate::output::{describe, say};
use crate::served::Served;

const TOP_LEVEL: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
}

pub fn run(args: &Args) -> Result<()> {
    let (mut valid, mut failed, mut skipped) = (0, 0, 0);
    for manifest in args.files.read() {
        match manifest.map(|manifest| verdict(&manifest)) {
            Ok(Some(true)) => valid += 1,
            Ok(Some(false)) => failed += 1,
            Ok(None) => skipped += 1,
            Err(error) => {
                say(describe(&error));
                failed += 1;
            }
        }
    }
    let summary = format!("{valid} valid, {failed} refused, {skipped} of other kinds skipped");
    ensure!(failed == 0, summary);
    ensure!(valid > 0, "found no database or policy to check; {summary}");
    say(summary);
    Ok(())
}

/// Whether the manifest is valid, if it is of a kind that Holdfast serves.
fn verdict(manifest: &Manifest) -> Option<bool> {
    if let Some(api) = api_of(manifest) {
        return Some(report(manifest, examine(api, manifest)));
    }
    if let Some(findings) = examine_backups(manifest) {
        return Some(report(manifest, findings));
    }
    let (path, kind, version) = (manifest.path.display(), manifest.kind(), manifest.api_version());
    // The user may well expect a served kind's relatives to work.
    if Served::all().any(|api| manifest.likeness(&api.resource()).is_some()) {
        say(format!("{path}: skipped: Holdfast does not serve {kind:?} of {version}"));
    }
    None
}

pub fn engine_of(manifest: &Manifest) -> Option<Engine> {
    api_of(manifest)?.engine()
}

/// Matches loosely, so that a mistyped version or capital is refused rather than skipped.
fn api_of(manifest: &Manifest) -> Option<Served> {
    Served::all().find(|api| manifest.likeness(&api.resource()) == Some(Likeness::Meant))
}

/// Prints the verdict, and returns whether the manifest is valid.
fn report(manifest: &Manifest, Findings { errors, ignored }: Findings) -> bool {
    let metadata = &manifest.object["metadata"];
    let name: Vec<&str> = ["namespace", "name"].iter().filter_map(|key| metadata[key].as_str()).collect();
    let verdict = if errors.is_empty() { "valid" } else { "refused" };
    say(format!("{}: {} {}: {verdict}", manifest.path.display(), manifest.kind(), name.join("/")));
    errors.iter().for_each(|error| say(format!("  error: {error}")));
    ignored.iter().for_each(|field| say(format!("  not acted on: {field}")));
    errors.is_empty()
}

pub(super) fn examine(api: Served, manifest: &Manifest) -> Findings {
    let mut findings = Findings::default();
    let Some(metadata) = envelope(&api.resource(), manifest, &mut findings) else { return findings };
    let spec = manifest.object["spec"].clone();
    let name = metadata.name.clone().unwrap_or_default();
    match api {
        Served::Sharding => holdfast_sharding::api::check(&name, spec, &mut findings),
        Served::Budgets => holdfast_budgets::policy::check(&name, spec, &mut findings),
        Served::Database(engine) => {
            match engine.check(metadata.clone(), spec) {
                Ok(ignored) => findings.ignored = ignored,
                Err(Invalid(errors)) => {
                    findings.errors.extend(errors);
                    // A refusal has only errors, but annotations can be judged whatever the spec says.
                    check_annotations(&metadata, engine.own_annotations(), &mut findings);
                }
            }
            if has_backups(engine) {
                Choice::read(manifest.kind(), &metadata, false, &mut findings);
            } else {
                findings.ignored.extend(backups::unsupported(manifest.kind(), &metadata));
            }
        }
    }
    findings
}

/// For the two kinds that the databases' controllers look after.
fn examine_backups(manifest: &Manifest) -> Option<Findings> {
    let (policy, backup) = (ApiResource::erase::<BackupPolicy>(&()), ApiResource::erase::<Backup>(&()));
    let resource = [&policy, &backup].into_iter().find(|it| manifest.likeness(it) == Some(Likeness::Meant))?;
    let (mut findings, spec) = (Findings::default(), manifest.object["spec"].clone());
    match envelope(resource, manifest, &mut findings) {
        Some(metadata) if *resource == policy => {
            backups::check_policy(&metadata.name.unwrap_or_default(), spec, &mut findings)
        }
        Some(_) => backups::check_backup(spec, &mut findings),
        None => {}
    }
    Some(findings)
}

/// Checks all but the spec.
fn envelope(resource: &ApiResource, manifest: &Manifest, findings: &mut Findings) -> Option<ObjectMeta> {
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
        findings.refuse("metadata.namespace", format!("{namespace:?} is no namespace's name; {remedy}"));
    }
    findings.labels("metadata.labels", &metadata.labels.clone().unwrap_or_default());
    findings.annotations("metadata.annotations", &metadata.annotations.clone().unwrap_or_default());
    Some(metadata)
}
