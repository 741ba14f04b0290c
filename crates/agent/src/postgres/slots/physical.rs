//! The physical slots with which a primary keeps WAL for its standbys and for the archive.

use std::collections::BTreeSet;

use anyhow::Result;
use postgres_protocol::escape::escape_literal;

use super::list::Slot;
use crate::postgres::settings::{ARCHIVE_SLOT, SLOT_PREFIX, slot_name};
use crate::postgres::sql::Session;

/// Gives each of these standbys, and backups, a slot that can be used, and drops our other physical slots.
pub async fn ensure_physical(
    session: &Session,
    listed: &[Slot],
    standbys: &BTreeSet<u32>,
    has_backups: bool,
) -> Result<()> {
    let mut missing: BTreeSet<String> = standbys.iter().map(|ordinal| slot_name(*ordinal)).collect();
    missing.extend(has_backups.then(|| ARCHIVE_SLOT.into()));
    for slot in listed.iter().filter(|slot| slot.is_ours()) {
        let is_physical = slot.name == ARCHIVE_SLOT || slot.name[SLOT_PREFIX.len()..].parse::<u32>().is_ok();
        let keeps_no_wal = slot.is_lost || slot.restart.is_none();
        if is_physical && slot.pid.is_none() && (keeps_no_wal || !missing.contains(&slot.name)) {
            session.drop_slot(&slot.name).await?;
        } else {
            missing.remove(&slot.name);
        }
    }
    for name in missing {
        session.rows(&format!("SELECT pg_create_physical_replication_slot({}, true)", escape_literal(&name))).await?;
    }
    Ok(())
}
