//! `crds`

use anyhow::Result;
use holdfast_reconciler::backups;

use crate::api_kind::ApiKind;
use crate::output::say;

pub fn run() -> Result<()> {
    for definition in ApiKind::all().flat_map(ApiKind::definitions).chain(backups::api::definitions()) {
        say(format!("---\n{}", serde_saphyr::to_string(&definition)?.trim_end()));
    }
    Ok(())
}
