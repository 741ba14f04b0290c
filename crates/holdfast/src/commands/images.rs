//! `images -f PATH...`

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::PodSpec;

use crate::catalog;
use crate::image_flags::Flags;
use crate::manifests::Files;
use crate::output::say;
use crate::validation::{engine_of, valid_database};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    images: Flags,
}

/// Prints nothing unless every database is valid, because a script would take part of the list for all of it.
pub fn run(args: &Args) -> Result<()> {
    let settings = args.images.settings()?;
    let mut images = BTreeSet::new();
    let manifests = args.files.read().into_iter().collect::<Result<Vec<_>>>()?;
    let catalog = catalog::in_files(&manifests);
    for manifest in &manifests {
        let Some(engine) = engine_of(manifest) else { continue };
        let templates = engine.pod_templates(&valid_database(engine, manifest, &catalog)?, &catalog, &settings);
        images.extend(templates.into_iter().filter_map(|template| template.spec).flat_map(pulled_by));
    }
    ensure!(!images.is_empty(), "these files hold no database");
    images.iter().for_each(say);
    Ok(())
}

fn pulled_by(pod: PodSpec) -> impl Iterator<Item = String> {
    let containers = pod.containers.into_iter().chain(pod.init_containers.into_iter().flatten());
    let mounted = pod.volumes.into_iter().flatten().filter_map(|volume| volume.image?.reference);
    containers.filter_map(|container| container.image).chain(mounted)
}
