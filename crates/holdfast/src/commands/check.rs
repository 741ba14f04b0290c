//! `check -f PATH...`

use anyhow::{Result, ensure};
use holdfast_runtime::findings::Findings;

use crate::api_kind::ApiKind;
use crate::manifests::{Files, Manifest};
use crate::output::{describe, say};
use crate::validation::validate;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
}

pub fn run(args: &Args) -> Result<()> {
    let mut valid = 0;
    let mut failed = 0;
    let mut skipped = 0;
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
    if let Some(findings) = validate(manifest, &Default::default()) {
        return Some(report(manifest, findings));
    }
    // The user may expect a kind that is related to a served one to work.
    if ApiKind::all().any(|api| manifest.kind_match(&api.resource()).is_some()) {
        let path = manifest.path.display();
        say(format!("{path}: skipped: Holdfast does not serve {:?} of {}", manifest.kind(), manifest.api_version()));
    }
    None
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
