//! `crds [NAME]`

use anyhow::{Result, ensure};
use holdfast_reconciler::{backups, maintenance};

use crate::api_kind::ApiKind;
use crate::output::say;

#[derive(clap::Args)]
pub struct Args {
    /// Print only this one, such as postgreses.kubedb.com
    name: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let mut definitions: Vec<_> = ApiKind::all()
        .flat_map(ApiKind::definitions)
        .chain(backups::api::definitions())
        .chain([maintenance::api::definition()])
        .collect();
    if let Some(name) = &args.name {
        definitions.retain(|definition| definition["metadata"]["name"] == **name);
        ensure!(!definitions.is_empty(), "Holdfast has no CRD {name:?}; write it as PLURAL.GROUP");
    }
    for definition in definitions {
        say(format!("---\n{}", serde_saphyr::to_string(&definition)?.trim_end()));
    }
    Ok(())
}
