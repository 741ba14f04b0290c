//! `check -f PATH...`

mod item;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use holdfast_reconciler::Catalog;
use holdfast_reconciler::commands::Unserved;
use holdfast_runtime::findings::Finding;
use serde::Serialize;
use serde_json::json;

use self::item::{Item, Verdict};
use crate::api_kind::ApiKind;
use crate::catalog::is_entry;
use crate::engine::ENGINES;
use crate::manifests::{Content, Entry, Files, Manifest};
use crate::output::{Format, Output, say};
use crate::validation::{is_served, validate};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Skip these kinds, which stay with their own operator; with no list, every database that Holdfast does not run
    #[arg(long, value_name = "KIND", num_args = 0.., value_delimiter = ',')]
    allow_unserved: Option<Vec<String>>,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
struct Summary {
    valid: usize,
    refused: usize,
    /// Objects of other kinds.
    skipped: usize,
    /// Templates, patches and other projects' broken files.
    unchecked: usize,
}

pub fn run(args: &Args) -> Result<()> {
    let mut summary = Summary::default();
    let mut found = Vec::new();
    let mut catalog = Catalog::default();
    // Only what will be reported is kept, which is little of a large repository.
    args.files.visit(|entry| {
        // An entry is judged with the databases that name it, as a catalog also has releases that nobody uses.
        if let Content::Object(object) = &entry.content
            && is_entry(object)
        {
            catalog.extend([object]);
            summary.skipped += 1;
            return;
        }
        let is_object = matches!(entry.content, Content::Object(_));
        match relevant(entry) {
            Some(relevant) => found.push(relevant),
            None => summary.skipped += usize::from(is_object),
        }
    });
    let mut places = HashMap::new();
    let mut items = Vec::new();
    for (mut item, manifest) in found {
        if let Some(manifest) = manifest {
            judge(&manifest, &catalog, args, &mut item);
        }
        warn_of_repeat(&mut item, &mut places);
        *match item.verdict {
            Verdict::Valid => &mut summary.valid,
            Verdict::Refused => &mut summary.refused,
            Verdict::NotActedOn | Verdict::Skipped => &mut summary.skipped,
            Verdict::Unchecked => &mut summary.unchecked,
        } += 1;
        match args.output.format {
            Format::Text => say(item.to_string()),
            Format::Json => items.push(item),
        }
    }
    let Summary { valid, refused, skipped, unchecked } = summary;
    let unchecked = if unchecked > 0 { format!(", {unchecked} not checked") } else { String::new() };
    let counts = format!("{valid} valid, {refused} refused, {skipped} of other kinds skipped{unchecked}");
    if args.output.format == Format::Json {
        say(format!("{:#}", json!({"items": items, "summary": summary})));
    }
    ensure!(refused == 0, counts);
    ensure!(valid > 0, "found no database or policy to check; {counts}");
    if args.output.format == Format::Text {
        say(counts);
    }
    Ok(())
}

/// The start of the entry's report, and the object that is still to be judged. Absent if there is nothing to say.
fn relevant(entry: Entry) -> Option<(Item, Option<Manifest>)> {
    let Entry { path, line, is_named, names_ours, warnings, content } = entry;
    let item = Item { path: path.display().to_string(), line, warnings, ..Item::default() };
    let (verdict, cause) = match content {
        Content::Object(object) => {
            // Directories often hold one environment each, with the same names.
            let scope = path.parent().filter(|_| !is_named).map(PathBuf::from);
            let manifest = Manifest { path, object };
            let is_related = ApiKind::all().any(|api| manifest.kind_match(&api.resource()).is_some());
            let has_warnings = names_ours && !item.warnings.is_empty();
            let is_relevant = is_related || has_warnings || is_served(&manifest) || unserved(&manifest).is_some();
            return is_relevant.then(|| (Item { scope, ..item }.about(&manifest), Some(manifest)));
        }
        Content::Unreadable(cause) if is_named || names_ours => (Verdict::Refused, cause),
        Content::Unrendered(_) if !names_ours => return None,
        Content::Unreadable(cause) | Content::Unrendered(cause) => (Verdict::Unchecked, cause),
    };
    Some((Item { verdict, message: Some(cause), ..item }, None))
}

fn unserved(manifest: &Manifest) -> Option<Unserved> {
    ENGINES.iter().find_map(|engine| (engine.profile().unserved)(&manifest.object))
}

fn judge(manifest: &Manifest, catalog: &Catalog, args: &Args, item: &mut Item) {
    let kind = manifest.kind();
    let is_named = args.allow_unserved.iter().flatten().any(|it| it.eq_ignore_ascii_case(kind));
    if is_named && is_served(manifest) {
        let name = item.name.as_deref().unwrap_or_default();
        let message = format!("{kind} {name} stays with its own operator");
        (item.verdict, item.message) = (Verdict::Skipped, Some(message));
        return;
    }
    if let Some(findings) = validate(manifest, catalog) {
        item.verdict = if findings.errors.is_empty() { Verdict::Valid } else { Verdict::Refused };
        (item.errors, item.not_acted_on) = (findings.errors, findings.ignored);
        return item.warnings.extend(findings.warnings);
    }
    let not_served = format!("Holdfast does not serve {kind:?} of {}", manifest.api_version());
    let is_allowed = is_named || args.allow_unserved.as_ref().is_some_and(Vec::is_empty);
    if let Some(ours) = holdfast_access::api::Kind::ALL.map(|it| it.resource()).iter().find(|it| it.kind == kind)
        && unserved(manifest).is_some()
    {
        item.verdict = Verdict::Refused;
        return item.errors.push(Finding::new("apiVersion", format!("{not_served}; write {}", ours.api_version)));
    }
    match unserved(manifest) {
        Some(Unserved::Database) if !is_allowed => {
            let remedy = format!("keep its own operator for it, and pass --allow-unserved {kind}");
            item.errors
                .push(Finding::new("kind", format!("{not_served}, so it would not run this database; {remedy}")));
            item.verdict = Verdict::Refused;
        }
        Some(Unserved::Companion(advice)) => {
            (item.verdict, item.message, item.instead) = (Verdict::NotActedOn, Some(advice.effect), advice.instead);
        }
        _ => (item.verdict, item.message) = (Verdict::Skipped, Some(not_served)),
    }
}

/// The scope, kind, namespace and name.
type Identity = (Option<PathBuf>, [Option<String>; 3]);

fn warn_of_repeat(item: &mut Item, places: &mut HashMap<Identity, String>) {
    if item.name.is_none() || !matches!(item.verdict, Verdict::Valid | Verdict::Refused) {
        return;
    }
    let identity = (item.scope.clone(), [&item.kind, &item.namespace, &item.name].map(Clone::clone));
    let place = format!("{}, line {}", item.path, item.line.unwrap_or(1));
    if let Some(earlier) = places.insert(identity, place) {
        let message = format!("the same object is in {earlier}; applied together, this one replaces it");
        item.warnings.push(Finding::new("metadata.name", message));
    }
}
