//! `crds`

use anyhow::Result;

use crate::engine::Engine;
use crate::output::say;

pub fn run() -> Result<()> {
    for definition in Engine::ALL.into_iter().flat_map(Engine::definitions) {
        say(format!("---\n{}", serde_saphyr::to_string(&definition)?.trim_end()));
    }
    Ok(())
}
