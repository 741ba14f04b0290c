//! The names of the primary's slots, as this member last knew them.
//!
//! They tell a copy, which goes with its original, from a slot that a user made on a standby. They also tell a new
//! primary which slots it lacks.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::files;
use crate::postgres::messages::LogicalSlot;
use crate::postgres::paths;
use crate::postgres::settings::SLOT_PREFIX;

#[derive(Default)]
pub struct KnownSlots {
    pub names: BTreeSet<String>,
}

impl KnownSlots {
    pub fn open() -> Self {
        Self { names: std::fs::read_to_string(paths::SLOTS).unwrap_or_default().lines().map(Into::into).collect() }
    }

    pub fn set(&mut self, names: BTreeSet<String>) -> Result<()> {
        if names != self.names {
            files::store(Path::new(paths::SLOTS), &names.iter().flat_map(|name| [name, "\n"]).collect::<String>())?;
            self.names = names;
        }
        Ok(())
    }

    /// While the server is stopped: removes the copies whose originals are gone, which could keep it from starting.
    pub fn prune(&mut self, originals: &[LogicalSlot]) -> Result<()> {
        let slots = Path::new(paths::REPLICATION_SLOTS);
        let mut gone = self.names.clone();
        gone.extend(held_as_primary()?);
        gone.retain(|name| originals.iter().all(|original| original.name != *name));
        gone.iter().try_for_each(|name| files::remove(&slots.join(name)))?;
        self.set(originals.iter().map(|original| original.name.clone()).collect())
    }
}

/// The users' slots in data that a primary left. Data that has been a standby's since has none.
pub fn held_as_primary() -> Result<Vec<String>> {
    if Path::new(paths::STANDBY_SIGNAL).exists() {
        return Ok(Vec::new());
    }
    let names = files::names(Path::new(paths::REPLICATION_SLOTS))?;
    Ok(names.into_iter().filter(|name| !name.starts_with(SLOT_PREFIX)).collect())
}
