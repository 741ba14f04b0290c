//! `crds`

use anyhow::Result;
use holdfast_members::backups;

use crate::output::say;
use crate::served::Served;

pub fn run() -> Result<()> {
    for definition in Served::all().flat_map(Served::definitions).chain(backups::api::definitions()) {
        say(format!("---\n{}", serde_saphyr::to_string(&definition)?.trim_end()));
    }
    Ok(())
}
