//! Keeps unlogged tables through the recovery that begins a timeline.
//!
//! Any recovery empties the relations that have an `_init` file. A primary that stopped cleanly has nothing to replay
//! and its tables are whole, so those files are out of sight until it is the primary again.

use std::path::Path;

use anyhow::Result;

use crate::files;
use crate::postgres::paths;
use crate::postgres::sql::Session;

pub fn hide() -> Result<()> {
    let (base, hidden) = (Path::new(paths::DATA).join("base"), Path::new(paths::UNLOGGED));
    for database in files::names(&base)?.into_iter().filter(|name| name.parse::<u32>().is_ok()) {
        for name in files::names(&base.join(&database))?.into_iter().filter(|name| name.ends_with("_init")) {
            if !are_hidden() {
                files::store(Path::new(paths::REINDEX), "")?;
                std::fs::create_dir(hidden)?;
                files::sync_parent(hidden)?;
            }
            std::fs::rename(base.join(&database).join(&name), hidden.join(format!("{database}.{name}")))?;
        }
    }
    if are_hidden() { files::sync_parent(&hidden.join("any")) } else { Ok(()) }
}

pub fn are_hidden() -> bool {
    Path::new(paths::UNLOGGED).exists()
}

/// It must precede any other start, which may follow a crash and has to empty the tables.
pub fn reveal() -> Result<()> {
    let (base, hidden) = (Path::new(paths::DATA).join("base"), Path::new(paths::UNLOGGED));
    let mut moved = std::collections::BTreeMap::new();
    for entry in files::names(hidden)? {
        let Some((database, name)) = entry.split_once('.') else { continue };
        let folder = base.join(database);
        // The table may have been dropped in the moment since the promotion.
        if folder.join(name.trim_end_matches("_init")).exists() {
            std::fs::rename(hidden.join(&entry), folder.join(name))?;
            moved.insert(folder.clone(), folder.join(name));
        }
    }
    moved.values().try_for_each(|path| files::sync_parent(path))?;
    files::remove(hidden)
}

/// A recovery restarts the counter that stamps the pages of unlogged GiST indexes, which misleads those that were kept.
pub async fn reindex(session: &Session, username: &str) -> Result<()> {
    const INDEXES: &str = "SELECT c.oid::regclass FROM pg_class c JOIN pg_am a ON a.oid = relam \
                           WHERE relpersistence = 'u' AND relkind = 'i' AND amname = 'gist'";
    if !Path::new(paths::REINDEX).exists() {
        return Ok(());
    }
    for database in session.databases().await? {
        let session = session.in_database(database, username).await?;
        for index in session.rows(INDEXES).await? {
            session.execute(&format!("REINDEX INDEX {}", index[0])).await?;
        }
    }
    files::remove(Path::new(paths::REINDEX))
}
