//! `render -f PATH...`

use anyhow::{Context, Result, ensure};
use holdfast_runtime::findings::Invalid;

use super::check::{engine_of, examine};
use crate::engine::{Engine, aerospike};
use crate::manifests::Files;
use crate::output::say;
use crate::served::Served;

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
        if engine_of(&manifest) != Some(Engine::Aerospike) {
            continue;
        }
        let (path, errors) = (manifest.path.display(), examine(Served::Database(Engine::Aerospike), &manifest).errors);
        ensure!(errors.is_empty(), "{path}: {}", Invalid(errors));
        let metadata = serde_json::from_value(manifest.object["metadata"].clone()).with_context(|| path.to_string())?;
        let cluster = aerospike::validated(metadata, manifest.object["spec"].clone())?;
        for (id, text) in holdfast_aerospike::files(&cluster) {
            if args.rack.is_none_or(|rack| rack == id) {
                say(format!("# aerospike.conf of {}, rack {id}\n{text}", cluster.name));
                printed += 1;
            }
        }
    }
    let rack = args.rack.map(|id| format!(" with the rack {id}")).unwrap_or_default();
    ensure!(printed > 0, "these files hold no AerospikeCluster{rack}");
    Ok(())
}
