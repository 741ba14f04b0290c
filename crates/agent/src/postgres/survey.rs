//! What `status` shows of a server's WAL and locks.

use anyhow::Result;
use holdfast_protocol::postgres::{Blocker, Survey};

use super::sql::Session;

const WAL: &str = "SELECT coalesce(sum(size), 0), \
    (SELECT greatest(0, CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END \
    - min(restart_lsn)) FROM pg_replication_slots) FROM pg_ls_waldir()";
/// `pg_blocking_pids` gives 0 for any prepared transaction, so the oldest stands for them.
const BLOCKER: &str = "WITH waits AS (SELECT pid AS waiter, unnest(pg_blocking_pids(pid)) AS pid \
    FROM pg_stat_activity WHERE wait_event_type = 'Lock'), \
    holders AS (SELECT pid, usename, datname, state, coalesce(xact_start, state_change) AS began FROM pg_stat_activity \
    UNION ALL (SELECT 0, owner, database, 'prepared', prepared FROM pg_prepared_xacts ORDER BY prepared LIMIT 1)) \
    SELECT pid, usename, datname, state, greatest(0, extract(epoch FROM now() - began))::bigint, count(DISTINCT waiter) \
    FROM waits JOIN holders USING (pid) GROUP BY pid, usename, datname, state, began \
    ORDER BY pid IN (SELECT waiter FROM waits), began LIMIT 1";

pub async fn read(session: &Session) -> Result<Survey> {
    let [wal, slots] = session.row(WAL).await?;
    let (wal_bytes, slot_bytes): (u64, u64) = (wal.parse()?, slots.parse()?);
    let blocker = match session.rows(BLOCKER).await?.pop().map(<[String; 6]>::try_from) {
        Some(Ok([pid, user, database, state, seconds, blocked])) => Some(Blocker {
            pid: pid.parse()?,
            user,
            database,
            state,
            seconds: seconds.parse()?,
            blocked: blocked.parse()?,
        }),
        _ => None,
    };
    Ok(Survey { wal_bytes, slot_bytes: slot_bytes.min(wal_bytes), blocker })
}
