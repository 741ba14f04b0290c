//! `crds`

use anyhow::Result;

use crate::output::say;
use crate::served::Served;

pub fn run() -> Result<()> {
    for definition in Served::all().flat_map(Served::definitions) {
        say(format!("---\n{}", serde_saphyr::to_string(&definition)?.trim_end()));
    }
    Ok(())
}
