//! An empty data directory of the new version, made like the old one.

use std::path::Path;

use anyhow::Result;

use crate::postgres::control::Control;
use crate::postgres::paths;
use crate::postgres::programs::Carried;
use crate::postgres::sql::Session;
use crate::{files, program};

/// Until then `initdb` leaves checksums off.
const CHECKSUMS_BY_DEFAULT: u32 = 18;

/// What `pg_upgrade` wants to be the same on both sides.
pub struct Likeness {
    /// The superuser that `initdb` made.
    pub owner: String,
    arguments: Vec<String>,
}

impl Likeness {
    pub async fn read(session: &Session, control: Control, next: &Carried) -> Result<Self> {
        let query = "SELECT rolname, pg_encoding_to_char(encoding), datcollate, datctype FROM pg_authid a, pg_database \
                     WHERE a.oid = 10 AND datname = 'template0'";
        let [owner, encoding, collate, ctype] = session.row(query).await?;
        let mut arguments = vec![
            format!("--username={owner}"),
            format!("--encoding={encoding}"),
            format!("--lc-collate={collate}"),
            format!("--lc-ctype={ctype}"),
            format!("--wal-segsize={}", control.segment_bytes >> 20),
        ];
        if control.has_checksums {
            arguments.push("--data-checksums".into());
        } else if next.major >= CHECKSUMS_BY_DEFAULT {
            arguments.push("--no-data-checksums".into());
        }
        Ok(Self { owner, arguments })
    }

    pub async fn initdb(&self, next: &Carried, directory: &str) -> Result<()> {
        let mut initdb = next.command("initdb");
        program::run(initdb.args(&self.arguments).args(["--auth=trust", "--no-sync", "--pgdata", directory])).await?;
        inherit_files(directory)
    }
}

/// Copies this member's settings, and the agent's notes on the data.
pub fn inherit_files(directory: &str) -> Result<()> {
    let old = Path::new(paths::DATA);
    // The upgrade writes its own list of ancestors.
    let is_inherited =
        |name: &String| name.ends_with(".conf") || name.starts_with("holdfast.") && name != paths::ANCESTORS_FILE;
    for name in files::names(old)?.into_iter().filter(is_inherited).filter(|name| old.join(name).is_file()) {
        std::fs::copy(old.join(&name), Path::new(directory).join(name))?;
    }
    Ok(())
}
