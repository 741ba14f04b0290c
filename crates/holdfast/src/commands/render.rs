//! `render -f PATH...`

use anyhow::{Result, ensure};
use kube::ResourceExt;

use crate::engine::ENGINES;
use crate::manifests::Files;
use crate::output::say;
use crate::validation::{engine_of, valid_database};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Only the rack with this id [default: each rack]
    #[arg(long, value_name = "ID")]
    rack: Option<u32>,
}

pub fn run(args: &Args) -> Result<()> {
    let mut printed = 0;
    for manifest in args.files.read() {
        let manifest = manifest?;
        let Some(engine) = engine_of(&manifest) else { continue };
        let Some(file) = engine.profile().config_file else { continue };
        let object = valid_database(engine, &manifest, &Default::default())?;
        for (id, text) in engine.config_files(&object) {
            if args.rack.is_none_or(|rack| rack == id) {
                say(format!("# {file} of {}, rack {id}\n{text}", object.name_any()));
                printed += 1;
            }
        }
    }
    let rack = args.rack.map(|id| format!(" with the rack {id}")).unwrap_or_default();
    let supported = ENGINES.iter().filter(|engine| engine.profile().config_file.is_some());
    let kinds: Vec<_> = supported.map(|engine| engine.resource().kind).collect();
    ensure!(printed > 0, "these files hold no {}{rack}", kinds.join(" or "));
    Ok(())
}
