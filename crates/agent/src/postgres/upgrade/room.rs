//! The space that an upgrade needs: for the catalog, and none for the tables.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use crate::files;
use crate::postgres::paths;
use crate::volume::Usage;

/// A rehearsal leaves this much to the server that is running.
const RESERVE: u64 = 128 << 20;
/// Its dump, its copy, and the WAL of that.
const CATALOGS: u64 = 3;
const WAL_SEGMENTS: u64 = 4;
/// The files of the built-in catalog have lower numbers. Large objects are linked, like tables.
const FIRST_USER_FILE: u32 = 16384;
const LARGE_OBJECTS: u32 = 2613;

pub fn check(usage: Usage, segment_bytes: u64) -> Result<()> {
    let needed = CATALOGS * catalog_bytes()? + WAL_SEGMENTS * segment_bytes + RESERVE;
    // Rounded, as each change of the message is a write to the API server.
    let mebibytes = needed.div_ceil(64 << 20) * 64;
    ensure!(
        usage.available >= needed,
        "its volume needs {mebibytes} MiB free; raise spec.storage.resources.requests.storage"
    );
    Ok(())
}

fn catalog_bytes() -> Result<u64> {
    let (base, mut bytes) = (Path::new(paths::DATA).join("base"), 0);
    for database in files::names(&base)?.into_iter().map(|name| base.join(name)) {
        let number = |name: &str| name.split(['.', '_']).next()?.parse::<u32>().ok();
        let is_catalog = |name: &String| number(name).is_some_and(|it| it < FIRST_USER_FILE && it != LARGE_OBJECTS);
        let names = files::names(&database)?.into_iter().filter(is_catalog);
        bytes += names.filter_map(|name| Some(database.join(name).metadata().ok()?.len())).sum::<u64>();
    }
    Ok(bytes)
}

/// Returns once the volume is so full that the server is in danger.
pub async fn until_short() -> anyhow::Error {
    let mut usage = Usage::default();
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        usage.measure(paths::VOLUME);
        if usage.available < RESERVE {
            return anyhow!("the volume has too little space for it; raise spec.storage.resources.requests.storage");
        }
    }
}
