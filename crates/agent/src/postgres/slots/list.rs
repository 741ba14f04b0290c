//! The replication slots that a server has.

use anyhow::{Context, Result};

use crate::postgres::control::parse_lsn;
use crate::postgres::messages::LogicalSlot;
use crate::postgres::settings::SLOT_PREFIX;
use crate::postgres::sql::{Row, Session};

/// Columns that older servers lack are read through JSON.
const QUERY: &str = "SELECT slot_name, datoid, database, plugin, to_jsonb(s)->>'two_phase', to_jsonb(s)->>'failover', \
    restart_lsn, confirmed_flush_lsn, wal_status = 'lost', safe_wal_size, active_pid, r.state IN ('catchup', 'streaming'), \
    substring(a.query FROM '^START_REPLICATION SLOT \\S+ LOGICAL ([0-9A-F]+/[0-9A-F]+)') \
    FROM pg_replication_slots s LEFT JOIN pg_stat_replication r ON r.pid = active_pid \
    LEFT JOIN pg_stat_activity a ON a.pid = active_pid WHERE NOT temporary ORDER BY 1";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    pub name: String,
    /// Set for a logical slot that can be read from.
    pub logical: Option<LogicalSlot>,
    /// Empty for a physical slot.
    pub database: String,
    pub plugin: String,
    /// The server holds its consumer behind the standbys.
    pub failover: bool,
    /// The WAL that it keeps starts here.
    pub restart: Option<u64>,
    pub is_lost: bool,
    /// How much more WAL may be written before it is invalidated.
    pub headroom: Option<i64>,
    pub pid: Option<i32>,
    pub is_streaming: bool,
    /// Where its consumer asked to go on.
    pub resumed_at: Option<u64>,
}

impl Slot {
    pub fn is_ours(&self) -> bool {
        self.name.starts_with(SLOT_PREFIX)
    }

    /// A subscription makes these for the first copy of a table, and drops them when that is done.
    pub fn is_table_sync(name: &str) -> bool {
        let parts: Vec<&str> = name.split('_').collect();
        matches!(parts[..], ["pg", subscription, "sync", ..] if subscription.parse::<u32>().is_ok())
    }
}

pub async fn list(session: &Session) -> Result<Vec<Slot>> {
    session.rows(QUERY).await?.into_iter().map(|row| read(row).context("unreadable list of slots")).collect()
}

fn read(row: Row) -> Option<Slot> {
    let [name, oid, database, plugin, two_phase, failover, restart, confirmed, lost, headroom, pid, streaming, resumed] =
        <[String; 13]>::try_from(row).ok()?;
    let is_lost = lost == "t";
    let logical = oid.parse().ok().zip(parse_lsn(&confirmed)).filter(|_| !is_lost).map(|(database, confirmed)| {
        LogicalSlot { name: name.clone(), database, plugin: plugin.clone(), two_phase: two_phase == "true", confirmed }
    });
    Some(Slot {
        name,
        logical,
        database,
        plugin,
        failover: failover == "true",
        restart: parse_lsn(&restart),
        is_lost,
        headroom: headroom.parse().ok(),
        pid: pid.parse().ok(),
        is_streaming: streaming == "t",
        resumed_at: parse_lsn(&resumed),
    })
}
